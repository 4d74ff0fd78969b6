"""Maps a gamepad's inputs to the deflections of an action and to commands."""

from collections.abc import Mapping

import numpy as np

from dagger_ros.config.action import ActionConfig
from dagger_ros.config.expert import AxisConfig, Control, JoystickConfig
from dagger_ros.config.leader import resolve_leader_joints
from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import ActionSpec, Vector
from dagger_ros.teleop.layouts import TRIGGERS, Input, Layout, get_configured_layout

COMMANDS = ("take_over", "success", "failure", "discard", "undo", "disarm", "arm", "home")
TRIGGER_PAIR = AxisConfig(plus="left_trigger", minus="right_trigger")
DEFAULT_AXES = (
    AxisConfig(axis="left_y"),
    AxisConfig(axis="left_x"),
    AxisConfig(axis="right_y"),
    TRIGGER_PAIR,
    AxisConfig(axis="right_x"),
)
# The camera of `pick` faces the robot, so away from the viewer is towards -x.
_AXES_BY_ACTION_NAMES: dict[tuple[str, ...], tuple[AxisConfig, ...]] = {
    ("x", "y", "z", "gripper"): (
        AxisConfig(axis="left_y", scale=-1),
        AxisConfig(axis="left_x", scale=-1),
        AxisConfig(axis="right_y"),
        TRIGGER_PAIR,
    )
}


def get_default_axes(action: ActionSpec) -> list[AxisConfig]:
    """Return the bundled mapping, which covers at most five values of `action`."""
    return list(_AXES_BY_ACTION_NAMES.get(action.names, DEFAULT_AXES[: action.size]))


def create_gamepad_settings(config: Config, action: ActionSpec) -> JoystickConfig:
    """Return `expert.joystick`, with an empty binding for each value that another device drives."""
    settings = config.joystick
    assert settings
    if not settings.axes and (config.leader or config.spacemouse):
        return settings.model_copy(update={"axes": [AxisConfig()] * action.size})
    if not (config.leader and config.robot):
        return settings
    joints = resolve_leader_joints(config.leader, config.robot, config.rate)
    indices = sorted(set(range(action.size)) - {joint.action_index for joint in joints})
    if len(settings.axes) != len(indices):
        names = ", ".join(action.names[index] for index in indices) or "none"
        raise DaggerError(
            f"expert.joystick.axes needs one entry for each value that no leader drives ({names}); "
            f"it has {len(settings.axes)}"
        )
    axes_by_index = dict(zip(indices, settings.axes, strict=True))
    axes = [axes_by_index.get(index, AxisConfig()) for index in range(action.size)]
    return settings.model_copy(update={"axes": axes})


def find_grippers(config: Config, action: ActionSpec) -> list[int]:
    """Return the indices of the switches, followed by those of other values named as grippers."""
    bindings = config.robot.actions.values() if config.robot else ()
    is_switch = [bool(binding.switch) for binding in bindings for _ in binding.names]
    is_named = ["gripper" in name or "finger" in name for name in action.names]
    is_masked = [flag for binding in bindings for flag in _get_gripper_flags(binding)]
    masks = (is_switch, is_named, is_masked)
    return list(dict.fromkeys(index for mask in masks for index, flag in enumerate(mask) if flag))


def _get_gripper_flags(binding: ActionConfig) -> list[bool]:
    return binding.get_gripper_mask() or [False] * len(binding.names)


def get_controls(axis: AxisConfig) -> list[Control]:
    """Return the controls that move one value of the action."""
    return [control for control in (axis.axis, axis.plus, axis.minus) if control is not None]


class GamepadMapping:
    """The configured controls, resolved to the inputs of one layout.

    Attributes:
        axes: The controls of each value of the action.
        uses_names: Whether `axes` names a control, and so depends on the layout.
        motion_inputs: The inputs that `axes` uses.
        command_inputs: The input of each command that has one.
    """

    def __init__(
        self, config: JoystickConfig, action: ActionSpec, layout: Layout | None = None
    ) -> None:
        self._config = config
        self.layout = layout or get_configured_layout(config)
        self.axes = config.axes or get_default_axes(action)
        if action.choices or not np.isfinite([action.low, action.high]).all():
            raise DaggerError("a joystick needs continuous actions with finite bounds")
        if len(self.axes) != action.size:
            raise DaggerError(
                f"expert.joystick.axes needs one entry for each of {', '.join(action.names)}; "
                f"it has {len(config.axes)}"
            )
        controls = [control for axis in self.axes for control in get_controls(axis)]
        self.uses_names = any(isinstance(control, str) for control in controls)
        self._terms = [self._resolve_terms(axis) for axis in self.axes]
        self.motion_inputs = {input_ for terms in self._terms for input_, _ in terms}
        self.command_inputs = self._assign_commands()

    def is_explicit(self, command: str) -> bool:
        """Return whether the gamepad must have a command's button. A default one is optional."""
        default = JoystickConfig.model_fields[command].default
        return command == "take_over" or getattr(self._config, command) != default

    def compute_deflections(self, values: Mapping[Input, float]) -> Vector:
        """Return a deflection for each value of the action, from the `motion_inputs`' values."""
        deflections = np.zeros(len(self.axes))
        for index, (axis, terms) in enumerate(zip(self.axes, self._terms, strict=True)):
            total = sum(sign * values[input_] for input_, sign in terms)
            if abs(total) > self._config.dead_zone:
                deflections[index] = axis.scale * min(max(total, -1), 1)
        return deflections

    def encode(self, deflections: Vector, *, engaged: bool) -> tuple[list[float], list[int]]:
        """Return the axes and buttons of a message that decodes to these deflections."""
        trigger_rest = float(self._config.driver == "joy_node")
        axes = [trigger_rest if name in TRIGGERS else 0.0 for name in self.layout.axes]
        buttons = [0] * len(self.layout.buttons)
        values = {self.command_inputs["take_over"]: float(engaged)}
        for axis, terms, deflection in zip(self.axes, self._terms, deflections, strict=True):
            value = float(deflection / axis.scale) if axis.scale else 0.0
            for input_, sign in terms:
                if input_.kind == "axis" or sign * value > 0:
                    values[input_] = sign * value
                    break
        for (kind, index, sign), value in values.items():
            if kind == "button":
                buttons[index] = round(value)
            elif kind == "trigger":
                axes[index] -= (1 + trigger_rest) * value
            else:
                axes[index] = sign * value
        return axes, buttons

    def _resolve_terms(self, axis: AxisConfig) -> list[tuple[Input, int]]:
        terms = [] if axis.axis is None else self.layout.resolve_axis(axis.axis)
        for control, sign in ((axis.plus, 1), (axis.minus, -1)):
            if control is not None:
                terms.append((self.layout.resolve_button_or_trigger(control), sign))
        return terms

    def _assign_commands(self) -> dict[str, Input]:
        """Return each command's input. An explicit assignment displaces a default one."""
        used = set(self.motion_inputs)
        assigned = {}
        for command in sorted(COMMANDS, key=self.is_explicit, reverse=True):
            if (control := getattr(self._config, command)) is None:
                continue
            input_ = self.layout.resolve_button(control)
            if input_ not in used:
                assigned[command] = input_
            elif self.is_explicit(command):
                raise DaggerError(f"expert.joystick gives button {control} two jobs")
            used.add(input_)
        return assigned
