"""Decides when a round ends, and closes it. Every source of steps uses `RoundTracker`."""

import math
from dataclasses import dataclass, replace

from dagger_ros.config.schema import Config
from dagger_ros.core.run_mode import RunMode
from dagger_ros.core.status import TrainerStatus
from dagger_ros.core.step import Progress, Step


def compute_round_size(config: Config, start_label_count: int) -> int:
    """Return the target label count of a round that starts at `start_label_count` labels."""
    growth = min(start_label_count, config.early_labels) * config.round_growth
    return config.round_labels + math.ceil(growth)


def can_cut_episode(config: Config, start_label_count: int) -> bool:
    """Return whether a round that starts at `start_label_count` labels may end mid-episode."""
    if config.mode is RunMode.SHADOW:
        return True
    # With beta=always the model does not affect the states, so an earlier update gains nothing.
    is_early_round = start_label_count < config.early_labels and config.beta != "always"
    # Cutting episodes would bias discounted labelling towards their first steps.
    return is_early_round and config.has_free_episodes and config.labelling == "sparse"


@dataclass(slots=True)
class RoundTracker:
    """The open round.

    Attributes:
        index: The round's index, which equals the number of closed rounds.
        start_label_count: The run's label count when the round started.
        first_step_index: The index of the round's first step, or a later index after a resume.
        outdated_index: A round that ends with its next episode, to replace an outdated model.
    """

    index: int
    start_label_count: int
    first_step_index: int
    outdated_index: int | None = None

    @classmethod
    def from_progress(cls, progress: Progress, robot: str = "") -> RoundTracker:
        """Resume a run's open round, with the step indices of `robot` if it is in a fleet."""
        return cls(progress.rounds, progress.round_began, progress.get_robot_totals(robot).steps)

    def update_trainer_status(self, status: TrainerStatus) -> None:
        """Close the round early if its model is outdated, and no other round awaits training."""
        self.outdated_index = status.rounds if status.outdated else None

    def is_last_step(self, step: Step, config: Config) -> bool:
        """Return whether the round must end with `step`."""
        if config.mode.is_deployment or self.start_label_count >= config.labels:
            return False
        if step.labels >= config.labels:
            return True
        # Hiding steps of an earlier round invalidates its models, so retrain now.
        if step.hides is not None and step.hides[0] < self.first_step_index:
            return True
        if step.ending and self.index == self.outdated_index:
            return True
        label_count = step.labels - self.start_label_count
        if label_count < compute_round_size(config, self.start_label_count):
            return False
        # A discarded episode does not end the round: too few of its labels remain.
        completes_episode = step.ending is not None and not step.hides
        return completes_episode or can_cut_episode(config, self.start_label_count)

    def close_round(self, step: Step) -> None:
        """Mark `step`, the newest step, as the last of the round, and open the next round."""
        step.ends_round = True
        self.index += 1
        self.start_label_count = step.labels
        self.first_step_index = step.index + 1

    def close_round_if_due(self, step: Step, config: Config, *, cuts_episode: bool) -> None:
        """Close the round if it must end with `step`, the newest step.

        Args:
            cuts_episode: Whether closing also ends the episode. A fleet's episodes span rounds.
        """
        if not self.is_last_step(step, config):
            return
        self.close_round(step)
        if cuts_episode:
            step.ending = step.ending or "cut"

    def create_closing_step(self, last_step: Step) -> Step:
        """Close the round with an unlabelled hold step that follows the stored `last_step`."""
        step = replace(
            last_step,
            index=last_step.index + 1,
            stamp=last_step.stamp + 1,
            round=self.index,
            driver="hold",
            ending="cut",
            reward=0,
            asked=False,
            label=None,
            hides=None,
            chance=0,
        )
        self.close_round(step)
        return step
