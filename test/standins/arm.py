"""A stand-in arm with lagging, drooping servos, a gripper and a planner.

The task is to reach a goal, and close there. The `/fault` "blocked" stops the joints.
"""

import math
from pathlib import Path

import numpy as np
import pybullet
import pybullet_data
import rclpy
from driver import PERIOD, Driver
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

JOINT_NAMES = ["pan", "lift"]
UNUSED_JOINT_ANGLES = [0.0] * 5
HOME, OPEN = np.array([0.0, 0.7]), 0.04
# Each servo approaches its target with this time constant (s), and settles this far from it (rad).
LAG, DROOP = 0.04, np.array([0.0, 0.005])


class Arm(Driver):
    def __init__(self):
        super().__init__("arm")
        urdf = Path(pybullet_data.getDataPath(), "kuka_iiwa", "model.urdf")
        self.body = pybullet.loadURDF(str(urdf), useFixedBase=True)
        self.create_subscription(JointTrajectory, "/arm/joint_trajectory", self.on_trajectory, 1)
        self.create_subscription(Float64MultiArray, "/gripper/commands", self.on_gripper_command, 1)
        self.add_sensor(JointState, "/joint_states", 80, self.read_joint_state)
        self.add_sensor(JointState, "/joint_states", 20, self.read_finger_state)
        self.add_sensor(PoseStamped, "/goal", 50, self.read_goal_pose)
        self.add_sensor(JointTrajectory, "/planner/joint_trajectory", 80, self.plan_trajectory)
        self.add_sensor(Float64MultiArray, "/planner/gripper", 80, self.plan_gripper_command)

    def reset(self):
        self.goal_angles = HOME + np.array([self.random.uniform(-0.5, 0.5) for _ in JOINT_NAMES])
        self.set_angles(self.goal_angles)
        self.goal = self.get_hand_position()
        self.set_angles(HOME)
        self.target, self.finger = HOME - DROOP, OPEN

    def set_angles(self, angles):
        for joint, angle in enumerate([*angles, *UNUSED_JOINT_ANGLES]):
            pybullet.resetJointState(self.body, joint, angle, 0)

    def get_hand_position(self):
        return pybullet.getLinkState(self.body, 6, computeForwardKinematics=True)[0]

    def get_angles(self):
        return np.array([state[0] for state in pybullet.getJointStates(self.body, (0, 1))])

    def on_trajectory(self, message):
        point = message.points[0]
        assert point.time_from_start.sec + point.time_from_start.nanosec > 0
        self.target = [point.positions[message.joint_names.index(name)] for name in JOINT_NAMES]

    def on_gripper_command(self, message):
        (self.finger,) = message.data

    def advance(self):
        # Gravity pulls the lift joint towards larger angles, which lowers the hand.
        goal = self.get_angles() if self.fault == "blocked" else np.add(self.target, DROOP)
        pybullet.setJointMotorControlArray(
            self.body,
            range(7),
            pybullet.POSITION_CONTROL,
            [*goal, *UNUSED_JOINT_ANGLES],
            positionGains=[1 - math.exp(-PERIOD / LAG)] * 7,
        )
        pybullet.stepSimulation()
        return math.dist(self.get_hand_position(), self.goal) < 0.15 if self.finger < OPEN else None

    def read_joint_state(self):
        joints = self.random.sample(
            list(zip(JOINT_NAMES, self.get_angles(), strict=True)), len(JOINT_NAMES)
        )
        names, positions = zip(*joints, strict=True)
        return JointState(name=names, position=positions, effort=[math.nan] * len(JOINT_NAMES))

    def read_finger_state(self):
        return JointState(name=["finger"], position=[self.finger])

    def read_goal_pose(self):
        message = PoseStamped()
        # Relative to the hand, as a wrist camera would measure it.
        point = message.pose.position
        point.x, point.y, point.z = np.subtract(self.goal, self.get_hand_position())
        return message

    def plan_trajectory(self):
        angles = self.get_angles()
        step = 0.05 * np.tanh(6 * (self.goal_angles - angles))
        point = JointTrajectoryPoint(positions=angles + step)
        return JointTrajectory(joint_names=JOINT_NAMES, points=[point])

    def plan_gripper_command(self):
        is_at_goal = math.dist(self.get_hand_position(), self.goal) <= 0.07
        return Float64MultiArray(data=[0.0 if is_at_goal else OPEN])


if __name__ == "__main__":
    rclpy.init()
    Arm().run()
