"""The report of a run, as one self-contained HTML file."""

from contextlib import closing
from typing import Any

from pydantic import ValidationError

from dagger_ros.config import loader
from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.data import columns, durable, edited_steps, layout, review
from dagger_ros.data.comparisons.results import list_comparisons
from dagger_ros.data.run import Run
from dagger_ros.learning import risks
from dagger_ros.learning.model_selection import compute_paired_scores, is_significantly_worse
from dagger_ros.policies.threads import use_single_thread
from dagger_ros.report import figures, html, recovery, terminal
from dagger_ros.report.analysis import (
    EpisodeVideo,
    RunAnalysis,
    load_analyses,
    record_videos,
    train_baseline,
)
from dagger_ros.report.model_evidence import describe_model_evidence
from dagger_ros.report.operator_effort import OperatorEffort, measure_operator_effort
from dagger_ros.sim.simulation import GymnasiumRobot
from dagger_ros.theory.recovery import Recoverability


def write_report(
    run: Run, config: Config, *, episodes: int, with_baseline: bool = False
) -> dict[str, Any]:
    """Write `report.html` in the run directory, and return its summary metrics.

    If the baseline cannot be trained, or the environment cannot be created or rendered, the
    sections that need it are omitted, and the report states the reason.
    """
    omissions = []
    if with_baseline:
        try:
            train_baseline(run, config)
        except DaggerError as error:
            omissions.append(f"There is no behaviour-cloning baseline: {error}")
    analyses = load_analyses(run, config)
    analysis = analyses[0]
    analysis.rounds = _apply_marked_outcomes(run, analysis.rounds)
    videos: list[EpisodeVideo] = []
    with use_single_thread():
        regret = risks.regret(run, config) if analysis.rounds else None
        try:
            videos = [] if config.robot else _run_simulation(analyses, config, episodes)
        except DaggerError as error:
            sections = "animation" if analyses[-1].evaluation else "evaluation or animation"
            omissions.append(f"There is no {sections}: {error}")
    totals = run.summarize()
    trained_label_count = analysis.rounds[-1].labels if analysis.rounds else 0
    comparisons = list_comparisons(run.path)
    effort = measure_operator_effort(run, config) if config.mode.has_operator else None
    periods = effort.periods if effort else []
    frame_count = max((len(video.frames) for video in videos), default=0)
    page = html.render_template(
        "report.html",
        title=run.path.resolve().name,
        config=config,
        totals=totals,
        untrained_label_count=totals["labels"] - totals["imported_labels"] - trained_label_count,
        expert_name=_describe_expert(config),
        settings=loader.dump_config(config.model_copy(update={"code": []})).decode(),
        analyses=analyses,
        evidence=describe_model_evidence(analysis.rounds, analysis.learning_curve, comparisons),
        effort=effort,
        effort_chart=figures.plot_operator_effort(periods) if periods else None,
        comparisons=comparisons,
        driven_models=[
            model
            for model in analysis.models.values()
            if model.compared or model.takeovers is not None
        ],
        colours=html.COLOURS,
        comparison=_compare_with_baseline(analyses),
        omissions=omissions,
        learning_curve_chart=(
            figures.plot_learning_curve(analyses) if analysis.learning_curve else None
        ),
        visited_states_chart=figures.plot_visited_states(analyses),
        videos=[(video, figures.encode_animation(video, frame_count)) for video in videos],
        regret=regret,
        risks_chart=figures.plot_risks(regret) if regret else None,
        risk_biases={metrics.risk_bias for metrics in analysis.rounds},
        recoverability_paragraphs=_describe_stored_recoverability(run),
        format_risk=terminal.format_risk,
        format_score=terminal.format_score,
        format_collection=terminal.format_collection,
    )
    report_path = run.path / "report.html"
    durable.replace_file(report_path, page)

    summary: dict[str, Any] = {"average_regret": regret.average} if regret else {}
    summary |= _summarize_evaluations(analyses)
    if effort:
        summary |= _summarize_effort(effort)
    if omissions:
        summary["left_out"] = "; ".join(omissions)
    return summary | {"report": str(report_path)}


def _run_simulation(
    analyses: list[RunAnalysis], config: Config, episodes: int
) -> list[EpisodeVideo]:
    """Evaluate the models of each analysis, and return the run's videos."""
    try:
        with closing(GymnasiumRobot(config)) as simulation:
            for analysis in analyses:
                analysis.evaluate_models(simulation, config, episodes)
        return record_videos(analyses[0], config)
    finally:
        if base := analyses[0].base:
            base.close()


def _summarize_evaluations(analyses: list[RunAnalysis]) -> dict[str, float | None]:
    summary: dict[str, float | None] = {}
    for analysis, prefix in zip(analyses, ("", "bc_"), strict=False):
        if analysis.evaluation:
            summary[f"{prefix}success_rate"] = analysis.evaluation.success_rate
            summary[f"{prefix}mean_return"] = analysis.evaluation.mean_return
    return summary


def _summarize_effort(effort: OperatorEffort) -> dict[str, float | None]:
    period = effort.periods[-1] if effort.periods else None
    return {
        "operator_minutes": effort.total_minutes,
        "driving_minutes": effort.driving_minutes,
        "takeovers_per_minute": period.takeovers_per_minute if period else None,
        "unaided_success_rate": period.unaided.rate if period and period.unaided else None,
    }


def _apply_marked_outcomes(run: Run, rounds: list[RoundMetrics]) -> list[RoundMetrics]:
    """Return `rounds` with the results of their collected episodes as they are now marked."""
    steps, edits = review.read_steps_and_edits(run)
    if not edits:
        return rounds
    steps = edited_steps.apply_outcomes(steps, edits)
    marked_rounds = []
    first_index = first_episode = 0
    for row in rounds:
        round_steps = columns.sort_by_episode(steps.slice(first_index, row.steps - first_index))
        collected = columns.find_autonomous_episodes(round_steps, first_episode)
        marked_rounds.append(row.model_copy(update={"collected": collected}))
        first_index, first_episode = row.steps, row.episodes
    return marked_rounds


def _describe_expert(config: Config) -> str:
    if config.operator:
        return "a simulated operator"
    if config.mode.has_operator:
        return "an operator"
    return config.expert if isinstance(config.expert, str) else "a controller"


def _describe_stored_recoverability(run: Run) -> list[str]:
    data = run.read_recoverability()
    if data is None:
        return []
    try:
        return recovery.describe_recoverability(Recoverability.model_validate_json(data))
    except ValidationError:
        path = run.path / layout.RECOVERABILITY
        raise DaggerError(f"{path} is damaged; remove it, or measure it again") from None


def _compare_with_baseline(analyses: list[RunAnalysis]) -> str:
    """Return the result of a paired test against behaviour cloning, or "" without a baseline."""
    if len(analyses) < 2:
        return ""
    analysis, baseline = analyses
    if not (analysis.evaluation and baseline.evaluation):
        return ""
    if analysis.rounds[-1].labels + analysis.imported_label_count != baseline.rounds[-1].labels:
        return "The two runs have different label counts. Run the report with --bc to match them."
    scores, baseline_scores = compute_paired_scores(analysis.evaluation, baseline.evaluation)
    if is_significantly_worse(baseline_scores, scores):
        return f"{analysis.name} beats behaviour cloning with the same number of labels."
    if is_significantly_worse(scores, baseline_scores):
        return f"Behaviour cloning beats {analysis.name} with the same number of labels."
    return "On these episodes, the difference is not statistically significant."
