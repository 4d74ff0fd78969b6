"""Reads the positions of leader arms, in the follower's units."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from dagger_ros.config.action import JOINT_STATE, TRAJECTORY
from dagger_ros.config.leader import LeaderJoint, resolve_leader_joints
from dagger_ros.config.schema import Config
from dagger_ros.control.delay import (
    UNKNOWN_ORIGIN,
    DelayEstimator,
    Origin,
    describe_delay,
    read_stamp,
)
from dagger_ros.core.spec import ActionSpec, Vector

# The default of `max_speed`, as a multiple of `max_following_error` per second.
_DEFAULT_SPEED_FACTOR = 50
_JUMP_FAULT_SECONDS = 1.0
_MAX_REPORTED_NAMES = 20


class _Reading:
    """The latest position of one joint. Times are in seconds."""

    def __init__(self, joint: LeaderJoint) -> None:
        self.joint = joint
        self.position = math.nan
        self.received_at = -math.inf
        self.stamp = self.delay = 0.0


class LeaderReader:
    """Merges every leader's topics, and detects silence, delay and jumps.

    Attributes:
        topics: The message type of each topic.
        press_count: The number of takeovers so far.
    """

    def __init__(self, config: Config, action: ActionSpec) -> None:
        assert config.leader and config.robot
        self._settings, self._action_size = config.leader, action.size
        self.joints = resolve_leader_joints(config.leader, config.robot, config.rate)
        self.topics = {joint.topic: joint.type for joint in self.joints}
        self._readings = [_Reading(joint) for joint in self.joints]
        self._delays: dict[str, DelayEstimator] = defaultdict(DelayEstimator)
        self._received_names: dict[str, list[str]] = {}
        self._topic_times: dict[str, float] = defaultdict(lambda: -math.inf)
        self._jump_fault_seconds = max(_JUMP_FAULT_SECONDS, 3 / config.rate)
        self._jump_fault, self._jumped_at = "", -math.inf
        self._is_engaged = False
        self.press_count = 0
        self._takeover_positions: Vector | None = None

    def set_engaged(self, is_engaged: bool, now: float) -> None:
        """Set whether the leader drives. Only then is a jump a fault."""
        if is_engaged != self._is_engaged:
            self._takeover_positions = self.get_positions(now) if is_engaged else None
            self.press_count += is_engaged
        self._is_engaged = is_engaged

    def receive(
        self, topic: str, message: Any, now: float, origin: Origin = UNKNOWN_ORIGIN
    ) -> None:
        """Store a message that arrived at `now`."""
        values = _read_positions(message, self.topics[topic])
        delay = self._delays[topic].estimate_delay(message, now, origin)
        stamp = read_stamp(message)
        self._received_names[topic], self._topic_times[topic] = list(values), now
        for reading in self._readings:
            joint = reading.joint
            if joint.topic == topic and joint.name in values:
                position = joint.gain * values[joint.name] + joint.offset
                if self._is_engaged and not joint.is_gripper:
                    elapsed = max(now - reading.received_at, stamp - reading.stamp)
                    self._check_jump(reading, position, elapsed, now)
                reading.position, reading.received_at = position, now
                reading.stamp, reading.delay = stamp, delay

    def get_positions(self, now: float) -> Vector | None:
        """Return a position for each value of the action, or None on a fault.

        A value that no leader drives is 0.
        """
        if self.get_fault(now):
            return None
        positions = np.zeros(self._action_size)
        for reading in self._readings:
            positions[reading.joint.action_index] = reading.position
        return positions

    def pop_tick_positions(self, now: float) -> Vector | None:
        """Return `get_positions`, but on a takeover's first tick those at the press."""
        positions = self.get_positions(now)
        takeover_positions, self._takeover_positions = self._takeover_positions, None
        return positions if positions is None or takeover_positions is None else takeover_positions

    def get_fault(self, now: float) -> str:
        """Return why the leader's positions are unusable, or ""."""
        if now - self._jumped_at < self._jump_fault_seconds:
            return self._jump_fault
        for reading in self._readings:
            is_fresh = now - reading.received_at + reading.delay <= self._settings.timeout
            if not (is_fresh and math.isfinite(reading.position)):
                return self._describe_unusable_reading(reading, now)
        return ""

    def _describe_unusable_reading(self, reading: _Reading, now: float) -> str:
        topic, name, timeout = reading.joint.topic, reading.joint.name, self._settings.timeout
        if now - reading.received_at <= timeout and not math.isfinite(reading.position):
            return f"the leader's {name or 'gripper'} on {topic} is not finite"
        if now - self._topic_times[topic] <= timeout / 2:
            if reading.delay > timeout / 2:
                return f"the leader is stale: {describe_delay(topic, timeout / 2)}"
            if name not in (names := self._received_names[topic]):
                listed_names = ", ".join(sorted(names)[:_MAX_REPORTED_NAMES]) or "no positions"
                return (
                    f"the leader has no joint {name} on {topic}, which has {listed_names}: map it "
                    "in expert.leader.joints"
                )
        return f"the leader is silent: no position on {topic} for {timeout:g} s"

    def _check_jump(self, reading: _Reading, position: float, elapsed: float, now: float) -> None:
        joint = reading.joint
        max_speed = self._settings.max_speed or _DEFAULT_SPEED_FACTOR * joint.tolerance
        max_change = joint.tolerance + max_speed * min(elapsed, self._settings.timeout)
        if abs(position - reading.position) > max_change and math.isfinite(position):
            if now - self._jumped_at >= self._jump_fault_seconds:
                self._jump_fault = (
                    f"the leader's {joint.name} jumped from {reading.position:.3g} to "
                    f"{position:.3g}: check its encoder, or for a second publisher on {joint.topic}"
                )
            self._jumped_at = now


def _read_positions(message: Any, message_type: str) -> dict[str, float]:
    """Return the positions by joint name. A single number has the name ""."""
    if message_type == JOINT_STATE:
        return dict(zip(message.name, message.position, strict=False))
    if message_type == TRAJECTORY:
        positions = message.points[0].positions if len(message.points) else ()
        return dict(zip(message.joint_names, positions, strict=False))
    return {"": message.data}
