"""The dataset: append-only Arrow IPC streams, one for each time a writer opened the run."""

import threading
import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import Progress, Row
from dagger_ros.data import arrow_messages, columns, commit_log, durable, layout
from dagger_ros.data.arrow_messages import DECODE_ERRORS
from dagger_ros.data.checksums import CorruptionError
from dagger_ros.data.commit_log import Commit
from dagger_ros.data.segment import Segment, create_file_schema, encode_spec_copy
from dagger_ros.data.view_steps import RecordedSteps, convert_steps

SYNC_SECONDS = 0.25
_BATCHES_PER_CHUNK = 256
# The memory overhead of a batch, regardless of its row count. Smaller batches are concatenated.
_SMALL_BATCH_BYTES = 15_000
_SMALL_ORIGINALS_BYTES = 32  # Per step. An empty value takes 8.


class SegmentEncoder:
    """Encodes the consecutive batches of one new dataset file.

    Attributes:
        commits: One for each encoded batch. The caller logs them once the bytes are on disk.
    """

    def __init__(self, segment_number: int, schema: pa.Schema) -> None:
        self._segment_number = segment_number
        self._schema_message = schema.serialize().to_pybytes()
        self._schema_checksum = zlib.crc32(self._schema_message)
        self._offset = len(self._schema_message)
        self.commits: list[Commit] = []

    def encode_batch(self, batch: pa.RecordBatch) -> bytes | memoryview:
        """Return the bytes to append for `batch`. Those of the first begin with the schema."""
        message = arrow_messages.encode_batch(batch)
        offset = self._offset
        header = commit_log.compute_header_checksum(message, self._schema_checksum)
        self.commits.append(commit_log.create_commit(self._segment_number, offset, header, batch))
        self._offset += len(message)
        return self._schema_message + message if offset == len(self._schema_message) else message


def append_atomically(directory: Path, spec: Spec, blocks: Iterable[Sequence[Row]]) -> None:
    """Append all rows of `blocks` to the dataset in `directory`, or none if an error occurs."""
    run_directory, schema = directory.parent, columns.create_schema(spec)
    segment_number = _choose_segment_number(run_directory)
    encoder = SegmentEncoder(segment_number, create_file_schema(spec))
    messages = (encoder.encode_batch(columns.to_batch(schema, rows)) for rows in blocks)
    first_message = next(messages, None)
    if first_message is None:
        return
    path = layout.get_segment_path(run_directory, segment_number)
    durable.replace_file(path, chain([first_message], messages))
    if (run_directory / layout.COMMIT_LOG).exists():  # Format 1 has none.
        _write_spec_copy(run_directory, segment_number, spec)
        commit_log.remove_torn_line(run_directory)
        commit_log.append_commits(run_directory, encoder.commits)


