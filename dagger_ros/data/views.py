"""A run's training views, and which of its models fit the current one."""

from collections.abc import Sequence
from typing import Any

from dagger_ros.config.learner import LearnerConfig
from dagger_ros.config.training_choices import has_architecture
from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.core.record import Record
from dagger_ros.core.spec import Spec
from dagger_ros.core.spec_differences import find_differences


class View(Record):
    """One set of training choices. Models of the same view are interchangeable.

    Attributes:
        architecture: The value of each of `ARCHITECTURE_KEYS`.
    """

    spec: Spec
    architecture: dict[str, Any]

    def matches(self, spec: Spec, learner: LearnerConfig) -> bool:
        """Return whether this view's models fit `spec` and `learner`."""
        return not find_differences(spec, self.spec) and has_architecture(
            learner, self.architecture
        )


def mark_superseded_rounds(rounds: Sequence[RoundMetrics], view_index: int) -> list[RoundMetrics]:
    """Return `rounds` with those of other views superseded, and never `driving` or `best`."""
    marked_rounds = []
    driving = best = 0
    for row in rounds:
        if row.view == view_index:
            driving, best = row.driving, row.best
            marked_rounds.append(row)
        else:
            update = {"superseded": True, "driving": driving, "best": best}
            marked_rounds.append(row.model_copy(update=update))
    return marked_rounds


def restore_superseded_rounds(
    rounds: Sequence[RoundMetrics], stored_rounds: Sequence[RoundMetrics]
) -> list[RoundMetrics]:
    """Return `rounds` for storing, in which each superseded one keeps its own model selection."""
    return [
        stored_rounds[row.round].model_copy(update={"invalidated": row.invalidated})
        if row.superseded
        else row
        for row in rounds
    ]
