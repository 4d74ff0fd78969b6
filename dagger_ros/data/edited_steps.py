"""Presents a dataset as if its edits had been recorded in its own columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dagger_ros.data import columns, episode_summary, visibility
from dagger_ros.data.episode_edits import Edit


def apply_edits(steps: pa.Table, edits: Sequence[Edit]) -> pa.Table:
    """Return a dataset's leading `steps`, with `hides`, `success` and `ending` as edited."""
    if not len(steps):
        return steps
    if any(edit.kind in ("discard", "restore") for edit in edits):
        hidden_mask = visibility.compute_visibility(steps, edits).hidden_mask
        steps = _replace_column(steps, "hides", _encode_hidden_ranges(steps, hidden_mask))
    return apply_outcomes(steps, edits)


def affects_steps(edits: Sequence[Edit], steps: pa.Table) -> bool:
    """Return whether `edits` may change how consecutive, non-empty `steps` are to be read."""
    first_index = steps["index"][0].as_py()
    episodes = set(columns.to_array(steps["episode"].unique()).tolist())
    return any(edit.step_count > first_index or edit.episode in episodes for edit in edits)


def apply_outcomes(steps: pa.Table, edits: Sequence[Edit]) -> pa.Table:
    """Return `steps` with each re-marked episode ended as by the operator's button."""
    outcomes = {
        edit.episode: edit.kind == "success"
        for edit in edits
        if edit.kind in ("success", "failure")
    }
    if not outcomes:
        return steps
    episodes = columns.to_array(steps["episode"])
    is_final = np.isin(episodes, list(outcomes)) & episode_summary.compute_final_mask(steps)
    is_success = np.isin(episodes, [episode for episode, success in outcomes.items() if success])
    is_failure = np.isin(episodes, list(outcomes)) & ~is_success
    is_changed = is_final | (is_failure & columns.to_bool_array(steps["success"]))
    steps = _replace_column(steps, "success", pc.if_else(is_changed, is_success, steps["success"]))
    needs_ending = is_final & ~episode_summary.compute_completion_mask(steps)
    return _replace_column(steps, "ending", pc.if_else(needs_ending, "terminated", steps["ending"]))


def _encode_hidden_ranges(steps: pa.Table, hidden_mask: NDArray[np.bool_]) -> pa.Array:
    """Return a `hides` column in which the last step of each hidden range carries that range.

    No range spans two episodes or two rounds, so each round can be trained on by itself.
    """
    episodes = columns.to_array(steps["episode"])
    order = np.argsort(episodes, kind="stable")
    is_boundary = np.zeros(len(steps) - 1, bool)
    for values in (episodes, columns.to_array(steps["round"]), hidden_mask):
        is_boundary |= values[order[1:]] != values[order[:-1]]
    first_indices = order[np.append(True, is_boundary)]
    last_indices = order[np.append(is_boundary, True)]
    is_hidden = hidden_mask[first_indices]
    hides: list[tuple[int, int] | None] = [None] * len(steps)
    for first, last in zip(first_indices[is_hidden], last_indices[is_hidden], strict=True):
        hides[last] = (int(first), int(last) + 1)
    return pa.array(hides, steps["hides"].type)


def _replace_column(steps: pa.Table, name: str, column: pa.Array | pa.ChunkedArray) -> pa.Table:
    return steps.set_column(steps.column_names.index(name), steps.field(name), column)
