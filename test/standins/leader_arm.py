"""The driver of a powered leader arm and a pedal, which a simulated operator moves.

The leader's names, one sign, one offset and its gripper's range differ from the follower's.
"""

import json
from contextlib import suppress

import numpy as np
import rclpy
from geometry_msgs.msg import Point
from leader_operator import PERIOD, LeaderOperator
from pick_geometry import OPEN
from rclpy.executors import ExternalShutdownException
from rclpy.experimental import EventsExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import JointState, Joy
from std_msgs.msg import Bool, Float64MultiArray, String

NAMES = ["base", "lift", "elbow", "twist", "pitch", "roll", "trigger"]
# A reading is `GAINS` times the position in the follower's units, plus `OFFSETS`.
GAINS = np.array([1, 1, -1, 1, 1, 1, 1.2 / OPEN])
OFFSETS = np.array([0, 0, 0, 0, -1.5, 0, 0.2])
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class LeaderArm(Node):
    def __init__(self):
        super().__init__("leader_arm")
        self.operator = LeaderOperator(seed=0)
        self.messages = {}
        self.store_latest(JointState, "/follower/joint_states", qos_profile_sensor_data)
        self.store_latest(Point, "/task/cube", qos_profile_sensor_data)
        self.store_latest(String, "/dagger/robot/status", LATCHED)  # What the console shows.
        self.store_latest(Float64MultiArray, "/leader/commands", 1)
        self.store_latest(Bool, "/leader/torque", LATCHED)
        self.joint_publisher = self.create_publisher(JointState, "/leader/joint_states", 1)
        self.pedal_publisher = self.create_publisher(Joy, "/pedal", 1)
        self.create_timer(PERIOD, self.advance)

    def store_latest(self, message_type, topic, qos):
        def on_message(message):
            self.messages[message_type] = message

        self.create_subscription(message_type, topic, on_message, qos)

    def advance(self):
        messages, operator = self.messages, self.operator
        operator.motor_targets = None
        if messages.keys() >= {Bool, Float64MultiArray} and messages[Bool].data:
            operator.motor_targets = (messages[Float64MultiArray].data - OFFSETS) / GAINS
        if messages.keys() >= {JointState, Point, String}:
            status, cube = json.loads(messages[String].data), messages[Point]
            operator.advance(
                np.array(messages[JointState].position),
                np.array([cube.x, cube.y, cube.z]),
                is_armed=status["state"] == "armed",
                is_asking=status["asking"],
            )
        joint_state = JointState(name=NAMES, position=GAINS * operator.positions + OFFSETS)
        joint_state.header.stamp = self.get_clock().now().to_msg()
        self.joint_publisher.publish(joint_state)
        self.pedal_publisher.publish(Joy(buttons=[int(operator.is_pressed)]))


if __name__ == "__main__":
    rclpy.init()
    executor = EventsExecutor()
    executor.add_node(LeaderArm())
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        while rclpy.ok():
            executor.spin_once(timeout_sec=0.1)