class DatasetReader:
    """Reads a dataset incrementally, also while it is written. Tables are memory-mapped.

    Args:
        spec: The view in whose columns `read` returns the steps.
        first_spec: The recorded spec of the files that store none. The default is `spec`.

    Attributes:
        unlogged_commits: One for each batch that was read before the commit log listed it.
    """

    def __init__(self, directory: Path, spec: Spec, first_spec: Spec | None = None) -> None:
        self._run_directory = directory.parent
        self._spec = spec
        self._first_spec = first_spec or spec
        self._first_schema = columns.create_schema(self._first_spec)
        self._recorded_specs: dict[int, Spec] = {}
        self._log_offset = 0
        self._offsets: dict[int, int] = defaultdict(int)
        self._step_count = 0
        # The file number, byte offset and exclusive end index of each batch that was read.
        self._batch_segments, self._batch_offsets = array("q"), array("q")
        self._batch_ends = array("q")
        self.unlogged_commits: list[Commit] = []

    def read(self) -> pa.Table:
        """Return the steps stored since the last call, or raise CorruptionError."""
        return convert_steps(self.read_recorded(), self._spec)

    def read_recorded(self) -> list[RecordedSteps]:
        """As `read`, but return each file's steps as it stores them, with its recorded spec."""
        # The log first: a batch reaches its file before it reaches the log.
        commits, log_offset = commit_log.read_commits(self._run_directory, self._log_offset)
        commits_by_segment: dict[int, dict[int, Commit]] = defaultdict(dict)
        for commit in commits:
            commits_by_segment[commit.segment][commit.offset] = commit
        numbers = sorted({*commits_by_segment, *layout.list_segment_numbers(self._run_directory)})
        recorded_steps = []
        for number in numbers:
            batches = self._read_segment(number, commits_by_segment[number])
            first_batch = next(batches, None)
            if first_batch is not None:
                table = combine_batches(chain([first_batch], batches), first_batch.schema)
                self._count_steps(table)
                recorded_steps.append((self._recorded_specs[number], table))
        self._log_offset = log_offset
        return recorded_steps

    def read_range(self, start: int, end: int) -> list[RecordedSteps]:
        """Return the steps from index `start` to before `end` again, reading only their batches."""
        positions = range(
            bisect_right(self._batch_ends, start), bisect_left(self._batch_ends, end) + 1
        )
        recorded_steps = []
        for number, group in groupby(positions, self._batch_segments.__getitem__):
            path = layout.get_segment_path(self._run_directory, number)
            segment = Segment(path, self._first_schema)
            try:
                segment.read_schema()
                batches = [segment.read_batch(self._batch_offsets[item], None)[0] for item in group]
            except DECODE_ERRORS as error:
                raise CorruptionError(self._run_directory, f"{path} is damaged: {error}") from None
            table = pa.Table.from_batches(batches)
            first_index = table["index"][0].as_py()
            table = table.slice(0, end - first_index).slice(max(0, start - first_index))
            recorded_steps.append((self._recorded_specs[number], table))
        return recorded_steps

    def _record_batch(self, number: int, offset: int, row_count: int) -> None:
        self._batch_segments.append(number)
        self._batch_offsets.append(offset)
        self._batch_ends.append(row_count + (self._batch_ends[-1] if self._batch_ends else 0))

    def _count_steps(self, table: pa.Table) -> None:
        expected_indices = np.arange(self._step_count, self._step_count + len(table))
        gaps = np.flatnonzero(columns.to_array(table["index"]) != expected_indices)
        if gaps.size:
            directory = self._run_directory / layout.DATASET
            problem = f"{directory} is damaged: step {expected_indices[gaps[0]]} is missing"
            raise CorruptionError(self._run_directory, problem)
        self._step_count += len(table)

    def _read_segment(self, number: int, commits: dict[int, Commit]) -> Iterator[pa.RecordBatch]:
        path = layout.get_segment_path(self._run_directory, number)
        if not path.exists():
            raise CorruptionError(self._run_directory, describe_missing_steps(path, commits, 0))
        last_committed_offset = max(commits, default=-1)
        offset = self._offsets[number]
        if path.stat().st_size > offset:
            segment = Segment(path, self._first_schema)
            try:
                offset = max(offset, segment.read_schema())
                self._recorded_specs[number] = segment.spec or self._first_spec
                while offset < len(segment.data):
                    batch, end = segment.read_batch(offset, commits.get(offset))
                    if offset not in commits:
                        self.unlogged_commits.append(describe_batch(segment, offset, batch))
                    self._record_batch(number, offset, len(batch))
                    yield batch
                    offset = self._offsets[number] = end
            except DECODE_ERRORS as error:
                if offset <= last_committed_offset or not segment.is_torn_tail(offset):
                    problem = f"{path} is damaged at byte {offset}: {error}"
                    raise CorruptionError(self._run_directory, problem) from None
        if offset <= last_committed_offset:
            problem = describe_missing_steps(path, commits, offset)
            raise CorruptionError(self._run_directory, problem)


def combine_batches(batches: Iterator[pa.RecordBatch], schema: pa.Schema) -> pa.Table:
    """Return batches as one table, without holding all of the small ones in memory."""
    chunks = []
    while chunk := list(islice(batches, _BATCHES_PER_CHUNK)):
        chunks.append(_combine_chunk(chunk))
    if not chunks:  # `schema.empty_table()` would import pandas.
        return pa.Table.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)
    return pa.concat_tables(chunks)


def describe_batch(segment: Segment, offset: int, batch: pa.RecordBatch) -> Commit:
    """Return the commit of a verified batch that lies at `offset` in `segment`."""
    header = commit_log.compute_header_checksum(segment.data[offset:], segment.schema_checksum)
    return commit_log.create_commit(int(segment.path.stem), offset, header, batch)


def describe_missing_steps(path: Path, commits: dict[int, Commit], offset: int) -> str:
    """Return the problem of a file that lacks the committed batches from `offset` on."""
    indices = [commit.index for commit in commits.values() if commit.offset >= offset]
    state = "is damaged: it was shortened" if path.exists() else "does not exist"
    return f"{path} {state}, so step {min(indices, default=0)} is missing"


