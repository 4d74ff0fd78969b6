"""Publishes the commands of powered leader arms."""

import time

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Bool

from dagger_ros.config.action import ActionConfig
from dagger_ros.config.leader import LeaderArmConfig
from dagger_ros.config.schema import Config
from dagger_ros.control.action_adapters import ChannelState
from dagger_ros.core.step import Step
from dagger_ros.ros import subscriptions
from dagger_ros.ros.bindings import to_absolute_topic
from dagger_ros.ros.commands import CommandCodec
from dagger_ros.ros.outputs import create_outputs
from dagger_ros.teleop.mirror import LeaderMirror
from dagger_ros.teleop.operator_devices import OperatorDevices

_LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class MirrorPublisher:
    """Commands one leader on each step that the policy drives, and releases it at a takeover."""

    def __init__(
        self, node: Node, config: Config, devices: OperatorDevices, arm: LeaderArmConfig
    ) -> None:
        assert config.robot and devices.leader and arm.mirror
        self._clock, self._devices, self._leader = node.get_clock(), devices, devices.leader
        joints = [joint for joint in self._leader.joints if joint.arm is arm]
        self._mirror = LeaderMirror(arm.mirror, joints, config.rate)
        binding = ActionConfig.model_construct(
            topic=arm.mirror.topic,
            type=arm.mirror.type,
            joints=self._mirror.names,
            control="position",
        )
        self._codec = CommandCodec("expert.leader.mirror", binding, config.rate)
        self._publisher = node.create_publisher(
            self._codec.type, to_absolute_topic(binding.topic), 1
        )
        self._torque_publisher = node.create_publisher(
            Bool, to_absolute_topic(arm.mirror.torque), _LATCHED
        )
        self._outputs = create_outputs(config.robot, config.rate)
        relative_outputs = [output for output in self._outputs if output.config.mode == "relative"]
        subscriptions.subscribe_sensors(
            node, [output.state for output in relative_outputs if output.state]
        )
        self._was_engaged = False

    def release_at_takeover(self) -> None:
        """Release the leader if the take-over button has just been pressed."""
        is_engaged = self._devices.is_button_engaged
        if is_engaged and not self._was_engaged:
            self._mirror.release()
            self._torque_publisher.publish(Bool(data=False))
        self._was_engaged = is_engaged

    def on_step(self, step: Step) -> None:
        """Move the leader towards the follower, if the policy drove `step`."""
        if step.driver != "policy" or self._was_engaged or not self._devices.is_selected:
            return
        now = time.monotonic()
        leader = self._leader.get_positions(now)
        if leader is None:
            return
        follower = np.array(step.action)
        for output in self._outputs:
            if output.config.switch:
                state = ChannelState()
                value = output.adapter.to_command(follower[output.span], state)
                follower[output.span] = np.nan if value is None else value
            elif output.config.mode == "relative":
                follower[output.span] = output.get_positions(now)
        was_powered = self._mirror.is_powered
        command = self._mirror.compute_command(follower, leader)
        self._publisher.publish(self._codec.encode(command, self._clock.now().to_msg()))
        if not was_powered:  # After the command, so that the motors never seek an older one.
            self._torque_publisher.publish(Bool(data=True))
