"""The simulated operator's node: its only output is Joy messages."""

import numpy as np
from sensor_msgs.msg import Joy

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.core.status import RobotStatus
from dagger_ros.core.step import Tick
from dagger_ros.experts.scripted import ScriptedExpert
from dagger_ros.nodes.base import GraphNode
from dagger_ros.nodes.entry_point import run_node
from dagger_ros.ros import bindings, codecs, topics
from dagger_ros.teleop.interface import TickContext
from dagger_ros.teleop.mapping import GamepadMapping
from dagger_ros.teleop.simulated_operator import SimulatedOperator


class OperatorNode(GraphNode):
    """Connects a `SimulatedOperator` to the gamepad's topic."""

    role = "operator"
    _robot_status = RobotStatus(state="armed", reason="", asking=False)
    _was_engaged = False

    def on_spec(self, spec: Spec) -> None:
        """Create the simulated operator, and subscribe to the robot's topics."""
        config = self.config
        assert config.operator and config.joystick
        expert = ScriptedExpert.from_config(config)
        if spec.all_cameras and not expert.is_privileged:
            raise DaggerError("in a graph, the simulated operator's script cannot take images")
        self._operator = SimulatedOperator(config, config.operator, spec, expert)
        self._mapping = GamepadMapping(config.joystick, spec.action)
        self._joy = Joy()
        self._joy.axes, self._joy.buttons = self._mapping.encode(
            np.zeros(spec.action.size), engaged=False
        )
        self._joy_publisher = self.create_publisher(
            Joy, bindings.to_absolute_topic(config.joystick.topic), 10
        )
        self.subscribe(topics.EXPERT_QUERY, codecs.decode_vector, self._on_query)
        self.subscribe(topics.STEP, codecs.decode_step, self._operator.send_feedback)
        self.subscribe_status(topics.ROBOT_STATUS, RobotStatus, self._on_robot_status)

    def poll(self) -> None:
        """Repeat the last message, as a gamepad driver does."""
        if self.spec:
            self._joy_publisher.publish(self._joy)

    def _on_robot_status(self, status: RobotStatus) -> None:
        self._robot_status = status

    def _on_query(self, query: Tick) -> None:
        engaged, stick, *_ = self._operator.read_input(
            TickContext(query, asking=self._robot_status.asking)
        )
        if self._robot_status.state == "disarmed":
            engaged = not self._was_engaged  # Only a new press of the take-over button arms.
        self._was_engaged = engaged
        self._joy.axes, self._joy.buttons = self._mapping.encode(stick, engaged=engaged)
        self.poll()


def main() -> None:
    """Run the node."""
    run_node(OperatorNode)
