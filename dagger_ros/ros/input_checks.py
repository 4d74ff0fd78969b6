"""The doctor's checks that depend on which publisher sent each message."""

import time
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
from rclpy.node import Node, NodeNameNonExistentError
from sensor_msgs.msg import JointState, Joy

from dagger_ros.config.action import JOINT_STATE
from dagger_ros.config.schema import Config
from dagger_ros.control.delay import Origin
from dagger_ros.core.spec import ActionSpec, Vector
from dagger_ros.ros import subscriptions
from dagger_ros.teleop.gamepad import Gamepad
from dagger_ros.teleop.mapping import create_gamepad_settings, get_controls


class GamepadCheck:
    """Decodes the gamepad's messages as the expert node would."""

    def __init__(self, node: Node, config: Config, action: ActionSpec) -> None:
        assert config.joystick
        self._config, self._settings, self._action = config, config.joystick, action
        Gamepad(config, action)  # Reject a bad mapping before listening.
        self._gamepads: dict[Hashable, Gamepad] = {}
        self._deflections: list[Vector] = []
        self._was_engaged = False
        subscriptions.subscribe_with_origin(node, Joy, config.joystick.topic, self._on_message)

    def find_problems(self) -> Iterator[str]:
        """Yield each problem with its remedy."""
        for gamepad in self._gamepads.values():
            now = gamepad.received_at
            problem = gamepad.get_mismatch(now) or gamepad.get_delay_fault(now)
            problem = problem or gamepad.get_warning()
            if problem:
                yield f"{problem}."
        if not self._deflections:
            return
        axes = create_gamepad_settings(self._config, self._action).axes
        for index, travel in enumerate(np.ptp(self._deflections, axis=0)):
            if not travel and (not axes or get_controls(axes[index])):
                name = self._action.names[index]
                yield f"The stick for {name} is dead: it never moved. Move it, or correct `axes`."
        if not self._was_engaged:
            yield f"The take-over button ({self._settings.take_over}) was never pressed. Press it."

    def _on_message(self, message: Joy, origin: Origin) -> None:
        if origin.publisher not in self._gamepads:
            self._gamepads[origin.publisher] = Gamepad(self._config, self._action)
        gamepad, now = self._gamepads[origin.publisher], time.monotonic()
        gamepad.receive(message, now, origin)
        if gamepad.is_connected(now):
            self._deflections.append(gamepad.state.deflections)
            self._was_engaged |= gamepad.is_engaged


class JointPublisherCheck:
    """Finds publishers on one JointState topic whose positions may not be measurements."""

    def __init__(self, node: Node, topic: str, joints: Iterable[str]) -> None:
        self._node, self._topic, self._joints = node, topic, set(joints)
        self._joints_by_publisher: dict[Hashable, set[str]] = defaultdict(set)
        subscriptions.subscribe_with_origin(node, JointState, topic, self._on_message)

    def find_problems(self) -> Iterator[str]:
        """Yield each problem with its remedy."""
        infos: dict[Hashable, Any] = {
            bytes(info.endpoint_gid): info
            for info in self._node.get_publishers_info_by_topic(self._topic)
        }
        names_by_joint = defaultdict(list)
        for publisher, joints in self._joints_by_publisher.items():
            info = infos.get(publisher)
            name = info.node_name if info else "an unidentified node"
            for joint in joints:
                names_by_joint[joint].append(name)
            if info and joints and self._is_relay(info):
                yield (
                    f"{self._topic} has the joints {', '.join(sorted(joints))} from {name}, a "
                    "joint_state_publisher relay, which puts fresh stamps on frozen or default "
                    "positions. Set `topic` and `state` to the driver's own topic."
                )
        joints_by_node_names = defaultdict(list)
        for joint, names in sorted(names_by_joint.items()):
            if len(names) > 1:
                joints_by_node_names[" and ".join(sorted(names))].append(joint)
        for node_names, shared_joints in joints_by_node_names.items():
            yield (
                f"{self._topic} has conflicting publishers of the joints "
                f"{', '.join(shared_joints)}: {node_names}. Stop all but the driver, or remap them."
            )

    def _on_message(self, message: JointState, origin: Origin) -> None:
        self._joints_by_publisher[origin.publisher] |= self._joints.intersection(message.name)

    def _is_relay(self, info: Any) -> bool:
        """Recognise joint_state_publisher by its name, or if renamed by its subscriptions."""
        try:
            subscribed_topics = self._node.get_subscriber_names_and_types_by_node(
                info.node_name, info.node_namespace
            )
        except NodeNameNonExistentError:
            subscribed_topics = []
        # Gazebo's plug-in of a similar name publishes the simulator's real positions.
        has_name = "joint_state_publisher" in info.node_name and "gazebo" not in info.node_name
        reads_urdf = any(topic.endswith("/robot_description") for topic, _ in subscribed_topics)
        reads_joints = any(JOINT_STATE in types for _, types in subscribed_topics)
        return has_name or (reads_urdf and reads_joints)
