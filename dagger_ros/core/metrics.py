"""The metrics of a trained round, and the results of its episodes."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from pydantic import Field

from dagger_ros.core.record import Record


class EpisodeResults(Record):
    """The outcomes of complete episodes. `successes` is None if the task reports none."""

    returns: tuple[float, ...]
    successes: tuple[bool, ...] | None
    steps: int

    @classmethod
    def from_outcomes(cls, outcomes: Sequence[EpisodeOutcome]) -> EpisodeResults:
        """Combine `outcomes`. If any reports success or failure, a missing report is a failure."""
        has_reports = any(outcome.success is not None for outcome in outcomes)
        return cls(
            returns=tuple(outcome.total for outcome in outcomes),
            successes=tuple(bool(outcome.success) for outcome in outcomes) if has_reports else None,
            steps=sum(outcome.step_count for outcome in outcomes),
        )

    @property
    def mean_return(self) -> float:
        """The mean of the episodes' summed rewards."""
        return statistics.fmean(self.returns)

    @property
    def success_rate(self) -> float | None:
        """The fraction of episodes that succeeded."""
        return None if self.successes is None else statistics.fmean(self.successes)


class EpisodeOutcome(NamedTuple):
    """One episode's summed reward, success and length."""

    total: float
    success: bool | None
    step_count: int


class Rollback(Record):
    """The model whose rollback excluded a round's, and that round's selection until then."""

    target: int
    accepted: bool
    driving: int
    best: int


class RoundMetrics(Record):
    """One row of a run's metrics. The manual describes each field."""

    round: int
    model: int
    steps: int
    labels: int
    episodes: int
    beta: float
    loss: float
    risk: float | None
    risk_bias: Literal["labels", "states"] | None
    held_out: float | None
    collected: EpisodeResults | None
    interventions: dict[int, tuple[int, int]]
    warning: str
    trials: dict[int, EpisodeResults]
    accepted: bool
    rolled_back: bool = False
    rollback: Rollback | None = None
    invalidated: bool = False
    parent: int | None = None
    edits: int = 0
    model_lost: bool = False
    driving: int
    best: int
    pinned: int | None = None
    revision: int = 0
    train_seconds: float
    judge_seconds: float
    view: int = 0
    superseded: bool = Field(False, exclude=True)

    @property
    def is_trainable(self) -> bool:
        """Whether training may continue from this round's model."""
        is_excluded = self.rolled_back or self.invalidated or self.superseded
        return math.isfinite(self.loss) and not is_excluded


def get_pinned_model(rounds: Sequence[RoundMetrics]) -> int | None:
    """Return the pinned version, unless that model is now excluded. 0 is the base policy."""
    pinned = next((row.pinned for row in reversed(rounds) if not row.superseded), None)
    if pinned and not (pinned <= len(rounds) and rounds[pinned - 1].is_trainable):
        return None
    return pinned


def get_driving_model(rounds: Sequence[RoundMetrics]) -> int:
    """Return the version that drives next: the pinned or the selected one, or 0 for none."""
    pinned = get_pinned_model(rounds)
    return rounds[-1].driving if rounds and pinned is None else pinned or 0


def get_best_model(rounds: Sequence[RoundMetrics]) -> int:
    """Return the version that the run exports: the pinned or the selected one, or 0 for none."""
    pinned = get_pinned_model(rounds)
    return rounds[-1].best if rounds and pinned is None else pinned or 0


def get_best_basis(rounds: Sequence[RoundMetrics]) -> Literal["pin", "trials", "newest"] | None:
    """Return why `get_best_model` selects its model. "newest" is no evidence of its quality."""
    if get_pinned_model(rounds) is not None:
        return "pin"
    best = get_best_model(rounds)
    if not best:
        return None
    return "trials" if best in find_top_models(rounds, group_trials_by_model(rounds)) else "newest"


def find_top_models(
    rounds: Sequence[RoundMetrics], trials: Mapping[int, EpisodeResults]
) -> list[int]:
    """Return the usable versions with the highest trial score, or none if all have one score."""
    tested = {
        model: results
        for model, results in sorted(trials.items())
        if not model or rounds[model - 1].is_trainable
    }
    has_successes = any(results.success_rate for results in tested.values())
    scores = {
        model: (results.success_rate or 0) if has_successes else results.mean_return
        for model, results in tested.items()
    }
    if len(set(scores.values())) < 2:
        return []
    top_score = max(scores.values())
    return [model for model, score in scores.items() if score == top_score]


def get_revision(rounds: Sequence[RoundMetrics]) -> int:
    """Return the number of pins, rollbacks and their reversals so far."""
    return max((row.revision for row in rounds), default=0)


def group_trials_by_model(rounds: Sequence[RoundMetrics]) -> dict[int, EpisodeResults]:
    """Return the trial episodes of every model that has any, by version."""
    return {model: results for row in rounds for model, results in row.trials.items()}
