"""Converts a leader arm's positions to actions, so that a takeover never moves the follower."""

import numpy as np
from numpy.typing import NDArray

from dagger_ros.config.leader import resolve_leader_joints
from dagger_ros.config.schema import Config
from dagger_ros.control.command_filter import CommandFilter
from dagger_ros.core.spec import Vector
from dagger_ros.core.step import OperatorInput

# The `fade` of an offset within `max_following_error` in a demonstration.
_DEMONSTRATION_FADE = 0.5
# The following are fractions of a joint's range. Oscillation within this amplitude, such as a
# hand's tremor, does not fade the offset.
_FADE_BACKLASH = 0.01
# A grip at a limit is crossed this far inside it, because a leader may not reach the limit.
_GRIPPER_LIMIT_MARGIN = 0.05
# A leader's gripper that is this near to the grip at the takeover has already crossed it.
_GRIPPER_MATCH = 0.02
# A switch is closed in the first third of the leader's range, and open in the last.
_SWITCH_THRESHOLD = 1 / 6


class LeaderClutch:
    """The follower moves by the leader's motion since the takeover. Grippers are absolute.

    Every vector attribute has one value for each joint that a leader drives.
    """

    _leader: Vector
    _offset: Vector
    _backlash_position: Vector
    _has_moved: NDArray[np.bool_]

    def __init__(self, config: Config, command_filter: CommandFilter) -> None:
        assert config.leader and config.robot
        joints = resolve_leader_joints(config.leader, config.robot, config.rate)
        self._settings, self._filter = config.leader, command_filter
        self._indices = np.array([joint.action_index for joint in joints])
        self._low = np.array([joint.low for joint in joints])
        self._high = np.array([joint.high for joint in joints])
        self._range = np.abs(self._high - self._low)
        self._tolerances = np.array([joint.tolerance for joint in joints])
        self._max_step = np.array([joint.max_speed for joint in joints]) / config.rate
        self._is_gripper = np.array([joint.is_gripper for joint in joints])
        self._is_switch = np.array([joint.is_switch for joint in joints])
        self._press_count: int | None = None

    def release(self) -> None:
        """End the takeover. The next input sets a new offset."""
        self._press_count = None

    def convert_input(
        self, operator_input: OperatorInput, *, is_demonstration: bool
    ) -> tuple[Vector, Vector]:
        """Return the action for an engaged operator's input, and the equivalent deflections.

        The values that no leader drives follow `operator_input.stick`.
        """
        assert operator_input.positions is not None
        readings = operator_input.positions[self._indices]
        targets = self._filter.get_targets()
        current = targets[self._indices]
        # A release can fall between two ticks, or its reply can be late.
        if operator_input.press_count != self._press_count:
            self._press_count = operator_input.press_count
            self._engage(readings, current, is_demonstration=is_demonstration)
        previous = self._leader
        is_moving = np.abs(readings - previous) > self._settings.dead_zone * self._range
        self._leader = np.where(is_moving, readings, previous)
        # Until its leader moves, a joint keeps its target, which may be only a noisy reading.
        self._offset = np.where(self._has_moved, self._offset, current - previous)
        self._has_moved |= is_moving
        targets[self._indices] = np.select(
            [self._is_switch, self._is_gripper],
            [self._follow_switches(current), self._follow_grippers(current)],
            self._follow_joints(current),
        )
        action = self._filter.convert_stick(operator_input.stick)
        action[self._indices] = self._filter.convert_targets(targets)[self._indices]
        stick = operator_input.stick.copy()
        stick[self._indices] = np.clip((self._leader - previous) / self._max_step, -1, 1)
        return action, stick

    def _engage(self, readings: Vector, current: Vector, *, is_demonstration: bool) -> None:
        self._leader = self._backlash_position = readings
        self._has_moved = np.zeros(len(readings), np.bool_)
        self._offset = current - readings
        is_aligned = is_demonstration & (np.abs(self._offset) <= self._tolerances)
        self._fade = np.where(is_aligned, _DEMONSTRATION_FADE, self._settings.fade)
        margin = _GRIPPER_LIMIT_MARGIN * self._range
        self._grip = np.minimum(np.maximum(current, self._low + margin), self._high - margin)
        self._grip_side = np.sign(readings - self._grip)
        self._has_crossed = np.abs(self._offset) <= _GRIPPER_MATCH * self._range
        self._switch_states = self._get_switch_states()

    def _follow_joints(self, current: Vector) -> Vector:
        backlash = _FADE_BACKLASH * self._range
        position = np.clip(
            self._backlash_position, self._leader - backlash, self._leader + backlash
        )
        max_change = self._fade * np.abs(position - self._backlash_position)
        self._backlash_position = position
        self._offset -= np.clip(self._offset, -max_change, max_change)
        return np.where(self._has_moved, self._leader + self._offset, current)

    def _follow_grippers(self, current: Vector) -> Vector:
        self._has_crossed |= np.sign(self._leader - self._grip) != self._grip_side
        return np.where(self._has_crossed & self._has_moved, self._leader, current)

    def _follow_switches(self, current: Vector) -> Vector:
        """A switch changes only when the leader's gripper passes from one end to the other."""
        states = self._get_switch_states()
        has_passed = states * self._switch_states < 0
        self._switch_states = np.where(states == 0, self._switch_states, states)
        return np.where(has_passed, np.where(states > 0, self._high, self._low), current)

    def _get_switch_states(self) -> Vector:
        """Return -1 for closed, 1 for open, and 0 in between."""
        deviation = (self._leader - self._low) / (self._high - self._low) - 0.5
        states: Vector = np.where(np.abs(deviation) < _SWITCH_THRESHOLD, 0.0, np.sign(deviation))
        return states
