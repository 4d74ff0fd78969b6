"""Estimates how much later than usual a stamped message arrives.

The publisher's clock is not assumed to be synchronised with ours. The smallest observed offset
between stamp and arrival is the baseline, and only the excess over it counts as delay.
"""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

# The baseline may rise by this many seconds per second: twice NTP's maximum slew rate.
MAX_CLOCK_DRIFT = 0.001
# A jump in the offset counts as delay for this many seconds, and then as a clock step. A stamp that
# decreases is strong evidence of a step. A jump across a gap in the stream may also be a backlog.
STEP_SETTLE_SECONDS = 10.0
GAP_SETTLE_SECONDS = 60.0
_MIN_STEP_SECONDS = 0.02
_MIN_GAP_SECONDS = 1.0
_MIN_GAP_JUMP_SECONDS = 0.5
_MAX_STREAM_COUNT = 64


class Origin(NamedTuple):
    """Transport metadata of one message. Times are in seconds.

    Attributes:
        publisher: The publisher's GID, or None if the transport does not identify it.
        queue_time: How long the message waited in this process before its callback ran.
        simulation_time: The latest /clock value on arrival, or None if there is none.
        system_time: The time since the epoch on arrival. Used only with `simulation_time`.
    """

    publisher: Hashable = None
    queue_time: float = 0.0
    simulation_time: float | None = None
    system_time: float = 0.0


UNKNOWN_ORIGIN = Origin()


def to_seconds(time: Any) -> float:
    """Convert a `builtin_interfaces/msg/Time` to seconds."""
    return float(time.sec + time.nanosec * 1e-9)


def read_stamp(message: Any) -> float:
    """Return `header.stamp` in seconds, or 0 if the message has none."""
    stamp = getattr(getattr(message, "header", None), "stamp", None)
    return 0.0 if stamp is None else to_seconds(stamp)


def describe_delay(topic: str, limit: float) -> str:
    """Return the fault text for a topic whose delay has grown beyond `limit` seconds."""
    return (
        f"the delay between stamp and arrival on {topic} has grown beyond {limit:.3g} s; check the "
        "link and the driver, or provide /clock if the stamps are in simulation time"
    )


class DelayEstimator:
    """Tracks the stamp-to-arrival delay of one topic, separately for each publisher and clock."""

    def __init__(self) -> None:
        self._streams: dict[Hashable, _Stream] = {}

    def estimate_delay(self, message: Any, now: float, origin: Origin) -> float:
        """Record a message, and return the seconds by which its delay exceeds the baseline."""
        stamp = read_stamp(message)
        if not stamp:
            return 0.0
        simulated = False
        offset = now - stamp
        if origin.simulation_time is not None:
            simulated = abs(origin.simulation_time - stamp) < abs(origin.system_time - stamp)
            if simulated:
                # /clock is published in steps, so a stamp can be ahead of its latest value.
                offset = max(0.0, origin.simulation_time - stamp)
        key = (origin.publisher or _identify_by_content(message), simulated)
        stream = self._streams.get(key)
        if stream is None:
            self._evict_oldest_stream()
            stream = self._streams[key] = _Stream(stamp, offset, now)
        return max(0.0, stream.update(stamp, offset, now) - origin.queue_time)

    def _evict_oldest_stream(self) -> None:
        if len(self._streams) >= _MAX_STREAM_COUNT:
            del self._streams[min(self._streams, key=lambda key: self._streams[key].updated_at)]


def _identify_by_content(message: Any) -> Hashable:
    """Distinguish the publishers in a bag, which records no GID, by frame and joint names."""
    names = getattr(message, "name", None)
    joints = frozenset(names) if isinstance(names, list) else None
    return getattr(message.header, "frame_id", ""), joints


class _Stream:
    """The baseline offset of one publisher's clock."""

    def __init__(self, stamp: float, offset: float, now: float) -> None:
        self.updated_at = now
        self._stamp = stamp
        self._offset = self._baseline = offset
        self._has_clock = False
        self._pending_step = 0.0
        self._settles_at = math.inf

    def update(self, stamp: float, offset: float, now: float) -> float:
        """Return the excess of `offset` over the baseline."""
        elapsed = now - self.updated_at
        if elapsed < 0:  # A bag's messages can be replayed out of order.
            return offset - self._baseline
        # A stamp that has never changed is a constant field, and measures nothing.
        self._has_clock |= stamp != self._stamp
        if not self._has_clock:
            self._offset = self._baseline = offset
        self._detect_step(stamp, offset - self._offset, now)
        self._stamp, self._offset, self.updated_at = stamp, offset, now
        self._baseline = min(offset, self._baseline + MAX_CLOCK_DRIFT * elapsed)
        if self._pending_step:
            self._settle_step(now)
        return offset - self._baseline

    def _detect_step(self, stamp: float, jump: float, now: float) -> None:
        if stamp < self._stamp and jump > _MIN_STEP_SECONDS:
            self._settles_at = now + STEP_SETTLE_SECONDS
        elif now - self.updated_at > _MIN_GAP_SECONDS and jump > _MIN_GAP_JUMP_SECONDS:
            self._settles_at = now + GAP_SETTLE_SECONDS
        else:
            return
        self._pending_step += jump

    def _settle_step(self, now: float) -> None:
        # Whatever part of the jump has been recovered since was delay, not a step.
        self._pending_step = min(self._pending_step, self._offset - self._baseline)
        if now >= self._settles_at:
            self._baseline += self._pending_step
            self._pending_step = 0.0
