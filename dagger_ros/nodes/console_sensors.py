"""The console's subscriptions to one robot's cameras, scans and joints."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from sensor_msgs.msg import JointState, LaserScan

from dagger_ros.config.robot import RobotConfig
from dagger_ros.console.page_state import Frame, PageState
from dagger_ros.console.robot_setup import list_monitored_joints
from dagger_ros.core.operator_view import Gauges, JointGauge, ScanGauge
from dagger_ros.core.spec import Spec
from dagger_ros.nodes.base import GraphNode
from dagger_ros.ros import topics
from dagger_ros.ros.bindings import to_absolute_topic
from dagger_ros.ros.readers import read_scan
from dagger_ros.ros.subscriptions import ANY_PUBLISHER_QOS
from dagger_ros.ros.topics import Topic


class SensorSubscriptions:
    """Images come from the robot node. A real robot's joints and scans come from its own topics."""

    def __init__(self, node: GraphNode, spec: Spec, robot_name: str, state: PageState) -> None:
        self.robot_name = robot_name
        self._node = node
        self._state = state
        self._view = state.fleet.get_robot_view(robot_name)
        self._subscriptions: list[Any] = []
        self._joint_positions: dict[tuple[str, str], float] = {}
        self._scan_messages: dict[str, LaserScan] = {}
        self._robot = node.config.bind_to_robot(robot_name).robot
        for index, camera in enumerate(spec.all_cameras):
            self._subscribe_to_images(camera.name, topics.get_preview_topic(index))
        if self._robot:
            self._subscribe_to_real_sensors(self._robot)
        else:
            self._subscribe_to_simulation()

    def poll(self) -> None:
        """Update a real robot's gauges."""
        if self._robot is None:
            return
        joints = [
            JointGauge(name=name, position=self._joint_positions[topic, name], limits=limits)
            for topic, name, limits in self._joints
            if (topic, name) in self._joint_positions
        ]
        sensors = self._robot.observations
        scans = [
            ScanGauge.from_scan(name, read_scan(message), sensors[name].max_range)
            for name, message in self._scan_messages.items()
        ]
        self._view.update(gauges=Gauges(joints=tuple(joints), scans=tuple(scans)))

    def close(self) -> None:
        """Unsubscribe, and drop the images."""
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)
        self._state.frames = {}
        self._view.update(gauges=None)

    def _subscribe_to_images(self, name: str, topic: Topic) -> None:
        subscription = self._node.subscribe(
            topic.for_robot(self.robot_name),
            lambda message: Frame(self.robot_name, name, bytes(message.data)),
            self._state.set_frame,
        )
        self._subscriptions.append(subscription)

    def _subscribe_to_simulation(self) -> None:
        self._subscribe_to_images("", topics.VIEW)
        subscription = self._node.subscribe(
            topics.GAUGES.for_robot(self.robot_name),
            lambda message: Gauges.model_validate_json(message.data),
            lambda gauges: self._view.update(gauges=gauges),
        )
        self._subscriptions.append(subscription)

    def _subscribe_to_real_sensors(self, robot: RobotConfig) -> None:
        for name, sensor in robot.observations.items():
            if sensor.rays:
                self._subscribe(LaserScan, sensor.topic, partial(self._on_scan, name))
        self._joints = list_monitored_joints(robot)
        for topic in {joint.topic for joint in self._joints}:
            self._subscribe(JointState, topic, partial(self._on_joint_state, topic))

    def _subscribe(self, message_type: Any, topic: str, handle: Callable[[Any], None]) -> None:
        guarded = self._node.guard_callback(handle)
        subscription = self._node.create_subscription(
            message_type, to_absolute_topic(topic), lambda item: guarded(item), ANY_PUBLISHER_QOS
        )
        self._subscriptions.append(subscription)

    def _on_scan(self, name: str, message: LaserScan) -> None:
        self._scan_messages[name] = message

    def _on_joint_state(self, topic: str, message: JointState) -> None:
        for name, position in zip(message.name, message.position, strict=False):
            if math.isfinite(position):
                self._joint_positions[topic, name] = round(position, 4)
