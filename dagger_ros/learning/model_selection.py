"""Decides whether a new model may drive, and which model is the run's best."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dagger_ros.config.schema import Config
from dagger_ros.core.metrics import EpisodeResults, RoundMetrics, group_trials_by_model
from dagger_ros.core.model_names import BASE_MODEL

# With `judge: doubt`, trials run if a loss exceeds the run's lowest risk by this margin. Losses are
# normalised, so that a network that ignores its input scores about 0.8.
_LOSS_MARGIN = 0.5
# The intervention rate of the newest model is compared with that of this many earlier models.
_BASELINE_MODEL_COUNT = 3
_BASELINE_ROUND_COUNT = 12


class Selection(NamedTuple):
    """The result of model selection, as fields of `RoundMetrics`. Version 0 means no model."""

    trials: dict[int, EpisodeResults]
    accepted: bool
    driving: int
    best: int


def select_by_trials(
    config: Config,
    rounds: Sequence[RoundMetrics],
    model: int,
    loss: float,
    risk: float | None,
    run_trials: Callable[[int], EpisodeResults],
    *,
    is_last_round: bool = False,
) -> Selection:
    """Compare a new model with the best so far, in a simulator.

    Args:
        config: Its `judge` setting decides when trials run.
        rounds: The earlier rounds.
        model: The new model's version.
        loss: Its loss on the stored labels.
        risk: The loss of the model that drove, on this round's labels.
        run_trials: Runs the trial episodes, the same for every model, for a version.
        is_last_round: Whether the label budget is spent. A corrector then always has trials.
    """
    best = rounds[-1].best if rounds else 0
    if not math.isfinite(loss):
        return Selection({}, False, best, best)
    trials_by_model = group_trials_by_model(rounds)
    if config.base_policy and is_last_round:
        # A run never ends with a corrector that has not been compared with its base.
        best = best if BASE_MODEL in trials_by_model else BASE_MODEL
    elif config.judge == "doubt" and not _needs_trials(rounds, max(loss, risk or 0)):
        return Selection({}, True, model, model)
    trials = {model: run_trials(model)}
    if not best and not config.base_policy:
        return Selection(trials, True, model, model)
    best_results = trials_by_model.get(best)
    if best_results is None:
        best_results = run_trials(best)
        trials[best] = best_results
    new_scores, best_scores = compute_paired_scores(trials[model], best_results)
    if is_significantly_worse(new_scores, best_scores):
        return Selection(trials, False, best, best)
    # A tie goes to the new model, which was trained on more labels.
    if new_scores.mean() >= best_scores.mean():
        best = model
    return Selection(trials, True, model, best)


def select_by_validation_loss(
    driving: int, model: int, loss: float, held_out: float | None, driving_loss: float | None
) -> Selection:
    """Compare a new model's `held_out` loss with the driving model's on the same labels."""
    is_worse = False
    if held_out is not None and driving_loss is not None:
        is_worse = held_out > 1.25 * driving_loss + 0.1
    if is_worse or not math.isfinite(loss):
        return Selection({}, False, driving, driving)
    return Selection({}, True, model, model)


def check_intervention_rate(
    rounds: Sequence[RoundMetrics], latest: Mapping[int, tuple[int, int]]
) -> str:
    """Return a warning if interventions rose under the newest model that drove, or else "".

    Its rate per step must be twice that of the preceding models, and the rise must be significant.

    Args:
        latest: The new round's step count and intervention count, by model version.
    """
    if not latest:
        return ""
    totals: dict[int, np.ndarray] = {}
    earlier_rounds = [row.interventions for row in rounds[-_BASELINE_ROUND_COUNT:]]
    for counts_by_model in (*earlier_rounds, latest):
        for model, counts in counts_by_model.items():
            totals[model] = totals.get(model, 0) + np.array(counts)
    model = max(latest)
    earlier_totals = [totals[version] for version in sorted(totals) if version < model]
    if not earlier_totals:
        return ""
    step_count, intervention_count = totals[model].tolist()
    baseline = np.sum(earlier_totals[-_BASELINE_MODEL_COUNT:], axis=0)
    baseline_step_count, baseline_count = baseline.tolist()
    has_doubled = intervention_count * baseline_step_count >= 2 * baseline_count * step_count
    # At equal rates the new model's count is binomial, with its fraction of the steps as p.
    probability = step_count / (step_count + baseline_step_count)
    total_count = intervention_count + baseline_count
    deviation = math.sqrt(total_count * probability * (1 - probability))
    is_significant = intervention_count - 0.5 >= total_count * probability + 2.5 * deviation
    if not (has_doubled and is_significant):
        return ""
    return (
        f"takeovers rose under model {model}: {intervention_count} in {step_count} steps, after "
        f"{baseline_count} in {baseline_step_count}. Consider a rollback."
    )


def is_significantly_worse(new: np.ndarray, old: np.ndarray) -> bool:
    """Return whether paired scores fell by over two standard errors, and by over 10%."""
    if len(new) < 2:
        return False
    decreases = old - new
    margin = 2 * decreases.std(ddof=1) / math.sqrt(len(decreases))
    return bool(decreases.mean() > max(margin, 0.1 * abs(old.mean())))


def compute_paired_scores(
    new: EpisodeResults, old: EpisodeResults
) -> tuple[np.ndarray, np.ndarray]:
    """Return each model's successes if either has any, and otherwise each model's returns."""
    failures = (False,) * len(new.returns)
    scores = np.array([new.successes or failures, old.successes or failures], dtype=float)
    if not scores.any():
        scores = np.array([new.returns, old.returns])
    return scores[0], scores[1]


def _needs_trials(rounds: Sequence[RoundMetrics], loss: float) -> bool:
    """Return whether `loss` is unusually high, or the previous model did not become the best."""
    if rounds and rounds[-1].best != rounds[-1].model:
        return True
    risks = [row.risk for row in rounds if row.risk is not None]
    return loss > min(risks, default=math.inf) + _LOSS_MARGIN
