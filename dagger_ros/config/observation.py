"""The settings that bind one of a real robot's sensors."""

import re
from typing import Any

from pydantic import Field, model_validator

from dagger_ros.config.action import JOINT_STATE, POSE, TF_TOPIC, MessageType, NameList
from dagger_ros.config.section import ConfigSection
from dagger_ros.core.camera import MAX_SIDE
from dagger_ros.core.quaternions import find_quaternions

LASER_SCAN = "sensor_msgs/msg/LaserScan"
IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
TF_MESSAGE = "tf2_msgs/msg/TFMessage"
STANDARD_PACKAGES = ("geometry_msgs", "nav_msgs", "sensor_msgs")
_POINT = "geometry_msgs/msg/PointStamped"
_YAW_PATH = re.compile(r"(.*\.)?(orientation|rotation|quaternion)\.yaw")


def _list_vector_paths(*prefixes: str) -> list[str]:
    return [f"{prefix}.{axis}" for prefix in prefixes for axis in "xyz"]


def _list_pose_paths(
    prefix: str, position: str = "position", name: str = "orientation"
) -> list[str]:
    return [*_list_vector_paths(prefix + position, prefix + name), f"{prefix}{name}.w"]


def _list_angle_names(name: str) -> list[str]:
    return [f"{name}.cos", f"{name}.sin"]


# The types that `relative_to` accepts, with the paths of their position and quaternion.
POSE_MESSAGE_PATHS = {
    POSE: _list_pose_paths("pose."),
    "geometry_msgs/msg/PoseWithCovarianceStamped": _list_pose_paths("pose.pose."),
    "geometry_msgs/msg/TransformStamped": _list_pose_paths("transform.", "translation", "rotation"),
    "nav_msgs/msg/Odometry": _list_pose_paths("pose.pose."),
    _POINT: _list_vector_paths("point"),
}
# The fields of a pose under `relative_to`, with the names of their values.
_POSE_VALUE_NAMES = {
    **{name: [name] for name in ("x", "y", "z", "distance")},
    **{name: _list_angle_names(name) for name in ("bearing", "yaw")},
    "rotation": _list_vector_paths("x_axis", "y_axis"),
}
DEFAULT_FIELDS = {
    "nav_msgs/msg/Odometry": _list_vector_paths("twist.twist.linear", "twist.twist.angular"),
    "sensor_msgs/msg/Imu": _list_vector_paths("angular_velocity", "linear_acceleration"),
    "geometry_msgs/msg/Pose": _list_pose_paths(""),
    POSE: _list_pose_paths("pose."),
    "geometry_msgs/msg/PoseWithCovarianceStamped": _list_pose_paths("pose.pose."),
    "geometry_msgs/msg/Wrench": _list_vector_paths("force", "torque"),
    "geometry_msgs/msg/WrenchStamped": _list_vector_paths("wrench.force", "wrench.torque"),
}


