"""Converts steps to and from Arrow columns."""

from collections.abc import Iterator, Sequence
from dataclasses import MISSING, fields
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dagger_ros.core.camera import NO_PIXELS, Pixels
from dagger_ros.core.metrics import EpisodeOutcome, EpisodeResults
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import Row, Step

_STEP_FIELDS = [field.name for field in fields(Step)]
# The columns whose types are the same under every view of a run.
COMMON_COLUMNS = [*_STEP_FIELDS, "originals"]
# Files written before a column existed are read with its default, so each new column needs one.
# It must be None or the type's empty value: 0, False or "".
_DEFAULTS = {field.name: field.default for field in fields(Step) if field.default is not MISSING}
_DEFAULTS["originals"] = b""


def create_schema(spec: Spec) -> pa.Schema:
    """Return the Arrow schema of a dataset with this `spec`."""
    action = pa.list_(pa.float32(), spec.action.size)
    pixels = {"pixels": pa.binary(spec.pixel_count)} if spec.cameras else {}
    return pa.schema(
        {
            "index": pa.int64(),
            "stamp": pa.int64(),
            "round": pa.int32(),
            "episode": pa.int64(),
            "observation": pa.list_(pa.float32(), spec.size),
            "ages": pa.list_(pa.float32()),
            "model": pa.int32(),
            "policy_action": action,
            "uncertainty": pa.float32(),
            "asking": pa.bool_(),
            "asked": pa.bool_(),
            "chance": pa.float32(),
            "label": action,
            "labels": pa.int64(),
            "driver": pa.string(),
            "action": action,
            "reward": pa.float64(),
            "success": pa.bool_(),
            "ending": pa.string(),
            "hides": pa.list_(pa.int64()),
            "lost": pa.int64(),
            "ends_round": pa.bool_(),
            "robot": pa.string(),
            "task": pa.string(),
            "engaged": pa.bool_(),
            "base_action": action,
            "originals": pa.large_binary(),
            **pixels,
        }
    )


def match_stored_schema(stored: pa.Schema, current: pa.Schema) -> pa.Schema:
    """Return the fields of `current` that a file stores, in the file's order.

    Raises:
        ValueError: If a stored column is unknown, or a column without a default is absent.
    """
    for field in stored:
        if field.name not in current.names or field.type != current.field(field.name).type:
            raise ValueError(
                f"its column {field.name!r} of type {field.type} does not fit the run's spec, "
                "or needs a newer dagger_ros"
            )
    if absent := [name for name in current.names if name not in (*stored.names, *_DEFAULTS)]:
        raise ValueError(f"it has no column {absent[0]!r}")
    return pa.schema(current.field(name) for name in stored.names)


def list_earlier_schemas(current: pa.Schema) -> list[pa.Schema]:
    """Return `current`, and each schema that preceded the addition of a column, newest first."""
    schemas = [current]
    for name in reversed(_DEFAULTS):
        schemas.append(schemas[-1].remove(schemas[-1].get_field_index(name)))
    return schemas


def add_default_columns(batch: pa.RecordBatch, current: pa.Schema) -> pa.RecordBatch:
    """Return `batch` with the columns of `current`, the absent ones filled with their defaults."""
    arrays = [
        batch[field.name]
        if field.name in batch.schema.names
        else _create_default_column(field, len(batch))
        for field in current
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=current)


def _create_default_column(field: pa.Field, length: int) -> pa.Array:
    """Return nulls or empty values, without `pa.scalar`, which imports pandas."""
    nulls = pa.nulls(length, field.type)
    if _DEFAULTS[field.name] is None:
        return nulls
    return pa.Array.from_buffers(field.type, length, [None, *nulls.buffers()[1:]])


def to_batch(schema: pa.Schema, rows: Sequence[Row]) -> pa.RecordBatch:
    """Return `rows` as one record batch."""
    get_fields = attrgetter(*_STEP_FIELDS)
    step_columns = zip(*(get_fields(row.step) for row in rows), strict=True)
    values: dict[str, Any] = dict(zip(_STEP_FIELDS, step_columns, strict=True))
    observations = np.array([row.observation for row in rows], np.float32)
    values["observation"] = to_vector_column(observations)
    values["originals"] = [row.originals for row in rows]
    if "pixels" in schema.names:
        pixels_type = schema.field("pixels").type
        # A format-1 run of a four-channel camera stores only a prefix of the robot's pixels.
        width = pixels_type.byte_width
        data = pa.py_buffer(np.concatenate([row.pixels[:width] for row in rows]))
        values["pixels"] = pa.Array.from_buffers(pixels_type, len(rows), [None, data])
    return pa.RecordBatch.from_pydict(values, schema=schema)


def to_vector_column(values: NDArray[Any]) -> pa.Array:
    """Return an array of shape (rows, size) as a column. The size may be 0."""
    flat = pa.array(values.ravel())
    list_type = pa.list_(flat.type, values.shape[1])
    return pa.Array.from_buffers(list_type, len(values), [None], children=[flat])


