"""The doctor's checks of leader arms, the SpaceMouse, and the reset service and success topic."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any, Protocol

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import Joy
from std_srvs.srv import Trigger

from dagger_ros.config.robot import RobotConfig
from dagger_ros.config.schema import Config
from dagger_ros.control.delay import Origin
from dagger_ros.core.spec import ActionSpec, Vector
from dagger_ros.ros import fields, subscriptions
from dagger_ros.ros.bindings import to_absolute_topic
from dagger_ros.teleop.leader import LeaderReader
from dagger_ros.teleop.leader_statistics import LeaderStatistics
from dagger_ros.teleop.spacemouse import SpaceMouse

_BOOL = "std_msgs/msg/Bool"


class Check(Protocol):
    """One part of the doctor, which subscribes when it is created."""

    def find_problems(self) -> Iterator[str]:
        """Yield each problem with its remedy."""


def create_device_checks(node: Node, config: Config, action: ActionSpec) -> Iterator[Check]:
    """Yield the checks of this module that apply to `config`."""
    assert config.robot
    yield _EpisodeResetCheck(node, config.robot)
    if config.leader:
        yield _LeaderCheck(node, config, action)
    if config.spacemouse:
        yield _SpaceMouseCheck(node, config, action)


def get_device_topic_types(config: Config, action: ActionSpec) -> dict[str, str]:
    """Return the message type of each topic that a leader or a SpaceMouse must publish."""
    if topic := SpaceMouse.get_topic(config):
        return {topic: SpaceMouse.message_type}
    return LeaderReader(config, action).topics if config.leader else {}


class _LeaderCheck:
    """Reads the leaders as the expert node would during a takeover."""

    def __init__(self, node: Node, config: Config, action: ActionSpec) -> None:
        assert config.leader
        self._node, self._settings = node, config.leader
        self._statistics = LeaderStatistics(config, action)
        for topic, type_name in self._statistics.topics.items():
            message_type = fields.import_interface(type_name)
            on_message = partial(self._on_message, topic)
            subscriptions.subscribe_with_origin(node, message_type, topic, on_message)

    def find_problems(self) -> Iterator[str]:
        yield from self._statistics.find_problems(time.monotonic())
        for mirror in (arm.mirror for arm in self._settings.list_arms() if arm.mirror):
            for topic, type_name in ((mirror.topic, mirror.type), (mirror.torque, _BOOL)):
                infos = self._node.get_subscriptions_info_by_topic(to_absolute_topic(topic))
                if type_name not in {info.topic_type for info in infos}:
                    yield (
                        f"{topic} has no subscriber of type {type_name}: start the leader's "
                        "controller, or correct `mirror`."
                    )

    def _on_message(self, topic: str, message: Any, origin: Origin) -> None:
        self._statistics.receive(topic, message, time.monotonic(), origin)


class _SpaceMouseCheck:
    """Decodes the SpaceMouse's messages as the expert node would."""

    def __init__(self, node: Node, config: Config, action: ActionSpec) -> None:
        assert config.spacemouse
        self._settings, self._names = config.spacemouse, action.names
        self._device = SpaceMouse(config, action)
        self._deflections: list[Vector] = []
        self._max_gap = 0.0
        subscriptions.subscribe_with_origin(node, Joy, self._settings.topic, self._on_message)

    def find_problems(self) -> Iterator[str]:
        device, now = self._device, self._device.received_at
        problem = device.get_mismatch(now) or device.get_delay_fault(now) or device.get_warning()
        if problem:
            yield f"{problem}."
        if not self._deflections:
            return
        if (gap := max(self._max_gap, time.monotonic() - now)) > device.timeout:
            yield (
                f"{self._settings.topic} is slow: it paused for {gap:.2f} s, against a timeout of "
                f"{device.timeout:g} s. Set the driver's zero_when_static to true, or raise "
                "expert.spacemouse.timeout."
            )
        travels = np.ptp(self._deflections, axis=0)
        if names := [name for name, travel in zip(self._names, travels, strict=True) if not travel]:
            yield f"The SpaceMouse never moved {', '.join(names)}. Move it, or correct `axes`."

    def _on_message(self, message: Joy, origin: Origin) -> None:
        now = time.monotonic()
        if self._deflections:
            self._max_gap = max(self._max_gap, now - self._device.received_at)
        self._device.receive(message, now, origin)
        if self._device.is_connected(now):
            self._deflections.append(self._device.state.deflections)


class _EpisodeResetCheck:
    """Looks for the reset service and the success topic. It never calls the service."""

    def __init__(self, node: Node, robot: RobotConfig) -> None:
        self._node, self._robot = node, robot
        self._client = None
        if robot.reset_service:
            self._client = node.create_client(Trigger, to_absolute_topic(robot.reset_service))

    def find_problems(self) -> Iterator[str]:
        if self._client and not self._client.service_is_ready():
            yield (
                f"{self._robot.reset_service} has no server of type std_srvs/srv/Trigger: start "
                "it, or correct `reset_service`."
            )
        if topic := self._robot.success_topic:
            infos = self._node.get_publishers_info_by_topic(to_absolute_topic(topic))
            if _BOOL not in {info.topic_type for info in infos}:
                yield f"{topic} has no {_BOOL} publisher: start it, or correct `success_topic`."
