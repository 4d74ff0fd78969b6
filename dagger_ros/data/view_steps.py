"""Presents steps that were recorded under any spec in the columns of one view."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dagger_ros.core.spec import Spec
from dagger_ros.core.spec_sensors import find_recorded_part
from dagger_ros.data import columns

# Consecutive steps in the columns of the spec with which they were recorded.
type RecordedSteps = tuple[Spec, pa.Table]

_NULL_CHUNK_LENGTH = 64


def convert_steps(recorded_steps: Sequence[RecordedSteps], view: Spec) -> pa.Table:
    """Return one table in the columns of `view`, without decoding any originals.

    An observation value that would need them is NaN, and such `pixels` are null.
    """
    tables = [
        steps if recorded.has_same_observations(view) else convert_table(steps, recorded, view)
        for recorded, steps in recorded_steps
    ]
    return concatenate_steps(tables, view)


def convert_table(steps: pa.Table, recorded: Spec, view: Spec) -> pa.Table:
    """Apply `convert_steps` to steps whose layout differs from that of `view`."""
    pixels = None
    if view.cameras:
        is_unchanged = recorded.cameras == view.cameras
        pixels = steps["pixels"] if is_unchanged else _create_null_pixels(len(steps), view)
    return replace_observations(steps, view, copy_observations(steps, recorded, view), pixels)


def concatenate_steps(tables: Sequence[pa.Table], view: Spec) -> pa.Table:
    """Concatenate any number of tables in the columns of `view`."""
    if tables:
        return pa.concat_tables(tables)
    schema = columns.create_schema(view)  # `schema.empty_table()` would import pandas.
    return pa.Table.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def copy_observations(steps: pa.Table, recorded: Spec, view: Spec) -> NDArray[np.float32]:
    """Return the view's observations, (steps, size), with NaN where the stored ones lack a part."""
    stored = columns.to_array(steps["observation"].combine_chunks().flatten())
    stored = stored.reshape(len(steps), recorded.size)
    stored_values = dict(zip(recorded.parts, recorded.split_parts(stored), strict=True))
    observations = np.full((len(steps), view.size), np.nan, np.float32)
    for part, values in zip(view.parts, view.split_parts(observations), strict=True):
        source = find_recorded_part(recorded, part)
        if source in stored_values and source.size % part.size == 0:
            # A scan's sector is exactly a group of finer sectors. Other groups have one value.
            groups = stored_values[source].reshape(len(steps), part.size, source.size // part.size)
            values[:] = groups.min(axis=2)
    return observations


def replace_observations(
    steps: pa.Table, view: Spec, observations: NDArray[np.float32], pixels: Any
) -> pa.Table:
    """Return `steps` in the columns of `view`, with these observations and `pixels` column."""
    schema = columns.create_schema(view)
    replaced = {"observation": columns.to_vector_column(observations), "pixels": pixels}
    arrays = [replaced[name] if name in replaced else steps[name] for name in schema.names]
    return pa.Table.from_arrays(arrays, schema=schema)


def compute_complete_mask(steps: pa.Table) -> NDArray[np.bool_]:
    """Return which steps have a value of every sensor in the view."""
    complete_mask: NDArray[np.bool_] = ~np.isnan(columns.to_matrix(steps, "observation")).any(1)
    if "pixels" in steps.column_names:
        complete_mask &= columns.to_bool_array(steps["pixels"].is_valid())
    return complete_mask


def _create_null_pixels(step_count: int, view: Spec) -> pa.ChunkedArray:
    """Return a null column whose chunks share one buffer: Arrow allocates for null values too."""
    chunk = pa.nulls(_NULL_CHUNK_LENGTH, pa.binary(view.pixel_count))
    return pa.chunked_array([chunk] * (step_count // len(chunk) + 1)).slice(0, step_count)
