"""Converts an existing controller's commands to expert labels."""

import time
from functools import partial
from typing import Any

import numpy as np
from rclpy.node import Node

from dagger_ros.config.expert import ControllerConfig
from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.run_mode import RunMode
from dagger_ros.core.spec import Vector
from dagger_ros.ros import bindings, subscriptions
from dagger_ros.ros.commands import CommandCodec
from dagger_ros.ros.outputs import ActionBinding, compute_label, create_outputs


def get_controller_topics(
    config: Config, settings: ControllerConfig, key: str = "expert.controller"
) -> dict[str, str]:
    """Return the controller's topic for each action. In shadow mode they are the robot's own."""
    assert config.robot
    robot_topics = {
        name: bindings.to_absolute_topic(action.topic)
        for name, action in config.robot.actions.items()
    }
    controller_topics = {
        name: bindings.to_absolute_topic(topic) for name, topic in settings.topics.items()
    }
    if any("/action/" in action.type for action in config.robot.actions.values()):
        raise DaggerError(
            f"{key} cannot follow an action type: goals have no topic to subscribe to"
        )
    if config.mode is RunMode.SHADOW:
        controller_topics = robot_topics | controller_topics
    elif shared_topics := set(controller_topics.values()) & set(robot_topics.values()):
        alternative = "" if config.base_policy else ", or use method=shadow"
        raise DaggerError(
            f"{key} and the policy would both command {shared_topics.pop()}; remap the "
            f"node's output{alternative}"
        )
    if controller_topics.keys() != robot_topics.keys():
        raise DaggerError(f"{key}.topics needs a topic for each of: {', '.join(robot_topics)}")
    return controller_topics


class ControllerExpert:
    """Keeps the controller's latest command for each action. `key` names it in errors."""

    def __init__(
        self, node: Node, config: Config, settings: ControllerConfig, key: str = "expert.controller"
    ) -> None:
        assert config.robot
        self._clock = node.get_clock()
        self._timeout = settings.timeout
        self._outputs = create_outputs(config.robot, config.rate)
        topics = get_controller_topics(config, settings, key)
        subscriptions.subscribe_sensors(
            node, [output.state for output in self._outputs if output.state]
        )
        for output in self._outputs:
            message_type = CommandCodec(output.name, output.config, config.rate).type
            subscriptions.subscribe_topic(
                node, message_type, topics[output.name], partial(self._on_command, output)
            )

    def get_label(self) -> Vector | None:
        """Return the commands as one action, or None if any is missing or stale."""
        label = compute_label(self._outputs, time.monotonic(), self._timeout)
        return None if label is None else np.array(label)

    def _on_command(self, output: ActionBinding, message: Any) -> None:
        output.receive_command(message, time.monotonic(), self._clock.now().nanoseconds / 1e9)
