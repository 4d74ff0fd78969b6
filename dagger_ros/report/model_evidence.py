"""States which model a run uses, and calls it the best only on evidence."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dagger_ros.core import metrics
from dagger_ros.core.comparison import ComparisonResult
from dagger_ros.core.metrics import EpisodeResults, RoundMetrics
from dagger_ros.core.model_names import format_model
from dagger_ros.report.terminal import format_score


class ModelEvidence(NamedTuple):
    """Whether the run's model has been shown to be its best, and the sentences that say why."""

    is_best: bool
    text: str


def describe_model_evidence(
    rounds: Sequence[RoundMetrics],
    trials: Mapping[int, EpisodeResults],
    comparisons: Sequence[ComparisonResult],
) -> ModelEvidence:
    """Describe the model that `get_best_model` selects.

    Args:
        trials: The trial episodes that the report shows, by version.
    """
    model = metrics.get_best_model(rounds)
    is_pinned = metrics.get_pinned_model(rounds) is not None
    text = f"The run uses {format_model(model)}{', which is pinned' if is_pinned else ''}."
    decided_comparisons = [
        result
        for result in comparisons
        if result.winner is not None and model in (score.model for score in result.scores)
    ]
    if decided_comparisons:
        latest = decided_comparisons[-1]
        text += f" In blind comparison {latest.number}, {latest.verdict}."
        if latest.winner == model:
            return ModelEvidence(True, text)
        return ModelEvidence(False, f"{text} Pin the winner to use it.")
    top_models = metrics.find_top_models(rounds, trials)
    if model in top_models:
        return ModelEvidence(True, f"{text} No model that was tested scored higher in trials.")
    if top_models and model in trials:
        rival = top_models[-1]
        text += (
            f" In trials, {format_model(rival)} scored higher: {format_score(trials[rival])}, "
            f"against {format_score(trials[model])}."
        )
    return ModelEvidence(
        False, f"{text} No test shows that it is better than the others; a blind comparison can."
    )
