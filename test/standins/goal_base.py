"""A stand-in base with TF, goals and a planner. The task is to stop at the goal.

Its frames are map -> odom -> base_footprint -> base_link. The goal is published once, in `map`.
"""

import argparse
import math

import pybullet
import rclpy
from driver import PERIOD, Driver
from geometry_msgs.msg import PoseStamped, TransformStamped, TwistStamped
from rclpy.qos import DurabilityPolicy, QoSProfile
from tf2_msgs.msg import TFMessage

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
GOAL_RADIUS, MAX_ARRIVAL_SPEED = 0.1, 0.2
GOAL_DISTANCES = (0.5, 1.5)
MOTOR_TIME_CONSTANT = 0.08


def create_transform(parent, child, x, y, yaw, z=0.0):
    message = TransformStamped(child_frame_id=child)
    message.header.frame_id = parent
    translation, rotation = message.transform.translation, message.transform.rotation
    translation.x, translation.y, translation.z = x, y, z
    rotation.z, rotation.w = math.sin(yaw / 2), math.cos(yaw / 2)
    return message


class GoalBase(Driver):
    """PyBullet's world frame is `odom`."""

    def __init__(self, seed, has_planner):
        super().__init__("goal_base")
        self.random.seed(seed)
        self.odom_in_map = [self.random.uniform(-3, 3) for _ in range(3)]
        shape = pybullet.createCollisionShape(pybullet.GEOM_CYLINDER, radius=0.15, height=0.1)
        self.body = pybullet.createMultiBody(1, shape)
        self.command = TwistStamped()
        self.speed = self.turn_rate = 0.0
        self.create_subscription(TwistStamped, "/cmd_vel", lambda m: setattr(self, "command", m), 1)
        self.goal_publisher = self.create_publisher(PoseStamped, "/goal_pose", LATCHED)
        mount = create_transform("base_footprint", "base_link", 0.0, 0.0, 0.0, z=0.05)
        self.create_publisher(TFMessage, "/tf_static", LATCHED).publish(
            TFMessage(transforms=[mount])
        )
        self.add_sensor(TFMessage, "/tf", 30, self.read_odometry)
        self.add_sensor(TFMessage, "/tf", 10, self.read_localisation)
        if has_planner:
            self.add_sensor(TwistStamped, "/planner/cmd_vel", 40, self.plan_command)

    def reset(self):
        """Publish a new goal in any direction. The base stays where it is."""
        x, y, _ = self.get_pose()
        distance = self.random.uniform(*GOAL_DISTANCES)
        direction = self.random.uniform(-math.pi, math.pi)
        self.goal = (x + distance * math.cos(direction), y + distance * math.sin(direction))
        origin_x, origin_y, yaw = self.odom_in_map
        message = PoseStamped()
        message.header.frame_id, message.header.stamp = "map", self.get_clock().now().to_msg()
        position = message.pose.position
        position.x = origin_x + math.cos(yaw) * self.goal[0] - math.sin(yaw) * self.goal[1]
        position.y = origin_y + math.sin(yaw) * self.goal[0] + math.cos(yaw) * self.goal[1]
        self.goal_publisher.publish(message)

    def get_pose(self):
        (x, y, _), orientation = pybullet.getBasePositionAndOrientation(self.body)
        return x, y, pybullet.getEulerFromQuaternion(orientation)[2]

    def advance(self):
        x, y, yaw = self.get_pose()
        gain = PERIOD / MOTOR_TIME_CONSTANT
        self.speed += gain * (self.command.twist.linear.x - self.speed)
        self.turn_rate += gain * (self.command.twist.angular.z - self.turn_rate)
        linear = (self.speed * math.cos(yaw), self.speed * math.sin(yaw), 0)
        pybullet.resetBaseVelocity(self.body, linear, (0, 0, self.turn_rate))
        pybullet.stepSimulation()
        is_near = math.dist((x, y), self.goal) < GOAL_RADIUS
        return True if is_near and abs(self.speed) < MAX_ARRIVAL_SPEED else None

    def read_odometry(self):
        return self.stamp_transform(create_transform("odom", "base_footprint", *self.get_pose()))

    def read_localisation(self):
        noisy_pose = [value + self.random.gauss(0, 0.002) for value in self.odom_in_map]
        return self.stamp_transform(create_transform("map", "odom", *noisy_pose))

    def stamp_transform(self, transform):
        transform.header.stamp = self.get_clock().now().to_msg()
        return TFMessage(transforms=[transform])

    def plan_command(self):
        x, y, yaw = self.get_pose()
        bearing = math.remainder(math.atan2(self.goal[1] - y, self.goal[0] - x) - yaw, math.tau)
        distance = math.dist((x, y), self.goal)
        message = TwistStamped()
        message.twist.linear.x = min(2.5 * distance, 1.5) * max(0.0, math.cos(bearing)) ** 2
        message.twist.angular.z = max(-4.0, min(4 * bearing, 4.0))
        return message


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--planner", action="store_true")
    arguments = parser.parse_args()
    rclpy.init()
    GoalBase(arguments.seed, arguments.planner).run()
