"""The steps that a robot has taken and the aggregator has not yet acknowledged."""

import math
import time
from array import array
from collections.abc import Iterator, Sequence

from dagger_ros.core.step import RobotTotals, Row


def split_batches(rows: Sequence[Row], max_rows: int, max_originals_bytes: int) -> Iterator[slice]:
    """Yield consecutive spans of `rows` within both limits, or of one row that exceeds them."""
    start = byte_count = 0
    for index, row in enumerate(rows):
        byte_count += len(row.originals)
        if index - start == max_rows or (index > start and byte_count > max_originals_bytes):
            yield slice(start, index)
            start, byte_count = index, len(row.originals)
    if rows:
        yield slice(start, len(rows))


class StepQueue:
    """An in-memory queue of rows with consecutive step indices.

    Args:
        start: The robot's totals in the run before the first `append`.

    Attributes:
        first_index: The index of the oldest unacknowledged step.
        end_index: The index of the next step to be appended.
    """

    def __init__(self, start: RobotTotals) -> None:
        self.first_index = self.end_index = start.steps
        self._stamps = array("q", [start.stamp])
        self._stamp_offset = start.steps - 1
        self._rows: dict[int, Row] = {}
        self._append_times: dict[int, float] = {}

    def __len__(self) -> int:
        return self.end_index - self.first_index

    @property
    def age(self) -> float:
        """Seconds since the oldest unacknowledged step was appended, or 0 if there is none."""
        if not self:
            return 0.0
        return time.monotonic() - self._append_times.get(self.first_index, -math.inf)

    def has_capacity(self, pending_count: int = 0) -> bool:
        """Return whether another step can be kept, after `pending_count` that are yet to come."""
        return True

    def append(self, row: Row) -> None:
        """Add the step with index `end_index`."""
        self._stamps.append(row.stamp)
        self._rows[self.end_index] = row
        self._append_times[self.end_index] = time.monotonic()
        self.end_index += 1

    def acknowledge(self, stored_count: int) -> None:
        """Drop the steps whose index is below `stored_count`."""
        for index in range(self.first_index, min(stored_count, self.end_index)):
            self.first_index = index + 1
            self._evict_row(index)

    def read_rows(self, first_index: int, max_count: int) -> list[Row]:
        """Return the consecutive rows from `first_index` on that are available without waiting."""
        rows = []
        for index in range(first_index, min(first_index + max_count, self.end_index)):
            row = self._get_row(index)
            if row is None:
                break
            rows.append(row)
        return rows

    def continues_from(self, stored: RobotTotals) -> bool:
        """Whether `stored` ends at a step of this queue's own, so that the rest can follow it."""
        is_in_range = self.first_index <= stored.steps <= self.end_index
        return is_in_range and self._get_stamp(stored.steps - 1) == stored.stamp

    def _get_stamp(self, index: int) -> int:
        return self._stamps[index - self._stamp_offset]

    def _get_row(self, index: int) -> Row | None:
        return self._rows.get(index)

    def _evict_row(self, index: int) -> None:
        self._rows.pop(index, None)
        self._append_times.pop(index, None)
