"""Buffers steps for the aggregator until it acknowledges that they are on disk."""

import math
import time
from collections.abc import Callable, Sequence

from dagger_ros.core.step import RobotTotals, Row
from dagger_ros.data.step_queue import StepQueue, split_batches

RESEND_SECONDS = 1.0
# Per-message overhead exceeds the cost of a step, so steps within this interval share a message.
BATCH_INTERVAL_SECONDS = 0.04
# Small enough that serialising a batch does not delay a tick.
_MAX_BATCH_STEPS = 32
_MAX_BATCH_VALUES = 4096
_MAX_BATCH_ORIGINALS_BYTES = 64_000
# A backlog is resent no further than this beyond the last acknowledged step.
_RESEND_WINDOW_STEPS = 2048


class SendBuffer:
    """Sends steps in batches, and resends those that are not acknowledged in time.

    Args:
        send: Called with a batch, and whether it is a resend.
        observation_size: The number of values in an observation.

    Attributes:
        queue: Holds the unacknowledged steps. It may be replaced before the first `add`.
    """

    def __init__(
        self,
        send: Callable[[Sequence[Row], bool], None],
        observation_size: int,
        first_index: int = 0,
    ) -> None:
        self._send = send
        fitting_step_count = _MAX_BATCH_VALUES // max(observation_size, 1)
        self._batch_steps = max(1, min(_MAX_BATCH_STEPS, fitting_step_count))
        self.queue = StepQueue(RobotTotals(steps=first_index))
        self._unsent: list[Row] = []
        self._send_time = self._activity_time = -math.inf
        self._resend_index: int | None = None

    def __len__(self) -> int:
        return len(self.queue)

    @property
    def age(self) -> float:
        """The age of the oldest unacknowledged step, in seconds."""
        return self.queue.age

    def add(self, row: Row) -> None:
        """Queue a step for the next `flush`."""
        self.queue.append(row)
        self._unsent.append(row)

    def flush(self, min_interval: float = BATCH_INTERVAL_SECONDS) -> None:
        """Send the unsent steps if their batch is complete, or `min_interval` seconds passed."""
        rows, now = self._unsent, time.monotonic()
        if not rows:
            return
        # A round, and so the next model, may be waiting for the end of an episode.
        is_complete = rows[-1].step.ending or len(rows) >= self._batch_steps
        if is_complete or now - self._send_time > min_interval:
            self._unsent, self._send_time = [], now
            self._send_batches(rows, is_resend=False)

    def acknowledge(self, stored_count: int) -> None:
        """Drop the steps whose index is below `stored_count`."""
        if stored_count > self.queue.first_index:
            self.queue.acknowledge(stored_count)
            self._activity_time = time.monotonic()

    def resend_overdue(self, max_steps: int | None) -> None:
        """Resend up to `max_steps` steps whose acknowledgement has timed out."""
        # The longer interval flushes only after ticks have stopped, so that none is delayed.
        self.flush(2 * BATCH_INTERVAL_SECONDS)
        queue, now = self.queue, time.monotonic()
        if min(queue.age, now - self._activity_time) > RESEND_SECONDS:
            self._resend_index, self._activity_time = queue.first_index, now
        if self._resend_index is None:
            return
        first_index = max(self._resend_index, queue.first_index)
        window_steps = queue.first_index + _RESEND_WINDOW_STEPS - first_index
        rows = queue.read_rows(first_index, min(window_steps, max_steps or window_steps))
        end_index = first_index + len(rows)
        self._resend_index = end_index if end_index < queue.end_index else None
        if rows:
            self._activity_time = now
            self._send_batches(rows, is_resend=True)

    def _send_batches(self, rows: Sequence[Row], *, is_resend: bool) -> None:
        for span in split_batches(rows, self._batch_steps, _MAX_BATCH_ORIGINALS_BYTES):
            self._send(rows[span], is_resend)
