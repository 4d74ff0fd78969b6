"""Decides on the robot's side which model versions must not drive."""

from bisect import bisect_right
from dataclasses import dataclass

from dagger_ros.core.status import TrainerStatus
from dagger_ros.core.step import Progress, Step


@dataclass
class _UncheckedHide:
    """A discard or undo that the trainer's status does not cover yet.

    Attributes:
        step_index: The robot's own index of the step that carries it.
        newest_clean_model: The newest version whose round closed before the hidden steps.
        stored_step_count: A dataset length that includes the step, once it is stored.
    """

    step_index: int
    newest_clean_model: int
    stored_step_count: int | None = None


class ModelGuard:
    """Excludes the models that were rolled back, or may have been trained on hidden steps.

    The trainer has the exact answer, but only after the step that carries a discard or undo has
    reached it. Until then the guard excludes every model whose round may contain a hidden step,
    so the result does not depend on the network or on the workstation.

    Args:
        robot: The robot's name in a fleet, or "".
        step_count: The steps that the robot took before it started, stored or still spooled.
    """

    def __init__(self, robot: str, step_count: int) -> None:
        self._robot = robot
        self._excluded_models: frozenset[int] = frozenset()
        # Any step from before the start may carry a discard that the trainer has not read.
        self._unchecked_hides = [_UncheckedHide(step_count - 1, 0)] if step_count else []
        self._closed_round_count = 0
        # From step `_start_indices[i]` on, at least `_round_counts[i]` rounds were closed.
        self._start_indices = [0]
        self._round_counts = [0]

    def update_status(self, progress: Progress, trainer: TrainerStatus) -> None:
        """Apply the latest status of the aggregator and of the trainer."""
        self._excluded_models = frozenset(trainer.excluded_models)
        self._closed_round_count = max(self._closed_round_count, progress.rounds, trainer.rounds)
        robot_step_count = progress.get_robot_totals(self._robot).steps
        for hide in self._unchecked_hides:
            if hide.stored_step_count is None and hide.step_index < robot_step_count:
                hide.stored_step_count = progress.steps
        self._unchecked_hides = [
            hide
            for hide in self._unchecked_hides
            if hide.stored_step_count is None or hide.stored_step_count > trainer.checked_steps
        ]

    def record_step(self, step: Step) -> None:
        """Record a step of this robot, before it is sent to the aggregator."""
        round_count = max(self._closed_round_count, step.round)
        if round_count > self._round_counts[-1]:
            self._start_indices.append(step.index)
            self._round_counts.append(round_count)
        if step.hides:
            newest_clean_model = self._find_newest_clean_model(step.hides[0])
            self._unchecked_hides.append(_UncheckedHide(step.index, newest_clean_model))

    def is_excluded(self, version: int, queued_hide_index: int | None) -> bool:
        """Return whether a model must not drive.

        Args:
            version: The model's version.
            queued_hide_index: The first step that a discard or undo not yet recorded will hide.
        """
        if version in self._excluded_models:
            return True
        if any(version > hide.newest_clean_model for hide in self._unchecked_hides):
            return True
        if queued_hide_index is None:
            return False
        return version > self._find_newest_clean_model(queued_hide_index)

    def _find_newest_clean_model(self, step_index: int) -> int:
        """Model N is trained on the first N rounds, so a round count is also a version."""
        return self._round_counts[bisect_right(self._start_indices, step_index) - 1]
