"""The bindings of a real robot's actions. Imports no ROS, so the bag importer uses it too."""

import math
from collections.abc import Callable
from typing import Any, override

import numpy as np

from dagger_ros.config.action import (
    JOINT_JOG,
    JOINT_STATE,
    POSE,
    TRAJECTORY,
    TRAJECTORY_LEAD_TICKS,
    ActionConfig,
)
from dagger_ros.config.observation import TF_MESSAGE, ObservationConfig
from dagger_ros.config.robot import RobotConfig
from dagger_ros.control.action_adapters import create_adapter
from dagger_ros.control.delay import UNKNOWN_ORIGIN, Origin, to_seconds
from dagger_ros.control.transform_tree import normalize_frame, read_pose
from dagger_ros.core import poses
from dagger_ros.core.errors import DaggerError
from dagger_ros.ros import fields
from dagger_ros.ros.pose_sensor import PoseSensor
from dagger_ros.ros.sensors import Sensor


class JointSensor(Sensor):
    """The positions of one action's joints.

    Attributes:
        on_update: Called after each message, with `values` and the arrival time of the oldest.
        clock_offset: The last message's stamp minus its arrival time, or None if it was unstamped.
    """

    on_update: Callable[[list[float], float], None] | None = None
    clock_offset: float | None = None

    def receive(self, message: Any, now: float, origin: Origin = UNKNOWN_ORIGIN) -> None:
        """Store a message that arrived at `now`."""
        super().receive(message, now, origin)
        stamp = to_seconds(message.header.stamp)
        self.clock_offset = stamp - now if stamp else None
        if self.on_update:
            self.on_update(self.values, self.received_at)


class ToolPoseSensor(PoseSensor):
    """The measured pose of a pose action, as a target. Its attributes are as in `JointSensor`."""

    on_update: Callable[[list[float], float], None] | None = None
    clock_offset: float | None = None

    def __init__(self, name: str, action: ActionConfig, max_age: float) -> None:
        self._action = action
        config = ObservationConfig(
            topic=action.state,
            type=TF_MESSAGE if action.frame else POSE,
            frame=action.frame,
            relative_to=action.relative_to,
            max_age=max_age,
        )
        super().__init__(name, config)
        if not action.frame:  # A controller reports its pose in the frame of its commands.
            self.transform_inputs = []

    @override
    def _read_frame(self, message: Any) -> str:
        return super()._read_frame(message) or self._reference

    @override
    def _compute_values(self, pose: poses.Pose) -> list[float]:
        return _to_target(pose, self._action)

    @override
    def _describe_problem(self) -> str:
        if self.transform_inputs or self._frame == self._reference:
            return super()._describe_problem()
        return (
            f"{self.config.topic} is in the frame {self._frame}, and `relative_to` is "
            f"{self._reference}; correct that, or measure the pose with `frame`"
        )

    @override
    def _update_values(self) -> None:
        super()._update_values()
        if self.on_update:
            self.on_update(self.values, self.received_at)


type StateSensor = JointSensor | ToolPoseSensor


