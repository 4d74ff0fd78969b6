"""The operator's time in a run, and how the need for takeovers changed over it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from dagger_ros.config.schema import Config
from dagger_ros.core.comparison import SuccessRate
from dagger_ros.data import columns, edited_steps, episode_summary, review, visibility
from dagger_ros.data.episode_summary import Episode
from dagger_ros.data.model_list import convert_steps_to_minutes, estimate_unaided_success
from dagger_ros.data.run import Run
from dagger_ros.data.step_categories import get_imported_mask, match_text

_MAX_PERIOD_COUNT = 8
_MIN_PERIOD_EPISODES = 5
# A longer interval between two steps is a break, and a shorter one is a reset of the scene.
_MAX_PAUSE_SECONDS = 120


@dataclass(frozen=True)
class Period:
    """Consecutive episodes that a model drove, without discarded ones.

    Attributes:
        end_minutes: The run's robot time at the end of the last one.
    """

    end_minutes: float
    episode_count: int
    takeover_count: int
    takeovers_per_minute: float
    unaided: SuccessRate | None


@dataclass(frozen=True)
class OperatorEffort:
    """The operator's effort. The times include discarded episodes, but no imported ones.

    Attributes:
        episode_minutes: The robot time of all episodes.
        driving_minutes: The part in which the operator had control.
        total_minutes: Wall time, including short pauses. For a simulated operator, robot time.
    """

    episode_minutes: float
    driving_minutes: float
    total_minutes: float
    periods: list[Period]


def measure_operator_effort(run: Run, config: Config) -> OperatorEffort:
    """Summarise the episodes that were recorded in `run`, as they are now marked."""
    steps, edits = review.read_steps_and_edits(run)
    all_episodes = episode_summary.summarize_episodes(
        edited_steps.apply_outcomes(steps, edits), visibility.compute_visibility(steps, edits)
    )
    is_recorded = ~get_imported_mask(steps) & ~episode_summary.compute_placeholder_mask(steps)
    episodes = [episode for episode in all_episodes if is_recorded[episode.first_step]]
    is_driving = match_text(steps, "driver", "expert") | columns.to_bool_array(steps["engaged"])
    intervals = np.diff(np.sort(columns.to_array(steps["stamp"])[is_recorded])) / 1e9
    session_minutes = float(intervals[intervals <= _MAX_PAUSE_SECONDS].sum()) / 60
    episode_minutes = convert_steps_to_minutes(int(is_recorded.sum()), config)
    return OperatorEffort(
        episode_minutes=episode_minutes,
        driving_minutes=convert_steps_to_minutes(int((is_recorded & is_driving).sum()), config),
        total_minutes=episode_minutes if config.operator else session_minutes,
        periods=_split_into_periods(episodes, config),
    )


def _split_into_periods(episodes: Sequence[Episode], config: Config) -> list[Period]:
    end_steps = list(accumulate(episode.steps for episode in episodes))
    indices = [
        index
        for index, episode in enumerate(episodes)
        if episode.model is not None and not episode.discarded
    ]
    if not indices:
        return []
    period_count = max(1, min(_MAX_PERIOD_COUNT, len(indices) // _MIN_PERIOD_EPISODES))
    boundaries = np.linspace(0, len(indices), period_count + 1).round().astype(int)
    periods = []
    for start, end in pairwise(boundaries):
        period_episodes = [episodes[index] for index in indices[start:end]]
        takeover_count = sum(episode.takeovers for episode in period_episodes)
        step_count = sum(episode.steps for episode in period_episodes)
        period = Period(
            end_minutes=convert_steps_to_minutes(end_steps[indices[end - 1]], config),
            episode_count=len(period_episodes),
            takeover_count=takeover_count,
            takeovers_per_minute=takeover_count / convert_steps_to_minutes(step_count, config),
            unaided=estimate_unaided_success(period_episodes),
        )
        periods.append(period)
    return periods
