"""The `expert.leader` section, and its resolution against the follower's actions."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from pydantic import Field, model_validator

from dagger_ros.config.action import JOINT_STATE, ActionConfig, NameList
from dagger_ros.config.robot import RobotConfig
from dagger_ros.config.ros_names import RosName
from dagger_ros.config.section import ConfigSection

_DEFAULT_TOPIC = "/leader/joint_states"


class LeaderJointConfig(ConfigSection):
    """The mapping from a leader's reading to one joint of the follower."""

    name: str = Field(
        "",
        coerce_numbers_to_str=True,
        description="The leader's joint name. The default is the follower's.",
    )
    sign: Literal[1, -1] = Field(1, description="-1 reverses the direction.")
    scale: float = Field(
        1.0, gt=0, description="The follower's position is `sign` * `scale` * reading + `offset`."
    )
    offset: float = Field(0.0, description="The follower's position at a reading of 0.")
    range: tuple[float, float] | None = Field(
        None,
        description="The readings at the follower's lower and upper limit, or at a switch's closed "
        "and open value. It replaces `sign`, `scale` and `offset`.",
    )

    @property
    def has_linear_terms(self) -> bool:
        """Whether `sign`, `scale` or `offset` differs from its default."""
        return (self.sign, self.scale, self.offset) != (1, 1, 0)

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        if isinstance(value, str) and value.startswith("-"):
            return {"name": value[1:], "sign": -1}
        return value if isinstance(value, dict) else {"name": value}

    @model_validator(mode="after")
    def _check_range(self) -> LeaderJointConfig:
        if self.range and self.has_linear_terms:
            raise ValueError("give either `range`, or `sign`, `scale` and `offset`")
        if self.range and self.range[0] == self.range[1]:
            raise ValueError(f"`range` needs two different readings; got {list(self.range)}")
        return self


class LeaderGripperConfig(LeaderJointConfig):
    """A leader's gripper that is published on its own topic."""

    topic: RosName = Field(description="The gripper's topic.")
    type: Literal["std_msgs/msg/Float32", "std_msgs/msg/Float64", "sensor_msgs/msg/JointState"] = (
        Field(
            "std_msgs/msg/Float32",
            description="`std_msgs/msg/Float32` or `Float64`, whose default `range` is `[0, 1]`, "
            "or `sensor_msgs/msg/JointState`.",
        )
    )


class MirrorConfig(ConfigSection):
    """The controller of a powered leader, which copies the follower while the policy drives."""

    topic: RosName = Field(description="The leader's position command topic.")
    type: Literal[
        "std_msgs/msg/Float64MultiArray",
        "trajectory_msgs/msg/JointTrajectory",
        "sensor_msgs/msg/JointState",
    ] = Field(
        "std_msgs/msg/Float64MultiArray",
        description="`std_msgs/msg/Float64MultiArray`, `trajectory_msgs/msg/JointTrajectory` or "
        "`sensor_msgs/msg/JointState`.",
    )
    joints: NameList = Field(
        [],
        description="The leader's powered joints, in its controller's order. The default is all "
        "that are mapped, in the follower's order.",
    )
    torque: RosName = Field(
        description="A `std_msgs/msg/Bool` topic, which is true once mirroring starts, and false "
        "at a takeover. The leader's driver must then release its motors."
    )


class LeaderArmConfig(ConfigSection):
    """One leader arm."""

    topic: RosName = Field(_DEFAULT_TOPIC, description="The topic of the leader's joint positions.")
    type: Literal["sensor_msgs/msg/JointState", "trajectory_msgs/msg/JointTrajectory"] = Field(
        "sensor_msgs/msg/JointState",
        description="`sensor_msgs/msg/JointState` or `trajectory_msgs/msg/JointTrajectory`.",
    )
    actions: NameList = Field(
        [],
        description="The keys of `robot.actions` that it drives. The default is every action of "
        "joint positions, and every switch.",
    )
    joints: dict[str, LeaderJointConfig] = Field(
        {},
        description="Mappings by the follower's joint name, or by the name of an action without "
        "`joints`. A name alone, or `-name` to reverse it, suffices. Other joints are copied from "
        "the leader's joint of the same name.",
    )
    gripper: LeaderGripperConfig | None = Field(
        None, description="The source of the gripper's position, if it has its own topic."
    )
    mirror: MirrorConfig | None = Field(
        None, description="Moves a powered leader with the follower while the policy drives."
    )

    @model_validator(mode="before")
    @classmethod
    def _convert_names_to_strings(cls, values: Any) -> Any:
        if isinstance(values, dict) and isinstance(joints := values.get("joints"), dict):
            return values | {"joints": {str(name): joint for name, joint in joints.items()}}
        return values


class LeaderConfig(LeaderArmConfig):
    """One leader arm, or several under `arms`."""

    arms: dict[str, LeaderArmConfig] = Field(
        {},
        description="Several leaders, each under an arbitrary name, with its own `topic`, `type`, "
        "`actions`, `joints`, `gripper` and `mirror`.",
    )
    fade: float = Field(
        0.0,
        ge=0,
        le=0.5,
        description="Fraction of a leader joint's motion by which its offset from the follower "
        "shrinks during a takeover. At 0 the follower moves exactly as far as the leader.",
    )
    dead_zone: float = Field(
        0.001,
        ge=0,
        le=0.05,
        description="A change of a reading below this fraction of the joint's range is noise.",
    )
    max_speed: float = Field(
        0.0,
        ge=0,
        description="During a takeover, a reading that changes by more than `max_following_error` "
        "plus this speed, in the follower's units per second, is a jump. The default is 50 * "
        "`max_following_error`.",
    )
    timeout: float = Field(
        0.25,
        gt=0,
        le=10,
        description="Time in seconds without a position after which the leader is silent.",
    )

    def list_arms(self) -> list[LeaderArmConfig]:
        """Return each of `arms`, or else this section as the only arm."""
        return list(self.arms.values()) or [self]

    @model_validator(mode="after")
    def _check_arms(self) -> LeaderConfig:
        for key, field in LeaderArmConfig.model_fields.items():
            if self.arms and getattr(self, key) != field.default:
                raise ValueError(f"with `arms`, give `{key}` for each arm")
        return self


