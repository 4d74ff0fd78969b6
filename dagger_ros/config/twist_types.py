"""Converts an action binding between Twist and TwistStamped, which carry the same velocities."""

from collections.abc import Mapping

from dagger_ros.config.action import ActionConfig
from dagger_ros.config.robot import RobotConfig

_FIELD_PREFIXES = {"geometry_msgs/msg/Twist": "", "geometry_msgs/msg/TwistStamped": "twist."}


def match_recorded_twists(robot: RobotConfig, topic_types: Mapping[str, str]) -> RobotConfig:
    """Return `robot` with each twist action reading the type that its topic was recorded with.

    Args:
        topic_types: The message type of each absolute topic name.
    """
    actions = {
        name: _convert_twist(action, topic_types.get(f"/{action.topic.lstrip('/')}", ""))
        for name, action in robot.actions.items()
    }
    return robot.model_copy(update={"actions": actions})


def _convert_twist(action: ActionConfig, type_name: str) -> ActionConfig:
    if action.type not in _FIELD_PREFIXES or type_name not in _FIELD_PREFIXES:
        return action
    old_prefix, new_prefix = _FIELD_PREFIXES[action.type], _FIELD_PREFIXES[type_name]
    paths = [new_prefix + path.removeprefix(old_prefix) for path in action.fields]
    return action.model_copy(update={"type": type_name, "fields": paths})
