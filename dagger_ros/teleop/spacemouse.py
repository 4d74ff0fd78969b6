"""A six-axis mouse behind `spacenav_node`."""

import math
from typing import Any

import numpy as np

from dagger_ros.config.expert import AxisConfig, Control
from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import ActionSpec
from dagger_ros.teleop.device import DeviceState, InputDevice
from dagger_ros.teleop.gamepad import has_input
from dagger_ros.teleop.layouts import Input
from dagger_ros.teleop.mapping import find_grippers
from dagger_ros.teleop.rest_filter import RestFilter

AXES = ("x", "y", "z", "rx", "ry", "rz")
_GRIPPER_BUTTONS = AxisConfig(minus=0, plus=1)


class SpaceMouse(InputDevice):
    """Takes over after a deflection has lasted `dwell`, or at once on a gripper's button."""

    message_type = "sensor_msgs/msg/Joy"
    description = "SpaceMouse"

    def __init__(self, config: Config, action: ActionSpec) -> None:
        super().__init__(config, action)
        assert config.spacemouse
        self._settings = config.spacemouse
        self.timeout = self._settings.timeout
        self._axes = self._settings.axes or _create_default_axes(config, action)
        if len(self._axes) != action.size:
            raise DaggerError(
                f"expert.spacemouse.axes needs one entry for each of {', '.join(action.names)}; "
                f"it has {len(self._settings.axes)}"
            )
        self._terms = [_resolve_terms(axis) for axis in self._axes]
        self._inputs = {input_ for terms in self._terms for input_, _ in terms}
        self._rest_filter: RestFilter[Input] | None = None
        self._deflected_since = math.inf
        self._engaged_until = -math.inf

    @classmethod
    def get_topic(cls, config: Config) -> str | None:
        """Return `expert.spacemouse.topic`, as an absolute name."""
        return "/" + config.spacemouse.topic.lstrip("/") if config.spacemouse else None

    def decode(self, message: Any, now: float) -> DeviceState | None:
        """Return a message's content, or None if it is empty or not finite."""
        if not has_input(message):
            return None
        values = {input_: self._read_value(message, input_) for input_ in self._inputs}
        if self._rest_filter is None or not self.is_connected(now):
            self._rest_filter = RestFilter(values, dead_zone=0)
            self._deflected_since, self._engaged_until = math.inf, -math.inf
        values = self._rest_filter.apply(values, now)
        totals = [sum(sign * values[input_] for input_, sign in terms) for terms in self._terms]
        deflections = np.clip(totals, -1, 1) * [axis.scale for axis in self._axes]
        self._deflected_since = min(self._deflected_since, now) if deflections.any() else math.inf
        is_button_down = any(value for input_, value in values.items() if input_.kind == "button")
        has_dwelt = now - self._deflected_since >= self._settings.dwell
        if is_button_down or has_dwelt or (deflections.any() and now < self._engaged_until):
            self._engaged_until = now + self._settings.release
        return DeviceState(
            deflections, frozenset({"take_over"} if now < self._engaged_until else ())
        )

    def get_warning(self) -> str:
        """Return the inputs that have not been at rest, or ""."""
        inputs = sorted(self._rest_filter.suppressed) if self._rest_filter else []
        if not inputs:
            return ""
        names = ", ".join(f"{input_.kind} {input_.position}" for input_ in inputs)
        return (
            f"ignoring {names} on {self._settings.topic} until at rest: release the SpaceMouse, or "
            "raise expert.spacemouse.dead_zone"
        )

    def _read_value(self, message: Any, input_: Input) -> float:
        """Return a button's state, or an axis from -1 to 1 that is continuous at the dead zone."""
        values = message.buttons if input_.kind == "button" else message.axes
        if len(message.axes) != len(AXES) or input_.position >= len(values):
            raise DaggerError(
                f"expert.spacemouse does not fit the device on {self._settings.topic}, which has "
                f"{len(message.axes)} axes and {len(message.buttons)} buttons: expected "
                f"{len(AXES)} axes, and every button that `axes` uses"
            )
        if input_.kind == "button":
            return float(bool(values[input_.position]))
        deflection = float(values[input_.position]) / self._settings.full_scale
        dead_zone = self._settings.dead_zone
        magnitude = (min(abs(deflection), 1) - dead_zone) / (1 - dead_zone)
        return math.copysign(max(magnitude, 0), deflection)


def _create_default_axes(config: Config, action: ActionSpec) -> list[AxisConfig]:
    """Map Cartesian values by name, grippers to the buttons, and others to the unused axes."""
    axes_by_index = dict.fromkeys(find_grippers(config, action), _GRIPPER_BUTTONS)
    unused_axes = list(AXES)
    for index, name in enumerate(action.names):
        if index not in axes_by_index and (axis := _find_cartesian_axis(name)) in unused_axes:
            axes_by_index[index] = AxisConfig(axis=axis)
            unused_axes.remove(axis)
    other_indices = [index for index in range(action.size) if index not in axes_by_index]
    for index, axis in zip(other_indices, unused_axes, strict=False):
        axes_by_index[index] = AxisConfig(axis=axis)
    return [axes_by_index[index] for index in sorted(axes_by_index)]


def _find_cartesian_axis(name: str) -> str:
    """Return the axis of a value such as `arm.twist.angular.z` or `arm.rz`, or ""."""
    path = name.split(".")
    if path[-1] not in AXES:
        return ""
    return f"r{path[-1]}" if "angular" in path[-2:] else path[-1]


def _resolve_terms(axis: AxisConfig) -> list[tuple[Input, int]]:
    """Return the inputs and signs whose sum is one value's deflection."""
    terms = [] if axis.axis is None else [(_resolve_axis(axis.axis), 1)]
    for button, sign in ((axis.plus, 1), (axis.minus, -1)):
        if isinstance(button, str):
            raise DaggerError(f"expert.spacemouse.axes names the button '{button}'; give its index")
        if button is not None:
            terms.append((Input("button", button), sign))
    return terms


def _resolve_axis(control: Control) -> Input:
    if control in AXES:
        return Input("axis", AXES.index(control))
    if isinstance(control, int) and control < len(AXES):
        return Input("axis", control)
    raise DaggerError(
        f"expert.spacemouse.axes names the axis '{control}'; the choices are {', '.join(AXES)}"
    )
