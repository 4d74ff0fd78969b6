"""A real robot, reached through the topics that its config binds."""

import time

import numpy as np
from rclpy.node import Node
from std_msgs.msg import Bool

from dagger_ros.config.robot import RobotConfig
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.config.schema import Config
from dagger_ros.control.action_adapters import HAND_BACK_SECONDS, DirectAdapter
from dagger_ros.control.binding_checks import require_usable_bindings
from dagger_ros.control.command_filter import Channel, Command, CommandFilter
from dagger_ros.control.joint_monitor import JointMonitor
from dagger_ros.control.robot import Robot, StepResult
from dagger_ros.control.success_signal import SuccessSignal
from dagger_ros.core.camera import Pixels
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.readings import Readings
from dagger_ros.core.run_mode import RunMode
from dagger_ros.core.spec import Vector
from dagger_ros.ros import bindings, subscriptions
from dagger_ros.ros.command_publisher import CommandPublisher
from dagger_ros.ros.estop import EStop
from dagger_ros.ros.outputs import (
    ActionBinding,
    create_joint_sensor,
    create_outputs,
    has_observed_positions,
)
from dagger_ros.ros.scene_reset import SceneResetClient


class RosRobot(Robot):
    """Publishes nothing until its first command, and has no publisher at all in shadow mode.

    Attributes:
        on_fault: Called on an e-stop or a stall, which must not wait for the next tick.
    """

    def __init__(self, node: Node, config: Config, robot: RobotConfig) -> None:
        require_usable_bindings(robot)
        has_time_limit = robot.unattended or not config.mode.is_deployment
        self._episode_steps = config.episode_steps if has_time_limit else None
        self.spec = create_config_spec(config)
        self.on_fault = lambda: None
        self._inputs = bindings.ObservationBindings(config)
        self._sensors = list(self._inputs.sensors)
        outputs = create_outputs(robot, config.rate)
        is_shadow = config.mode is RunMode.SHADOW
        channels = [
            self._create_channel(output, robot, config.rate, is_shadow) for output in outputs
        ]
        blend_ticks = config.seconds_to_ticks(HAND_BACK_SECONDS)
        self.command_filter = CommandFilter(self.spec.action, channels, blend_ticks)
        subscriptions.subscribe_sensors(node, self._sensors)
        self._estop = EStop(node, robot.estop, self._notify_fault) if robot.estop else None
        self._scene_reset = (
            SceneResetClient(node, robot.reset_service) if robot.reset_service else None
        )
        self._success = SuccessSignal() if robot.success_topic else None
        if success := self._success:
            subscriptions.subscribe_topic(
                node,
                Bool,
                robot.success_topic,
                lambda message: success.record_message(message.data, time.monotonic()),
            )
        self._publisher: CommandPublisher | None = None
        if not is_shadow:
            self._publisher = CommandPublisher(
                node, outputs, config.rate, self.command_filter, self._notify_fault
            )

    def reset(self, seed: int) -> None:
        """Begin an episode. The operator has reset the scene."""
        self.episode_step_count = 0
        if self._success:
            self._success.begin_episode()

    def request_scene_reset(self) -> None:
        """Begin a call of `robot.reset_service`."""
        if self._scene_reset:
            self._scene_reset.request_reset()

    def poll_scene_reset(self) -> bool:
        """Return whether that call has succeeded, or raise if it has failed."""
        return self._scene_reset is None or self._scene_reset.poll_response()

    def set_encoding(self, encoding: int) -> None:
        """Use the observation encoding of a stored run or a deployed model."""
        self._inputs.set_encoding(encoding)

    def observe(self) -> Vector:
        """Return the latest values, regardless of their age. `get_fault` reports stale ones."""
        return np.array(self._inputs.get_values())

    def get_pixels(self) -> Pixels:
        """Return the latest images."""
        return self._inputs.get_pixels()

    def get_readings(self) -> Readings:
        """Return the latest readings that the observation reduces or omits."""
        return self._inputs.get_readings()

    def observe_all_parts(self) -> Vector:
        """Return the latest values of every vector sensor."""
        return np.array(self._inputs.get_all_values())

    def get_sensor_ages(self) -> list[float]:
        """Return each sensor's age in seconds."""
        return self._inputs.get_ages(time.monotonic())

    def get_privileged_state(self) -> Vector:
        """Raise, since a real robot has none."""
        raise DaggerError("a real robot has no privileged state; give an expert that observes")

    def get_fault(self) -> str:
        """Return the first fault of the e-stop, the publishers, the sensors or the joints."""
        if self._estop and (fault := self._estop.get_fault()):
            return fault
        # Before the sensors: after a stall they are stale too, which is not the cause.
        if self._publisher and (fault := self._publisher.get_fault()):
            return fault
        now = time.monotonic()
        for sensor in self._sensors:
            if fault := sensor.get_fault(now):
                return fault
        return self.command_filter.get_fault()

    def get_warning(self) -> str:
        """Return why a gripper's last goal failed, or "" if none has."""
        return self._publisher.get_warning() if self._publisher else ""

    def prepare_to_move(self) -> None:
        """Refuse arming until the watchdog reaches the controllers."""
        if self._publisher:
            self._publisher.require_protected()
        super().prepare_to_move()

    def apply(self, command: Command) -> StepResult:
        """Publish the command."""
        if self._publisher:
            self._publisher.publish(command)
        self.episode_step_count += 1
        if self._success and self._success.pop_success():
            return StepResult(0.0, True, "terminated")
        if self.episode_step_count == self._episode_steps:
            return StepResult(0.0, False if self._success else None, "truncated")
        return StepResult(0.0, None, None)

    def hold(self) -> None:
        """Publish the hold, if this node has been commanding the robot."""
        super().hold()
        if self._publisher:
            self._publisher.publish_hold()

    def poll(self) -> None:
        """Repeat a recent hold, and raise if the watchdog has exited."""
        if self._publisher:
            self._publisher.poll()

    def close(self) -> None:
        """Hold the robot, and end the watchdog."""
        if self._publisher:
            self._publisher.close()

    def _notify_fault(self) -> None:
        self.on_fault()

    def _create_channel(
        self, output: ActionBinding, robot: RobotConfig, rate: float, is_shadow: bool
    ) -> Channel:
        """Return an output's channel, and add the sensor of its joints to `_sensors`."""
        sensor, adapter = output.state, output.adapter
        is_velocity = output.config.mode == "velocity"
        if is_velocity and has_observed_positions(output.config, robot):
            sensor = create_joint_sensor(output.name, robot)
        if sensor:
            self._sensors.append(sensor)
        if is_shadow:  # Another controller drives, so its actions are recorded as they are.
            return Channel(DirectAdapter(adapter.low, adapter.high), output.span)
        if sensor is None:
            return Channel(adapter, output.span)
        joints = JointMonitor(output.name, output.config, rate, sensor.config.age_limit)
        sensor.on_update = joints.update
        return Channel(adapter, output.span, joints)