class ObservationConfig(ConfigSection):
    """The binding of one sensor topic, or of one TF frame."""

    topic: str = Field(description="Sensor topic. With `frame`, the default is /tf.")
    type: MessageType = Field(description="Any installed message type. Not needed with `frame`.")
    fields: NameList = Field(
        [],
        description="Paths of numeric fields, such as `pose.position.x` or `data[2]`. Odometry, "
        "Imu, poses and wrenches have defaults. For JointState: `position`, `velocity` or "
        "`effort`. With `relative_to`: `x`, `y`, `z`, `distance`, `bearing`, `yaw` or `rotation`.",
    )
    joints: NameList = Field([], description="JointState: names of the joints to read.")
    continuous: NameList = Field(
        [],
        description="Joints or fields that are angles and wrap around. Each is observed as its "
        "cosine and sine.",
    )
    frame: str = Field("", description="TF frame whose pose is observed. Requires `relative_to`.")
    relative_to: str = Field(
        "", description="TF frame in which to express `frame`, or the pose or point on `topic`."
    )
    tf_topic: str = Field(
        TF_TOPIC,
        description="TF topic with which `relative_to` converts the pose on `topic`. Static "
        "transforms are read from this name plus `_static`.",
    )
    latched: bool = Field(
        False,
        description="Whether the last message stays valid indefinitely, as a goal does. The "
        "transforms of `relative_to` still go stale.",
    )
    rays: int = Field(
        0,
        ge=0,
        le=10_000,
        description="LaserScan: number of sectors. Each yields its minimum range.",
    )
    max_range: float = Field(
        0.0,
        ge=0,
        le=10_000,
        description="LaserScan: range in metres that replaces missing and larger returns. The "
        "default is the scan's `range_max`, or 10 if that is above 30.",
    )
    width: int = Field(0, ge=0, le=MAX_SIDE, description="Camera: image width in pixels. Required.")
    height: int = Field(
        0, ge=0, le=MAX_SIDE, description="Camera: image height in pixels. Required."
    )
    depth: float = Field(
        0.0, ge=0, description="Depth camera: maximum depth in metres. Larger values are clipped."
    )
    rate: float = Field(
        0.0, ge=0, description="Expected publication rate in Hz, or 0 if it is unknown."
    )
    max_age: float = Field(
        0.0,
        ge=0,
        description="Age in seconds after which the last message is stale. The default is 3 / "
        "`rate`, or 0.5 without a `rate`.",
    )

    @property
    def is_camera(self) -> bool:
        """Whether the message type is an image."""
        return self.type in (IMAGE, COMPRESSED_IMAGE)

    @property
    def paths(self) -> list[str]:
        """The field paths to read: `fields`, or the default of the message type."""
        if self.fields:
            return self.fields
        if self.relative_to:
            return ["x", "y", "z"] if self.type == _POINT else ["x", "y", "z", "rotation"]
        return ["position"] if self.joints else DEFAULT_FIELDS.get(self.type, [])

    @property
    def transform_topic(self) -> str:
        """The TF topic that `relative_to` reads."""
        return self.topic if self.frame else self.tf_topic

    @property
    def yaw_paths(self) -> list[str]:
        """The paths such as `orientation.yaw`, which are computed from a quaternion."""
        is_standard = self.type.partition("/")[0] in STANDARD_PACKAGES
        return list(filter(_YAW_PATH.fullmatch, self.paths)) if is_standard else []

    @property
    def source_names(self) -> list[str]:
        """The name of each number that is read from a message, before angles are encoded."""
        if self.joints:
            return [f"{joint}.{path}" for path in self.paths for joint in self.joints]
        return self.paths

    @property
    def angle_names(self) -> set[str]:
        """Those of `source_names` that are observed as a cosine and a sine."""
        if self.joints:
            return {f"{joint}.position" for joint in self.continuous}
        return {*self.continuous, *self.yaw_paths}

    @property
    def value_names(self) -> list[str]:
        """The name of each value that it adds to the observation vector. A scan has none."""
        if self.relative_to:
            return [name for path in self.paths for name in _POSE_VALUE_NAMES[path]]
        angle_names = self.angle_names
        names = []
        for name in self.source_names:
            names += _list_angle_names(name) if name in angle_names else [name]
        return names

    @property
    def is_encoded(self) -> bool:
        """Whether its values depend on the spec's encoding: it has a scan or a quaternion."""
        return bool(self.rays or find_quaternions(self.paths))

    @property
    def size(self) -> int:
        """The number of values that it adds to the observation vector."""
        return self.rays or len(self.value_names)

    @property
    def age_limit(self) -> float:
        """The age in seconds after which a transform or a message that is not latched is stale."""
        if self.max_age:
            return self.max_age
        return 3 / self.rate if self.rate else 0.5

    @model_validator(mode="before")
    @classmethod
    def _default_to_tf(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("frame"):
            return {"topic": values.get("tf_topic", TF_TOPIC), "type": TF_MESSAGE} | values
        return values

    @model_validator(mode="after")
    def _check_frames(self) -> ObservationConfig:
        if self.frame and (self.type != TF_MESSAGE or self.latched or not self.relative_to):
            raise ValueError(
                "`frame` is read from TF: give `relative_to`, and no `type` or `latched`"
            )
        if not self.relative_to:
            return self
        if not self.frame and self.type not in POSE_MESSAGE_PATHS:
            type_names = ", ".join(name.rpartition("/")[2] for name in POSE_MESSAGE_PATHS)
            raise ValueError(f"`relative_to` needs `frame`, or one of the types {type_names}")
        if self.frame.lstrip("/") == self.relative_to.lstrip("/"):
            raise ValueError(f"`frame` and `relative_to` are both {self.frame}")
        if self.continuous or not set(self.paths) <= _POSE_VALUE_NAMES.keys():
            raise ValueError(
                f"with `relative_to`, the fields are {', '.join(_POSE_VALUE_NAMES)}, and there is "
                "no `continuous`"
            )
        if self.type == _POINT and {"yaw", "rotation"}.intersection(self.paths):
            raise ValueError("a PointStamped has no `yaw` or `rotation`")
        return self

    @model_validator(mode="after")
    def _check_binding(self) -> ObservationConfig:
        if unknown_names := set(self.continuous) - set(self.joints or self.paths):
            raise ValueError(
                f"`continuous` names {min(unknown_names)}, which is not in `joints` or `fields`"
            )
        if self.latched and self.is_camera:
            raise ValueError("a camera cannot be `latched`; raise its `max_age` instead")
        if self.max_range and not self.rays:
            raise ValueError("`max_range` is for a LaserScan with `rays`")
        if self.is_camera:
            if self.fields or self.joints or self.rays or not (self.width and self.height):
                raise ValueError("a camera needs `width` and `height`, and takes no fields")
            return self
        if self.width or self.height or self.depth:
            raise ValueError(f"`width`, `height` and `depth` are for {IMAGE} and CompressedImage")
        if bool(self.joints) != (self.type == JOINT_STATE):
            raise ValueError("a JointState needs `joints`, and no other type takes them")
        if self.joints and not set(self.paths) <= {"position", "velocity", "effort"}:
            raise ValueError("the fields of a JointState are position, velocity and effort")
        if self.rays and (self.type != LASER_SCAN or self.fields):
            raise ValueError("`rays` is for a LaserScan, and excludes `fields`")
        if not self.size:
            key = "rays" if self.type == LASER_SCAN else "fields"
            raise ValueError(f"give `{key}`: {self.type} has no default")
        return self
