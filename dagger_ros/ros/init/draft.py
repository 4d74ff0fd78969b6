"""Drafts a whole config from a survey of a robot."""

import re
from typing import NamedTuple

from dagger_ros.config.action import JOINT_STATE, TRAJECTORY
from dagger_ros.core.errors import DaggerError
from dagger_ros.ros.init import entries
from dagger_ros.ros.init.actions import ActionDraft, draft_actions, round_measurements
from dagger_ros.ros.init.entries import Entry, Section, Setting
from dagger_ros.ros.init.observations import draft_observations
from dagger_ros.ros.init.survey import RobotSurvey, TopicSurvey
from dagger_ros.teleop.mapping import DEFAULT_AXES

_HEADER = (
    "# Drafted by `dagger-ros init`. Fill in each blank or null, check the limits, and remove the",
    "# sensors that the task does not need. Then run `dagger-ros doctor` on this file.",
)
_RATE = 20
_ESTOP_NAME = re.compile("e_?stop|emergency")
_SPACEMOUSE_NAME = re.compile("spacenav|space_?mouse")


class ConfigDraft(NamedTuple):
    """The text of a config, and the dotted keys in it that the user must fill in."""

    text: str
    blank_keys: list[str]


def draft_config(survey: RobotSurvey) -> ConfigDraft:
    """Return a commented config, or raise if the survey has no sensor and no controller."""
    observations, actions = draft_observations(survey), draft_actions(survey)
    if not (observations or actions):
        raise DaggerError(
            "found no sensor or command topic. Start the robot's drivers, and check that this "
            "shell has their ROS_DOMAIN_ID and discovery settings"
        )
    sections = entries.make_keys_unique([action.section for action in actions])
    actions = [
        action._replace(section=section)
        for action, section in zip(actions, sections, strict=True)
        if section.is_enabled
    ]
    robot: list[Entry] = [
        Section("observations", observations, "" if observations else "No sensor was found."),
        Section("actions", sections, "" if sections else "No controller was found."),
        *_draft_home(actions),
        *_draft_estops(survey),
    ]
    config: list[Entry] = [
        Setting("rate", _RATE, "Ticks per second."),
        Section("robot", robot),
        Section("expert", _draft_expert(survey, actions)),
    ]
    text = "\n".join([*_HEADER, *entries.format_entries(config), ""])
    return ConfigDraft(text, list(entries.list_blank_keys(config)))


def _draft_home(actions: list[ActionDraft]) -> list[Section]:
    poses = []
    for action in actions:
        if action.takes_positions and action.state:
            positions = [action.state.positions[joint] for joint in action.joints]
            poses.append(Setting(action.section.key, round_measurements(positions)))
    comment = "The pose that the robot was in."
    return [Section("home", poses, comment, is_enabled=False)] if poses else []


def _draft_estops(survey: RobotSurvey) -> list[Setting]:
    return [
        Setting("estop", topic.name, "Only if true means pressed.", is_enabled=False)
        for topic in survey.sensors
        if topic.type == "std_msgs/msg/Bool" and _ESTOP_NAME.search(topic.name)
    ]


def _draft_expert(survey: RobotSurvey, actions: list[ActionDraft]) -> list[Section]:
    joy_topics = [topic.name for topic in survey.sensors if topic.type == "sensor_msgs/msg/Joy"]
    spacemice = list(filter(_SPACEMOUSE_NAME.search, joy_topics))
    gamepads = [name for name in joy_topics if name not in spacemice]
    follower_joints = [
        joint for action in actions if action.takes_positions for joint in action.joints
    ]
    leaders = [
        topic
        for topic in survey.topics
        if topic.is_leader and topic.type in (JOINT_STATE, TRAJECTORY) and topic.positions
    ]
    buttons = [Section("joystick", [Setting("topic", name)], "The buttons.") for name in gamepads]
    if leaders and any(action.joints for action in actions):
        return [_draft_leader(leaders, follower_joints), *buttons[:1]]
    if spacemice:
        return [Section("spacemouse", [Setting("topic", spacemice[0])]), *buttons[:1]]
    settings = [
        Setting(
            "topic", gamepads[0] if gamepads else "/joy", "" if gamepads else "None was found."
        ),
        Setting("pad", "xbox", "Or playstation."),
    ]
    value_count = sum(action.value_count for action in actions)
    if value_count > len(DEFAULT_AXES):
        comment = f"A control for each of the {value_count} values, such as [left_x, left_y, ...]."
        settings.append(Setting("axes", None, comment))
    return [Section("joystick", settings)]


def _draft_leader(leaders: list[TopicSurvey], follower_joints: list[str]) -> Section:
    leader = max(leaders, key=lambda topic: len(topic.positions))
    other_names = ", ".join(topic.name for topic in leaders if topic is not leader)
    settings: list[Entry] = [
        Setting("topic", leader.name, other_names and f"Also found: {other_names}."),
        Setting("type", leader.type),
    ]
    unmatched = [joint for joint in dict.fromkeys(follower_joints) if joint not in leader.positions]
    if unmatched:
        comment = f"For each, one of {entries.format_value(list(leader.positions))}."
        settings.append(Section("joints", [Setting(joint, None) for joint in unmatched], comment))
    return Section("leader", settings)
