"""A step queue that is backed by the robot's own disk."""

import os
import threading
import time
from array import array
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.step import RobotTotals, Row
from dagger_ros.data import durable, spool_format
from dagger_ros.data.spool_format import Origin, SpooledStep, StepContext
from dagger_ros.data.step_queue import StepQueue

# The aggregator normally acknowledges a step sooner, so a working link causes no disk writes.
WRITE_DELAY_SECONDS = 0.5
POLL_SECONDS = 0.05
SEGMENT_BYTES = 16_000_000
# The originals in memory. Steps on disk are evicted above the first; the second is the capacity.
MAX_CACHED_BYTES, MAX_UNWRITTEN_BYTES = 64_000_000, 512_000_000
_CLOSE_TIMEOUT_SECONDS = 1.0
# Encoding and decoding hold the GIL, so both work on few steps at a time.
_RECORD_STEPS, _PREFETCH_STEPS = 64, 128


class _RecordLocation(NamedTuple):
    end_index: int
    offset: int
    size: int


@dataclass
class _Segment:
    path: Path
    end_index: int
    size: int = 0
    is_writable: bool = True
    records: list[_RecordLocation] = field(default_factory=list)


class Spool(StepQueue):
    """Writes unacknowledged steps to disk on a thread. No method but `close` waits for the disk.

    Args:
        capacity: The maximum number of rows in memory. Older rows are read from disk on demand.

    Attributes:
        write_error: Why the latest write failed, or "" if it succeeded.
    """

    def __init__(self, start: RobotTotals, directory: Path, origin: Origin, capacity: int) -> None:
        super().__init__(start)
        self._directory, self._origin, self._capacity = directory, origin, capacity
        self._contexts: dict[int, StepContext] = {}
        self._episode: int | None = None
        # The total size of the originals before each step, from `start` on.
        self._byte_offsets = array("q", [0])
        self._eviction_index = self._written_index = self._requested_index = start.steps
        self._prefetched: dict[int, Row] = {}
        self._segments: list[_Segment] = []
        self._segment_count = 0
        self._retry_time = 0.0
        self._read_error = self.write_error = ""
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run_io_loop, daemon=True)
        self._thread.start()

    @property
    def unwritten_count(self) -> int:
        """The steps that are neither acknowledged nor on this disk."""
        return self.end_index - max(self._written_index, self.first_index)

    def has_capacity(self, pending_count: int = 0) -> bool:
        """Return whether the disk keeps up, so that `pending_count` + 1 steps fit in memory."""
        byte_count = self._count_bytes_from(max(self._written_index, self.first_index))
        step_count = self.unwritten_count + pending_count
        return step_count < self._capacity and byte_count < MAX_UNWRITTEN_BYTES

    def append(self, row: Row) -> None:
        """Add a step, and evict the oldest rows that are on disk if memory is full."""
        step = row.step
        continues_episode = step.episode == self._episode
        self._episode = step.episode
        hidden_stamps = None
        if step.hides:
            first, end = step.hides
            last_stamp = row.stamp if end > self.end_index else self._get_stamp(end - 1)
            first_stamp = row.stamp if first == self.end_index else self._get_stamp(first)
            hidden_stamps = first_stamp, last_stamp
        previous_stamp = self._get_stamp(self.end_index - 1)
        self._contexts[self.end_index] = StepContext(
            previous_stamp, continues_episode, hidden_stamps
        )
        self._byte_offsets.append(self._byte_offsets[-1] + len(row.originals))
        super().append(row)
        self._eviction_index = max(self._eviction_index, self.first_index)
        while self._eviction_index < self._written_index and self._is_memory_full():
            self._evict_row(self._eviction_index)
            self._eviction_index += 1

    def read_rows(self, first_index: int, max_count: int) -> list[Row]:
        """Return the rows that are in memory, and have the following ones read from disk."""
        if self._read_error:
            raise DaggerError(
                f"cannot read the spool: {self._read_error}; restart the robot's side to deliver "
                "the intact steps"
            )
        rows = super().read_rows(first_index, max_count)
        self._requested_index = first_index + len(rows)
        return rows

    def close(self) -> None:
        """Write the remaining steps. A disk that does not respond is abandoned after a timeout."""
        self._closing.set()
        self._thread.join(_CLOSE_TIMEOUT_SECONDS)

    def _count_bytes_from(self, index: int) -> int:
        """Return the size of the originals of the steps from `index` on."""
        return self._byte_offsets[-1] - self._byte_offsets[index - self._stamp_offset - 1]

    def _is_memory_full(self) -> bool:
        byte_count = self._count_bytes_from(self._eviction_index)
        return len(self._rows) > self._capacity or byte_count > MAX_CACHED_BYTES

    def _get_row(self, index: int) -> Row | None:
        return self._rows.get(index) or self._prefetched.get(index)

    def _evict_row(self, index: int) -> None:
        super()._evict_row(index)
        self._contexts.pop(index, None)

    def _run_io_loop(self) -> None:
        while not self._closing.wait(POLL_SECONDS):
            self._delete_acknowledged_segments()
            if self._is_write_due():
                self._write_steps()
            self._prefetch_rows()
        self._write_steps()
        self._delete_acknowledged_segments()

    def _is_write_due(self) -> bool:
        now = time.monotonic()
        oldest_time = self._append_times.get(max(self._written_index, self.first_index), now)
        is_overdue = now - oldest_time > WRITE_DELAY_SECONDS
        is_filling = self.unwritten_count > self._capacity // 2
        return now >= self._retry_time and (is_overdue or is_filling)

    def _write_steps(self) -> None:
        end_index = self.end_index
        while (first_index := max(self._written_index, self.first_index)) < end_index:
            steps = self._collect_steps(first_index, min(end_index, first_index + _RECORD_STEPS))
            try:
                if steps:
                    self._write_record(first_index, steps)
            except (DaggerError, OSError) as error:
                cause = error.__cause__ or error
                self.write_error = getattr(cause, "strerror", None) or str(cause)
                self._retry_time = time.monotonic() + WRITE_DELAY_SECONDS
                return
        self.write_error = ""

    def _collect_steps(self, first_index: int, end_index: int) -> list[SpooledStep]:
        steps = []
        for index in range(first_index, end_index):
            row, context = self._rows.get(index), self._contexts.get(index)
            if row is None or context is None:  # The control thread has acknowledged it meanwhile.
                break
            steps.append(SpooledStep(row, context))
        return steps

    def _write_record(self, first_index: int, steps: list[SpooledStep]) -> None:
        segment = self._get_writable_segment(first_index)
        origin = self._origin.model_copy(update={"spec": None}) if segment.size else self._origin
        record = spool_format.encode_record(origin, steps)
        try:
            durable.append_to_file(segment.path, record)
        except DaggerError:
            self._abandon_segment(segment)
            raise
        segment.end_index += len(steps)
        segment.records.append(_RecordLocation(segment.end_index, segment.size, len(record)))
        segment.size += len(record)
        segment.is_writable = segment.size < SEGMENT_BYTES
        self._written_index = segment.end_index

    def _get_writable_segment(self, first_index: int) -> _Segment:
        last = self._segments[-1] if self._segments else None
        if last and last.is_writable and last.end_index == first_index:
            return last
        self._directory.mkdir(parents=True, exist_ok=True)
        session_stamp = self._get_stamp(self._stamp_offset + 1)
        name = spool_format.format_segment_name(session_stamp, self._segment_count, first_index)
        self._segment_count += 1
        self._segments.append(_Segment(self._directory / name, first_index))
        return self._segments[-1]

    def _abandon_segment(self, segment: _Segment) -> None:
        """Remove a failed write's partial record. The retry goes to a new file."""
        segment.is_writable = False
        with suppress(OSError):
            if segment.records:
                os.truncate(segment.path, segment.size)
            else:
                self._segments.remove(segment)
                segment.path.unlink()

    def _delete_acknowledged_segments(self) -> None:
        while self._segments and self._segments[0].end_index <= self.first_index:
            with suppress(OSError):
                self._segments.pop(0).path.unlink()
                self._directory.rmdir()  # Succeeds only after the last segment.

    def _prefetch_rows(self) -> None:
        # Read before `first_index`, or the range could include steps that were never written.
        eviction_index = self._eviction_index
        first_index = max(self._requested_index, self.first_index)
        end_index = min(first_index + _PREFETCH_STEPS, eviction_index)
        rows: dict[int, Row] = {}
        try:
            for index in range(first_index, end_index):
                if index in self._prefetched:
                    rows[index] = self._prefetched[index]
                elif index not in rows:
                    rows |= self._read_record(index)
        except (OSError, ValueError) as error:
            self._read_error = f"{self._directory}: {error}"
        self._prefetched = rows

    def _read_record(self, index: int) -> dict[int, Row]:
        """Return the rows, by index, of the record that holds step `index`."""
        segment = self._segments[bisect_right(self._segments, index, key=_get_end_index)]
        location = segment.records[bisect_right(segment.records, index, key=_get_end_index)]
        with segment.path.open("rb") as file:
            file.seek(location.offset)
            _, steps, _ = spool_format.decode_record(file.read(location.size))
        return {row.step.index: row for row, _ in steps}


def _get_end_index(extent: _Segment | _RecordLocation) -> int:
    return extent.end_index
