"""Monitors a robot's topics without commanding it, and reports configuration problems."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import rclpy
from rclpy.duration import Infinite
from rclpy.qos import LivelinessPolicy, QoSCompatibility, QoSProfile, qos_check_compatible
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState

from dagger_ros.config.expert import JoystickConfig
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError, find_closest_match
from dagger_ros.core.run_mode import RunMode
from dagger_ros.core.spec import Vector
from dagger_ros.ros import bindings, controller, fields, subscriptions
from dagger_ros.ros.bindings import to_absolute_topic
from dagger_ros.ros.cameras import CameraSensor
from dagger_ros.ros.commands import CommandCodec
from dagger_ros.ros.device_checks import Check, create_device_checks, get_device_topic_types
from dagger_ros.ros.estop import EStop
from dagger_ros.ros.input_checks import GamepadCheck, JointPublisherCheck
from dagger_ros.ros.outputs import ActionBinding, create_outputs
from dagger_ros.ros.pose_checks import TransformCheck, find_workspace_problems
from dagger_ros.ros.service_names import NAMESPACE

# The QoS of a command publisher, with the defaults expanded as discovery reports them.
_COMMAND_QOS = QoSProfile(
    depth=1,
    deadline=Infinite,
    liveliness=LivelinessPolicy.AUTOMATIC,
    liveliness_lease_duration=Infinite,
)
# DDS often misses a discovery announcement, and repeats it every three seconds. Wait for one repeat
# to find conflicting publishers, and for up to two to find the expected endpoints.
MIN_DISCOVERY_SECONDS = 4.0
_MAX_DISCOVERY_SECONDS = 7.0
_MIN_RATE_FRACTION = 0.8


def diagnose_robot(config: Config, seconds: float) -> list[str]:
    """Monitor each robot's topics for `seconds`, and return each problem with its remedy."""
    if config.robot is None:
        raise DaggerError("the config has no 'robot' section, so there is nothing to examine")
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    try:
        problems: list[str] = []
        for robot in config.fleet or [""]:
            check = _RobotCheck(config.bind_to_robot(robot))
            check.monitor_topics(seconds)
            problems += check.find_problems()
        return list(dict.fromkeys(problems))
    finally:
        rclpy.try_shutdown()


def describe_gamepad_gap(config: JoystickConfig, gap_seconds: float) -> str:
    """Return the problem of a gap between Joy messages, or "" if it is within the timeout."""
    if gap_seconds <= config.timeout:
        return ""
    remedy = "Set the driver's autorepeat_rate to 20."
    if config.driver == "game_controller_node":
        remedy = (
            "game_controller_node does not repeat its message while it receives events that "
            "change nothing, as from a held stick. If its autorepeat_rate is above 0, use "
            "joy_node, or raise expert.joystick.timeout."
        )
    return (
        f"{config.topic} is slow: it paused for {gap_seconds:.2f} s, against a timeout of "
        f"{config.timeout:g} s. {remedy}"
    )


