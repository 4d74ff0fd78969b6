"""What the page shows of a config: the controls of each action value, and the joints' limits."""

from typing import Any, NamedTuple

from dagger_ros.config.robot import RobotConfig
from dagger_ros.config.schema import Config
from dagger_ros.core.spec import Spec
from dagger_ros.teleop.console import create_console_axes

_SWITCH_DIRECTIONS = ("open", "close")
_TWIST_DIRECTIONS = {
    "linear.x": ("forwards", "backwards"),
    "linear.y": ("left", "right"),
    "linear.z": ("up", "down"),
    "angular.z": ("turn left", "turn right"),
}


class MonitoredJoint(NamedTuple):
    """A joint whose position is on the JointState `topic`."""

    topic: str
    name: str
    limits: tuple[float, float] | None


def describe_setup(config: Config, spec: Spec) -> dict[str, Any]:
    """Return the page's fields that stay the same throughout a session."""
    action = spec.action
    axes = create_console_axes(config, action)
    actions = [
        {
            "name": action.names[index],
            "low": action.low[index],
            "high": action.high[index],
            "directions": _get_directions(spec, index),
            **axis.model_dump(),
        }
        for index, axis in enumerate(axes)
    ]
    # A deployed real robot does not subscribe to the cameras that its model ignores.
    is_subset = config.robot and config.mode.is_deployment and not config.base_policy
    cameras = spec.cameras if is_subset else spec.all_cameras
    return {
        "actions": actions,
        "cameras": [camera.name for camera in cameras],
        "rate": config.rate,
        "budget": None if config.mode.is_deployment else config.labels,
        "is_real_robot": config.robot is not None,
        "is_deployment": config.mode.is_deployment,
        "is_cued": config.ask_share > 0,
        "has_base": bool(config.base_policy),
        "has_home": bool(config.robot and config.robot.home),
    }


def list_monitored_joints(robot: RobotConfig) -> list[MonitoredJoint]:
    """Return the observed and the commanded joints. Only a command binding gives limits."""
    joints = {}
    for sensor in robot.observations.values():
        for name in sensor.joints:
            joints[name] = MonitoredJoint(sensor.topic, name, None)
    for action in robot.actions.values():
        limits: list[tuple[float, float]] = []
        if action.switch:
            limits = [(min(action.switch), max(action.switch))]
        elif action.joints and action.is_positional:
            prefix = "position_" if action.control == "relative" else ""
            lows, highs = action.get_limits(f"{prefix}low"), action.get_limits(f"{prefix}high")
            limits = list(zip(lows, highs, strict=True))
        for name, joint_limits in zip(action.joints, limits, strict=False):
            joints[name] = MonitoredJoint(action.state, name, joint_limits)
    return list(joints.values())


def _get_directions(spec: Spec, index: int) -> tuple[str, str] | None:
    """Return what the positive and the negative direction of a real robot's action value do."""
    action = spec.action
    if action.controls and action.controls[index] == "switch":
        return _SWITCH_DIRECTIONS
    field = ".".join(action.names[index].split(".")[-2:])
    return _TWIST_DIRECTIONS.get(field)
