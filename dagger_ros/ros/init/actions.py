"""Drafts `robot.actions` from the topics on which the robot's controllers listen."""

import math
from typing import NamedTuple

from dagger_ros.config.action import (
    FLOAT_ARRAY,
    GRIPPER_NAME,
    GRIPPER_PATHS,
    JOINT_JOG,
    JOINT_STATE,
    POSE,
    TRAJECTORY,
    TWIST_TYPES,
)
from dagger_ros.ros.init.entries import Section, Setting, format_value
from dagger_ros.ros.init.survey import RobotSurvey, TopicSurvey
from dagger_ros.ros.init.urdf import UrdfJoint

# Of several controllers that move the same joints, the one of the earliest type is enabled.
_TYPE_ORDER = (*GRIPPER_PATHS, TRAJECTORY, FLOAT_ARRAY, JOINT_STATE, JOINT_JOG, POSE, *TWIST_TYPES)
# A URDF gives the hardware's top speed. The draft allows a fraction of it, up to a cap.
_SPEED_FRACTION = 0.5
_MAX_ANGULAR_SPEED, _MAX_LINEAR_SPEED = 1.0, 0.1


class ActionDraft(NamedTuple):
    """One drafted binding.

    Attributes:
        value_count: The number of values that it adds to the action.
        joints: The joints that it is known or assumed to move.
        state: The topic that measures those joints, if one was found.
        takes_positions: Whether it is known to command joint positions.
    """

    section: Section
    value_count: int
    joints: tuple[str, ...] = ()
    state: TopicSurvey | None = None
    takes_positions: bool = False


def draft_actions(survey: RobotSurvey) -> list[ActionDraft]:
    """Return a binding for each command topic. One that conflicts with an earlier is disabled."""
    commands = [topic for topic in survey.topics if topic.is_command]
    commands.sort(key=_rank_command)
    drafts: list[ActionDraft] = []
    for topic in commands:
        if topic.type in TWIST_TYPES:
            draft = _draft_twist(topic)
        elif topic.type == POSE:
            draft = _draft_pose(survey, topic)
        else:
            draft = _draft_joints(survey, topic)
        if any(_are_conflicting(draft, other) for other in drafts if other.section.is_enabled):
            comment = "An alternative to a controller above. Keep the one that is active."
            draft = draft._replace(
                section=draft.section._replace(comment=comment, is_enabled=False)
            )
        drafts.append(draft)
    return drafts


def _rank_command(topic: TopicSurvey) -> tuple[bool, bool, bool, bool, int]:
    has_unknown_joints, type_rank = not _get_controller_joints(topic), _TYPE_ORDER.index(topic.type)
    is_unusual_twist = topic.type in TWIST_TYPES and not topic.name.endswith("/cmd_vel")
    return _is_gripper(topic), has_unknown_joints, is_unusual_twist, topic.has_publisher, type_rank


def _is_gripper(topic: TopicSurvey) -> bool:
    has_few_joints = len(_get_controller_joints(topic)) <= 2
    has_joint_type = topic.type not in (POSE, *TWIST_TYPES)
    is_named = has_joint_type and has_few_joints and bool(GRIPPER_NAME.search(topic.name))
    return is_named or topic.type in GRIPPER_PATHS


def _get_controller_joints(topic: TopicSurvey) -> list[str]:
    return topic.parameters.get("joints") or topic.parameters.get("joint", [])


def _are_conflicting(draft: ActionDraft, other: ActionDraft) -> bool:
    if not (draft.joints and other.joints):
        return draft.section.key == other.section.key
    return draft.state is other.state and not set(draft.joints).isdisjoint(other.joints)


def _create_section(key: str, topic: TopicSurvey, settings: list[Setting]) -> Section:
    conflict = "Another node publishes it too: stop that one." if topic.has_publisher else ""
    binding = [Setting("topic", topic.name, conflict), Setting("type", topic.type)]
    return Section(key, [*binding, *settings])


def _draft_twist(topic: TopicSurvey) -> ActionDraft:
    prefix = "twist." if topic.type.endswith("Stamped") else ""
    is_base = "servo" not in topic.name and "delta" not in topic.name
    axes = ["linear.x", "angular.z"] if is_base else ["linear.x", "linear.y", "linear.z"]
    unit = "[m/s, rad/s]" if is_base else "In the controller's unit of speed."
    settings = [
        Setting("fields", [prefix + axis for axis in axes]),
        Setting("low", None, unit),
        Setting("high", None),
    ]
    return ActionDraft(_create_section("base" if is_base else "arm", topic, settings), len(axes))