class _RobotCheck:
    """Subscribes to one robot's topics, and compares them with its config."""

    def __init__(self, config: Config) -> None:
        assert config.robot
        self._config, self._robot = config, config.robot
        self._node = rclpy.create_node("doctor", namespace=NAMESPACE, enable_rosout=False)
        action_spec = create_config_spec(config).action
        self._outputs = create_outputs(self._robot, config.rate)
        self._codecs = {
            output.name: CommandCodec(output.name, output.config, config.rate)
            for output in self._outputs
        }
        self._sensors = bindings.ObservationBindings(config).sensors
        self._sensors += [output.state for output in self._outputs if output.state]
        subscriptions.subscribe_sensors(self._node, self._sensors)
        self._checks: list[Check] = [*self._create_joint_checks()]
        self._checks += create_device_checks(self._node, config, action_spec)
        self._transform_check = TransformCheck(self._node, self._sensors)
        self._estop: EStop | None = None
        if self._robot.estop:
            self._estop = EStop(self._node, self._robot.estop, on_press=lambda: None)
        if config.joystick and config.joystick.topic:
            self._checks.append(GamepadCheck(self._node, config, action_spec))
        self._expected_types = self._get_expected_types() | get_device_topic_types(
            config, action_spec
        )
        self._arrival_times: dict[str, list[float]] = {topic: [] for topic in self._expected_types}
        self._received_joints: set[str] = set()
        self._start_time = self._end_time = 0.0
        for topic, type_name in self._expected_types.items():
            message_type = fields.import_interface(type_name)
            on_message = partial(self._record_message, topic)
            subscriptions.subscribe_topic(self._node, message_type, topic, on_message)

    def monitor_topics(self, seconds: float) -> None:
        """Wait for discovery, and then measure the topics for `seconds`."""
        self._spin_node(MIN_DISCOVERY_SECONDS)
        self._spin_node(
            _MAX_DISCOVERY_SECONDS - MIN_DISCOVERY_SECONDS,
            is_done=lambda: not any(self._find_missing_endpoints()),
        )
        self._start_time = time.monotonic()
        self._spin_node(seconds)
        self._end_time = time.monotonic()

    def find_problems(self) -> Iterator[str]:
        """Yield each problem with its remedy."""
        yield from self._find_missing_endpoints()
        for sensor in self._sensors:
            if sensor.message_count:
                yield from self._check_sensor(sensor)
        yield from self._transform_check.find_problems(self._start_time, self._end_time)
        for output in self._outputs:
            yield from find_workspace_problems(output)
            if self._codecs[output.name].is_action:
                yield from self._check_action_server(output)
            else:
                yield from self._check_command_topic(output)
        for check in self._checks:
            yield from check.find_problems()
        if self._config.joystick and self._config.joystick.topic:
            yield from self._check_gamepad_rate(self._config.joystick)
        is_estop_published = self._estop and self._get_publishers(self._robot.estop)
        if self._estop and is_estop_published and (fault := self._estop.get_fault()):
            yield f"The robot cannot be armed: {fault}."

    def _create_joint_checks(self) -> Iterator[JointPublisherCheck]:
        joints_by_topic: dict[str, list[str]] = {}
        for sensor in self._sensors:
            topic = to_absolute_topic(sensor.config.topic)
            joints_by_topic.setdefault(topic, []).extend(sensor.config.joints)
        for topic, joints in joints_by_topic.items():
            if joints:
                yield JointPublisherCheck(self._node, topic, joints)

    def _get_expected_types(self) -> dict[str, str]:
        """Return the message type name of each input topic."""
        config = self._config
        types = {
            to_absolute_topic(sensor.config.topic): sensor.config.type for sensor in self._sensors
        }
        if config.joystick and config.joystick.topic:
            types[to_absolute_topic(config.joystick.topic)] = "sensor_msgs/msg/Joy"
        if config.controller:
            topics = controller.get_controller_topics(config, config.controller)
            types |= {topics[output.name]: output.config.type for output in self._outputs}
        return types

    def _spin_node(self, timeout: float, is_done: Callable[[], bool] = lambda: False) -> None:
        deadline = time.monotonic() + timeout
        while (remaining := deadline - time.monotonic()) > 0 and not is_done():
            rclpy.spin_once(self._node, timeout_sec=min(remaining, 0.1))

    def _find_missing_endpoints(self) -> Iterator[str]:
        """Yield the problems that incomplete discovery could also cause."""
        # These also receive what was published before the doctor started.
        retained_topics = {
            to_absolute_topic(sensor.config.topic)
            for sensor in self._sensors
            if sensor.message_count and (sensor.config.latched or sensor.config.frame)
        }
        for topic, expected_type in self._expected_types.items():
            if not self._arrival_times[topic] and topic not in retained_topics:
                yield self._describe_silent_topic(topic, expected_type)
        commanded_outputs = [] if self._config.mode is RunMode.SHADOW else self._outputs
        for output in commanded_outputs:
            name = to_absolute_topic(output.config.topic)
            if self._codecs[output.name].is_action:
                if not self._get_action_types(name):
                    yield f"{name} has no action server: start its controller, or correct `topic`."
            elif not self._node.count_subscribers(name):
                yield f"{name} has no subscriber: start its controller, or correct `topic`."
        if self._robot.estop and not self._get_publishers(self._robot.estop):
            yield f"{self._robot.estop} has no publisher, so the robot cannot be armed: start it."

    def _record_message(self, topic: str, message: Any) -> None:
        self._arrival_times[topic].append(time.monotonic())
        if isinstance(message, JointState):
            self._received_joints.update(message.name)

    def _compute_gaps(self, topic: str) -> Vector:
        """Return the seconds between messages, excluding discovery, which can pause a publisher."""
        times = [arrival for arrival in self._arrival_times[topic] if arrival > self._start_time]
        return np.diff([self._start_time, *times, self._end_time])

    def _get_publishers(self, topic: str) -> list[Any]:
        return list(self._node.get_publishers_info_by_topic(to_absolute_topic(topic)))

    def _get_action_types(self, name: str) -> list[str]:
        # Only a server publishes feedback. rclpy's action queries differ between distributions.
        publishers = self._get_publishers(f"{name}/_action/feedback")
        return [info.topic_type.removesuffix("_FeedbackMessage") for info in publishers]

    def _describe_silent_topic(self, topic: str, expected_type: str) -> str:
        published_types = {info.topic_type for info in self._get_publishers(topic)}
        is_latched = any(
            sensor.config.latched and to_absolute_topic(sensor.config.topic) == topic
            for sensor in self._sensors
        )
        if is_latched and published_types <= {expected_type}:
            return (
                f"{topic} has no value yet, so the robot cannot be armed. Publish one after the "
                "launch, or earlier with transient_local durability."
            )
        if expected_type in published_types:
            return f"{topic} is silent, though it has a publisher: check the device behind it."
        if published_types:
            return (
                f"{topic} has the wrong type: it is {min(published_types)}, not {expected_type}. "
                "Correct `type`."
            )
        candidates = [
            name
            for name, types in self._node.get_topic_names_and_types()
            if expected_type in types and self._get_publishers(name)
        ]
        problem = f"{topic} is silent: nothing publishes it. Start its driver"
        if not candidates:
            return f"{problem}."
        closest_topic = find_closest_match(topic, candidates)
        return f"{problem}, or correct `topic`: did you mean {closest_topic}?"

    def _check_sensor(self, sensor: bindings.AnySensor) -> Iterator[str]:
        config = sensor.config
        topic = to_absolute_topic(config.topic)
        gaps = self._compute_gaps(topic)
        rate = len(gaps) / max(gaps.sum(), 1e-3)
        is_slow = gaps.max() > config.age_limit or rate < _MIN_RATE_FRACTION * config.rate
        expected_joints = [] if config.latched else config.joints
        missing_joints = [joint for joint in expected_joints if joint not in self._received_joints]
        if isinstance(sensor, CameraSensor) and sensor.problem:
            yield f"{sensor.problem}. Correct the config, or the camera's settings."
        elif missing_joints:
            yield (
                f"{topic} is missing the joints {', '.join(missing_joints)}. Correct `joints`: it "
                f"has {', '.join(sorted(self._received_joints))}."
            )
        elif is_slow and not (config.latched or config.frame):
            yield (
                f"{topic} is slow: {rate:.1f} Hz with gaps up to {gaps.max():.2f} s, against an "
                f"age limit of {config.age_limit:.3g} s. Speed it up, or set `rate` or `max_age`."
            )
        elif fault := sensor.get_fault(self._end_time):
            has_cause = config.relative_to or sensor.problem or sensor.delay > config.age_limit / 2
            yield f"{fault}." if has_cause else f"{fault}. Remove those fields, or fix the driver."

    def _check_command_topic(self, output: ActionBinding) -> Iterator[str]:
        if self._config.mode is RunMode.SHADOW:
            return
        topic = to_absolute_topic(output.config.topic)
        expected_type = output.config.type
        for info in self._node.get_subscriptions_info_by_topic(topic):
            compatibility, reason = qos_check_compatible(_COMMAND_QOS, info.qos_profile)
            if info.topic_type != expected_type:
                yield (
                    f"{topic} has the wrong type: {info.node_name} takes {info.topic_type}, not "
                    f"{expected_type}. Correct `type` and `fields`."
                )
            elif compatibility == QoSCompatibility.ERROR:
                yield (
                    f"{topic} has a QoS mismatch with {info.node_name} ({reason.strip(' ;')}). "
                    "Commands are reliable and volatile: have it accept that."
                )
        for info in self._get_publishers(topic):
            yield (
                f"{topic} has a conflicting publisher, {info.node_name}. Stop it, or put a "
                "multiplexer between them and the robot."
            )

    def _check_action_server(self, output: ActionBinding) -> Iterator[str]:
        name = to_absolute_topic(output.config.topic)
        types = self._get_action_types(name)
        if types and output.config.type not in types:
            yield f"{name} has the wrong type: it is {types[0]}, not {output.config.type}."

    def _check_gamepad_rate(self, config: JoystickConfig) -> Iterator[str]:
        topic = to_absolute_topic(config.topic)
        if not self._arrival_times[topic]:
            return
        if problem := describe_gamepad_gap(config, self._compute_gaps(topic).max()):
            yield problem