class DatasetWriter:
    """Appends steps. A background thread syncs them, independently of the expert's latency.

    Args:
        directory: The dataset directory of a run in the current format.
        progress: The totals of what is already stored.
        on_sync: Called with the new totals after each sync, from either thread.
    """

    def __init__(
        self,
        directory: Path,
        spec: Spec,
        progress: Progress,
        on_sync: Callable[[Progress], None] = lambda _: None,
    ) -> None:
        self._run_directory = directory.parent
        # Each writer creates a new file, so it never appends after a torn tail.
        self._spec = spec
        self._begin_file(spec)
        self._schema.empty_table()  # Triggers Arrow's import of pandas before the first round.
        self.synced_progress = progress
        self._on_sync = on_sync
        self._rows: list[Row] = []
        self._failure: DaggerError | None = None
        self._sync_lock = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._sync_periodically, daemon=True)
        self._thread.start()

    def append(self, row: Row, recorded_spec: Spec | None = None) -> None:
        """Store a step. The last step of a round is on disk when this returns.

        Args:
            recorded_spec: The spec under which `row` was recorded, if it is not the writer's.
        """
        spec = recorded_spec or self._spec
        if spec is not self._file_spec and spec != self._file_spec:
            self.sync()
            self._begin_file(spec)
        self._rows.append(row)
        if row.step.ends_round:
            self._write_rows()
        self.raise_if_failed()

    def sync(self) -> None:
        """Write every appended step to disk and update `synced_progress`, or raise."""
        self._write_rows()
        self.raise_if_failed()

    def raise_if_failed(self) -> None:
        """Raise if a sync has failed."""
        if self._failure:
            raise self._failure

    def close(self) -> None:
        """Sync the remaining steps and the commit log."""
        self._closing.set()
        self._thread.join()
        self.sync()
        if self._path.exists():
            commit_log.append_commits(self._run_directory, [], sync=True)

    def _begin_file(self, spec: Spec) -> None:
        """Direct further batches to a new file. No row may be waiting."""
        self._segment_number = _choose_segment_number(self._run_directory)
        self._path = layout.get_segment_path(self._run_directory, self._segment_number)
        self._file_spec, self._schema = spec, columns.create_schema(spec)
        self._encoder = SegmentEncoder(self._segment_number, create_file_schema(spec))

    def _sync_periodically(self) -> None:
        while not self._closing.wait(SYNC_SECONDS):
            self._write_rows()

    def _write_rows(self) -> None:
        with self._sync_lock:
            rows = self._rows[:]
            if not rows or self._failure:
                return
            batch = columns.to_batch(self._schema, rows)
            del self._rows[: len(rows)]
            try:
                if not self._path.exists():
                    _write_spec_copy(self._run_directory, self._segment_number, self._file_spec)
                durable.append_to_file(self._path, self._encoder.encode_batch(batch))
                commit = self._encoder.commits.pop()
                # A batch without a commit is still read, so only `hides` needs a second fsync.
                commit_log.append_commits(self._run_directory, [commit], sync=bool(commit.hides))
            except DaggerError as error:
                self._failure = error  # Permanent: no batch may follow an incomplete one.
                return
            except KeyboardInterrupt:
                self._failure = DaggerError(f"a write to {self._path} was interrupted")
                raise
            self.synced_progress = self.synced_progress.add_steps([row.step for row in rows])
            self._on_sync(self.synced_progress)


def _write_spec_copy(run_directory: Path, segment_number: int, spec: Spec) -> None:
    path = layout.get_spec_copy_path(run_directory, segment_number)
    durable.replace_file(path, encode_spec_copy(spec))


def _choose_segment_number(run_directory: Path) -> int:
    return max(layout.list_segment_numbers(run_directory), default=-1) + 1


def _combine_chunk(batches: list[pa.RecordBatch]) -> pa.Table:
    """Return batches as a table. Images are never copied, nor are large batches."""
    table = pa.Table.from_batches(batches)
    # `nbytes` would take longer than decoding and combining the batches.
    has_originals = table["originals"].get_total_buffer_size() > _SMALL_ORIGINALS_BYTES * len(table)
    image_names = ("originals", "pixels") if has_originals else ("pixels",)
    scalars = table.select([name for name in table.column_names if name not in image_names])
    if scalars.get_total_buffer_size() > _SMALL_BATCH_BYTES * len(batches):
        return table
    images = table.select(table.column_names[scalars.num_columns :]).columns
    return pa.Table.from_arrays([*scalars.combine_chunks().columns, *images], schema=table.schema)
