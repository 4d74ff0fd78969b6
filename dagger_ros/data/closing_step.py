"""Closes a round without collecting, so that a model is trained on what is stored."""

from typing import TYPE_CHECKING

import pyarrow as pa

from dagger_ros.core.step import Progress, Row
from dagger_ros.data import columns, layout
from dagger_ros.data.dataset import DatasetWriter, append_atomically
from dagger_ros.data.round_tracker import RoundTracker

if TYPE_CHECKING:
    from dagger_ros.data.run import Run


def append_closing_step(run: Run, dataset: DatasetWriter) -> None:
    """Store an unlabelled hold that ends a round. No robot may be recording."""
    dataset.append(_create_closing_row(run.read_view_steps(), dataset.synced_progress))


def store_closing_step(run: Run, progress: Progress) -> Progress:
    """As `append_closing_step`, before any writer is open, and return the new totals.

    The step has the recorded spec of the last one, so it is the same under every view.
    """
    recorded, steps = run.read_recorded_steps()[-1]
    row = _create_closing_row(steps, progress)
    append_atomically(run.path / layout.DATASET, recorded, [[row]])
    return progress.add_steps([row.step])


def _create_closing_row(steps: pa.Table, progress: Progress) -> Row:
    (last_row,) = columns.to_rows(steps.slice(len(steps) - 1))
    closing_step = RoundTracker.from_progress(progress).create_closing_step(last_row.step)
    return last_row._replace(step=closing_step)
