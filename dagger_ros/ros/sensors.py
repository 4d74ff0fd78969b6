"""Converts a sensor's messages to its part of the observation, and tracks their age.

Values are kept in lists: for so few of them, NumPy costs more than decoding the message does.
"""

import math
import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from dagger_ros.config.observation import ObservationConfig
from dagger_ros.control.delay import (
    UNKNOWN_ORIGIN,
    DelayEstimator,
    Origin,
    describe_delay,
    read_stamp,
)
from dagger_ros.core.readings import Reading
from dagger_ros.ros import fields
from dagger_ros.ros.readers import create_reader, list_message_paths, read_scan

_MAX_MAGNITUDE = 1e38  # Steps are stored in float32.
_MAX_NAMES_IN_FAULT = 8
_JOINT_VALUE_NAME = re.compile(r"(.*)\.(position|velocity|effort)(\.cos|\.sin)?$")


class Sensor:
    """Keeps the latest finite value of each element, and its arrival time.

    Attributes:
        reader: Converts one message to values.
        values: NaN where no finite value has arrived. The list is replaced, never mutated.
        received_at: The arrival time of the oldest value, less the growth in its delay.
        complete_at: The arrival time of the latest message that supplied every value.
        delay: The growth in delay of the latest message, in seconds.
        message: The latest message that supplied every value, or None.
        message_count: The number of messages received.
        problem: Why the latest message was rejected, or "".
    """

    def __init__(self, name: str, config: ObservationConfig) -> None:
        self.name = name
        self.config = config
        # Finite, so that a latched value is unusable until it first arrives.
        self._max_age = sys.float_info.max if config.latched else config.age_limit
        self.reader = create_reader(config)
        self._delays = DelayEstimator()
        self.message_count = 0
        self.problem = ""
        self.delay = 0.0
        self._received_at = self._delayed_at = -math.inf
        self.clear()

    def clear(self) -> None:
        """Discard the values received so far."""
        self.values = [math.nan] * self.config.size
        self.received_at = self.complete_at = -math.inf
        self._arrival_times: list[float] | None = None  # For each value, if they differ.
        self._last_stamp = 0.0
        self._last_values: list[float] = []
        self.message: Any = None

    def set_encoding(self, encoding: int) -> None:
        """Adopt a `Spec.encoding`. A latched message is read again, since it is not resent."""
        if not self.config.is_encoded or self.reader.encoding == encoding:
            return
        message, received_at = self.message, self.received_at
        self.reader.encoding = encoding
        self.clear()
        if self.config.latched and message is not None:
            self.receive(message, received_at)

    def require_fields(self, message: Any) -> None:
        """Raise unless messages of this type have the configured fields."""
        if self.config.joints:
            return
        for path in list_message_paths(self.config):
            fields.require_number(message, path, owner=f"{self.name} ({self.config.type})")

    def receive(self, message: Any, now: float, origin: Origin = UNKNOWN_ORIGIN) -> None:
        """Store a message's finite values, unless it repeats or predates the stored ones."""
        self.message_count += 1
        self._received_at = now
        if self.config.latched:  # Each message replaces the last, even if it is unusable.
            self.clear()
        try:
            values = self.reader(message)
        except ValueError as error:
            self.problem = f"{self.config.topic} {error}"
            return
        self.problem = ""
        if self._is_repeat(read_stamp(message), values):
            return
        if not self.config.latched:
            self.delay = self._delays.estimate_delay(message, now, origin)
        arrival_time = now - self.delay
        if self.delay > self._max_age / 2:
            self._delayed_at = now
        if arrival_time < self.received_at:
            return
        if sum(map(abs, values)) < _MAX_MAGNITUDE:
            self.values, self._arrival_times, self.message = values, None, message
            self.received_at, self.complete_at = arrival_time, now
        else:
            self._merge_finite_values(values, arrival_time)

    def get_reading(self) -> Reading | None:
        """Return every beam of a scan, or None before the first; or another sensor's values."""
        if not self.config.rays:
            return np.array(self.values, np.float32)
        return None if self.message is None else read_scan(self.message)

    def get_fault(self, now: float) -> str:
        """Return why the values are unusable, or "" if they are fresh."""
        topic, max_age = self.config.topic, self._max_age
        if now - self.received_at <= max_age:
            return ""
        if not self.message_count:
            return f"{self.name}: nothing has arrived on {topic}"
        if now - self._received_at > max_age:
            cause = f"nothing on {topic} for {max_age:.3g} s"
        elif self.problem:
            cause = self.problem
        elif now - self._delayed_at <= max_age:
            cause = describe_delay(topic, max_age / 2)
        else:
            cause = f"{topic} gives no fresh, finite {self._describe_stale_values(now)}"
        return f"{self.name} is stale: {cause}"

    def _is_repeat(self, stamp: float, values: list[float]) -> bool:
        """Publishers that share a topic may share a stamp, so the values must repeat too."""
        last_stamp, last_values = self._last_stamp, self._last_values
        self._last_stamp, self._last_values = stamp, values
        if not stamp or stamp != last_stamp:
            return False
        return np.array_equal(last_values, values, equal_nan=True)

    def _merge_finite_values(self, values: list[float], arrival_time: float) -> None:
        merged, arrival_times = list(self.values), list(self._get_arrival_times())
        for index, value in enumerate(values):
            if abs(value) < _MAX_MAGNITUDE:
                merged[index], arrival_times[index] = value, arrival_time
        self.values, self._arrival_times = merged, arrival_times
        self.received_at = min(arrival_times)

    def _describe_stale_values(self, now: float) -> str:
        config = self.config
        if config.rays:
            return "ranges"
        names = config.value_names
        if config.joints:
            names = [_JOINT_VALUE_NAME.sub(r"the \2 of \1", name) for name in names]
        named_times = zip(names, self._get_arrival_times(), strict=True)
        stale = [name for name, arrival_time in named_times if now - arrival_time > self._max_age]
        return ", ".join(list(dict.fromkeys(stale))[:_MAX_NAMES_IN_FAULT])

    def _get_arrival_times(self) -> Sequence[float]:
        return self._arrival_times or [self.received_at] * len(self.values)
