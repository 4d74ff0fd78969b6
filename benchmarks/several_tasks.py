"""One policy for three variants of `pick` that look the same, with and without the task input."""

import statistics
from typing import Any

import numpy as np

import dagger_ros
from benchmarks.common import SEEDS, print_records, save_results
from dagger_ros.experts.pick import expert
from dagger_ros.sim.pick import PickEnv
from dagger_ros.sim.world import Observation

# The goal (m) of each task.
GOALS = {
    "put the cube on the left": (0.5, 0.18),
    "put the cube on the right": (0.5, -0.18),
    "put the cube at the far edge": (0.62, 0.0),
}
LABEL_COUNT, EPISODE_COUNT = 1000, 15


class InstructedPickEnv(PickEnv):
    """`pick` without the goal in the observation. Only the task's text identifies the goal."""

    def __init__(self) -> None:
        super().__init__()
        for name in ("goal", "nearness"):
            del self._observation_spaces[name]
            del self.observation_space.spaces[name]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Begin the requested task or a random one, with the cube at least 0.1 m from any goal."""
        observation, info = super().reset(seed=seed)
        goals = np.array(list(GOALS.values()))
        while np.linalg.norm(goals - self._cube_position[:2], axis=1).min() < 0.1:
            observation, info = super().reset()
        task = (options or {}).get("task") or str(self.np_random.choice(list(GOALS)))
        self._goal[:2] = GOALS[task]
        self._initial_distances = self._compute_distances()
        return observation, info | {"task": task}


def main() -> None:
    """Train with each setting and two seeds, and evaluate each task separately."""
    records = [_measure_success(task_input=task_input) for task_input in (True, False)]
    save_results("several_tasks", records)
    print_records("Several tasks", records)


def _measure_success(*, task_input: bool) -> dict[str, object]:
    settings = {"labels": LABEL_COUNT, "learner": {"task_input": task_input}}
    policies = [
        dagger_ros.train(InstructedPickEnv, expert, seed=seed, **settings).policy
        for seed in SEEDS[:2]
    ]
    record: dict[str, object] = {"learner.task_input": task_input}
    for task in GOALS:
        results = [
            dagger_ros.evaluate(policy, InstructedPickEnv, episodes=EPISODE_COUNT, task=task)
            for policy in policies
        ]
        record[task] = f"{statistics.fmean(result.success_rate for result in results):.0%}"
    return record
