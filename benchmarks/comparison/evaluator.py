"""Counts, times and scores a run in the same way for both libraries."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from benchmarks.comparison.tasks import Task, get_task

PolicyFunction = Callable[[np.ndarray], np.ndarray]

# Screening only selects the models to confirm, on few episodes, so its threshold is lower.
_SCREENING_MARGIN = 0.05
# The first seed of each evaluation set. Both libraries draw their training seeds from 2^31.
FIRST_SCREENING_SEED, FIRST_CONFIRMATION_SEED = 1_000_000, 2_000_000
# The assumed upper bound of an episode's score, for stopping an evaluation early.
_MAX_EPISODE_SCORE = 1.1


def evaluate_episode(task: Task, env: gymnasium.Env, policy: PolicyFunction, seed: int) -> float:
    """Run one episode, and return its success (0 or 1) or its return, as the task specifies."""
    observation, _ = env.reset(seed=seed)
    episode_return = 0.0
    terminated = truncated = False
    while not (terminated or truncated):
        observation, reward, terminated, truncated, info = env.step(policy(observation))
        episode_return += float(reward)
    return float(info["is_success"]) if task.scored_by_success else episode_return


class _StepCounter(gymnasium.Wrapper):
    step_count = 0

    def step(self, action: Any) -> Any:
        self.step_count += 1
        return self.env.step(action)


class RunEvaluator:
    """Provides a learner's environment and expert. Its timers are paused during evaluation.

    Attributes:
        job: The job description, from the command line.
        target_crossing: The costs and score of the first checkpoint confirmed at the target score.
    """

    def __init__(self) -> None:
        self.job = json.loads(sys.argv[1])
        self.task = get_task(self.job["task"])
        self.env = _StepCounter(self.task.make_env())
        self._evaluation_env = self.task.make_env()
        observation, _ = self._evaluation_env.reset(seed=0)
        self.task.expert(observation)  # The first call loads the expert's weights.
        self._screening_count, self._confirmation_count = self.task.episode_counts
        self.label_count = 0
        self.target_crossing: dict[str, float] | None = None
        self._curve: list[dict[str, float]] = []
        self._elapsed_seconds = np.zeros(2)

    def start_timers(self) -> None:
        """Start or resume the timers. Imports and environment creation are not timed."""
        self._start_times = _read_clocks()

    def query_expert(self, observation: np.ndarray) -> np.ndarray:
        """Return the expert's action, and count one label."""
        self.label_count += 1
        return self.task.expert(observation)

    def evaluate_checkpoint(self, load_policy: Callable[[], PolicyFunction]) -> None:
        """Score the learner's current output model, and add it to the learning curve."""
        point = self._pause_timers()
        if not self.target_crossing:
            point["score"] = self._screen_and_confirm(load_policy())
            self._curve.append(point)
            if point["score"] >= self.task.target_score:
                self.target_crossing = point
        elif self.label_count >= 1.5 * self._curve[-1]["labels"]:  # The plot needs no more points.
            point["score"] = self._compute_score(
                load_policy(), FIRST_SCREENING_SEED, self._screening_count, 0
            )
            self._curve.append(point)
        self.start_timers()

    def score_if_due(self, policy: PolicyFunction) -> None:
        """Add a point to the learning curve for each of the job's `scored_label_counts` reached."""
        reached_count = sum(count <= self.label_count for count in self.job["scored_label_counts"])
        if reached_count == len(self._curve):
            return
        point = self._pause_timers()
        point["score"] = self._compute_score(
            policy, FIRST_CONFIRMATION_SEED, self._confirmation_count, 0
        )
        self._curve += [point] * (reached_count - len(self._curve))
        self.start_timers()

    def write_result(self, final_policy: PolicyFunction | None = None) -> None:
        """Write the result file, including the score of `final_policy` if it is given."""
        point = self._pause_timers()
        if final_policy:
            episode_count = round(self.job["final_episode_share"] * self._confirmation_count)
            point["score"] = self._compute_score(
                final_policy, FIRST_CONFIRMATION_SEED, episode_count, 0
            )
        result = {"curve": self._curve, "crossing": self.target_crossing, "end": point}
        Path(self.job["output_path"]).write_text(json.dumps(result))

    def _pause_timers(self) -> dict[str, float]:
        """Return the costs so far."""
        self._elapsed_seconds += _read_clocks() - self._start_times
        wall, cpu = self._elapsed_seconds.tolist()
        return {"labels": self.label_count, "steps": self.env.step_count, "wall": wall, "cpu": cpu}

    def _screen_and_confirm(self, policy: PolicyFunction) -> float:
        """Return the confirmation score, or the screening score if that is too low."""
        threshold = round(self.task.target_score - _SCREENING_MARGIN, 2)
        score = self._compute_score(policy, FIRST_SCREENING_SEED, self._screening_count, threshold)
        if score < threshold:
            return score
        return self._compute_score(
            policy, FIRST_CONFIRMATION_SEED, self._confirmation_count, self.task.target_score
        )

    def _compute_score(
        self, policy: PolicyFunction, first_seed: int, episode_count: int, threshold: float
    ) -> float:
        """Return the mean normalised score. Stop early once it cannot reach `threshold`."""
        random_outcome, expert_outcome = self.job["reference_outcomes"]
        outcome_range = expert_outcome - random_outcome
        max_score = _MAX_EPISODE_SCORE
        if self.task.scored_by_success:
            max_score = (1 - random_outcome) / outcome_range
        scores: list[float] = []
        for seed in range(first_seed, first_seed + episode_count):
            outcome = evaluate_episode(self.task, self._evaluation_env, policy, seed)
            scores.append((outcome - random_outcome) / outcome_range)
            remaining_count = episode_count - len(scores)
            if sum(scores) + max_score * remaining_count < threshold * episode_count:
                break
        return statistics.fmean(scores)


def _read_clocks() -> np.ndarray:
    """Return the wall clock and the CPU clock, in seconds."""
    return np.array([time.perf_counter(), time.process_time()])
