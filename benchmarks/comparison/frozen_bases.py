"""Frozen Meta-World policies that succeed 40 to 65% of the time, cached in the output directory."""

import json
import shutil
import tempfile
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np

import dagger_ros
from benchmarks.common import OUTPUT_DIRECTORY
from benchmarks.comparison.metaworld_tasks import MetaWorldEnv, compute_expert_action
from dagger_ros.data.run import Run
from dagger_ros.policies.policy import Policy

BASE_KINDS = ("few demonstrations", "part of the layouts")
# The seeds of the layouts on which a base is selected, and on which every policy is evaluated.
LAYOUT_SEEDS = range(1_000_000, 1_000_020)
_MIN_SUCCESS_COUNT, _MAX_SUCCESS_COUNT = 8, 13
# Candidates are screened on shorter episodes, and dropped if the first few have one outcome.
_SCREENING_COUNT, _SCREENING_STEP_COUNT = 5, 170
_MAX_CANDIDATE_COUNT = 16
_INITIAL_LABEL_COUNT, _INITIAL_EXTENT, _PARTIAL_LABEL_COUNT = 250, 0.4, 800


class FrozenBase(NamedTuple):
    """A model file, how it was trained, and its success on each of `LAYOUT_SEEDS`."""

    path: str
    label_count: int
    extent: float
    successes: list[bool]


class LayoutEnv(MetaWorldEnv):
    """A task whose layouts vary over the fraction `extent` of each coordinate's range."""

    def __init__(self, name: str, extent: float = 1.0) -> None:
        super().__init__(name)
        # This term of the reward takes a third of a step's time, and never decides success.
        self._env._gripper_caging_reward = lambda *_, **__: 0.0
        if extent < 1:
            self.reset(seed=0)  # The range shrinks towards this valid layout.
            anchor, space = self._env._last_rand_vec, self._env._random_reset_space
            low, high = (anchor + extent * (bound - anchor) for bound in (space.low, space.high))
            self._env._random_reset_space = gymnasium.spaces.Box(low, high, dtype=np.float64)


def run_episode(policy: Policy, env: gymnasium.Env, seed: int, max_steps: int = 500) -> bool:
    """Return whether `policy` succeeds on the layout of `seed`."""
    policy.reset()
    observation, _ = env.reset(seed=seed)
    for _ in range(max_steps):
        observation, _, is_success, _, _ = env.step(policy(observation))
        if is_success:
            return True
    return False


def load_base(task: str, kind: str) -> FrozenBase:
    """Return the cached base, or search for one."""
    stem = OUTPUT_DIRECTORY / "bases" / f"{task}-{kind.replace(' ', '-')}"
    record_path = stem.with_suffix(".json")
    if not record_path.exists():
        stem.parent.mkdir(parents=True, exist_ok=True)
        base = _search_base(task, kind, stem.with_suffix(".safetensors"))
        record_path.write_text(json.dumps(base._asdict()))
    return FrozenBase(**json.loads(record_path.read_text()))


def _search_base(task: str, kind: str, path: Path) -> FrozenBase:
    """Clone the expert on more or less data, until the success rate is within the range."""
    env = LayoutEnv(task)
    scale, step_factor, last_direction = 1.0, 1.8, 0
    for seed in range(_MAX_CANDIDATE_COUNT):
        label_count, extent = round(scale * _INITIAL_LABEL_COUNT), 1.0
        if kind == "part of the layouts":
            label_count, extent = _PARTIAL_LABEL_COUNT, min(scale * _INITIAL_EXTENT, 0.9)
        _clone_expert(task, extent, path, labels=label_count, round_labels=label_count, seed=seed)
        direction, successes = _evaluate_candidate(dagger_ros.load_policy(path), env)
        if not direction:
            return FrozenBase(str(path), label_count, extent, successes)
        if direction == -last_direction:
            step_factor **= 0.6
        scale, last_direction = scale * step_factor**direction, direction
    raise RuntimeError(f"no base of {task} with {kind} succeeds 40 to 65% of the time")


def _clone_expert(task: str, extent: float, path: Path, **settings: Any) -> None:
    with tempfile.TemporaryDirectory() as run:
        expert = partial(compute_expert_action, task)
        dagger_ros.train(LayoutEnv(task, extent), expert, method="bc", run=run, **settings)
        shutil.copy(Run(run).get_best_model_path(), path)


def _evaluate_candidate(policy: Policy, env: gymnasium.Env) -> tuple[int, list[bool]]:
    """Return 1 if `policy` succeeds too rarely, -1 if too often, or else 0; and its outcomes."""
    successes: list[bool] = []
    for seed in LAYOUT_SEEDS:
        is_success = run_episode(policy, env, seed, _SCREENING_STEP_COUNT)
        successes.append(is_success)
        success_count, failure_count = successes.count(True), successes.count(False)
        is_uniform = len(successes) == _SCREENING_COUNT and len(set(successes)) == 1
        if is_uniform:
            return (-1 if is_success else 1), successes
        if success_count > _MAX_SUCCESS_COUNT:
            return -1, successes
        if len(LAYOUT_SEEDS) - failure_count < _MIN_SUCCESS_COUNT:
            return 1, successes
    successes = [
        is_success or run_episode(policy, env, seed)
        for seed, is_success in zip(LAYOUT_SEEDS, successes, strict=True)
    ]
    return -int(sum(successes) > _MAX_SUCCESS_COUNT), successes
