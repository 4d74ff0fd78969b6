"""Nodes of the camera benchmarks: `robot RELIABILITY LOG CAMERA_COUNT` and `echo RELIABILITY`."""

import sys
import time
from array import array
from itertools import cycle
from pathlib import Path
from typing import Any, BinaryIO

import rclpy
from geometry_msgs.msg import TwistStamped
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger

from benchmarks.camera_scene import HEIGHT, WIDTH, create_frames
from dagger_ros.config.observation import IMAGE
from dagger_ros.core.camera import Pixels
from dagger_ros.ros.executor import spin_until_complete

RATE, CONTROL_RATE = 30, 20
QOS_PROFILES = {"reliable": 5, "best-effort": qos_profile_sensor_data}
# The log is a sequence of int64 pairs: one of these events, and its time in nanoseconds.
IMAGE_EVENT, COMMAND_EVENT = 0, 1


def create_settings(camera_count: int) -> dict[str, Any]:
    """Return a config for this robot, under which the trainer is always busy."""
    observations = {
        f"camera{index}": {
            "topic": f"/image{index}",
            "type": IMAGE,
            "width": WIDTH,
            "height": HEIGHT,
        }
        for index in range(camera_count)
    }
    base = {
        "topic": "/cmd_vel",
        "type": "geometry_msgs/msg/TwistStamped",
        "fields": ["twist.linear.x"],
        "low": -1,
        "high": 1,
    }
    return {
        "rate": CONTROL_RATE,
        "labels": 1_000_000,
        "episode_steps": 100,
        "round_labels": 10,
        "round_growth": 0,
        "robot": {"observations": observations, "actions": {"base": base}},
        "expert": {"controller": {"topics": {"base": "/planner"}}},
    }


def create_message(frame: Pixels) -> Image:
    """Return an RGB frame as a message."""
    data = array("B", frame.tobytes())
    return Image(height=HEIGHT, width=WIDTH, step=3 * WIDTH, encoding="rgb8", data=data)


def run_robot(reliability: str, log_file: BinaryIO, camera_count: int) -> None:
    """Publish images and expert commands, call `arm` periodically, and log the event times."""
    node = rclpy.create_node("camera")
    cameras = [
        (
            node.create_publisher(Image, f"/image{index}", QOS_PROFILES[reliability]),
            cycle([create_message(frame) for frame in create_frames(seed=index)]),
        )
        for index in range(camera_count)
    ]
    planner_publisher = node.create_publisher(TwistStamped, "/planner", 1)
    arm_client = node.create_client(Trigger, "/dagger/arm")

    def publish_image() -> None:
        stamp = time.time_ns()
        for publisher, images in cameras:
            image = next(images)
            image.header.stamp.sec, image.header.stamp.nanosec = divmod(stamp, 10**9)
            publisher.publish(image)
        command = TwistStamped()
        command.twist.linear.x = image.data[0] / 255
        planner_publisher.publish(command)
        log_file.write(array("q", [IMAGE_EVENT, stamp]))

    def log_command(_: TwistStamped) -> None:
        log_file.write(array("q", [COMMAND_EVENT, time.time_ns()]))

    def request_arming() -> None:
        if arm_client.service_is_ready():
            arm_client.call_async(Trigger.Request())

    node.create_subscription(TwistStamped, "/cmd_vel", log_command, 10)
    node.create_timer(1 / RATE, publish_image)
    node.create_timer(0.5, request_arming)
    spin_until_complete(node, Future())


def run_echo(reliability: str) -> None:
    """Publish a constant command for each image received."""
    node = rclpy.create_node("echo")
    command = TwistStamped()
    publisher = node.create_publisher(TwistStamped, "/cmd_vel", 1)
    qos = QOS_PROFILES[reliability]
    node.create_subscription(Image, "/image0", lambda _: publisher.publish(command), qos)
    spin_until_complete(node, Future())


if __name__ == "__main__":
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    if sys.argv[1] == "echo":
        run_echo(sys.argv[2])
    else:
        with Path(sys.argv[3]).open("wb", buffering=0) as file:
            run_robot(sys.argv[2], file, int(sys.argv[4]))
