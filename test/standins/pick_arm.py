"""The driver of the six-joint stand-in arm and its rig: `pick_arm.py [SEED]`."""

import sys
from array import array
from contextlib import suppress
from functools import partial

import pybullet
import rclpy
from driver import Driver
from geometry_msgs.msg import Point
from pick_geometry import JOINT_NAMES
from pick_world import IMAGE_SIDE, PickWorld
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Bool, Float64MultiArray


class PickArm(Driver):
    def __init__(self, seed):
        super().__init__("pick_arm")
        world = self.world = PickWorld(seed)
        self.create_subscription(Float64MultiArray, "/follower/commands", self.on_command, 1)
        self.create_subscription(Float64MultiArray, "/follower/gripper", self.on_gripper_command, 1)
        self.add_sensor(JointState, "/follower/joint_states", 40, self.read_joint_state)
        self.add_sensor(Bool, "/task/success", 10, lambda: Bool(data=world.is_success()))
        # Only the simulated operator reads this, in place of looking at the scene.
        self.add_sensor(Point, "/task/cube", 20, self.read_cube_position)
        cameras = {"front": world.render_front_camera, "wrist": world.render_wrist_camera}
        for name, render in cameras.items():
            self.add_sensor(Image, f"/{name}/image_raw", 15, partial(read_image, render))

    def reset(self):
        self.world.reset_cube()

    def advance(self):
        pybullet.stepSimulation()

    def on_command(self, message):
        self.world.set_targets([*message.data, self.world.targets[-1]])

    def on_gripper_command(self, message):
        self.world.set_targets([*self.world.targets[:-1], *message.data])

    def read_joint_state(self):
        return JointState(name=[*JOINT_NAMES, "finger"], position=self.world.get_positions())

    def read_cube_position(self):
        x, y, z = self.world.get_cube_position().tolist()
        return Point(x=x, y=y, z=z)


def read_image(render):
    message = Image(height=IMAGE_SIDE, width=IMAGE_SIDE, step=3 * IMAGE_SIDE, encoding="rgb8")
    message.data = array("B", render().tobytes())
    return message


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        PickArm(int(sys.argv[1]) if sys.argv[1:] else 0).run()