def _draft_pose(survey: RobotSurvey, topic: TopicSurvey) -> ActionDraft:
    state = survey.find_state(topic, POSE)
    frame, orientation = None, None
    if state:
        frame, quaternion = state.message.header.frame_id, state.message.pose.orientation
        orientation = round_measurements([getattr(quaternion, axis) for axis in "xyzw"])
    state_comment = "The tool's measured pose. To use TF, replace this with `frame: TOOL_FRAME`."
    settings = [
        Setting("control", "position"),
        Setting("state", state and state.name, state_comment),
        Setting("relative_to", frame or None, "The frame of the commands."),
        Setting("low", None, "The workspace box: [x, y, z] in metres."),
        Setting("high", None),
        Setting("orientation", orientation, "The tool's nominal quaternion, [x, y, z, w]."),
        Setting("max_angle", None, "Radians from `orientation`."),
        Setting("max_change", None, "[m/s, rad/s]"),
    ]
    return ActionDraft(_create_section("arm", topic, settings), 6)


def _draft_joints(survey: RobotSurvey, topic: TopicSurvey) -> ActionDraft:
    joints = _get_controller_joints(topic)
    state = survey.find_state(topic, JOINT_STATE, joints)
    joint_setting = Setting("joints", joints or None, "In the controller's order.")
    if state and not joints:
        joints = _guess_joints(survey, topic, state)
        joint_setting = _draft_guessed_joints(topic, joints)
    control = _find_control(topic)
    settings = [
        joint_setting,
        Setting("state", state and state.name, "The JointState topic that measures them."),
        Setting("control", control, "" if control else "position or velocity"),
    ]
    limits = [survey.get_joint(state or topic, joint) for joint in joints]
    settings += _draft_limits(limits, control)
    if topic.type in GRIPPER_PATHS:
        efforts = [f" The URDF's is {limit.effort:g}." for limit in limits if limit.effort]
        settings.append(Setting("max_effort", None, "The force limit." + "".join(efforts)))
    section = _create_section("gripper" if _is_gripper(topic) else "arm", topic, settings)
    return ActionDraft(section, len(joints), tuple(joints), state, control == "position")


def _guess_joints(survey: RobotSurvey, topic: TopicSurvey, state: TopicSurvey) -> list[str]:
    joints = survey.list_joints(state)
    gripper_joints = list(filter(GRIPPER_NAME.search, joints))
    if _is_gripper(topic):
        return gripper_joints[:1] if topic.type in GRIPPER_PATHS else gripper_joints
    if any(other.is_command and _is_gripper(other) for other in survey.topics):
        return [joint for joint in joints if joint not in gripper_joints]
    return joints


def _draft_guessed_joints(topic: TopicSurvey, joints: list[str]) -> Setting:
    if topic.type != FLOAT_ARRAY or len(joints) < 2:
        return Setting("joints", joints or None, "Check that its controller has these joints.")
    # The message has no names, so a wrong order would send each joint another's position.
    comment = f"In the controller's order. The limits below are for {format_value(joints)}."
    return Setting("joints", None, comment)


def _find_control(topic: TopicSurvey) -> str | None:
    if topic.type == JOINT_JOG:
        return "velocity"
    if topic.type == TRAJECTORY or topic.type in GRIPPER_PATHS:
        return "position"
    parameters = topic.parameters
    interfaces = parameters.get("interface_name") or parameters.get("command_interfaces")
    hint = " ".join(interfaces or [topic.name])
    return next((control for control in ("position", "velocity") if control in hint), None)


def _draft_limits(limits: list[UrdfJoint], control: str | None) -> list[Setting]:
    speeds = list(map(_choose_speed, limits))
    speed_comment = "rad/s or m/s."
    if any(speeds):
        top_speeds = format_value([limit.velocity for limit in limits])
        speed_comment += f" The URDF's top speeds are {top_speeds}."
    if control == "velocity":
        lows = [speed and -speed for speed in speeds]
        return [
            Setting("low", _blank_if_unknown(lows), speed_comment),
            Setting("high", _blank_if_unknown(speeds)),
        ]
    urdf_lows = _blank_if_unknown([limit.lower for limit in limits])
    source = " From the URDF: narrow them to the task." if urdf_lows else ""
    return [
        Setting("low", urdf_lows, f"Position limits, in rad or m.{source}"),
        Setting("high", _blank_if_unknown([limit.upper for limit in limits])),
        Setting("max_change", _blank_if_unknown(speeds), speed_comment),
    ]


def _choose_speed(limit: UrdfJoint) -> float | None:
    max_speed = _MAX_LINEAR_SPEED if limit.kind == "prismatic" else _MAX_ANGULAR_SPEED
    return limit.velocity and min(_SPEED_FRACTION * limit.velocity, max_speed)


def _blank_if_unknown(values: list[float | None]) -> list[float | None] | None:
    return None if all(value is None for value in values) else values


def round_measurements(values: list[float]) -> list[float | None]:
    """Return `values` to three decimals, with a blank for each that is not finite."""
    return [round(value, 3) + 0.0 if math.isfinite(value) else None for value in values]
