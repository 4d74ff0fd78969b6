"""The settings that bind one of a real robot's command topics."""

import math
import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from dagger_ros.config.section import ConfigSection
from dagger_ros.core import poses, quaternions

MessageType = Annotated[str, Field(pattern=r"^\w+/(msg|action)/\w+$")]
NameList = Annotated[
    list[Annotated[str, Field(coerce_numbers_to_str=True)]], Field(max_length=4096)
]
# A single number is broadcast to every value of the action.
NumberList = Annotated[
    list[float],
    BeforeValidator(lambda value: value if isinstance(value, list | None) else [value]),
]

FLOAT_ARRAY = "std_msgs/msg/Float64MultiArray"
TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"
TWIST_TYPES = ("geometry_msgs/msg/TwistStamped", "geometry_msgs/msg/Twist")
JOINT_STATE = "sensor_msgs/msg/JointState"
JOINT_JOG = "control_msgs/msg/JointJog"
POSE = "geometry_msgs/msg/PoseStamped"
PARALLEL_GRIPPER = "control_msgs/action/ParallelGripperCommand"
TF_TOPIC = "/tf"
# The paths of the position and of the force limit in each gripper type.
GRIPPER_PATHS = {
    "control_msgs/msg/GripperCommand": ("position", "max_effort"),
    "control_msgs/action/GripperCommand": ("command.position", "command.max_effort"),
    PARALLEL_GRIPPER: ("command.position[0]", "command.effort[0]"),
}
# The `time_from_start` of a trajectory's only point. Above 1, the next one preempts it in motion.
TRAJECTORY_LEAD_TICKS = 1.5
_VELOCITY_TYPES = (*TWIST_TYPES, JOINT_JOG)
_JOINT_TYPES = (FLOAT_ARRAY, TRAJECTORY, JOINT_STATE, JOINT_JOG, *GRIPPER_PATHS)
_POSE_NAMES = ("x", "y", "z", "rx", "ry", "rz")
_POSE_KEYS = ("relative_to", "orientation", "max_angle")
# Below pi, with a margin for tracking error. At pi, a rotation vector wraps around.
_MAX_ANGLE = 3.0
GRIPPER_NAME = re.compile("grip|finger|jaw|claw|knuckle|hand", re.IGNORECASE)
_DEFAULT_FOLLOWING_ERROR = 0.15


