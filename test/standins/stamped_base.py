"""A stand-in base with a TurtleBot 3's topics. It needs only ROS, and runs on Python 3.12.

It drives towards a wall, and keeps its last command for ever. Its planner's speed
depends on the range ahead. It arms the robot node itself, and ends only the first episode. It
prints its ROS version, and then each commanded speed.
"""

import math
import sys
from importlib.metadata import version

import rclpy
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import LaserScan
from std_srvs.srv import Trigger

PERIOD, RAY_COUNT = 0.02, 72
START_RANGE, MIN_RANGE = 1.0, 0.6


class StampedBase(Node):
    def __init__(self):
        super().__init__("base")
        self.speed, self.range = 0.0, START_RANGE
        self.create_subscription(TwistStamped, "/cmd_vel", self.receive_command, 10)
        self.scans = self.create_publisher(LaserScan, "/scan", qos_profile_sensor_data)
        self.odometry = self.create_publisher(Odometry, "/odom", qos_profile_sensor_data)
        self.plans = self.create_publisher(TwistStamped, "/planner/cmd_vel", 1)
        self.arm_client = self.create_client(Trigger, "/dagger/arm")
        self.success_client = self.create_client(Trigger, "/dagger/success")
        self.is_first_episode = True
        self.arm_timer = self.create_timer(0.2, self.request_arming)
        self.create_timer(PERIOD, self.advance_simulation)

    def request_arming(self):
        if self.arm_client.service_is_ready():
            self.arm_client.call_async(Trigger.Request()).add_done_callback(self.receive_arm_reply)

    def receive_arm_reply(self, future):
        if future.result().success:
            self.arm_timer.cancel()

    def end_first_episode(self):
        if self.is_first_episode:
            self.is_first_episode = False
            future = self.success_client.call_async(Trigger.Request())
            future.add_done_callback(lambda _: self.arm_timer.reset())

    def receive_command(self, message):
        self.speed = message.twist.linear.x
        print(f"speed {self.speed}", flush=True)

    def advance_simulation(self):
        self.range -= self.speed * PERIOD
        if self.range < MIN_RANGE:
            self.range = START_RANGE
            self.end_first_episode()
        scan = LaserScan(ranges=[self.range] * RAY_COUNT, range_min=0.1, range_max=3.5)
        scan.angle_increment = math.tau / RAY_COUNT
        odometry, plan = Odometry(), TwistStamped()
        odometry.twist.twist.linear.x = self.speed
        plan.twist.linear.x = 0.2 * self.range
        for publisher, message in (
            (self.scans, scan),
            (self.odometry, odometry),
            (self.plans, plan),
        ):
            message.header.stamp = self.get_clock().now().to_msg()
            publisher.publish(message)


if __name__ == "__main__":
    print(f"rclpy {version('ros-rclpy')} on Python 3.{sys.version_info.minor}", flush=True)
    rclpy.init()
    rclpy.spin(StampedBase())
