"""The web console's keys and browser gamepad, in the layout of `game_controller_node`."""

from collections.abc import Mapping
from typing import Any

from dagger_ros.config.expert import AxisConfig, Control, JoystickConfig
from dagger_ros.config.schema import Config
from dagger_ros.core.spec import ActionSpec
from dagger_ros.teleop.device import DeviceState, InputDevice
from dagger_ros.teleop.gamepad import JoyReader, has_input
from dagger_ros.teleop.layouts import DPAD_AXES, GAME_CONTROLLER
from dagger_ros.teleop.mapping import (
    DEFAULT_AXES,
    TRIGGER_PAIR,
    GamepadMapping,
    create_gamepad_settings,
    find_grippers,
    get_controls,
    get_default_axes,
)

TOPIC = "console/joy"
_EQUIVALENT_CONTROLS: dict[Control | None, str] = {"l2": "left_trigger", "r2": "right_trigger"}
# The other buttons take over, stop and start, or belong to the browser.
_MOTION_CONTROLS = {*GAME_CONTROLLER.axes, *GAME_CONTROLLER.buttons, *DPAD_AXES}
_MOTION_CONTROLS -= {"lb", "back", "start", "guide"}
_SPARE_AXES = (*DEFAULT_AXES, AxisConfig(axis="dpad_y"), AxisConfig(axis="dpad_x"))


class ConsoleDevice(InputDevice):
    """The page sends controls by name, and only after the operator has taken the controls.

    So there is no layout to check, and a take-over key that is already down is deliberate.
    """

    message_type = "sensor_msgs/msg/Joy"
    commands_on_connect = frozenset({"disarm", "take_over"})
    connect_seconds = 0.0

    def __init__(self, config: Config, action: ActionSpec) -> None:
        super().__init__(config, action)
        settings = JoystickConfig(
            driver="game_controller_node", axes=create_console_axes(config, action)
        )
        self._mapping = GamepadMapping(settings, action)
        self._reader = JoyReader(self._mapping)

    @classmethod
    def get_topic(cls, config: Config) -> str | None:
        """Return the topic that the console node publishes."""
        return TOPIC if config.joystick else None

    def decode(self, message: Any, now: float) -> DeviceState | None:
        """Return a message's content, or None if the operator has left the controls."""
        if not has_input(message):
            return None
        self._reader.require_inputs(message, TOPIC)
        values = self._reader.read_values(message, self._mapping.motion_inputs)
        commands = self._reader.read_commands(message)
        return DeviceState(self._mapping.compute_deflections(values), commands)


def encode_controls(controls: Mapping[str, float]) -> tuple[list[float], list[int]]:
    """Return the axes and buttons of the Joy message for the page's named controls."""
    pressed = {name for name, value in controls.items() if value > 0.5}
    for axis, (positive, negative) in DPAD_AXES.items():
        if value := controls.get(axis):
            pressed.add(positive if value > 0 else negative)
    axes = [controls.get(name, 0.0) for name in GAME_CONTROLLER.axes]
    return axes, [int(name in pressed) for name in GAME_CONTROLLER.buttons]


def create_console_axes(config: Config, action: ActionSpec) -> list[AxisConfig]:
    """Return the console's controls for each value of the action.

    A value that the gamepad maps by name keeps its controls. A number has no meaning here, so such
    a value gets an unused default control, and a gripper gets the triggers.
    """
    gamepad_axes = create_gamepad_settings(config, action).axes
    if not gamepad_axes:
        return get_default_axes(action)
    axes = [_translate_axis(axis) for axis in gamepad_axes]
    defaults = [*get_default_axes(action), *_SPARE_AXES[min(action.size, len(DEFAULT_AXES)) :]]
    gripper_index = next(iter(find_grippers(config, action)), None)
    if gripper_index is not None and gripper_index < len(axes):
        defaults.remove(TRIGGER_PAIR)
        defaults.insert(gripper_index, TRIGGER_PAIR)
        if axes[gripper_index] is None and _is_unused(TRIGGER_PAIR, axes):
            axes[gripper_index] = TRIGGER_PAIR
    for index, axis in enumerate(axes):
        if axis is None:
            candidates = [*defaults[index : index + 1], *defaults]
            axes[index] = next((c for c in candidates if _is_unused(c, axes)), None)
    return [axis or AxisConfig() for axis in axes]


def _translate_axis(axis: AxisConfig) -> AxisConfig | None:
    """Return the same controls on the console, or None if it lacks one of them."""
    plus = _EQUIVALENT_CONTROLS.get(axis.plus, axis.plus)
    minus = _EQUIVALENT_CONTROLS.get(axis.minus, axis.minus)
    translated = axis.model_copy(update={"plus": plus, "minus": minus})
    return translated if _MOTION_CONTROLS.issuperset(get_controls(translated)) else None


def _is_unused(candidate: AxisConfig, axes: list[AxisConfig | None]) -> bool:
    used = {control for axis in axes if axis for control in get_controls(axis)}
    used |= {name for name, directions in DPAD_AXES.items() if used.intersection(directions)}
    return used.isdisjoint(get_controls(candidate))