class ActionConfig(ConfigSection):
    """The binding of one command topic or action server."""

    topic: str = Field(description="Command topic, or the name of an action server.")
    type: MessageType = Field(
        description="Any installed message type. For a gripper, also an action type."
    )
    fields: NameList = Field(
        [], description="Paths of the numeric fields to set, such as `linear.x`."
    )
    joints: NameList = Field(
        [],
        description="Joint names, in the controller's order. For a type other than "
        "Float64MultiArray, JointTrajectory, JointState, JointJog and the gripper commands, "
        "`fields` gives the field of each joint.",
    )
    control: Literal["velocity", "position", "relative"] | None = Field(
        None,
        description="Control mode: `velocity`, `position`, or `relative` (an offset from the "
        "measured position). Required, except for switches, and for twists and JointJog, which "
        "are velocities.",
    )
    low: NumberList = Field(
        [],
        description="Lower limit of each value. Required. For a pose: the workspace box's "
        "`[x, y, z]` under `position`, and `[metres, radians]` per tick under `relative`.",
    )
    high: NumberList = Field([], description="Upper limit of each value, like `low`. Required.")
    max_change: NumberList = Field(
        [],
        description="Rate limit of each value, in its unit per second. Required for `position` "
        "control; otherwise the default is 4 * (`high` - `low`). For a pose: `[linear, angular]`.",
    )
    position_low: NumberList = Field(
        [],
        description="`relative` control: lower limit of each joint or of a pose's box. Required.",
    )
    position_high: NumberList = Field(
        [],
        description="`relative` control: upper limit of each joint or of a pose's box. Required.",
    )
    state: str = Field(
        "/joint_states",
        description="JointState topic that reports the measured joint positions. For a pose: the "
        "PoseStamped topic of the measured pose, or with `frame` the TF topic, by default /tf.",
    )
    frame: str = Field(
        "", description="Pose: TF frame of the tool, which measures it instead of a `state` topic."
    )
    relative_to: str = Field(
        "", description="Pose: frame of the commands and of the workspace box. Required."
    )
    orientation: tuple[float, float, float, float] | None = Field(
        None,
        description="Pose: the tool's nominal quaternion, `[x, y, z, w]`. Required.",
    )
    max_angle: float = Field(
        0.0,
        ge=0,
        le=_MAX_ANGLE,
        description="Pose: maximum rotation from `orientation`, in radians. Required.",
    )
    grippers: NameList = Field(
        [],
        description="Joints that may stall on an object without a fault. A joint whose name or "
        "topic contains grip, finger, jaw, claw, knuckle or hand is included automatically.",
    )
    max_effort: float = Field(
        0.0,
        ge=0,
        description="GripperCommand and ParallelGripperCommand: force limit, sent with each "
        "command. Required with `joints`.",
    )
    max_grip_error: float = Field(
        0.0,
        ge=0,
        description="`position` control: maximum distance by which a gripper's target may lead its "
        "measured position. It limits the force of a position servo. 0 sets no limit.",
    )
    max_following_error: NumberList = Field(
        [],
        description="Maximum difference between a joint's target and measured position, and "
        "between consecutive measurements. The default is 0.15, or 10% of the joint's range if "
        "that is less.",
    )
    stall_timeout: float = Field(
        0.75, gt=0, description="Time in seconds for which a commanded joint may make no progress."
    )
    switch: tuple[float, float] | None = Field(
        None,
        description="Binary gripper: the field's values as `[closed, open]`. The command is "
        "published on change, and takes no limits.",
    )
    repeat_hold: bool = Field(
        False,
        description="Whether to repeat a hold indefinitely instead of for one second, for a "
        "controller that fails when its commands pause.",
    )
    constants: dict[str, JsonValue] = Field(
        {}, description="Constant field values by path, such as `header.frame_id: base_link`."
    )

    @property
    def names(self) -> list[str]:
        """The joint name or field path of each value."""
        return list(_POSE_NAMES) if self.is_pose else self.joints or self.fields

    @property
    def is_pose(self) -> bool:
        """Whether the command is a whole Cartesian pose."""
        return self.type == POSE and not (self.fields or self.joints)

    @property
    def paths(self) -> list[str]:
        """The field path of each value; empty if the message type defines its own layout."""
        if self.type in GRIPPER_PATHS and not self.fields:
            return [GRIPPER_PATHS[self.type][0]]
        return self.fields

    @property
    def reference_orientation(self) -> poses.Quaternion:
        """A pose's `orientation`, normalised and with the canonical sign."""
        assert self.orientation
        sign = quaternions.compute_sign(self.orientation)
        return poses.normalize_quaternion([sign * value + 0.0 for value in self.orientation])

    @property
    def is_single_gripper(self) -> bool:
        """Whether its only value is a gripper's position, which is commanded on change."""
        return bool(self.switch) or (self.is_positional and self.get_gripper_mask() == [True])

    @property
    def is_positional(self) -> bool:
        """Whether the command is a position, so that zeros would not hold the robot."""
        return self.control in ("position", "relative")

    @property
    def mode(self) -> str:
        """The control mode: `control`, "switch", or "velocity" for a twist."""
        return "switch" if self.switch else self.control or "velocity"

    def get_gripper_mask(self) -> list[bool]:
        """Return whether each joint belongs to a gripper."""
        if self.is_pose:
            return [False] * len(_POSE_NAMES)
        if self.type in GRIPPER_PATHS:
            return [True] * len(self.joints)
        # A controller of many joints may be named after both an arm and its gripper.
        is_gripper_topic = len(self.joints) <= 2 and bool(GRIPPER_NAME.search(self.topic))
        return [
            is_gripper_topic or joint in self.grippers or bool(GRIPPER_NAME.search(joint))
            for joint in self.joints
        ]

    def get_following_tolerances(self) -> list[float]:
        """Return `max_following_error` for each joint."""
        if self.max_following_error:
            return self.get_limits("max_following_error")
        if not self.is_positional:
            return [_DEFAULT_FOLLOWING_ERROR] * len(self.joints)
        ranges = zip(*self.get_position_limits(), strict=True)
        return [min(_DEFAULT_FOLLOWING_ERROR, (high - low) / 10) for low, high in ranges]

    def get_position_limits(self) -> tuple[list[float], list[float]]:
        """Return the lower and upper limits of the targets of position or relative control."""
        low_key, high_key = self._get_position_keys()
        return self.get_limits(low_key), self.get_limits(high_key)

    def get_max_speeds(self, rate: float) -> list[float]:
        """Return the highest speed that the limits allow each joint, at `rate` ticks per second."""
        if self.control == "position":
            return self.get_limits("max_change")
        factor = rate if self.control == "relative" else 1
        ranges = zip(self.get_limits("low"), self.get_limits("high"), strict=True)
        return [factor * max(-low, high) for low, high in ranges]

    def get_limits(self, key: str) -> list[float]:
        """Return the limit `key`, such as "low" or "max_change", for each value."""
        if self.switch:
            return {"low": [-1.0], "high": [1.0], "max_change": [math.inf]}[key]
        limits: list[float] = getattr(self, key)
        if not limits:  # The default of `max_change`.
            ranges = zip(self.get_limits("low"), self.get_limits("high"), strict=True)
            return [4 * (high - low) for low, high in ranges]
        if not self.is_pose:
            return limits * len(self.names) if len(limits) == 1 else limits
        if key in self._get_position_keys():
            return limits + [-self.max_angle if key.endswith("low") else self.max_angle] * 3
        return [limit for limit in limits for _ in range(3)]

    def _get_position_keys(self) -> tuple[str, str]:
        return ("position_low", "position_high") if self.control == "relative" else ("low", "high")

    @model_validator(mode="before")
    @classmethod
    def _default_to_tf(cls, values: Any) -> Any:
        has_frame = isinstance(values, dict) and values.get("frame")
        return {"state": TF_TOPIC} | values if has_frame else values

    @model_validator(mode="after")
    def _check_binding(self) -> ActionConfig:
        if self.is_pose:
            self._check_pose()
        else:
            self._check_layout()
        self._check_force_limits()
        if any(len(set(names)) < len(names) for names in (self.fields, self.joints)):
            raise ValueError("`fields` or `joints` contains a duplicate name")
        if unknown_joints := set(self.grippers) - set(self.joints):
            raise ValueError(f"`grippers` names {min(unknown_joints)}, which is not in `joints`")
        if self.switch and (len(self.names) > 1 or self.control or self.low or self.high):
            raise ValueError("a `switch` has one field or joint, and no control or limits")
        if self.repeat_hold and (self.switch or "/action/" in self.type):
            raise ValueError("a `switch` or an action type has no hold for `repeat_hold` to repeat")
        if not self.switch:
            self._check_control()
            self._check_limits()
        return self

    def _check_layout(self) -> None:
        if pose_keys := [key for key in ("frame", *_POSE_KEYS) if getattr(self, key)]:
            raise ValueError(f"`{pose_keys[0]}` is for a {POSE} without `fields` or `joints`")
        if not self.names or (self.joints and self.fields and self.type in _JOINT_TYPES):
            raise ValueError("give either `fields` or `joints`")
        if self.joints and self.type not in _JOINT_TYPES and len(self.fields) != len(self.joints):
            raise ValueError(f"with the type {self.type}, `fields` needs one path for each joint")
        if self.type == JOINT_JOG and self.joints and self.mode != "velocity":
            raise ValueError("a JointJog takes control velocity")
        is_joint_state = self.type == JOINT_STATE and bool(self.joints)
        if is_joint_state and self.topic.strip("/") == self.state.strip("/"):
            raise ValueError(f"`topic` and `state` are both {self.state}; commands need their own")

    def _check_pose(self) -> None:
        if not self.is_positional or self.switch:
            raise ValueError("a pose takes control position or relative")
        for key in _POSE_KEYS:
            if not getattr(self, key):
                raise ValueError(f"a pose needs `{key}`")
        if math.isnan(self.reference_orientation[3]):
            raise ValueError("`orientation` is zero; expected a quaternion [x, y, z, w]")
        if self.state == ActionConfig.model_fields["state"].default:
            raise ValueError("give the measured pose: a PoseStamped topic as `state`, or `frame`")
        if self.topic.strip("/") == self.state.strip("/"):
            raise ValueError(f"`topic` and `state` are both {self.state}; commands need their own")
        if self.constants:
            raise ValueError("a pose takes no `constants`; `relative_to` sets its header.frame_id")

    def _check_force_limits(self) -> None:
        if self.max_effort and self.type not in GRIPPER_PATHS:
            raise ValueError(
                f"{self.type} has no field for `max_effort`; for a position servo, use "
                "`max_grip_error`"
            )
        if self.type in GRIPPER_PATHS and self.joints:
            if len(self.joints) > 1 or not (self.switch or self.is_positional):
                raise ValueError(
                    "a gripper command takes one joint, and `switch` or control position"
                )
            if not self.max_effort:
                raise ValueError("give `max_effort`: many grippers read 0 as no force limit")
        if self.max_grip_error and not (self.mode == "position" and any(self.get_gripper_mask())):
            raise ValueError("`max_grip_error` needs control position, and a joint in `grippers`")

    def _check_control(self) -> None:
        if "/action/" in self.type and not self.is_single_gripper:
            raise ValueError(
                "an action type needs `switch: [closed, open]`, or one gripper joint in `joints` "
                "with control position"
            )
        if self.control is None and self.type not in _VELOCITY_TYPES:
            raise ValueError("give `control`: velocity, position or relative")
        if self.is_positional and not (self.joints or self.is_pose):
            raise ValueError(f"control {self.control} needs `joints`, to read their positions")
        if self.type == TRAJECTORY and not self.is_positional:
            raise ValueError("a JointTrajectory takes control position or relative")

    def _check_limits(self) -> None:
        range_keys = [("low", "high")]
        if self.control == "relative":
            range_keys.append(("position_low", "position_high"))
        required_keys = [key for pair in range_keys for key in pair]
        if self.control == "position":
            required_keys.append("max_change")
        for key in (*required_keys, "max_change", "max_following_error"):
            count = len(getattr(self, key))
            if key in required_keys and not count:
                raise ValueError(f"a real robot needs explicit limits: give `{key}`")
            if self.is_pose:
                layout = (
                    ["x", "y", "z"] if key in self._get_position_keys() else ["linear", "angular"]
                )
                if count not in (0, len(layout)):
                    raise ValueError(f"`{key}` has {count} numbers; expected [{', '.join(layout)}]")
            elif count not in (0, 1, len(self.names)):
                raise ValueError(f"`{key}` has {count} numbers; expected 1 or {len(self.names)}")
        for low_key, high_key in range_keys:
            for low, high in zip(self.get_limits(low_key), self.get_limits(high_key), strict=True):
                if low >= high:
                    raise ValueError(f"`{low_key}` ({low}) must be below `{high_key}` ({high})")
        includes_zero = max(self.get_limits("low")) <= 0 <= min(self.get_limits("high"))
        if self.control != "position" and not includes_zero:
            raise ValueError("`low` and `high` must allow 0, the command that holds the robot")
        for key in ("max_change", "max_following_error"):
            if min(getattr(self, key), default=1) <= 0:
                raise ValueError(f"`{key}` must be above 0")
