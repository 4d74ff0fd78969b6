"""Reads a run's steps in episode order, for a bag export or for import into another run."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from dagger_ros.core.spec import Spec
from dagger_ros.data import columns, review, view_steps
from dagger_ros.data.run import Run
from dagger_ros.formats import step_selection
from dagger_ros.formats.blocks import compute_block_size
from dagger_ros.formats.recorded_sensors import RecordedSensors
from dagger_ros.formats.source import DeferredRow
from dagger_ros.formats.step_selection import NO_FILTER, StepFilter


class RunSource:
    """A run directory as a `DatasetSource`. Each step keeps its driver, label and originals.

    Episodes are renumbered from 0, and are split where steps are left out.
    """

    def __init__(self, run: Run, step_filter: StepFilter = NO_FILTER) -> None:
        self._run = run
        self._steps = review.read_edited_steps(run)
        complete_mask = view_steps.compute_complete_mask(self._steps)
        self.selection = step_selection.select_steps(self._steps, complete_mask, step_filter)
        self.stored_spec: Spec | None = run.spec
        self.skipped: Counter[str] = self.selection.skipped
        self.notes: list[str] = []

    def read_rows(self, spec: Spec) -> Iterator[DeferredRow]:
        """Yield the selected steps."""
        view = self._run.spec
        sensors = RecordedSensors(self._run.read_recorded_steps())

        def copy_originals(index: int, _episode: int) -> bytes:
            return sensors.copy_originals(index, view)

        steps = self._steps.drop_columns("originals")
        extra_columns = {"episode": self.selection.episodes}
        for block in step_selection.iterate_blocks(
            steps, self.selection.indices, extra_columns, compute_block_size(view)
        ):
            block = block.append_column("originals", pa.nulls(len(block)))
            for row in columns.to_rows(block):
                copy_row_originals = partial(copy_originals, row.step.index)
                yield DeferredRow(row.observation, row.step, row.pixels, copy_row_originals)

    def close(self) -> None:
        """Do nothing: a run holds no open file."""
