"""Checks the bindings of a live robot: their topic names, and whether a hold would stop it."""

import re

from dagger_ros.config.action import ActionConfig
from dagger_ros.config.robot import RobotConfig
from dagger_ros.config.ros_names import require_ros_name
from dagger_ros.core.errors import DaggerError

_VELOCITY_FIELD = re.compile(
    r"(?<![a-z])(vel|velocity|velocities|twist|linear|angular|speed|rate|throttle|rpm|pwm|v[xyz])"
    r"(?![a-z])"
)
_POSITION_FIELD = re.compile(
    r"(?<![a-z])(pose|positions?|orientation|translation|rotation|transform|point)(?![a-z])"
)
_POSITION_TYPE = re.compile(r"/(Pose|Point|Quaternion|Transform)\w*$")
# The last component of a path to one element of a vector.
_VECTOR_ELEMENT = re.compile(r"(\[\d+\]|\b[xyz])$")


def find_velocity_constants(config: ActionConfig) -> list[str]:
    """Return the paths in `constants` that are velocities, which a hold sets to zero.

    A constant is one if it has such a name, or shares a vector with a commanded velocity.
    """
    if config.switch:
        return []
    commanded = config.fields if config.mode == "velocity" else []
    vectors = {_VECTOR_ELEMENT.sub("", path) for path in commanded if _VECTOR_ELEMENT.search(path)}
    return [
        path
        for path, value in config.constants.items()
        if isinstance(value, int | float | list)
        and not isinstance(value, bool)
        and (_VELOCITY_FIELD.search(path) or _VECTOR_ELEMENT.sub("", path) in vectors)
    ]


def require_usable_bindings(robot: RobotConfig) -> None:
    """Raise unless a live robot can use `robot`.

    This is separate from the schema, since a stored run or a bag with such a config must open.
    """
    topics = {"estop": robot.estop} if robot.estop else {}
    for name, sensor in robot.observations.items():
        topics[f"observations.{name}.topic"] = sensor.topic
        topics[f"observations.{name}.tf_topic"] = sensor.tf_topic
    for name, action in robot.actions.items():
        topics[f"actions.{name}.topic"] = action.topic
        if action.is_positional:
            topics[f"actions.{name}.state"] = action.state
    for key, topic in topics.items():
        try:
            require_ros_name(topic.lstrip("/"))
        except ValueError as error:
            raise DaggerError(f"robot.{key} is {topic!r:.80}: {error}") from None
    require_holdable_actions(robot)


def require_holdable_actions(robot: RobotConfig) -> None:
    """Raise if a hold would move the robot, or if two actions would overwrite each other."""
    names_by_topic: dict[str, str] = {}
    for name, action in robot.actions.items():
        first = names_by_topic.setdefault(action.topic.strip("/"), name)
        if first != name:
            raise DaggerError(
                f"robot.actions: '{first}' and '{name}' both command {action.topic}, so each "
                "message would overwrite the other's values; list all the fields in one action"
            )
        for path in action.fields:
            _require_holdable_field(name, action, path)


def _require_holdable_field(name: str, action: ActionConfig, path: str) -> None:
    is_velocity = bool(_VELOCITY_FIELD.search(path))
    is_position = bool(_POSITION_FIELD.search(path) or _POSITION_TYPE.search(action.type))
    if action.mode == "velocity" and is_position and not is_velocity:
        raise DaggerError(
            f"robot.actions.{name}: '{path}' of {action.type} is a position, so under control "
            "velocity a hold would send the robot to the origin; bind a velocity command such as "
            "a Twist, or joints under control position or relative"
        )
    if action.switch and is_velocity:
        raise DaggerError(
            f"robot.actions.{name}: '{path}' is a velocity, and a hold leaves a `switch` as it is; "
            "use control velocity with `low` and `high`"
        )
