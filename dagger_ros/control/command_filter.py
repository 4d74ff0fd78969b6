"""The one path from an action to the commands that are published."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dagger_ros.control.action_adapters import ActionAdapter, ChannelState
from dagger_ros.control.joint_monitor import JointMonitor
from dagger_ros.core.spec import ActionSpec, Vector
from dagger_ros.core.step import Driver

# As a fraction of `max_following_error`: a settled joint that moves further was moved from outside.
_SETTLED_TOLERANCE = 0.05


class Command(NamedTuple):
    """The result of one tick.

    Attributes:
        driver: Who drives: "hold" if the requested action was missing or unusable.
        action: The executed action, after limits.
        values: What to publish on each channel, or None to publish nothing there.
    """

    driver: Driver
    action: Vector
    values: list[Vector | None]


@dataclass(slots=True)
class Channel:
    """One command topic.

    Attributes:
        span: Its slice of the flat action.
        joints: Its joints' measured positions, if they are known.
        last_target: The last command for those joints, whether or not it is still in effect.
        max_hold_error: During a hold, the distance of each joint from its target beyond which
            something else must have moved it.
    """

    adapter: ActionAdapter
    span: slice
    joints: JointMonitor | None = None
    state: ChannelState = field(default_factory=ChannelState)
    last_target: Vector | None = None
    max_hold_error: Vector | float = math.inf


class CommandFilter:
    """Owns the last command, and applies range and rate limits, hand-back blending and holds.

    Args:
        blend_ticks: Ticks over which control passes from the operator to the policy.
    """

    def __init__(self, spec: ActionSpec, channels: Sequence[Channel], blend_ticks: int) -> None:
        self._spec = spec
        self._channels = channels
        # An interpolation of two discrete actions would be a third action that neither requested.
        self._blend_ticks = 0 if spec.choices else blend_ticks
        self._monitored = [(channel, channel.joints) for channel in channels if channel.joints]
        self._operator_action: Vector | None = None
        self._ticks_since_hand_back = 0

    def get_fault(self) -> str:
        """Return the first joint fault, or "" if there is none."""
        return next(filter(None, (joints.get_fault() for _, joints in self._monitored)), "")

    def apply(self, driver: Driver, action: Vector | None, stick: Vector | None = None) -> Command:
        """Return the command for one tick.

        A missing or non-finite action, a stale joint reading or a joint fault gives a hold.
        Control never falls to the other driver.

        Args:
            stick: The operator's deflections, if `action` came from `convert_stick`.
        """
        if driver == "hold" or action is None or not self._spec.is_valid(action):
            return self.hold()
        if self._monitored:
            self.set_active(True)
            self._read_joints()
            if not self._are_joints_usable():
                return self.hold()
        fraction = self._advance_blend(is_operator=stick is not None)
        actions, values = [], []
        for channel in self._channels:
            requested = action[channel.span]
            if fraction < 1 and self._operator_action is not None:
                start = self._operator_action[channel.span]
                requested = channel.adapter.blend(start, requested, fraction)
            deflection = None if stick is None else stick[channel.span]
            values.append(self._move_channel(channel, requested, deflection))
            assert channel.state.last_action is not None
            actions.append(channel.state.last_action)
        executed = actions[0] if len(actions) == 1 else np.concatenate(actions)
        if stick is not None:
            self._operator_action = executed
        return Command(driver, executed, values)

    def hold(self) -> Command:
        """Return the command that stops the robot. It takes effect at once, with no rate limit."""
        self._operator_action = None
        self._read_joints()
        for channel in self._channels:
            channel.state.last_action = None
        actions = [channel.adapter.get_rest_action(channel.state) for channel in self._channels]
        return Command("hold", np.concatenate(actions), self.get_hold_values())

    def get_hold_values(self) -> list[Vector | None]:
        """Return what a hold would publish on each channel now."""
        return [channel.adapter.get_hold_command(channel.state) for channel in self._channels]

    def set_active(self, is_active: bool) -> None:
        """Set whether the robot may move. While it may, any jump of a joint reading is a fault."""
        for _, joints in self._monitored:
            joints.is_active = is_active

    def release(self) -> bool:
        """End a hold, after which other nodes may command the robot, and record its settled pose.

        Returns:
            False if the joint readings are unusable, in which case call it again later.
        """
        self._read_joints()
        is_usable = self._are_joints_usable()
        for index, channel in enumerate(self._channels):
            if channel.joints is None:
                self.forget_command(index)
            elif is_usable and channel.state.last_command is not None:
                error = np.nan_to_num(np.abs(channel.joints.positions - channel.state.last_command))
                channel.max_hold_error = error + _SETTLED_TOLERANCE * channel.joints.tolerances
        return is_usable

    def forget_command(self, channel_index: int) -> None:
        """Stop assuming that a channel's last command is in effect."""
        self._channels[channel_index].state.last_command = None

    def convert_stick(self, stick: Vector) -> Vector:
        """Return the action that deflections from -1 to 1 request."""
        self._read_joints()
        return np.concatenate(
            [
                channel.adapter.from_stick(stick[channel.span], channel.state)
                for channel in self._channels
            ]
        )

    def get_positions(self) -> Vector:
        """Return the measured position for each value of the action, or NaN if it has none."""
        self._read_joints()
        return np.concatenate([_fill_unknown(c.state.positions, c) for c in self._channels])

    def get_targets(self) -> Vector:
        """Return each value's command in effect, or else its measured position, or else NaN."""
        positions = self.get_positions()
        commands = np.concatenate([_fill_unknown(c.state.last_command, c) for c in self._channels])
        return np.where(np.isnan(commands), positions, commands)

    def convert_targets(self, targets: Vector) -> Vector:
        """Return the action that commands `targets`, if the limits allow it."""
        positions, previous = self.get_positions(), self.get_targets()
        actions = []
        for channel in self._channels:
            span, to_action = channel.span, channel.adapter.to_action
            # A relative step must reach the target from both the joint and its previous target.
            from_joint = to_action(targets[span], positions[span])
            from_target = to_action(targets[span], previous[span])
            is_lagging = from_target * (from_joint - from_target) > 0
            actions.append(np.where(is_lagging, from_joint, from_target))
        return np.concatenate(actions)

    def compute_distance(self, first: Vector, second: Vector) -> float:
        """Return the largest difference between two actions, in full stick deflections."""
        return max(
            channel.adapter.compute_distance(
                first[channel.span], second[channel.span], channel.state
            )
            for channel in self._channels
        )

    def _are_joints_usable(self) -> bool:
        return not self.get_fault() and all(joints.is_fresh() for _, joints in self._monitored)

    def _read_joints(self) -> None:
        """Read the latest positions, and mask the target of each held joint that has been moved."""
        for channel, joints in self._monitored:
            state = channel.state
            state.positions = joints.positions
            is_held = state.last_action is None
            if is_held and channel.last_target is not None and not joints.get_fault():
                was_moved = np.abs(joints.positions - channel.last_target) > channel.max_hold_error
                state.last_command = np.where(was_moved, math.nan, channel.last_target)

    def _advance_blend(self, *, is_operator: bool) -> float:
        """Return the weight of this tick's action against the operator's last one."""
        if is_operator or self._operator_action is None:
            self._ticks_since_hand_back = 0
            return 1.0
        self._ticks_since_hand_back += 1
        return self._ticks_since_hand_back / (self._blend_ticks + 1)

    @staticmethod
    def _move_channel(channel: Channel, requested: Vector, stick: Vector | None) -> Vector | None:
        adapter, state = channel.adapter, channel.state
        action = adapter.limit(requested, state)
        command = adapter.to_command(action, state)
        state.last_action = action
        if command is None:
            return None
        if channel.joints:
            step = adapter.compute_requested_step(requested, stick, state)
            channel.joints.check_following(command, step)
            channel.last_target = command
            channel.max_hold_error = (
                np.abs(command - channel.joints.positions) + channel.joints.tolerances
            )
        state.last_command = command
        return command


def _fill_unknown(values: Vector | None, channel: Channel) -> Vector:
    return np.full(len(channel.adapter.low), math.nan) if values is None else values
