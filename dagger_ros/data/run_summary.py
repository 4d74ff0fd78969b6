"""The totals of a run, after verifying its files."""

from typing import TYPE_CHECKING, Any

from dagger_ros.core import metrics
from dagger_ros.core.step import IMPORTED
from dagger_ros.data import episode_edits, episode_summary, lineage, step_categories, visibility
from dagger_ros.data.comparisons.results import list_comparisons
from dagger_ros.data.progress import compute_progress

if TYPE_CHECKING:
    from dagger_ros.data.run import Run


def summarize_run(run: Run) -> dict[str, Any]:
    """Return what `dagger-ros info` prints."""
    config = run.load_config()
    rounds, steps = run.read_history(run.create_reader())
    edits = episode_edits.read_edits(run.path, rounds)
    step_visibility = visibility.compute_visibility(steps, edits)
    rounds = lineage.invalidate_models(
        rounds, step_visibility.events, has_base=run.has_base_policy()
    )
    run.verify_models(rounds)
    run.read_recoverability()
    progress = compute_progress(steps)
    imported_label_count = step_categories.count_imported_labels(steps)
    best = metrics.get_best_model(rounds)
    has_best = best or run.has_base_policy()
    return {
        "run": str(run.path),
        "format": run.format,
        "env": config.env,
        "method": config.method,
        "seed": config.seed,
        "observations": run.spec.observation_names,
        "image_size": run.spec.image_size or None,
        "steps": progress.steps,
        "labels": progress.labels + imported_label_count,
        "imported_labels": imported_label_count,
        "budget": config.labels,
        **episode_summary.count_episodes(steps, step_visibility),
        "robots": sorted(progress.robots.keys() - {"", IMPORTED}),
        "lost_steps": progress.lost,
        "rounds": len(rounds),
        "finished": bool(rounds) and rounds[-1].labels >= config.labels,
        "best_model": best if has_best else None,
        "best_model_file": str(run.get_model_path(best)) if has_best else None,
        "best_model_basis": metrics.get_best_basis(rounds),
        "pinned_model": metrics.get_pinned_model(rounds),
        "comparisons": [result.verdict for result in list_comparisons(run.path)],
        "risk": rounds[-1].risk if rounds else None,
        "risk_bias": rounds[-1].risk_bias if rounds else None,
        "rejected_models": [row.model for row in rounds if not row.accepted],
        "invalidated_models": [row.model for row in rounds if row.invalidated],
        "superseded_models": [row.model for row in rounds if row.superseded],
    }