class ActionBinding:
    """One binding of the action, and the last command that another controller sent for it.

    Attributes:
        span: Its slice of the flat action.
        state: Its joints' positions or its pose, if it commands positions.
    """

    def __init__(
        self, name: str, config: ActionConfig, span: slice, rate: float, state: StateSensor | None
    ) -> None:
        self.name, self.config, self.span, self.state = name, config, span, state
        self.adapter = create_adapter(config, rate)
        self._lead_seconds = TRAJECTORY_LEAD_TICKS / rate
        self._read_fields = fields.create_field_reader(config.paths)
        self._is_sent_on_change = config.is_single_gripper
        self._message: Any = None
        self._values: list[float] = []
        self._received_at, self._receiver_clock_offset = -math.inf, 0.0

    def require_fields(self, message: Any) -> None:
        """Raise unless another controller's message has the configured fields and frame."""
        config = self.config
        for path in config.paths:
            fields.require_number(message, path, owner=f"{self.name} ({config.type})")
        if config.is_pose and not self._has_expected_frame(message):
            raise DaggerError(
                f"{self.name}: the commands on {config.topic} are in the frame "
                f"{message.header.frame_id}, and `relative_to` is {config.relative_to}"
            )

    def receive_command(self, message: Any, now: float, ros_time: float | None = None) -> bool:
        """Store another controller's command, and return whether all its values are finite.

        Args:
            now: The arrival time, on the clock of the sensors' ages.
            ros_time: The arrival time on the receiver's ROS clock, if that is another clock.
        """
        values = self._read_values(message)
        is_finite = math.isfinite(sum(values))
        if is_finite:
            self._message, self._values, self._received_at = message, values, now
            self._receiver_clock_offset = 0.0 if ros_time is None else ros_time - now
        return is_finite

    def get_command(self, now: float, timeout: float) -> list[float] | None:
        """Return the last received command, or None if it is older than `timeout`.

        A gripper is commanded only on a change, so its command never expires. Before the first, it
        is the measured position, or NaN for a switch.
        """
        if self._message is None:
            return self.get_positions(now) if self._is_sent_on_change else None
        if now - self._received_at > timeout and not self._is_sent_on_change:
            return None
        if self.config.type != TRAJECTORY or len(self._message.points) == 1:
            return self._values
        values = self._sample_trajectory(now)
        return values if math.isfinite(sum(values)) else None

    def get_positions(self, now: float) -> list[float]:
        """Return the measured position for each value, or NaN if it is stale or has no joint."""
        if self.state is None or now - self.state.received_at > self.state.config.age_limit:
            return [math.nan] * len(self.config.names)
        return self.state.values

    def get_label(self, now: float, timeout: float) -> list[float] | None:
        """Return `get_command` as an action, or None if it or a required position is missing."""
        command = self.get_command(now, timeout)
        if command is None:
            return None
        action = self.adapter.to_action(np.array(command), np.array(self.get_positions(now)))
        label: list[float] = action.tolist()
        return label if math.isfinite(sum(label)) else None

    def _read_values(self, message: Any) -> list[float]:
        """Return a message's values, with NaN for each that it lacks."""
        config = self.config
        missing = [math.nan] * len(config.names)
        if config.is_pose:
            pose = read_pose(message.pose.position, message.pose.orientation)
            return _to_target(pose, config) if self._has_expected_frame(message) else missing
        if config.type == TRAJECTORY:
            return self._read_point(message, message.points[0]) if len(message.points) else missing
        if config.paths:
            return self._read_fields(message)
        if config.type == JOINT_JOG:
            return _read_jog(message, config.joints)
        if config.type == JOINT_STATE:
            values = message.velocity if config.mode == "velocity" else message.position
            by_name = dict(zip(message.name or config.joints, values.tolist(), strict=False))
            return [by_name.get(joint, math.nan) for joint in config.joints]
        return message.data.tolist() if len(message.data) == len(missing) else missing

    def _has_expected_frame(self, message: Any) -> bool:
        frame = normalize_frame(message.header.frame_id)
        return frame in ("", normalize_frame(self.config.relative_to))

    def _read_point(self, trajectory: Any, point: Any) -> list[float]:
        positions = dict(zip(trajectory.joint_names, map(float, point.positions), strict=False))
        return [positions.get(joint, math.nan) for joint in self.config.joints]

    def _sample_trajectory(self, now: float) -> list[float]:
        """Interpolate the trajectory at the time that this package's own command would aim for."""
        trajectory = self._message
        elapsed = now - self._received_at  # A zero stamp means that it starts on arrival.
        if start := to_seconds(trajectory.header.stamp):
            # Joint states are stamped by the clock on which the controller runs the trajectory.
            offset = self.state.clock_offset if self.state else None
            if offset is None:
                offset = self._receiver_clock_offset
            elapsed = now + offset - start
        times = [to_seconds(point.time_from_start) for point in trajectory.points]
        sample_time = elapsed + self._lead_seconds
        next_index = int(np.searchsorted(times, sample_time))
        next_index = min(max(next_index, 1), len(times) - 1)
        first = self._read_point(trajectory, trajectory.points[next_index - 1])
        second = self._read_point(trajectory, trajectory.points[next_index])
        fraction = np.interp(sample_time, times[next_index - 1 : next_index + 1], [0, 1])
        values: list[float] = (np.add(first, fraction * np.subtract(second, first))).tolist()
        return values


def _to_target(pose: poses.Pose, action: ActionConfig) -> list[float]:
    """Return the position, and the rotation vector from the action's `orientation`."""
    rotation = poses.compute_rotation_between(action.reference_orientation, pose.orientation)
    return [*pose.position, *rotation]


def _read_jog(message: Any, joints: list[str]) -> list[float]:
    """Return a JointJog's velocities. A joint that it does not name stays still."""
    velocities = message.velocities.tolist()
    if not velocities and message.duration > 0:
        velocities = [distance / message.duration for distance in message.displacements.tolist()]
    by_name = dict.fromkeys(message.joint_names, math.nan)
    by_name |= zip(message.joint_names, velocities, strict=False)
    return [by_name.get(joint, 0.0) for joint in joints]


def compute_label(outputs: list[ActionBinding], now: float, timeout: float) -> list[float] | None:
    """Return another controller's commands as one action, or None if any is missing or stale."""
    label: list[float] = []
    for output in outputs:
        if (part := output.get_label(now, timeout)) is None:
            return None
        label += part
    return label


def create_outputs(robot: RobotConfig, rate: float) -> list[ActionBinding]:
    """Return the action's bindings in order, for `rate` ticks per second."""
    outputs, start = [], 0
    for name, action in robot.actions.items():
        span = slice(start, start + len(action.names))
        state = create_joint_sensor(name, robot) if action.is_positional else None
        outputs.append(ActionBinding(name, action, span, rate, state))
        start = span.stop
    return outputs


def create_joint_sensor(name: str, robot: RobotConfig) -> StateSensor:
    """Return a sensor for the action `name`, as strict as any observation of its state topic."""
    action = robot.actions[name]
    age_limits = [observation.age_limit for observation in _find_state_observations(action, robot)]
    max_age = min(age_limits, default=0)
    if action.is_pose:
        return ToolPoseSensor(name, action, max_age)
    config = ObservationConfig(
        topic=action.state, type=JOINT_STATE, joints=action.joints, max_age=max_age
    )
    return JointSensor(name, config)


def has_observed_positions(action: ActionConfig, robot: RobotConfig) -> bool:
    """Return whether an observation holds the position of each of an action's joints."""
    return bool(action.joints) and any(
        "position" in observation.paths and set(action.joints) <= set(observation.joints)
        for observation in _find_state_observations(action, robot)
    )


def _find_state_observations(action: ActionConfig, robot: RobotConfig) -> list[ObservationConfig]:
    topic = action.state.lstrip("/")
    return [config for config in robot.observations.values() if config.topic.lstrip("/") == topic]
