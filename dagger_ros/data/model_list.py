"""Lists a run's models, with the evidence for each. This needs neither ROS nor torch."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import pyarrow as pa

from dagger_ros.config.schema import Config
from dagger_ros.core import metrics
from dagger_ros.core.comparison import ComparisonResult, SuccessRate
from dagger_ros.core.metrics import EpisodeResults, RoundMetrics
from dagger_ros.core.model_names import BASE_MODEL
from dagger_ros.core.record import Record
from dagger_ros.data import edited_steps, episode_edits, episode_summary, lineage, visibility
from dagger_ros.data.comparisons.results import list_comparisons
from dagger_ros.data.comparisons.statistics import estimate_success_rate
from dagger_ros.data.episode_summary import Episode
from dagger_ros.data.run import Run


class ModelSummary(Record):
    """A model's state, and the evidence for it. Version 0 is the untouched base policy.

    Attributes:
        labels: The run's labels when it was trained, without imported ones.
        best: Whether the run exports and loads it by default.
        state: The flags as a short text, which says "best" only on evidence.
        held_out: Its loss on labels that it was not trained on.
        trials: Its trial episodes in a simulator, if the task reports success.
        trial_return: Their mean return.
        unaided: Its episodes while collecting. With an operator a takeover is a failure, and with
            a scripted expert only the episodes in which the expert never drove count.
        compared: Its episodes in all comparisons and tallies.
        takeovers: The operator's takeovers in its episodes while collecting.
        driven_steps: The steps of those episodes.
    """

    model: int
    labels: int = 0
    best: bool
    driving: bool
    pinned: bool
    accepted: bool = True
    rolled_back: bool = False
    invalidated: bool = False
    superseded: bool = False
    can_pin: bool = True
    state: str
    held_out: float | None = None
    trials: SuccessRate | None = None
    trial_return: float | None = None
    unaided: SuccessRate | None
    compared: SuccessRate | None
    takeovers: int | None
    driven_steps: int
    takeovers_per_minute: float | None


def list_models(run: Run, steps: pa.Table | None = None) -> list[ModelSummary]:
    """Return every model of a live or stopped run, oldest first.

    Args:
        steps: The result of `run.read_steps()`, if the caller already has it.
    """
    config = run.load_config()
    rounds = run.read_rounds()
    edits = episode_edits.read_edits(run.path, rounds)
    steps = run.read_steps() if steps is None else steps
    step_visibility = visibility.compute_visibility(steps, edits)
    rounds = lineage.invalidate_models(
        rounds, step_visibility.events, has_base=run.has_base_policy()
    )
    episodes_by_model = defaultdict(list)
    marked_steps = edited_steps.apply_outcomes(steps, edits)
    for episode in episode_summary.summarize_episodes(marked_steps, step_visibility):
        if not episode.discarded:
            episodes_by_model[episode.model].append(episode)
    compared = _pool_comparisons(list_comparisons(run.path))
    trials = metrics.group_trials_by_model(rounds)
    best, driving = metrics.get_best_model(rounds), metrics.get_driving_model(rounds)
    pinned, basis = metrics.get_pinned_model(rounds), metrics.get_best_basis(rounds)
    summaries = []
    for row in [None, *rounds] if run.has_base_policy() else rounds:
        model = row.model if row else BASE_MODEL
        roles = {
            "pinned": model == pinned,
            "best in trials": model == best and basis == "trials",
            "drives": model == driving,
        }
        role_text = ", ".join(role for role, applies in roles.items() if applies)
        fields = {
            "model": model,
            "best": model == best,
            "driving": model == driving,
            "pinned": model == pinned,
            "state": role_text or (_describe_exclusion(row) if row else ""),
            "compared": compared.get(model),
            **_summarize_driving(episodes_by_model[model], config),
            **(_summarize_round(row, trials.get(model)) if row else {}),
        }
        summaries.append(ModelSummary.model_validate(fields))
    return summaries


def estimate_unaided_success(episodes: Iterable[Episode]) -> SuccessRate | None:
    """Return the rate of success without a takeover. An undisturbed episode needs an outcome."""
    outcomes = [
        bool(episode.success) and not episode.takeovers
        for episode in episodes
        if episode.takeovers or episode.success is not None
    ]
    return estimate_success_rate(sum(outcomes), len(outcomes))


def convert_steps_to_minutes(step_count: int, config: Config) -> float:
    """Return the robot time of `step_count` steps."""
    return step_count / config.seconds_to_ticks(3600) * 60


def _summarize_round(row: RoundMetrics, trials: EpisodeResults | None) -> dict[str, object]:
    successes = (trials.successes if trials else None) or ()
    has_held_out_loss = row.held_out is not None and math.isfinite(row.held_out)
    return {
        "labels": row.labels,
        "accepted": row.accepted,
        "rolled_back": row.rolled_back,
        "invalidated": row.invalidated,
        "superseded": row.superseded,
        "can_pin": row.is_trainable,
        "held_out": row.held_out if has_held_out_loss else None,
        "trials": estimate_success_rate(sum(successes), len(successes)),
        "trial_return": trials.mean_return if trials else None,
    }


def _summarize_driving(episodes: Sequence[Episode], config: Config) -> dict[str, object]:
    step_count = sum(episode.steps for episode in episodes)
    takeover_count = takeover_rate = None
    if not config.mode.has_operator:
        episodes = [episode for episode in episodes if not episode.takeovers]
    elif step_count:
        takeover_count = sum(episode.takeovers for episode in episodes)
        takeover_rate = takeover_count / convert_steps_to_minutes(step_count, config)
    return {
        "unaided": estimate_unaided_success(episodes),
        "takeovers": takeover_count,
        "driven_steps": step_count,
        "takeovers_per_minute": takeover_rate,
    }


def _pool_comparisons(results: Sequence[ComparisonResult]) -> dict[int | None, SuccessRate | None]:
    rates_by_model = defaultdict(list)
    for score in (score for result in results for score in result.scores):
        if score.success:
            rates_by_model[score.model].append(score.success)
    return {
        model: estimate_success_rate(
            sum(rate.successes for rate in rates), sum(rate.episodes for rate in rates)
        )
        for model, rates in rates_by_model.items()
    }


def _describe_exclusion(row: RoundMetrics) -> str:
    reasons = {
        "file lost": row.model_lost,
        "trained under earlier choices": row.superseded,
        "trained on hidden steps": row.invalidated,
        "rolled back": row.rolled_back,
        "rejected": not row.accepted,
    }
    return next((reason for reason, applies in reasons.items() if applies), "")
