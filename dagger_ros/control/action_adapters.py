"""Converts between actions and commands, with one stateless adapter for each control mode.

An action is what a policy outputs and the dataset stores. A command is what is published.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import override

import numpy as np
from numpy.typing import ArrayLike

from dagger_ros.config.action import ActionConfig
from dagger_ros.control.target_spaces import clip_values, create_target_space
from dagger_ros.core.spec import Vector

HAND_BACK_SECONDS = 0.3
# A switch opens above this action value, closes below its negative, and otherwise keeps its state.
_SWITCH_THRESHOLD = 1 / 3
# A position target may lead its joint by this multiple of `max_following_error`.
_MAX_LEAD_FACTOR = 2


@dataclass(slots=True)
class ChannelState:
    """The state of one command topic, which `CommandFilter` owns.

    Attributes:
        positions: The measured joint positions or pose, for an adapter that commands positions.
        last_action: The last executed action, or None after a hold.
        last_command: The last published command, or None if unknown. NaN marks a joint that
            something else has moved since.
    """

    positions: Vector | None = None
    last_action: Vector | None = None
    last_command: Vector | None = None


class ActionAdapter(ABC):
    """The meaning of an action under one control mode. All vectors have shape (values,)."""

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        self.low, self.high = np.array(low, np.float64), np.array(high, np.float64)

    @abstractmethod
    def to_command(self, action: Vector, state: ChannelState) -> Vector | None:
        """Return the command for a limited action, or None if nothing is to be published."""

    @abstractmethod
    def to_action(self, command: Vector, positions: Vector) -> Vector:
        """Return the action for another controller's command, or for a batch (steps, values).

        NaN marks an unknown position or command, and gives NaN where the action depends on it.
        """

    @abstractmethod
    def get_hold_command(self, state: ChannelState) -> Vector | None:
        """Return the command that stops the robot, or None if nothing is to be published."""

    def get_rest_action(self, state: ChannelState) -> Vector:
        """Return the action that requests no motion."""
        return self.clip(np.zeros_like(self.low))

    def clip(self, action: Vector) -> Vector:
        """Return the nearest action from `low` to `high`."""
        return clip_values(action, self.low, self.high)

    def limit(self, action: Vector, state: ChannelState) -> Vector:
        """Return the nearest action within the range and rate limits."""
        return self.clip(action)

    def from_stick(self, stick: Vector, state: ChannelState) -> Vector:
        """Return the action for deflections from -1 to 1. Zero deflection requests no motion."""
        action: Vector = stick * np.where(stick > 0, self.high, -self.low)
        return action

    def blend(self, start: Vector, end: Vector, fraction: float) -> Vector:
        """Interpolate from the action `start` to the action `end`."""
        return start + fraction * (self.clip(end) - start)

    def compute_distance(self, first: Vector, second: Vector, state: ChannelState) -> float:
        """Return the largest difference between two actions, in full stick deflections."""
        return float(np.abs(self.to_stick(first) - self.to_stick(second)).max())

    def compute_requested_step(
        self, action: Vector, stick: Vector | None, state: ChannelState
    ) -> Vector:
        """Return the joint motion that an action requests in one tick, before limits."""
        return np.zeros_like(self.low)

    def to_stick(self, action: Vector) -> Vector:
        """Return the stick deflections for an action: 0 at zero, and -1 or 1 at a bound."""
        action = self.clip(action)
        return action / np.maximum(np.where(action > 0, self.high, -self.low), 1e-12)


class DirectAdapter(ActionAdapter):
    """The command is the action, as in a Gymnasium environment."""

    @override
    def to_command(self, action: Vector, state: ChannelState) -> Vector | None:
        return action

    @override
    def to_action(self, command: Vector, positions: Vector) -> Vector:
        return command

    @override
    def get_hold_command(self, state: ChannelState) -> Vector | None:
        return self.get_rest_action(state)


class VelocityAdapter(DirectAdapter):
    """The command is a velocity, whose change per tick is limited."""

    def __init__(self, config: ActionConfig, rate: float) -> None:
        super().__init__(config.get_limits("low"), config.get_limits("high"))
        self._rate = rate
        self._max_change = np.divide(config.get_limits("max_change"), rate)

    @override
    def limit(self, action: Vector, state: ChannelState) -> Vector:
        previous = 0.0 if state.last_action is None else state.last_action
        low, high = previous - self._max_change, previous + self._max_change
        return clip_values(self.clip(action), low, high)

    @override
    def compute_requested_step(
        self, action: Vector, stick: Vector | None, state: ChannelState
    ) -> Vector:
        return self.clip(action) / self._rate


class RelativeAdapter(VelocityAdapter):
    """The action is a step from the measured position, and the command is a position target."""

    def __init__(self, config: ActionConfig, rate: float) -> None:
        super().__init__(config, rate)
        self.space = create_target_space(config)

    @override
    def clip(self, action: Vector) -> Vector:
        return self.space.clip_step(action, self.low, self.high)

    @override
    def limit(self, action: Vector, state: ChannelState) -> Vector:
        return self.clip(super().limit(action, state))

    @override
    def from_stick(self, stick: Vector, state: ChannelState) -> Vector:
        return self.clip(super().from_stick(stick, state))

    @override
    def to_command(self, action: Vector, state: ChannelState) -> Vector | None:
        assert state.positions is not None
        previous = _get_previous_target(state)
        target = self.space.advance_target(previous, state.positions, action)
        return _omit_if_unneeded(self.space.clip_target(target, previous), state)

    @override
    def to_action(self, command: Vector, positions: Vector) -> Vector:
        return self.space.subtract(command, positions)

    @override
    def get_hold_command(self, state: ChannelState) -> Vector | None:
        return _get_known_target(state)

    @override
    def compute_requested_step(
        self, action: Vector, stick: Vector | None, state: ChannelState
    ) -> Vector:
        return self.clip(action)


class PositionAdapter(DirectAdapter):
    """The action and the command are absolute position targets."""

    def __init__(self, config: ActionConfig, rate: float) -> None:
        super().__init__(config.get_limits("low"), config.get_limits("high"))
        self._max_speed = np.array(config.get_limits("max_change"))
        self._max_step = self._max_speed / rate
        lead = _MAX_LEAD_FACTOR * np.array(config.get_following_tolerances())
        has_force_limit = bool(config.max_effort or config.max_grip_error)
        self._has_force_limit = np.logical_and(config.get_gripper_mask(), has_force_limit)
        gripper_lead = config.max_grip_error or math.inf
        self._max_lead = np.where(config.get_gripper_mask(), gripper_lead, lead + self._max_step)
        self.space = create_target_space(config)

    @override
    def clip(self, action: Vector) -> Vector:
        return self.space.clip_target(action)

    @override
    def blend(self, start: Vector, end: Vector, fraction: float) -> Vector:
        return self.space.interpolate(start, self.clip(end), fraction)

    @override
    def limit(self, action: Vector, state: ChannelState) -> Vector:
        assert state.positions is not None
        previous = _get_previous_target(state)
        target = self.space.clip_target(action, previous)
        return self.space.approach_target(
            previous, target, state.positions, self._max_step, self._max_lead
        )

    @override
    def to_command(self, action: Vector, state: ChannelState) -> Vector | None:
        return _omit_if_unneeded(action, state)

    @override
    def get_hold_command(self, state: ChannelState) -> Vector | None:
        return _get_known_target(state)

    @override
    def get_rest_action(self, state: ChannelState) -> Vector:
        return _get_previous_target(state)

    @override
    def from_stick(self, stick: Vector, state: ChannelState) -> Vector:
        assert state.positions is not None
        step = self.space.clip_step(stick * self._max_step, -self._max_step, self._max_step)
        previous = _get_previous_target(state)
        # A gripper with a force limit keeps closing on an object, so that it reaches that force.
        positions = np.where(self._has_force_limit, previous, state.positions)
        return self.space.advance_target(previous, positions, step)

    @override
    def compute_distance(self, first: Vector, second: Vector, state: ChannelState) -> float:
        # One deflection is the distance that a full deflection covers during a hand-back.
        difference = np.abs(self.space.subtract(self.clip(first), self.clip(second)))
        return float((difference / (self._max_speed * HAND_BACK_SECONDS)).max())

    @override
    def compute_requested_step(
        self, action: Vector, stick: Vector | None, state: ChannelState
    ) -> Vector:
        if stick is not None:
            return stick * self._max_step
        return self.clip(action) - _get_previous_target(state)


class SwitchAdapter(ActionAdapter):
    """A two-state gripper: -1 closes, 1 opens, and a command is published only on a change."""

    def __init__(self, config: ActionConfig, rate: float) -> None:
        assert config.switch
        super().__init__([-1.0], [1.0])
        self._closed, self._open = config.switch

    @override
    def to_command(self, action: Vector, state: ChannelState) -> Vector | None:
        value = self._resolve_value(action, state)
        return None if value == self._resolve_value(np.zeros(1), state) else np.array([value])

    @override
    def to_action(self, command: Vector, positions: Vector) -> Vector:
        is_open = np.abs(command - self._open) < np.abs(command - self._closed)
        return np.where(np.isnan(command), 0.0, np.where(is_open, 1.0, -1.0))

    @override
    def get_hold_command(self, state: ChannelState) -> Vector | None:
        return None

    @override
    def compute_distance(self, first: Vector, second: Vector, state: ChannelState) -> float:
        is_same = self._resolve_value(first, state) == self._resolve_value(second, state)
        return 0.0 if is_same else 1.0

    def _resolve_value(self, action: Vector, state: ChannelState) -> float | None:
        """Return the field's value after `action`, or None if that is unknown."""
        if abs(action[0]) >= _SWITCH_THRESHOLD:
            return self._open if action[0] > 0 else self._closed
        return None if state.last_command is None else float(state.last_command[0])


ADAPTERS: dict[str, Callable[[ActionConfig, float], ActionAdapter]] = {
    "velocity": VelocityAdapter,
    "relative": RelativeAdapter,
    "position": PositionAdapter,
    "switch": SwitchAdapter,
}


def create_adapter(config: ActionConfig, rate: float) -> ActionAdapter:
    """Return the adapter for `config`, at `rate` ticks per second."""
    return ADAPTERS[config.mode](config, rate)


def _get_previous_target(state: ChannelState) -> Vector:
    """Return each joint's last target, or its measured position where that is unknown."""
    assert state.positions is not None
    if state.last_command is None:
        return state.positions
    return np.where(np.isnan(state.last_command), state.positions, state.last_command)


def _get_known_target(state: ChannelState) -> Vector | None:
    """Return the last target if it is known for every joint.

    Commanding the measured position instead would lower a drooping joint and release a grip.
    """
    if state.last_command is None or np.isnan(state.last_command).any():
        return None
    return state.last_command


def _omit_if_unneeded(target: Vector, state: ChannelState) -> Vector | None:
    """Return None while the controller's own target is unknown and no motion is requested."""
    if _get_known_target(state) is None and np.array_equal(target, _get_previous_target(state)):
        return None
    return target
