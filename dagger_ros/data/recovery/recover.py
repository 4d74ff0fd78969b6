"""Recovers a run: salvages each kind of file, makes them consistent, and applies the result."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.core.model_names import BASE_MODEL
from dagger_ros.core.spec import Spec
from dagger_ros.data import (
    checksums,
    commit_log,
    episode_edits,
    layout,
    manifest,
    metrics_file,
)
from dagger_ros.data.checksums import CorruptionError
from dagger_ros.data.commit_log import Commit, HiddenRange
from dagger_ros.data.dataset import SegmentEncoder
from dagger_ros.data.episode_edits import Edit
from dagger_ros.data.recoverability_file import read_recoverability
from dagger_ros.data.recovery import renumbering, rounds, staged_update
from dagger_ros.data.recovery.edits import EditsSalvage, record_invalidations, renumber_edits
from dagger_ros.data.recovery.salvage import DatasetSalvage
from dagger_ros.data.recovery.settings import SettingsSalvage
from dagger_ros.data.recovery.staged_update import StagedUpdate
from dagger_ros.data.run_lock import lock_run
from dagger_ros.data.segment import create_file_schema, encode_spec_copy


class _History(NamedTuple):
    """A consistent dataset and its metrics. `gaps` are the lost spans of old indices."""

    steps: pa.Table
    rounds: list[RoundMetrics]
    edits: list[Edit]
    gaps: list[tuple[int, int]]
    lost_label_count: int
    notes: list[str]


def recover_run(
    run_directory: Path, create_spec: Callable[[Config], Spec], config_source: str | None = None
) -> dict[str, Any]:
    """Make a damaged run consistent, and return a report. An intact run is not changed.

    Every file that is replaced or removed moves to the run's archive directory.

    Args:
        create_spec: Returns a config's spec. Called only if no file holds the spec intact.
        config_source: A config to store in place of the run's, or the run's own edited file.
    """
    markers = (layout.MANIFEST, layout.RECOVERY_PLAN)
    has_marker = any((run_directory / name).is_file() for name in markers)
    if not has_marker and not manifest.has_run_data(run_directory):
        raise DaggerError(f"{run_directory} is not a run directory: it has no run.json")
    with (
        lock_run(run_directory, "writer"),
        lock_run(run_directory, "trainer"),
        episode_edits.lock_edits(run_directory),
    ):
        if (run_directory / layout.RECOVERY_PLAN).exists():
            return staged_update.apply_update(run_directory)
        staged_update.discard_uncommitted_update(run_directory)
        try:
            report = _stage_recovery(run_directory, create_spec, config_source)
        finally:
            staged_update.discard_uncommitted_update(run_directory)
        return staged_update.apply_update(run_directory) if report["problems"] else report


def _stage_recovery(
    run_directory: Path, create_spec: Callable[[Config], Spec], config_source: str | None
) -> dict[str, Any]:
    """Return the report, having committed a plan if it lists any problem."""
    settings = SettingsSalvage(run_directory, config_source, create_spec)
    has_checksums = settings.manifest.format > 1
    dataset = DatasetSalvage(run_directory, settings.manifest.first_spec)
    metrics = rounds.RoundsSalvage(
        run_directory, dataset.steps, settings.manifest.views, require_checksums=has_checksums
    )
    edits = EditsSalvage(run_directory, metrics.rounds)
    history = _rebuild_history(dataset, metrics.rounds, edits.edits, settings.is_real_time)
    problems = [*settings.problems, *dataset.problems, *metrics.problems, *edits.problems]
    if history.gaps and not dataset.problems:
        problems.append(f"{run_directory / layout.DATASET} lacks step {history.gaps[0][0]}")
    if not problems and history.rounds != metrics.rounds:
        problems.append(f"the totals in {run_directory / layout.METRICS} are not the dataset's")
    recoverability = None
    try:
        recoverability = read_recoverability(run_directory, require_checksum=has_checksums)
    except CorruptionError as error:
        problems.append(f"{error.problem}; `dagger-ros theory recover` measures it again")
    trained_step_count = history.rounds[-1].steps if history.rounds else 0
    report = {
        "run": str(run_directory),
        "status": "recovered" if problems else "intact",
        "problems": problems,
        "steps": len(history.steps),
        "lost_steps": sum(end - start for start, end in history.gaps),
        "lost_labels": history.lost_label_count,
        "lost_ranges": [list(gap) for gap in history.gaps],
        "lost_models": sorted(metrics.lost_models),
        "untrained_steps": len(history.steps) - trained_step_count,
        "notes": [*settings.notes, *metrics.notes, *edits.notes, *history.notes],
        "originals": None,
    }
    if problems:
        update = StagedUpdate(run_directory)
        _stage_dataset(update, run_directory, dataset, history.steps)
        _stage_metadata(update, run_directory, settings, history.rounds, recoverability)
        for path in episode_edits.list_copy_paths(run_directory):
            if history.edits or path.exists():
                update.write_file(path, episode_edits.encode_edits(history.edits))
        update.commit(report)
    return report


def _rebuild_history(
    dataset: DatasetSalvage, stored: list[RoundMetrics], edits: list[Edit], is_real_time: bool
) -> _History:
    steps = dataset.steps
    unended_rounds = rounds.list_unended_rounds(stored, steps)
    step_count = max([dataset.step_count, *(row.steps for row in unended_rounds)])
    gaps = renumbering.find_gaps(steps, step_count)
    notes = []
    if dataset.has_unreadable_tail:
        notes.append("the dataset ends in unreadable bytes, which may have held further steps")
        if not gaps or gaps[-1][1] != step_count:
            gaps.append((step_count, step_count))
    if gaps and any(segment.spec.all_cameras for segment in dataset.segments):
        notes.append(
            "in up to 19 steps after each lost range, full-size images were predicted from lost "
            "ones; those steps keep only their downscaled images"
        )
    lost_ranges = [
        hidden
        for hidden in (*dataset.logged_ranges, *dataset.unverified_ranges)
        if any(start <= hidden.step_index < end for start, end in gaps)
    ]
    notes += [
        f"steps {hidden.start} to {hidden.end - 1} stay hidden, as a damaged batch states; "
        "that range could not be verified"
        for hidden in dataset.unverified_ranges
    ]
    intact_ranges = commit_log.list_hidden_ranges(steps)
    if gaps:
        stored = record_invalidations(stored, steps, lost_ranges, edits, step_count)
    if is_real_time or intact_ranges:  # Only a real-time run takes discard and undo commands.
        guessed_ranges = _guess_unknown_ranges(dataset, gaps, step_count)
        lost_ranges += guessed_ranges
        notes += [
            f"steps {hidden.start} to {hidden.end - 1} are now hidden, since a lost step may have "
            "discarded or undone them; whether it hid any earlier intervention is unknown"
            for hidden in guessed_ranges
        ]
    renumbered = renumbering.renumber_steps(steps, gaps, lost_ranges, len(stored))
    label_counts = [dataset.label_count, _count_labels(steps)]
    label_counts += [row.labels for row in unended_rounds]
    lost_label_count = max(label_counts) - _count_labels(renumbered) if gaps else 0
    edits, stored = renumber_edits(edits, stored, steps, renumbered)
    recounted = rounds.recount_totals(stored, renumbered)
    return _History(renumbered, recounted, edits, gaps, lost_label_count, notes)


def _guess_unknown_ranges(
    dataset: DatasetSalvage, gaps: Sequence[tuple[int, int]], step_count: int
) -> list[HiddenRange]:
    """Return conservative ranges for each gap whose `hides` values are not known."""
    # One index more, for an unreadable tail.
    is_accounted = np.zeros(step_count + 1, bool)
    is_accounted[step_count] = not dataset.has_unreadable_tail
    for start, end in dataset.accounted_spans:
        is_accounted[start:end] = True
    ranges = []
    for start, end in gaps:
        checked_end = end + 1 if end == step_count else end
        if not is_accounted[start:checked_end].all():
            ranges += renumbering.guess_hidden_ranges(dataset.steps, start)
    return ranges


def _count_labels(steps: pa.Table) -> int:
    return int(steps["labels"][-1].as_py()) if len(steps) else 0


def _stage_dataset(
    update: StagedUpdate, run_directory: Path, dataset: DatasetSalvage, steps: pa.Table
) -> None:
    """Rewrite each file that is damaged or whose steps were renumbered, and the commit log."""
    commits: list[Commit] = []
    first_row = 0
    for segment in dataset.segments:
        path = layout.get_segment_path(run_directory, segment.number)
        new_steps = steps.slice(first_row, len(segment.steps))
        first_row += len(new_steps)
        names = list(renumbering.RENUMBERED_COLUMNS)
        if not segment.problem and new_steps.select(names).equals(segment.steps.select(names)):
            commits += segment.commits
        elif not segment.commits:
            update.archive_file(path)
        else:
            encoder = SegmentEncoder(segment.number, create_file_schema(segment.spec))
            arrays = [
                new_steps[name] if name in names else segment.steps[name]
                for name in segment.steps.column_names
            ]
            new_steps = pa.Table.from_arrays(arrays, schema=segment.steps.schema)
            batches = new_steps.to_batches(max(commit.rows for commit in segment.commits))
            update.write_file(path, (encoder.encode_batch(batch) for batch in batches if batch))
            commits += encoder.commits
        copy_path = layout.get_spec_copy_path(run_directory, segment.number)
        if segment.commits:
            update.write_file(copy_path, encode_spec_copy(segment.spec))
        else:
            update.archive_file(copy_path)
    update.write_file(run_directory / layout.COMMIT_LOG, commit_log.encode_commits(commits))


def _stage_metadata(
    update: StagedUpdate,
    run_directory: Path,
    settings: SettingsSalvage,
    rows: list[RoundMetrics],
    recoverability: bytes | None,
) -> None:
    """Write the small files in the current format, and archive the models that no row keeps."""
    contents = {
        layout.MANIFEST: manifest.encode_manifest(settings.manifest),
        layout.CONFIG: settings.config_data,
        layout.METRICS: metrics_file.encode_rounds(rows),
    }
    for name, data in contents.items():
        update.write_file(run_directory / name, data)
        update.write_file(run_directory / layout.JOURNAL / name, data)
    if recoverability:
        data = checksums.add_checksum(recoverability) + b"\n"
        update.write_file(run_directory / layout.RECOVERABILITY, data)
    else:
        update.archive_file(run_directory / layout.RECOVERABILITY)
    kept_versions = {row.model for row in rows if not row.model_lost}
    for version in layout.list_model_versions(run_directory):
        if version not in kept_versions and version != BASE_MODEL:
            update.archive_file(layout.get_model_path(run_directory, version))
