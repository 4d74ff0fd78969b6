"""Encodes a command as the message that a controller takes."""

import copy
from array import array
from typing import Any

from dagger_ros.config.action import (
    GRIPPER_PATHS,
    JOINT_JOG,
    JOINT_STATE,
    PARALLEL_GRIPPER,
    TRAJECTORY,
    TRAJECTORY_LEAD_TICKS,
    ActionConfig,
)
from dagger_ros.config.observation import POSE_MESSAGE_PATHS
from dagger_ros.control.binding_checks import find_velocity_constants
from dagger_ros.core import poses
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Vector
from dagger_ros.ros import fields

_JOINT_NAME_PATHS = {
    JOINT_STATE: "name",
    JOINT_JOG: "joint_names",
    PARALLEL_GRIPPER: "command.name",
}


class CommandCodec:
    """Encodes one binding's commands as messages, or as goals for an action type."""

    def __init__(self, name: str, config: ActionConfig, rate: float) -> None:
        self._config = config
        self.type = fields.import_interface(config.type)
        self.is_action = "/action/" in config.type
        self._template = self.type.Goal() if self.is_action else self.type()
        owner = f"{name} ({config.type})"
        if config.type == TRAJECTORY:
            point = fields.import_interface(f"{TRAJECTORY}Point")()
            lead_ns = round(TRAJECTORY_LEAD_TICKS / rate * 1e9)
            point.time_from_start.sec, point.time_from_start.nanosec = divmod(lead_ns, 10**9)
            self._template.joint_names = config.joints
            self._template.points = [point]
        self._paths = POSE_MESSAGE_PATHS[config.type] if config.is_pose else config.paths
        for path in self._paths:
            fields.require_number(self._template, path, owner=owner)
        constants = config.constants | _list_implied_constants(config, rate)
        for path, value in (constants | dict.fromkeys(self._paths, 0.0)).items():
            try:
                fields.set_field(self._template, path, value)
            except AssertionError, AttributeError, LookupError, TypeError, ValueError:
                raise DaggerError(f"{owner}: '{path}' cannot be set to {value!r}") from None
        self._hold_template = copy.deepcopy(self._template)
        for path in find_velocity_constants(config):
            value = config.constants[path]
            zero = [0.0] * len(value) if isinstance(value, list) else 0
            fields.set_field(self._hold_template, path, zero)

    def encode(self, values: Vector, stamp: Any, *, is_hold: bool = False) -> Any:
        """Return a message, which is valid until the next call.

        A trajectory keeps a zero stamp, which means now. In a hold, constant velocities are zero.
        """
        config = self._config
        message = self._hold_template if is_hold else self._template
        if config.type == TRAJECTORY:
            message.points[0].positions = array("d", values)
            return message
        numbers = values.tolist()
        if config.is_pose:
            # A product of continuous factors, so the sign never flips between commands.
            rotation = poses.to_quaternion(numbers[3:])
            numbers[3:] = poses.multiply_quaternions(rotation, config.reference_orientation)
        if not self._paths:
            setattr(message, _get_array_name(config), array("d", numbers))
        for path, value in zip(self._paths, numbers, strict=False):
            fields.set_field(message, path, value)
        if hasattr(message, "header"):
            message.header.stamp = stamp
        return copy.deepcopy(message) if self.is_action else message


def _list_implied_constants(config: ActionConfig, rate: float) -> dict[str, Any]:
    """Return the constant fields that follow from the binding's other settings."""
    constants: dict[str, Any] = {}
    if config.is_pose:
        constants["header.frame_id"] = config.relative_to
    if config.max_effort:
        constants[GRIPPER_PATHS[config.type][1]] = config.max_effort
    if config.joints and config.type in _JOINT_NAME_PATHS:
        constants[_JOINT_NAME_PATHS[config.type]] = config.joints
    if config.joints and config.type == JOINT_JOG:
        constants["duration"] = TRAJECTORY_LEAD_TICKS / rate
    return constants


def _get_array_name(config: ActionConfig) -> str:
    """Return the field that holds one value for each joint."""
    if config.type == JOINT_STATE:
        return "velocity" if config.mode == "velocity" else "position"
    return "velocities" if config.type == JOINT_JOG else "data"
