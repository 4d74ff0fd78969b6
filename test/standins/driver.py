"""The base class of the stand-in drivers, which use a robot's topics and never dagger_ros."""

import random
import time

import pybullet
import rclpy
from rclpy.experimental import EventsExecutor
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Bool, String
from std_srvs.srv import Trigger

PERIOD = 0.01


class Driver(Node):
    """Steps PyBullet in real time. `/fault` names the fault to inject, or is empty."""

    def __init__(self, name):
        super().__init__(name)
        pybullet.connect(pybullet.DIRECT)
        pybullet.setTimeStep(PERIOD)
        self.random = random.Random(0)
        self.fault, self.sensors = "", []
        self.create_subscription(String, "/fault", lambda m: setattr(self, "fault", m.data), 1)
        self.create_service(Trigger, "/task/reset", self._on_reset_request)
        self.outcome_publisher = self.create_publisher(Bool, "/task/outcome", 1)
        self.create_timer(PERIOD, self._step_simulation)

    def add_sensor(self, message_type, topic, rate, read):
        """Publish with best effort, and with jitter."""
        publisher = self.create_publisher(message_type, topic, qos_profile_sensor_data)
        self.sensors.append({"publisher": publisher, "rate": rate, "read": read, "due_at": 0})

    def run(self):
        self.reset()
        self.has_ended = False
        executor = EventsExecutor()  # It takes half the CPU time of the standard executor.
        executor.add_node(self)
        while rclpy.ok():
            executor.spin_once(timeout_sec=0.1)

    def _on_reset_request(self, _, response):
        self.reset()
        self.has_ended = False
        response.success = True
        return response

    def _step_simulation(self):
        outcome = self.advance()
        if outcome is not None and not self.has_ended:
            self.has_ended = True
            self.outcome_publisher.publish(Bool(data=bool(outcome)))
        for sensor in self.sensors:
            if time.monotonic() > sensor["due_at"] and self.fault != sensor["publisher"].topic_name:
                sensor["due_at"] = time.monotonic() + self.random.uniform(0.5, 1.1) / sensor["rate"]
                message = sensor["read"]()
                if hasattr(message, "header"):
                    message.header.stamp = self.get_clock().now().to_msg()
                sensor["publisher"].publish(message)