def to_rows(table: pa.Table) -> Iterator[Row]:
    """Yield the rows of `table`. The inverse of `to_batch`."""
    steps = zip(*(table[name].to_pylist() for name in _STEP_FIELDS), strict=True)
    images = (row for view in iterate_pixel_views(table) for row in view)
    observations = to_matrix(table, "observation")
    for observation, values, originals in zip(observations, steps, table["originals"], strict=True):
        yield Row(observation, Step(*values), next(images, NO_PIXELS), originals.as_py())


def iterate_pixel_views(table: pa.Table) -> Iterator[Pixels]:
    """Yield a zero-copy view of each batch's images, of shape (rows, pixel_count)."""
    if "pixels" not in table.column_names:
        return
    for chunk in table["pixels"].chunks:
        if len(chunk):
            size = chunk.type.byte_width
            flat = np.frombuffer(
                chunk.buffers()[1], np.uint8, len(chunk) * size, chunk.offset * size
            )
            yield flat.reshape(len(chunk), size)


def sort_by_episode(table: pa.Table) -> pa.Table:
    """Return the steps without their observations, with each episode's steps contiguous.

    In a fleet's dataset, the robots' episodes are interleaved.
    """
    table = table.select(_STEP_FIELDS)
    episodes = table["episode"].to_numpy()
    is_interleaved = (np.diff(episodes) < 0).any()
    return table.take(episodes.argsort(kind="stable")) if is_interleaved else table


def group_indices_by_robot(steps: pa.Table) -> dict[str, NDArray[np.int64]]:
    """Return the row indices of each robot's steps."""
    robots = steps["robot"].combine_chunks().dictionary_encode()
    codes = to_array(robots.indices)
    names = robots.dictionary.to_pylist()
    return {name: np.flatnonzero(codes == code) for code, name in enumerate(names)}


def to_array(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Return a numeric column without nulls as a read-only array.

    Arrow's `to_numpy` imports pandas if it is installed, which dominates a short command's time.
    """
    if not len(column):  # `combine_chunks` imports pandas too, if there are no chunks.
        column = pa.nulls(0, column.type)
    elif isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    return np.from_dlpack(column)


def to_bool_array(column: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
    """Return a boolean column as an array, with null as false."""
    is_true = pc.and_kleene(column, column.is_valid())
    return to_array(is_true.cast(pa.uint8())).astype(np.bool_)


def get_last_step(table: pa.Table) -> Step:
    """Return the last step of a non-empty table."""
    return Step(**table.slice(len(table) - 1).select(_STEP_FIELDS).to_pylist()[0])


def to_matrix(table: pa.Table, name: str) -> NDArray[np.float32]:
    """Return a vector column with no nulls as an array of shape (rows, size)."""
    column = table[name].combine_chunks()
    values: NDArray[np.float32] = column.flatten().to_numpy()
    return values.reshape(len(table), column.type.list_size)


def select_evenly_spaced(length: int, max_count: int) -> NDArray[np.int64]:
    """Return up to `max_count` evenly spaced indices, from 0 to `length - 1` inclusive."""
    return np.linspace(0, length - 1, min(length, max_count)).round().astype(np.int64)


def find_round_ends(table: pa.Table) -> list[int]:
    """Return the exclusive end index of each closed round."""
    return [int(row) + 1 for row in np.flatnonzero(to_bool_array(table["ends_round"]))]


def count_round_totals(table: pa.Table, round_count: int) -> list[tuple[int, int, int]]:
    """Return the totals of steps, labels and episodes at the end of each of the first rounds."""
    step_counts = np.searchsorted(to_array(table["round"]), np.arange(round_count), "right")
    label_counts = np.append(0, to_array(table["labels"]))
    episode_counts = np.append(0, np.maximum.accumulate(to_array(table["episode"])) + 1)
    return [(int(end), int(label_counts[end]), int(episode_counts[end])) for end in step_counts]


def find_autonomous_episodes(table: pa.Table, first_episode: int) -> EpisodeResults | None:
    """Return the results of the complete, policy-only episodes from `first_episode` on, if any."""
    rows = table.select(["episode", "driver", "reward", "success", "ending"]).to_pylist()
    outcomes = []
    for episode, group in groupby(rows, key=lambda row: row["episode"]):
        steps = list(group)
        is_complete = steps[-1]["ending"] in ("terminated", "truncated")
        is_autonomous = all(step["driver"] == "policy" for step in steps)
        if episode >= first_episode and is_complete and is_autonomous:
            episode_return = sum(step["reward"] for step in steps)
            outcomes.append(EpisodeOutcome(episode_return, steps[-1]["success"], len(steps)))
    return EpisodeResults.from_outcomes(outcomes) if outcomes else None
