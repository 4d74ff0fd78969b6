"""A gamepad behind `joy_node` or `game_controller_node`."""

import math
from collections.abc import Iterable
from typing import Any

from dagger_ros.config.expert import JoystickConfig
from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import ActionSpec
from dagger_ros.teleop.device import DeviceState, InputDevice
from dagger_ros.teleop.layouts import GAME_CONTROLLER, TRIGGERS, XBOX, Input, identify_layout
from dagger_ros.teleop.mapping import GamepadMapping, create_gamepad_settings
from dagger_ros.teleop.rest_filter import LIMIT, RestFilter

# After a silence this many seconds beyond the timeout, another gamepad may have been plugged in.
_RECONNECT_SECONDS = 1.0
# Known gamepads differ in which of these axes are the triggers.
_AMBIGUOUS_AXES = [Input("axis", index) for index in range(2, 6)]
# The Xbox 360 wireless receiver appends its D-pad to the buttons. Some Bluetooth gamepads, with
# another layout, have as many.
_WIRELESS_XBOX_SIZE = (8, 15)
_SINGLE_STICK_AXIS_COUNT = 2


class Gamepad(InputDevice):
    """Checks the layout of its messages, and ignores each axis until it has been at rest."""

    message_type = "sensor_msgs/msg/Joy"

    def __init__(self, config: Config, action: ActionSpec) -> None:
        super().__init__(config, action)
        self._config, self._action = create_gamepad_settings(config, action), action
        self._mapping = GamepadMapping(self._config, action)
        self._connection: _Connection | None = None

    @classmethod
    def get_topic(cls, config: Config) -> str | None:
        """Return `expert.joystick.topic`, as an absolute name."""
        topic = config.joystick.topic if config.joystick else ""
        return "/" + topic.lstrip("/") if topic else None

    def decode(self, message: Any, now: float) -> DeviceState | None:
        """Return a message's content, or None if it is empty or not finite."""
        if not has_input(message):
            return None
        size = len(message.axes), len(message.buttons)
        is_reconnected = now - self.received_at > self.timeout + _RECONNECT_SECONDS
        if self._connection is None or self._connection.size != size or is_reconnected:
            self._connection = None
            self._connection = _Connection(self._config, self._select_mapping(size), message)
        elif not self.is_connected(now):
            self._connection.reader.reset_triggers()
        return self._connection.decode(message, now)

    def get_warning(self) -> str:
        """Return the mapped inputs that have not been at rest, or ""."""
        inputs = self._connection.get_suppressed_inputs() if self._connection else []
        if not inputs:
            return ""
        names = [f"{'button' if i.kind == 'button' else 'axis'} {i.position}" for i in inputs]
        return (
            f"ignoring {', '.join(names)} on {self._config.topic} until at rest: release the "
            "control, or correct expert.joystick.axes or dead_zone"
        )

    def _select_mapping(self, size: tuple[int, int]) -> GamepadMapping:
        """Numbered axes allow any layout. Button names then follow the identified one."""
        layout = identify_layout(*size)
        if self._mapping.uses_names or layout is None:
            return self._mapping
        return GamepadMapping(self._config, self._action, layout)


def has_input(message: Any) -> bool:
    """Return whether a Joy message is non-empty and finite."""
    return bool(len(message.axes) or len(message.buttons)) and math.isfinite(sum(message.axes))


class JoyReader:
    """Reads inputs from Joy messages: sticks from -1 to 1, and everything else from 0 to 1."""

    def __init__(self, mapping: GamepadMapping) -> None:
        self._mapping = mapping
        self._touched_triggers: set[int] = set()

    def reset_triggers(self) -> None:
        """Treat the triggers as untouched, as they are after the gamepad is plugged in."""
        self._touched_triggers.clear()

    def read_values(self, message: Any, inputs: Iterable[Input]) -> dict[Input, float]:
        """Return the value of each of `inputs`."""
        return {input_: self._read_value(message, input_) for input_ in inputs}

    def read_commands(self, message: Any) -> frozenset[str]:
        """Return the commands whose button is down."""
        return frozenset(
            command
            for command, input_ in self._mapping.command_inputs.items()
            if _is_present(input_, message) and self._read_value(message, input_) > 0.5
        )

    def require_inputs(self, message: Any, topic: str) -> None:
        """Raise unless `message` has every input that the configuration asks for."""
        mapping = self._mapping
        commands = [i for name, i in mapping.command_inputs.items() if mapping.is_explicit(name)]
        if not all(_is_present(input_, message) for input_ in (*mapping.motion_inputs, *commands)):
            raise DaggerError(f"{_describe_mismatch(message, topic)}, numbered from 0")

    def _read_value(self, message: Any, input_: Input) -> float:
        if input_.kind == "button":
            return float(bool(message.buttons[input_.position]))
        value = float(message.axes[input_.position])
        if input_.kind == "axis":
            return value
        if input_.kind == "hat":
            return max(input_.sign * value, 0.0)
        if self._mapping.layout is GAME_CONTROLLER:
            return max(-value, 0.0)
        # Under joy_node a trigger runs from 1 to -1, but can read 0 until it is first touched.
        if value:
            self._touched_triggers.add(input_.position)
        return (1 - value) / 2 if input_.position in self._touched_triggers else 0.0


