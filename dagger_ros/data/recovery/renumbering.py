"""Closes the gaps that lost steps leave in the dataset's counters and references.

An old index is one that the damaged files store. A row is a position among the intact steps,
and becomes the new index.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dagger_ros.core.step import IMPORTED
from dagger_ros.data import columns, commit_log, step_categories
from dagger_ros.data.commit_log import HiddenRange

RENUMBERED_COLUMNS = ("index", "round", "episode", "labels", "ending", "hides", "ends_round")


def find_gaps(steps: pa.Table, step_count: int) -> list[tuple[int, int]]:
    """Return the spans of old indices below `step_count` that `steps` lacks, ends excluded."""
    indices = steps["index"].to_numpy()
    starts, ends = np.append(0, indices + 1), np.append(indices, step_count)
    return [(int(starts[n]), int(ends[n])) for n in np.flatnonzero(starts < ends)]


def guess_hidden_ranges(steps: pa.Table, gap_start: int) -> list[HiddenRange]:
    """Return what a lost discard and a lost undo at `gap_start` would hide, in old indices."""
    indices, episodes = steps["index"].to_numpy(), steps["episode"].to_numpy()
    by_expert = columns.to_bool_array(pc.equal(steps["driver"], "expert"))
    row_count = int(np.searchsorted(indices, gap_start))
    if row_count and step_categories.get_imported_mask(steps)[row_count - 1]:
        return []  # No robot records during an import, and none remembers steps from before one.
    ranges = []
    for robot, rows in columns.group_indices_by_robot(steps.slice(0, row_count)).items():
        if robot == IMPORTED:
            continue
        spans = [rows[episodes[rows] == episodes[rows[-1]]]]
        if by_expert[rows].any():
            last_expert_row = rows[by_expert[rows]][-1]
            in_correction = by_expert[rows] & (episodes[rows] == episodes[last_expert_row])
            correction_start = rows[~in_correction & (rows < last_expert_row)].max(initial=-1)
            spans.append(rows[in_correction & (rows > correction_start)])
        if spans[-1][0] >= spans[0][0]:
            spans = spans[:1]
        ranges += [
            HiddenRange(gap_start, int(indices[span[0]]), int(indices[span[-1]]) + 1, robot)
            for span in spans
        ]
    return ranges


def renumber_steps(
    steps: pa.Table,
    gaps: Sequence[tuple[int, int]],
    lost_ranges: Sequence[HiddenRange],
    trained_round_count: int,
) -> pa.Table:
    """Return `steps` as a consistent dataset.

    Args:
        gaps: The spans of lost steps. An episode is cut at each, so that no training window
            joins steps that were not consecutive.
        lost_ranges: What lost steps hid. Each range moves to an intact step of the same robot.
        trained_round_count: These first rounds keep their numbers, which their models carry.
    """
    if not len(steps):
        return steps
    rounds, ends_round = _renumber_rounds(steps, trained_round_count)
    values: dict[str, object] = {"round": rounds, "ends_round": ends_round}
    if gaps:
        rows_by_robot = columns.group_indices_by_robot(steps)
        values |= {
            "index": np.arange(len(steps)),
            "episode": _split_episodes(steps),
            "labels": np.cumsum(columns.to_bool_array(steps["asked"])),
            "ending": _cut_episodes(steps, gaps, rows_by_robot),
            "hides": _renumber_hides(steps, lost_ranges, rows_by_robot),
        }
    for name, column in values.items():
        field = steps.schema.field(name)
        steps = steps.set_column(
            steps.column_names.index(name), field, pa.array(column, field.type)
        )
    return steps


def _renumber_rounds(
    steps: pa.Table, trained_round_count: int
) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
    """Number the untrained rounds consecutively, and end every round but an open last one."""
    rounds = steps["round"].to_numpy().copy()
    is_untrained = rounds >= trained_round_count
    _, ranks = np.unique(rounds[is_untrained], return_inverse=True)
    rounds[is_untrained] = trained_round_count + ranks
    last = columns.get_last_step(steps)
    is_last_closed = last.ends_round or last.robot == IMPORTED or not is_untrained[-1]
    return rounds, np.append(np.diff(rounds) != 0, is_last_closed)


def _split_episodes(steps: pa.Table) -> NDArray[np.intp]:
    lost_counts = steps["index"].to_numpy() - np.arange(len(steps))
    keys = np.column_stack([steps["episode"].to_numpy(), lost_counts])
    _, episodes = np.unique(keys, axis=0, return_inverse=True)
    return episodes.ravel()


def _cut_episodes(
    steps: pa.Table, gaps: Sequence[tuple[int, int]], rows_by_robot: dict[str, NDArray[np.int64]]
) -> list[str | None]:
    endings: list[str | None] = steps["ending"].to_pylist()
    gap_rows = np.searchsorted(steps["index"].to_numpy(), [start for start, _ in gaps])
    for rows in rows_by_robot.values():
        earlier_counts = np.searchsorted(rows, gap_rows)
        for row in rows[earlier_counts[earlier_counts > 0] - 1]:
            endings[row] = endings[row] or "cut"
    return endings


def _renumber_hides(
    steps: pa.Table, lost_ranges: Sequence[HiddenRange], rows_by_robot: dict[str, NDArray[np.int64]]
) -> list[tuple[int, int] | None]:
    indices = steps["index"].to_numpy()
    hides: list[tuple[int, int] | None] = [None] * len(steps)
    # Intact steps first, so that each keeps its own range.
    for hidden in (*commit_log.list_hidden_ranges(steps), *lost_ranges):
        rows = rows_by_robot.get(hidden.robot, np.empty(0, np.int64))
        bounds = np.searchsorted(indices, (hidden.start, hidden.end, hidden.step_index + 1))
        first, end, event_end = np.searchsorted(rows, bounds).tolist()
        if first < end:
            # Preferably not after the original: that would invalidate models trained in between.
            candidates = np.concatenate([rows[end - 1 : event_end][::-1], rows[event_end:]])
            _attach_range(hides, int(rows[first]), int(rows[end - 1]) + 1, candidates)
    return hides


def _attach_range(
    hides: list[tuple[int, int] | None], start: int, end: int, candidates: NDArray[np.int64]
) -> None:
    """Store a range in the first free candidate row, or else widen the first candidate's range."""
    row = next((row for row in candidates if hides[row] is None), candidates[0])
    other_start, other_end = hides[row] or (start, end)
    hides[row] = min(start, other_start), max(end, other_end)