class LeaderJoint(NamedTuple):
    """One value of the action, and the reading that drives it: `gain` * reading + `offset`.

    Attributes:
        action_index: The value's index in the flat action.
        name: The joint's name on `topic`, or "" if the message is a single number.
        low: The follower's lower position limit, or a switch's closed value.
        high: The follower's upper position limit, or a switch's open value.
        tolerance: The follower's `max_following_error`.
        max_speed: The follower's rate limit, per second.
    """

    action_index: int
    arm: LeaderArmConfig
    topic: str
    type: str
    name: str
    gain: float
    offset: float
    low: float
    high: float
    tolerance: float
    max_speed: float
    is_gripper: bool
    is_switch: bool


def resolve_leader_joints(
    leader: LeaderConfig, robot: RobotConfig, rate: float
) -> list[LeaderJoint]:
    """Return each value of the action that a leader drives.

    Raises:
        ValueError: If `leader` does not fit `robot.actions`.
    """
    arms = {f"expert.leader.arms.{name}": arm for name, arm in leader.arms.items()}
    joints: list[LeaderJoint] = []
    for key, arm in (arms or {"expert.leader": leader}).items():
        arm_joints = list(_resolve_arm(key, arm, robot, rate))
        if {joint.action_index for joint in joints} & {joint.action_index for joint in arm_joints}:
            raise ValueError(f"{key} drives the same joints as another arm: give each `actions`")
        _check_arm(key, arm, arm_joints)
        joints += arm_joints
    return joints


def _can_follow(action: ActionConfig) -> bool:
    return bool(action.switch or (action.is_positional and action.joints))


def _resolve_arm(
    key: str, arm: LeaderArmConfig, robot: RobotConfig, rate: float
) -> Iterator[LeaderJoint]:
    candidates = [name for name, action in robot.actions.items() if _can_follow(action)]
    if not candidates:
        raise ValueError(f"{key} needs an action with `joints` and control position or relative")
    if invalid_names := set(arm.actions) - set(candidates):
        raise ValueError(
            f"{key}.actions names '{min(invalid_names)}'; a leader can drive "
            f"{', '.join(candidates)}"
        )
    # One controller of two arms has one action, which each leader shares by listing its joints.
    is_partial = not (isinstance(arm, LeaderConfig) or arm.actions)
    action_index = 0
    follower_names = []
    for action_name, action in robot.actions.items():
        for position, name in enumerate(action.joints or [action_name] * len(action.names)):
            if action_name in (arm.actions or candidates):
                follower_names.append(name)
                if name in arm.joints or not is_partial:
                    yield _resolve_joint(action_index, arm, name, action, position, rate)
            action_index += 1
    if unknown_names := arm.joints.keys() - set(follower_names):
        raise ValueError(
            f"{key}.joints names '{min(unknown_names)}'; its keys are the follower's joints: "
            f"{', '.join(follower_names)}"
        )


def _resolve_joint(
    action_index: int,
    arm: LeaderArmConfig,
    follower_name: str,
    action: ActionConfig,
    position: int,
    rate: float,
) -> LeaderJoint:
    if action.switch:
        low, high = action.switch
        tolerance = max_speed = abs(high - low) * rate
    else:
        low, high = (limits[position] for limits in action.get_position_limits())
        tolerance = action.get_following_tolerances()[position]
        max_speed = action.get_max_speeds(rate)[position]
    is_gripper = bool(action.switch) or action.get_gripper_mask()[position]
    mapping = arm.joints.get(follower_name, LeaderJointConfig())
    topic, name, readings = arm.topic, mapping.name or follower_name, mapping.range
    message_type: str = arm.type
    if is_gripper and arm.gripper:
        mapping, topic, message_type = arm.gripper, arm.gripper.topic, arm.gripper.type
        name, readings = mapping.name or name, mapping.range
        if message_type != JOINT_STATE:
            name = ""
            readings = readings or (None if mapping.has_linear_terms else (0, 1))
    gain, offset = mapping.sign * mapping.scale, mapping.offset
    if readings:
        gain = (high - low) / (readings[1] - readings[0])
        offset = low - gain * readings[0]
    return LeaderJoint(
        action_index=action_index,
        arm=arm,
        topic="/" + topic.lstrip("/"),
        type=message_type,
        name=name,
        gain=gain,
        offset=offset,
        low=low,
        high=high,
        tolerance=tolerance,
        max_speed=max_speed,
        is_gripper=is_gripper,
        is_switch=bool(action.switch),
    )


def _check_arm(key: str, arm: LeaderArmConfig, joints: list[LeaderJoint]) -> None:
    if not joints:
        raise ValueError(f"{key} drives nothing: give `actions` or `joints`")
    if arm.gripper and not any(joint.is_gripper for joint in joints):
        raise ValueError(
            f"{key}.gripper is set, but it drives no gripper: list that joint in the action's "
            "`grippers`"
        )
    names = [joint.name for joint in joints if joint.name]
    if arm.mirror and (unknown_names := set(arm.mirror.joints) - set(names)):
        raise ValueError(
            f"{key}.mirror.joints names '{min(unknown_names)}'; the leader's mapped joints are "
            f"{', '.join(names)}"
        )
