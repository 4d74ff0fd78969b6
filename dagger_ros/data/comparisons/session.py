"""Runs one comparison: assigns each episode's model, and stores each outcome."""

import fcntl
import os
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dagger_ros.core.comparison import ComparisonStatus, Trial, TrialReport
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.seeds import SeedStream, derive_seed
from dagger_ros.data import durable, layout
from dagger_ros.data.comparisons import results, store
from dagger_ros.data.comparisons.store import Attempt, Candidate, Plan, StoredComparison

_MAX_TOKEN = 2**31 - 1


class _Assignment(NamedTuple):
    attempt: int
    block: int
    candidate: int


def select_comparison(
    directory: Path,
    candidates: Sequence[Candidate],
    task: str,
    episode_count: int | None,
    *,
    is_new: bool,
) -> StoredComparison:
    """Return the newest stored comparison of `candidates` on `task`, or a new, unwritten one.

    Args:
        episode_count: The limit for all candidates together. It is rounded up to whole blocks.
        is_new: Whether to ignore the stored ones.
    """
    if episode_count is not None:
        episode_count += -episode_count % len(candidates)
    comparisons = store.read_comparisons(directory)
    for stored in [] if is_new else reversed(comparisons):
        if set(stored.plan.candidates) == set(candidates) and stored.plan.task == task:
            stored.plan = stored.plan.model_copy(update={"planned_episodes": episode_count})
            return stored
    plan = Plan(
        candidates=tuple(candidates),
        task=task,
        planned_episodes=episode_count,
        seed=secrets.randbits(53),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    return StoredComparison(comparisons[-1].number + 1 if comparisons else 1, plan)


def draw_block_order(seed: int, block: int, candidate_count: int) -> list[int]:
    """Return the indices of the candidates in the order in which they drive in a block."""
    order: list[int] = np.random.default_rng([seed, block]).permutation(candidate_count).tolist()
    return order


class ComparisonSession:
    """The only writer of a directory's comparisons, until it is closed.

    Its arguments are those of `select_comparison`.

    Attributes:
        trial: The episode to run next, or None once the comparison has finished or was closed.
    """

    def __init__(
        self,
        directory: Path,
        candidates: Sequence[Candidate],
        task: str,
        episode_count: int | None,
        *,
        is_new: bool = False,
    ) -> None:
        self._directory = directory
        self._lock_descriptor: int | None = _lock_comparisons(directory)
        self._assignments: dict[int, _Assignment] = {}
        self.trial: Trial | None = None
        try:
            self._stored = select_comparison(
                directory, candidates, task, episode_count, is_new=is_new
            )
            self._result = results.compute_result(self._stored)
            if not self._result.is_finished:
                store.write_comparison(directory, self._stored)
            self._assign_next_trial()
        except BaseException:
            self.close()
            raise

    @property
    def trial_candidate(self) -> Candidate:
        """The model of `trial`, which nothing may show to the operator."""
        assert self.trial
        return self._stored.plan.candidates[self._assignments[self.trial.token].candidate]

    def get_status(self) -> ComparisonStatus:
        """Return the status, which has no result while a blind comparison runs."""
        plan = self._stored.plan
        is_blind = len(plan.candidates) > 1
        return ComparisonStatus(
            is_running=self.trial is not None,
            is_blind=is_blind,
            names=tuple(candidate.name for candidate in plan.candidates),
            episodes=self._result.episodes,
            planned_episodes=plan.planned_episodes,
            trial=self.trial,
            result=None if is_blind and self.trial else self._result,
        )

    def add_report(self, report: TrialReport) -> None:
        """Store an outcome, or amend one of this session. Once the result is out, none changes."""
        assignment = self._assignments.get(report.token)
        if assignment is None or self.trial is None:
            return
        # A restarted robot repeats the trial, and does not know of an earlier takeover in it.
        previous = self._stored.attempts.get(assignment.attempt)
        has_takeover = report.takeover or bool(previous and previous.takeover)
        attempt = Attempt(
            **assignment._asdict(),
            success=False if has_takeover else report.success,
            takeover=has_takeover,
            steps=report.steps,
            seconds=report.seconds,
        )
        if attempt != previous:
            store.append_attempt(self._directory, self._stored.number, attempt)
            self._stored.attempts[attempt.attempt] = attempt
            self._result = results.compute_result(self._stored)
        if report.token == self.trial.token and report.has_ended:
            self._assign_next_trial()

    def close(self) -> None:
        """Stop the comparison. A later session can continue it."""
        self.trial = None
        if self._lock_descriptor is not None:
            os.close(self._lock_descriptor)
            self._lock_descriptor = None

    def _assign_next_trial(self) -> None:
        """Assign the first candidate that lacks an outcome in the first incomplete block."""
        if self._result.is_finished:
            self.close()
            return
        plan = self._stored.plan
        attempts = list(self._stored.attempts.values())
        block = results.count_complete_blocks(attempts, len(plan.candidates))
        scored_indices = {
            attempt.candidate
            for attempt in attempts
            if attempt.block == block and attempt.success is not None
        }
        order = draw_block_order(plan.seed, block, len(plan.candidates))
        candidate = next(index for index in order if index not in scored_indices)
        token = 1 + secrets.randbelow(_MAX_TOKEN)
        self._assignments[token] = _Assignment(len(attempts), block, candidate)
        self.trial = Trial(token=token, seed=derive_seed(plan.seed, SeedStream.EVALUATION, block))


def _lock_comparisons(directory: Path) -> int:
    """Return a descriptor that holds the lock until it is closed."""
    durable.create_directory(directory / layout.COMPARISONS)
    descriptor = os.open(directory / layout.COMPARISONS, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise DaggerError(
            f"another process is running a comparison or a tally in {directory}; stop it first"
        ) from None
    return descriptor
