"""A stand-in arm whose controllers take a pose, JointState, JointJog and gripper goals.

Each controller follows its command at once. The stand-in prints every command that it receives.
"""

import json

import rclpy
from control_msgs.action import GripperCommand
from control_msgs.msg import JointJog
from geometry_msgs.msg import PoseStamped, TransformStamped
from rclpy.action import ActionServer
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
OBJECT_WIDTH = 0.02
URDF = """<?xml version="1.0" encoding="utf-8"?><robot name="arm"><link name="base"/>
<joint name="lift" type="revolute"><limit lower="-1" upper="2" velocity="1" effort="9"/></joint>
<joint name="wrist" type="continuous"/>
<joint name="finger" type="prismatic"><limit upper="0.04" velocity="0.1" effort="70"/></joint>
</robot>"""


def create_transform(parent, child, x=0.0):
    message = TransformStamped(child_frame_id=child)
    message.header.frame_id, message.transform.translation.x = parent, x
    return message


def print_command(name, *values):
    print(json.dumps([name, *values]), flush=True)


class CartesianArm(Node):
    def __init__(self):
        super().__init__("arm")
        self.positions = {"lift": 0.5, "wrist": 0.0, "finger": 0.04}
        self.tool = create_transform("base", "tool", x=0.4)
        self.tool.transform.rotation.x, self.tool.transform.rotation.w = -1.0, 0.0
        self.declare_parameter("joints", ["lift"])
        self.create_subscription(PoseStamped, "/target_pose", self.on_pose, 10)
        self.create_subscription(JointState, "/position_commands", self.on_positions, 10)
        self.create_subscription(JointJog, "/jog", self.on_jog, 10)
        goal = PoseStamped()
        goal.header.frame_id, goal.pose.position.x = "world", 3.0
        for topic, message in (
            ("/robot_description", String(data=URDF)),
            ("/tf_static", TFMessage(transforms=[create_transform("world", "base", x=1.0)])),
            ("/goal_pose", goal),
        ):
            self.create_publisher(type(message), topic, LATCHED).publish(message)
        self.joint_publisher = self.create_publisher(JointState, "/joint_states", 1)
        self.tf_publisher = self.create_publisher(TFMessage, "/tf", 1)
        self.camera = self.create_publisher(Image, "/camera/image_raw", 1)
        self.create_timer(0.04, self.publish_state)

    def publish_state(self):
        state = JointState(name=list(self.positions), position=list(self.positions.values()))
        state.header.stamp = self.tool.header.stamp = self.get_clock().now().to_msg()
        self.joint_publisher.publish(state)
        self.tf_publisher.publish(TFMessage(transforms=[self.tool]))
        self.camera.publish(Image(width=4, height=2, step=4, encoding="mono8", data=bytes(8)))

    def on_pose(self, message):
        position, translation = message.pose.position, self.tool.transform.translation
        translation.x, translation.y, translation.z = position.x, position.y, position.z
        self.tool.transform.rotation = message.pose.orientation
        quaternion = [getattr(message.pose.orientation, axis) for axis in "xyzw"]
        print_command("pose", message.header.frame_id, position.x, quaternion)

    def on_positions(self, message):
        self.positions |= zip(message.name, message.position, strict=True)
        print_command("positions", *message.name, *message.position)

    def on_jog(self, message):
        print_command("jog", *message.joint_names, *message.velocities)

    def execute_grip(self, handle):
        """Abort on the object, as a gripper controller without `allow_stalling` does."""
        command = handle.request.command
        print_command("grip", command.position, command.max_effort)
        self.positions["finger"] = max(command.position, OBJECT_WIDTH)
        is_stalled = command.position < OBJECT_WIDTH
        if is_stalled:
            handle.abort()
        else:
            handle.succeed()
        return GripperCommand.Result(stalled=is_stalled)


if __name__ == "__main__":
    rclpy.init()
    arm, gripper = CartesianArm(), rclpy.create_node("gripper")
    server = ActionServer(gripper, GripperCommand, "/gripper_cmd", arm.execute_grip)
    executor = rclpy.get_global_executor()
    executor.add_node(arm)
    executor.add_node(gripper)
    executor.spin()
