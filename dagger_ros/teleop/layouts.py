"""The order of a gamepad's axes and buttons in a `sensor_msgs/msg/Joy` message."""

import sys
from typing import Literal, NamedTuple

from dagger_ros.config.expert import Control, JoystickConfig
from dagger_ros.core.errors import DaggerError

TRIGGERS = ("left_trigger", "right_trigger")
# Each D-pad axis, with the directions that make it positive and negative.
DPAD_AXES = {"dpad_x": ("left", "right"), "dpad_y": ("up", "down")}
_DPAD_DIRECTIONS = {
    direction: (axis, sign)
    for axis, directions in DPAD_AXES.items()
    for direction, sign in zip(directions, (1, -1), strict=True)
}


class Input(NamedTuple):
    """One element of a message.

    Attributes:
        kind: `hat` is one direction of an axis, which acts as a button.
        position: The index in the message's buttons if `kind` is `button`, and else in its axes.
        sign: The direction of a `hat`.
    """

    kind: Literal["axis", "trigger", "button", "hat"]
    position: int
    sign: int = 1


class Layout(NamedTuple):
    """The control names of one kind of gamepad under one driver.

    Attributes:
        button_counts: The lengths of `buttons` in a message that identify this layout.
        settings: The `expert.joystick` settings that select it; "" if none does.
    """

    description: str
    axes: list[str]
    buttons: list[str]
    button_counts: range
    settings: str = ""

    def matches(self, axis_count: int, button_count: int) -> bool:
        """Return whether a message of this size has this layout."""
        return axis_count == len(self.axes) and button_count in self.button_counts

    def resolve_axis(self, control: Control) -> list[tuple[Input, int]]:
        """Return the inputs and signs whose sum is the value of an axis."""
        if isinstance(control, int):
            return [(Input("axis", control), 1)]
        if control in DPAD_AXES:
            positive, negative = DPAD_AXES[control]
            return [(self.resolve_button(positive), 1), (self.resolve_button(negative), -1)]
        _require_name(control, [*self.axes, *DPAD_AXES])
        if control in TRIGGERS:
            return [(self.resolve_button_or_trigger(control), 1)]
        return [(Input("axis", self.axes.index(control)), 1)]

    def resolve_button_or_trigger(self, control: Control) -> Input:
        """Return the input of a control whose value runs from 0 to 1."""
        if control in TRIGGERS:
            return Input("trigger", self.axes.index(str(control)))
        return self.resolve_button(control)

    def resolve_button(self, control: Control) -> Input:
        """Return the input of a button or a D-pad direction."""
        if isinstance(control, int):
            return Input("button", control)
        _require_name(control, [*self.buttons, *_DPAD_DIRECTIONS])
        if control in self.buttons:
            return Input("button", self.buttons.index(control))
        axis, sign = _DPAD_DIRECTIONS[control]
        return Input("hat", self.axes.index(axis), sign)


def _define_layout(
    description: str, axes: str, buttons: str, button_counts: range, settings: str = ""
) -> Layout:
    return Layout(description, axes.split(), buttons.split(), button_counts, settings)


# PlayStation buttons have the name of the Xbox button in the same position. `-` is unassigned.
GAME_CONTROLLER = _define_layout(
    "game_controller_node",
    "left_x left_y right_x right_y left_trigger right_trigger",
    "a b x y back guide start left_click right_click lb rb up down left right",
    range(15, sys.maxsize),
    "expert.joystick.driver=game_controller_node",
)
XBOX = _define_layout(
    "an Xbox gamepad under joy_node",
    "left_x left_y left_trigger right_x right_y right_trigger dpad_x dpad_y",
    "a b x y lb rb back start guide left_click right_click",
    range(11, 13),
    "expert.joystick.driver=joy_node expert.joystick.pad=xbox",
)
PLAYSTATION = _define_layout(
    "a PlayStation gamepad under joy_node",
    "left_x left_y left_trigger right_x right_y right_trigger dpad_x dpad_y",
    "a b y x lb rb l2 r2 back start guide left_click right_click",
    range(13, 14),
    "expert.joystick.driver=joy_node expert.joystick.pad=playstation",
)
# No setting selects these two: game_controller_node gives them the standard layout.
_BLUETOOTH_XBOX = _define_layout(
    "a Bluetooth Xbox gamepad under joy_node",
    "left_x left_y right_x right_y right_trigger left_trigger dpad_x dpad_y",
    "a b - x y - lb rb - - back start guide left_click right_click",
    range(16, 17),
)
_GENERIC_DUALSHOCK = _define_layout(
    "a DualShock 4 with the generic HID driver under joy_node",
    "left_x left_y right_x left_trigger right_trigger right_y dpad_x dpad_y",
    "x a b y lb rb l2 r2 back start left_click right_click guide",
    range(14, 15),
)
_LAYOUTS = (GAME_CONTROLLER, XBOX, PLAYSTATION, _BLUETOOTH_XBOX, _GENERIC_DUALSHOCK)


def get_configured_layout(config: JoystickConfig) -> Layout:
    """Return the layout that `config.driver` and `config.pad` select."""
    if config.driver == "game_controller_node":
        return GAME_CONTROLLER
    return XBOX if config.pad == "xbox" else PLAYSTATION


def identify_layout(axis_count: int, button_count: int) -> Layout | None:
    """Return the layout of a message of this size, or None if it is not a known one."""
    return next((layout for layout in _LAYOUTS if layout.matches(axis_count, button_count)), None)


def _require_name(control: str, names: list[str]) -> None:
    choices = [name for name in dict.fromkeys(names) if name != "-"]
    if control not in choices:
        raise DaggerError(
            f"expert.joystick names the control '{control}'; here the choices are "
            f"{', '.join(choices)}, or a number"
        )
