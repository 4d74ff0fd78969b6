"""Messages of `rosbags`' own classes, which include the TF types that the ROS wheels lack."""

import math

from rosbags.typesys import Stores, get_types_from_msg, get_typestore

JOINT_JOG_DEFINITION = """std_msgs/Header header
string[] joint_names
float64[] displacements
float64[] velocities
float64 duration"""
GRIPPER_COMMAND_DEFINITION = "float64 position\nfloat64 max_effort"

TYPESTORE = get_typestore(Stores.EMPTY)
TYPESTORE.register(get_typestore(Stores.ROS2_HUMBLE).fielddefs)
TYPESTORE.register(get_types_from_msg(JOINT_JOG_DEFINITION, "control_msgs/msg/JointJog"))
TYPESTORE.register(
    get_types_from_msg(GRIPPER_COMMAND_DEFINITION, "control_msgs/msg/GripperCommand")
)
IDENTITY = (0.0, 0.0, 0.0, 1.0)


def create_message(name, *values):
    return TYPESTORE.types[name.replace("/", "/msg/")](*values)


def create_header(frame="", stamp=0.0):
    seconds, nanoseconds = divmod(round(stamp * 1e9), 10**9)
    time = create_message("builtin_interfaces/Time", seconds, nanoseconds)
    return create_message("std_msgs/Header", time, frame)


def create_yaw_quaternion(yaw):
    return (0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))


def create_tf(parent, child, position, quaternion=IDENTITY, stamp=0.0):
    translation = create_message("geometry_msgs/Vector3", *position)
    rotation = create_message("geometry_msgs/Quaternion", *quaternion)
    transform = create_message("geometry_msgs/Transform", translation, rotation)
    header = create_header(parent, stamp)
    stamped = create_message("geometry_msgs/TransformStamped", header, child, transform)
    return create_message("tf2_msgs/TFMessage", [stamped])


def create_pose(frame, position, quaternion=IDENTITY, stamp=0.0):
    point = create_message("geometry_msgs/Point", *position)
    orientation = create_message("geometry_msgs/Quaternion", *quaternion)
    pose = create_message("geometry_msgs/Pose", point, orientation)
    return create_message("geometry_msgs/PoseStamped", create_header(frame, stamp), pose)
