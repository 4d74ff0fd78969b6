"""What was seen of a running robot's topics, and the role that each of them plays."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dagger_ros.config.action import (
    FLOAT_ARRAY,
    GRIPPER_PATHS,
    JOINT_JOG,
    JOINT_STATE,
    POSE,
    TRAJECTORY,
    TWIST_TYPES,
)
from dagger_ros.ros.init.urdf import Urdf, UrdfJoint, parse_urdf

_COMMAND_ONLY_TYPES = (FLOAT_ARRAY, TRAJECTORY, JOINT_JOG, *TWIST_TYPES, *GRIPPER_PATHS)
_COMMAND_NAME = re.compile("command|cmd|target|desired|setpoint|reference")
_LEADER_NAME = re.compile("leader|gello")


@dataclass
class TopicSurvey:
    """One topic or action server.

    Attributes:
        has_subscriber: For an action, whether it has a server.
        message: The latest message, or None if none arrived.
        rate: Messages per second.
        positions: For joint messages, the latest position of every joint that was named.
        parameters: Those of the controller that subscribes, such as `joints`.
    """

    name: str
    type: str
    has_publisher: bool = False
    has_subscriber: bool = False
    message: Any = None
    rate: float = 0.0
    positions: dict[str, float] = field(default_factory=dict)
    parameters: dict[str, list[str]] = field(default_factory=dict)

    @property
    def is_leader(self) -> bool:
        """Whether it belongs to a leader arm."""
        return bool(_LEADER_NAME.search(self.name))

    @property
    def is_goal(self) -> bool:
        """Whether it carries navigation goals."""
        return self.type == POSE and "goal" in self.name

    @property
    def is_description(self) -> bool:
        """Whether it carries a URDF."""
        return self.type == "std_msgs/msg/String" and self.name.endswith("robot_description")

    @property
    def is_command(self) -> bool:
        """Whether a controller of the robot takes commands from it."""
        if not self.has_subscriber or self.is_leader or self.is_goal:
            return False
        if self.type not in (JOINT_STATE, POSE):
            return self.type in _COMMAND_ONLY_TYPES
        is_unfed_input = not (self.has_publisher or self.name.endswith("joint_states"))
        return is_unfed_input or bool(_COMMAND_NAME.search(self.name))


class RobotSurvey:
    """All topics of a robot, sorted by name."""

    def __init__(self, topics: Iterable[TopicSurvey]) -> None:
        self.topics = sorted(topics, key=lambda topic: topic.name)
        self.notes: list[str] = []

    @cached_property
    def sensors(self) -> list[TopicSurvey]:
        """The published topics that are neither commands nor a leader's."""
        topics = [topic for topic in self.topics if topic.has_publisher or topic.is_goal]
        return [topic for topic in topics if not (topic.is_command or topic.is_leader)]

    @cached_property
    def _urdfs(self) -> dict[str, Urdf]:
        urdfs = {}
        for topic in self.sensors:
            if topic.is_description and topic.message is not None:
                try:
                    urdfs[topic.name] = parse_urdf(topic.message.data)
                except ValueError as error:
                    self.notes.append(f"{topic.name} is not valid XML, and was ignored: {error}.")
        return urdfs

    def get_urdf(self, topic: TopicSurvey) -> Urdf:
        """Return the URDF whose namespace is nearest to that of `topic`, or an empty one."""
        names = sorted(self._urdfs, key=lambda name: _rank_namespace(name, topic.name))
        return self._urdfs[names[0]] if names else Urdf({}, None)

    def get_joint(self, topic: TopicSurvey, name: str) -> UrdfJoint:
        """Return a joint of the URDF of `topic`, without limits if it is not there."""
        return self.get_urdf(topic).joints.get(name, UrdfJoint())

    def list_joints(self, state: TopicSurvey) -> list[str]:
        """Return the independent joints on a JointState topic, in the URDF's order."""
        names = [name for name in self.get_urdf(state).joints if name in state.positions]
        names = list(dict.fromkeys([*names, *state.positions]))
        return [name for name in names if not self.get_joint(state, name).is_mimic]

    def find_state(
        self, command: TopicSurvey, type_name: str, joints: Iterable[str] = ()
    ) -> TopicSurvey | None:
        """Return the sensor of `type_name` with `joints` whose namespace is nearest `command`."""
        required_joints = set(joints)
        candidates = [
            topic
            for topic in self.sensors
            if topic.type == type_name and topic.message is not None and not topic.is_goal
            if required_joints <= topic.positions.keys()
        ]
        candidates.sort(key=lambda topic: _rank_namespace(topic.name, command.name))
        return candidates[0] if candidates else None


def _rank_namespace(name: str, other_name: str) -> tuple[int, int]:
    """Return a key that sorts `name` by its common path with `other_name`, and then by depth."""
    return -len(os.path.commonpath([name, other_name])), name.count("/")
