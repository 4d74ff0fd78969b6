"""Compares a few seconds of a leader's readings with its config, for the doctor."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from dagger_ros.config.schema import Config
from dagger_ros.control.delay import UNKNOWN_ORIGIN, Origin
from dagger_ros.core.spec import ActionSpec
from dagger_ros.teleop.leader import LeaderReader

# As fractions of a joint's range: the least travel that is motion, and the distance beyond a limit
# that indicates a wrong mapping.
_MIN_TRAVEL = 0.02
_LIMIT_MARGIN = 0.25


class LeaderStatistics:
    """Records the extremes of each joint, and the first fault after all topics have arrived."""

    def __init__(self, config: Config, action: ActionSpec) -> None:
        self._reader = LeaderReader(config, action)
        self._reader.set_engaged(True, now=0.0)
        self.topics = self._reader.topics
        self._pending_topics = set(self.topics)
        self._minima = np.full(action.size, math.inf)
        self._maxima = -self._minima
        self._has_positions = False
        self._fault = ""

    def receive(
        self, topic: str, message: Any, now: float, origin: Origin = UNKNOWN_ORIGIN
    ) -> None:
        """Record a message that arrived at `now`."""
        if self._has_positions:
            self._fault = self._fault or self._reader.get_fault(now)
        self._reader.receive(topic, message, now, origin)
        self._pending_topics.discard(topic)
        if (positions := self._reader.get_positions(now)) is not None:
            self._has_positions = True
            self._minima = np.minimum(self._minima, positions)
            self._maxima = np.maximum(self._maxima, positions)

    def find_problems(self, now: float) -> Iterator[str]:
        """Yield each problem with its remedy, except a topic without any message."""
        if not self._pending_topics and (fault := self._fault or self._reader.get_fault(now)):
            yield f"A takeover would stop the robot, because {fault}."
        if not self._has_positions:
            return
        still_names = []
        for joint in self._reader.joints:
            name = joint.name or "gripper"
            minimum, maximum = self._minima[joint.action_index], self._maxima[joint.action_index]
            low, high = sorted((joint.low, joint.high))
            margin = _LIMIT_MARGIN * (high - low)
            if maximum - minimum < _MIN_TRAVEL * (high - low):
                still_names.append(name)
            if minimum < low - margin or maximum > high + margin:
                yield (
                    f"The leader's {name} on {joint.topic} maps to {minimum:.3g} to {maximum:.3g}, "
                    f"far outside the follower's {low:g} to {high:g}. Correct its `sign`, `scale`, "
                    "`offset` or `range`."
                )
        if still_names:
            yield f"The leader never moved {', '.join(still_names)}. Move every joint."
