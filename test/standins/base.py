"""A stand-in base in a ring-shaped corridor, with a planner. The task is a quarter of a lap."""

import math

import numpy as np
import pybullet
import rclpy
from driver import Driver
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Bool

INNER_RADIUS, OUTER_RADIUS, RAY_COUNT = 0.6, 1.4, 72


class Base(Driver):
    def __init__(self):
        super().__init__("base")
        create_shape = pybullet.createCollisionShape
        self.walls = [
            pybullet.createMultiBody(
                0, create_shape(pybullet.GEOM_CYLINDER, radius=INNER_RADIUS, height=1)
            )
        ]
        wall_shape = create_shape(pybullet.GEOM_BOX, halfExtents=(0.05, 0.2, 0.5))
        for angle in np.linspace(0, 2 * np.pi, 24, endpoint=False):
            position = (
                (OUTER_RADIUS + 0.05) * math.cos(angle),
                (OUTER_RADIUS + 0.05) * math.sin(angle),
                0,
            )
            orientation = pybullet.getQuaternionFromEuler((0, 0, angle))
            self.walls.append(pybullet.createMultiBody(0, wall_shape, -1, position, orientation))
        self.body = pybullet.createMultiBody(1, create_shape(pybullet.GEOM_SPHERE, radius=0.1))
        # Like a forward velocity controller, it keeps its last command indefinitely.
        self.command = Twist()
        self.create_subscription(Twist, "/cmd_vel", lambda m: setattr(self, "command", m), 1)
        self.create_publisher(Bool, "/estop", 1)
        self.add_sensor(LaserScan, "/scan", 30, self.read_scan)
        self.add_sensor(Odometry, "/odom", 50, self.read_odometry)
        self.add_sensor(Twist, "/planner/cmd_vel", 50, self.plan_command)

    def reset(self):
        yaw = math.pi / 2 + self.random.uniform(-0.5, 0.5)
        position = (self.random.uniform(0.85, 1.15), 0, 0)
        orientation = pybullet.getQuaternionFromEuler((0, 0, yaw))
        pybullet.resetBasePositionAndOrientation(self.body, position, orientation)

    def get_pose(self):
        (x, y, _), orientation = pybullet.getBasePositionAndOrientation(self.body)
        return x, y, pybullet.getEulerFromQuaternion(orientation)[2]

    def advance(self):
        x, y, yaw = self.get_pose()
        speed = self.command.linear.x
        linear = (speed * math.cos(yaw), speed * math.sin(yaw), 0)
        pybullet.resetBaseVelocity(self.body, linear, (0, 0, self.command.angular.z))
        pybullet.stepSimulation()
        if any(point[9] > 0 for point in pybullet.getContactPoints(self.body)):
            return False
        return True if x < 0 < y else None

    def read_scan(self):
        x, y, yaw = self.get_pose()
        ray_ends = [
            (x + 2 * math.cos(yaw + angle), y + 2 * math.sin(yaw + angle), 0.3)
            for angle in np.linspace(0, 2 * np.pi, RAY_COUNT, endpoint=False)
        ]
        hits = pybullet.rayTestBatch([(x, y, 0.3)] * RAY_COUNT, ray_ends)
        ranges = [2 * hit[2] if hit[0] >= 0 else math.inf for hit in hits]
        ranges[self.random.randrange(RAY_COUNT)] = math.nan
        return LaserScan(ranges=ranges, range_min=0.05, range_max=2.0)

    def read_odometry(self):
        message = Odometry()
        message.twist.twist.linear.x = math.nan if self.fault == "nan" else self.command.linear.x
        message.twist.twist.angular.z = self.command.angular.z
        return message

    def plan_command(self):
        x, y, yaw = self.get_pose()
        lookahead_angle = math.atan2(y, x) + 0.5
        bearing = math.atan2(math.sin(lookahead_angle) - y, math.cos(lookahead_angle) - x) - yaw
        message = Twist()
        message.linear.x, message.angular.z = 1.0, 4 * math.sin(bearing)
        return message


if __name__ == "__main__":
    rclpy.init()
    Base().run()
