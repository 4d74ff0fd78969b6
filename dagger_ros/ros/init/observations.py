"""Drafts `robot.observations` from the sensors whose messages were received."""

import io

from PIL import Image

from dagger_ros.config.action import JOINT_STATE, POSE
from dagger_ros.config.observation import (
    COMPRESSED_IMAGE,
    DEFAULT_FIELDS,
    IMAGE,
    LASER_SCAN,
)
from dagger_ros.ros.init.entries import Section, Setting, make_keys_unique
from dagger_ros.ros.init.survey import RobotSurvey, TopicSurvey

SENSOR_TYPES = (JOINT_STATE, LASER_SCAN, IMAGE, COMPRESSED_IMAGE, *DEFAULT_FIELDS)
_DEPTH_ENCODINGS = ("16UC1", "32FC1", "64FC1")
# Parts of a topic's name that do not distinguish one sensor from another.
_GENERIC_NAMES = ("image", "image_raw", "image_rect", "image_rect_raw", "compressed", "data")
_RAY_COUNT = 36
# Below this rate in Hz, the default `max_age` is less than three periods.
_MIN_DEFAULT_AGE_RATE = 6


def draft_observations(survey: RobotSurvey) -> list[Section]:
    """Return a binding for each sensor. One that was silent, or is rarely useful, is disabled."""
    topic_names = {topic.name for topic in survey.sensors if topic.type == IMAGE}
    topics = [
        topic
        for topic in survey.sensors
        if topic.type in SENSOR_TYPES
        if topic.type != COMPRESSED_IMAGE or topic.name.rpartition("/")[0] not in topic_names
    ]
    return make_keys_unique([_draft_observation(survey, topic) for topic in topics])


def _draft_observation(survey: RobotSurvey, topic: TopicSurvey) -> Section:
    settings = [Setting("topic", topic.name), Setting("type", topic.type)]
    settings += _draft_type_settings(survey, topic)
    if 0 < topic.rate < _MIN_DEFAULT_AGE_RATE and not topic.is_goal:
        settings.append(Setting("max_age", round(3 / topic.rate, 1), "Seconds: three periods."))
    reason = _find_disabling_reason(survey, topic)
    rate_comment = f"{topic.rate:.3g} Hz" if topic.rate and not topic.is_goal else ""
    return Section(_choose_key(topic), settings, reason or rate_comment, is_enabled=not reason)


def _choose_key(topic: TopicSurvey) -> str:
    parts = [part for part in topic.name.split("/") if part and part not in _GENERIC_NAMES]
    return "_".join(parts).replace("joint_states", "joints") or "camera"


def _find_disabling_reason(survey: RobotSurvey, topic: TopicSurvey) -> str:
    if topic.message is None:
        return "No message arrived."
    if _is_depth_image(topic):
        return "A depth camera."
    if topic.type != JOINT_STATE:
        return ""
    joints = survey.list_joints(topic)
    if not joints:
        return "It has no positions."
    has_only_wheels = all("wheel" in joint for joint in joints)
    return "A policy rarely needs the positions of wheels." if has_only_wheels else ""


def _draft_type_settings(survey: RobotSurvey, topic: TopicSurvey) -> list[Setting]:
    if topic.is_goal:
        root_link = survey.get_urdf(topic).root_link
        return [
            Setting("latched", True, "The last goal stays valid."),
            Setting("relative_to", root_link, "The robot's own TF frame, such as base_link."),
            Setting("fields", ["x", "y"], "Add yaw if the final heading matters."),
        ]
    if topic.type == JOINT_STATE:
        joints = survey.list_joints(topic)
        angles = [name for name in joints if survey.get_joint(topic, name).kind == "continuous"]
        settings = [Setting("joints", joints or None)]
        if angles:
            settings.append(Setting("continuous", angles, "Observed as cosine and sine."))
        return settings
    if topic.type == LASER_SCAN:
        beam_count = _RAY_COUNT if topic.message is None else len(topic.message.ranges)
        ray_count = min(_RAY_COUNT, beam_count) or None
        return [Setting("rays", ray_count, "The nearest range in each of this many sectors.")]
    if topic.type in (IMAGE, COMPRESSED_IMAGE):
        width, height = _read_image_size(topic)
        settings = [Setting("width", width), Setting("height", height)]
        if _is_depth_image(topic):
            settings.append(Setting("depth", None, "The largest relevant distance, in metres."))
        return settings
    if topic.type == "nav_msgs/msg/Odometry":
        return [Setting("fields", ["twist.twist.linear.x", "twist.twist.angular.z"])]
    if topic.type == POSE:
        comment = "A TF frame to express it in, such as the tool's."
        return [Setting("relative_to", None, comment, is_enabled=False)]
    return []


def _is_depth_image(topic: TopicSurvey) -> bool:
    encoding = getattr(topic.message, "encoding", None) or getattr(topic.message, "format", "")
    return str(encoding).startswith(_DEPTH_ENCODINGS)


def _read_image_size(topic: TopicSurvey) -> tuple[int | None, int | None]:
    if topic.message is None:
        return None, None
    if topic.type == IMAGE:
        return topic.message.width or None, topic.message.height or None
    try:
        with Image.open(io.BytesIO(topic.message.data)) as image:
            return image.size
    except OSError, Image.DecompressionBombError:
        return None, None