class _Connection:
    """The state that is valid for as long as the same gamepad stays plugged in."""

    def __init__(self, config: JoystickConfig, mapping: GamepadMapping, message: Any) -> None:
        self._topic, self._mapping = config.topic, mapping
        self.size = len(message.axes), len(message.buttons)
        self.reader = JoyReader(mapping)
        if mapping.uses_names:
            self._require_size(message)
        self.reader.require_inputs(message, self._topic)
        checks_triggers = mapping.uses_names and mapping.layout is not GAME_CONTROLLER
        ambiguous_axes = _AMBIGUOUS_AXES if checks_triggers else []
        self._inputs = {*mapping.motion_inputs, *ambiguous_axes}
        first_values = self.reader.read_values(message, self._inputs)
        self._rest_filter = RestFilter(first_values, config.dead_zone)
        self._axes_at_limit = {axis for axis in ambiguous_axes if first_values[axis] >= LIMIT}
        # A single stick has no trigger to be confused with, so an operator who is already driving
        # with it when it connects may continue until they release the take-over button.
        self._bypasses_filter = len(message.axes) <= _SINGLE_STICK_AXIS_COUNT

    def decode(self, message: Any, now: float) -> DeviceState:
        values = self.reader.read_values(message, self._inputs)
        filtered_values = self._rest_filter.apply(values, now)
        if self._mapping.uses_names:
            self._require_trigger_positions(message)
        commands = self.reader.read_commands(message)
        self._bypasses_filter &= "take_over" in commands
        used_values = values if self._bypasses_filter else filtered_values
        return DeviceState(self._mapping.compute_deflections(used_values), commands)

    def get_suppressed_inputs(self) -> list[Input]:
        if self._bypasses_filter:
            return []
        return sorted(self._rest_filter.suppressed & self._mapping.motion_inputs)

    def _require_size(self, message: Any) -> None:
        expected = self._mapping.layout
        if expected.matches(*self.size) or (expected is XBOX and self.size == _WIRELESS_XBOX_SIZE):
            return
        found = identify_layout(*self.size)
        evidence = f"that is {found.description}, not" if found else "that is not"
        raise self._create_error(
            message, f"{evidence} {expected.description}", found.settings if found else ""
        )

    def _require_trigger_positions(self, message: Any) -> None:
        """Under joy_node, the axes that read 1 when the gamepad connects are its triggers."""
        triggers = {Input("axis", self._mapping.layout.axes.index(name)) for name in TRIGGERS}
        if triggers <= self._axes_at_limit:
            return
        sticks_at_limit = (self._axes_at_limit - triggers) & self._rest_filter.suppressed
        has_other_triggers = len(self._axes_at_limit) > 1 and bool(sticks_at_limit)
        if has_other_triggers or self.size == _WIRELESS_XBOX_SIZE:
            indices = " and ".join(str(axis.position) for axis in sorted(triggers))
            raise self._create_error(message, f"its triggers do not rest on axes {indices}")

    def _create_error(self, message: Any, evidence: str, settings: str = "") -> DaggerError:
        remedy = f"set {settings}"
        if not settings:
            remedy = (
                f"run game_controller_node and set {GAME_CONTROLLER.settings}, or map the axes and "
                "buttons by number"
            )
        return DaggerError(f"{_describe_mismatch(message, self._topic)}: {evidence}; {remedy}")


def _is_present(input_: Input, message: Any) -> bool:
    return input_.position < len(message.buttons if input_.kind == "button" else message.axes)


def _describe_mismatch(message: Any, topic: str) -> str:
    return (
        f"expert.joystick does not fit the gamepad on {topic}, which has {len(message.axes)} axes "
        f"and {len(message.buttons)} buttons"
    )
