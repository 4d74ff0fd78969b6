"""Selects the steps of a run that leave it, and groups them into trajectories."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dagger_ros.data import columns, episode_summary, step_categories

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


class StepFilter(NamedTuple):
    """Which of the visible steps to keep."""

    successful_only: bool = False
    expert_only: bool = False


NO_FILTER = StepFilter()


class StepSelection(NamedTuple):
    """Steps in episode order. Each array has shape (selected steps,).

    Attributes:
        indices: Their dataset indices.
        start_mask: Which steps begin a trajectory: consecutive steps of one episode.
        done_mask: Which steps end an episode that has an outcome.
        skipped: The number of steps that are left out, by reason.
    """

    indices: Indices
    start_mask: Mask
    done_mask: Mask
    skipped: Counter[str]

    @property
    def episodes(self) -> Indices:
        """The number of each step's trajectory, from 0."""
        return np.cumsum(self.start_mask) - 1


def select_steps(steps: pa.Table, complete_mask: Mask, step_filter: StepFilter) -> StepSelection:
    """Select from a whole dataset whose edits have been applied.

    Args:
        complete_mask: Which steps have every sensor that is needed, (steps,).
    """
    episodes = columns.to_array(steps["episode"])
    is_placeholder = episode_summary.compute_placeholder_mask(steps)
    is_final = episode_summary.compute_final_mask(steps) & ~is_placeholder
    is_success = columns.to_bool_array(steps["success"])
    masks_by_reason = {
        "discarded or undone": step_categories.compute_visible_mask(steps),
        "recorded without one of the run's present sensors": complete_mask,
    }
    if step_filter.successful_only:
        successful_episodes = episodes[is_final & is_success]
        masks_by_reason["not in a successful episode"] = np.isin(episodes, successful_episodes)
    if step_filter.expert_only:
        is_expert = step_categories.match_text(steps, "driver", "expert")
        is_labelled = columns.to_bool_array(steps["label"].is_valid())
        masks_by_reason["not a label that the expert drove"] = is_expert & is_labelled
    is_selected, skipped = _combine_masks(~is_placeholder, masks_by_reason)

    order = np.argsort(episodes, kind="stable")
    positions = np.flatnonzero(is_selected[order])
    indices = order[positions]
    is_after_gap = np.diff(positions, prepend=-2) != 1
    start_mask = is_after_gap | (np.diff(episodes[indices], prepend=-1) != 0)
    is_reported = columns.to_bool_array(steps["success"].is_valid())
    has_outcome = is_success | (is_reported & episode_summary.compute_completion_mask(steps))
    return StepSelection(indices, start_mask, (is_final & has_outcome)[indices], skipped)


def iterate_blocks(
    steps: pa.Table, indices: Indices, extra_columns: Mapping[str, NDArray[Any]], block_size: int
) -> Iterator[pa.Table]:
    """Yield the rows `indices` of `steps`. `extra_columns` have one value for each of those."""
    selectors = {name: _create_row_selector(steps[name]) for name in steps.column_names}
    for start in range(0, len(indices), block_size):
        span = slice(start, start + block_size)
        block = {name: select_rows(indices[span]) for name, select_rows in selectors.items()}
        yield pa.table(block | {name: values[span] for name, values in extra_columns.items()})


def _combine_masks(mask: Mask, masks_by_reason: Mapping[str, Mask]) -> tuple[Mask, Counter[str]]:
    """Return the conjunction, and how many steps each reason is the first to exclude."""
    skipped = Counter[str]()
    for reason, reason_mask in masks_by_reason.items():
        skipped[reason] = int((mask & ~reason_mask).sum())
        mask = mask & reason_mask
    return mask, +skipped


def _create_row_selector(column: pa.ChunkedArray) -> Callable[[Indices], pa.ChunkedArray]:
    """Return a `take` function that reads only the chunks it needs; Arrow's copies them all."""
    chunk_starts = np.cumsum([0, *(len(chunk) for chunk in column.iterchunks())])

    def select_rows(indices: Indices) -> pa.ChunkedArray:
        chunk_indices = np.searchsorted(chunk_starts, indices, "right") - 1
        used_chunks, inverse = np.unique(chunk_indices, return_inverse=True)
        chunk_lengths = chunk_starts[used_chunks + 1] - chunk_starts[used_chunks]
        subset_starts = np.cumsum([0, *chunk_lengths])
        subset = pa.chunked_array([column.chunk(index) for index in used_chunks])
        return subset.take(indices - chunk_starts[chunk_indices] + subset_starts[inverse])

    return select_rows
