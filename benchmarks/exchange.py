"""Import and export times, with the time of reading the same bag with rosbags as a baseline."""

import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from benchmarks.common import CLI, CommandCost, measure_command, print_table


class RecordedTopic(NamedTuple):
    """A topic's message type, and its rate in Hz."""

    message_type: str
    rate: int


_READ_BAG_SCRIPT = """
import pathlib, sys
from rosbags.highlevel import AnyReader
with AnyReader([pathlib.Path(sys.argv[1])]) as reader:
    for connection, _, data in reader.messages():
        reader.deserialize(data, connection.msgtype)
"""
_TOPICS = {
    "/scan": RecordedTopic("sensor_msgs/msg/LaserScan", 5),
    "/odom": RecordedTopic("nav_msgs/msg/Odometry", 30),
    "/cmd_vel": RecordedTopic("geometry_msgs/msg/Twist", 20),
}
_UNBOUND_TOPICS = {"/imu": RecordedTopic("sensor_msgs/msg/Imu", 100)}
_START_SECOND = 1_700_000_000
# For each bag duration in seconds, the number of repeats.
_REPEAT_COUNTS = {1000: 3, 10_000: 1}


def main() -> None:
    """Time complete commands, including their start-up."""
    rows = []
    for bag_seconds, repeat_count in _REPEAT_COUNTS.items():
        step_count = _TOPICS["/cmd_vel"].rate * bag_seconds
        for name, costs in _measure_commands(bag_seconds, repeat_count).items():
            seconds = statistics.median(cost.seconds for cost in costs)
            megabytes = statistics.median(cost.peak_megabytes for cost in costs)
            rows.append([f"{step_count:,}", name, f"{seconds:.2f}", f"{megabytes:.0f}"])
    headers = ["Steps", "Command", "Wall time (s)", "Anonymous memory (MB)"]
    print_table("Import and export", headers, rows)


def write_turtlebot_bag(
    path: Path, seconds: int, topics: dict[str, RecordedTopic] = _TOPICS
) -> None:
    """Write an MCAP bag of a TurtleBot's topics, with random ranges and commands."""
    typestore = get_typestore(Stores.ROS2_JAZZY)
    random = np.random.default_rng(0)
    messages = {
        name: _create_zero_message(typestore, topic.message_type) for name, topic in topics.items()
    }
    messages["/scan"].range_max = 3.5
    # The messages of one second. Adding `topic_index` makes the offsets (ns) distinct.
    schedule = sorted(
        (message_index * 10**9 // topic.rate + topic_index, name)
        for topic_index, (name, topic) in enumerate(topics.items())
        for message_index in range(topic.rate)
    )
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        connections = {
            name: writer.add_connection(name, topic.message_type, typestore=typestore)
            for name, topic in topics.items()
        }
        for second in range(seconds):
            for offset, name in schedule:
                message = messages[name]
                if name == "/cmd_vel":
                    message.angular.z = random.uniform(-1, 1)
                else:
                    message.header.stamp.sec, message.header.stamp.nanosec = second + 1, offset
                if name == "/scan":
                    message.ranges = 3 * random.random(360, np.float32)
                data = typestore.serialize_cdr(message, topics[name].message_type)
                writer.write(connections[name], (_START_SECOND + second) * 10**9 + offset, data)


def _create_zero_message(typestore: Typestore, message_type: str) -> Any:
    values = []
    _, fields = typestore.fielddefs[message_type]
    for _, (node_type, description) in fields:
        if node_type == Nodetype.NAME:
            values.append(_create_zero_message(typestore, description))
        elif node_type == Nodetype.BASE:
            values.append("" if description[0] == "string" else 0)
        else:
            (_, (element_type, _)), length = description
            values.append(np.zeros(length, element_type))
    return typestore.types[message_type](*values)


def _measure_commands(bag_seconds: int, repeat_count: int) -> dict[str, list[CommandCost]]:
    costs = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory:
        bag_path, imu_bag_path = Path(directory, "bag"), Path(directory, "imu_bag")
        write_turtlebot_bag(bag_path, bag_seconds)
        write_turtlebot_bag(imu_bag_path, bag_seconds, _TOPICS | _UNBOUND_TOPICS)
        for _ in range(repeat_count):
            output_directory = Path(tempfile.mkdtemp(dir=directory))
            for name, command in _create_commands(bag_path, imu_bag_path, output_directory).items():
                costs[name].append(measure_command(*command))
    return costs


def _create_commands(
    bag_path: Path, imu_bag_path: Path, output_directory: Path
) -> dict[str, list[object]]:
    """Return the commands, in an order in which their inputs exist."""
    run_directory = output_directory / "run"
    exported_bag, exported_dataset = output_directory / "bag", output_directory / "lerobot"
    read_bag = [sys.executable, "-c", _READ_BAG_SCRIPT]
    import_into = [*CLI, "import", "--config", "turtlebot", "--run"]
    export_to = [*CLI, "export", run_directory, "--to"]
    return {
        "rosbags, reading the bag": [*read_bag, bag_path],
        "`import` of the bag": [*import_into, run_directory, bag_path],
        "rosbags, reading the bag with an IMU": [*read_bag, imu_bag_path],
        "`import` of the bag with an IMU": [*import_into, f"{run_directory}_imu", imu_bag_path],
        "`export --to rosbag`": [*export_to, "rosbag", exported_bag],
        "rosbags, reading the exported bag": [*read_bag, exported_bag],
        "`export --to lerobot`": [*export_to, "lerobot", exported_dataset],
        "`import` of the LeRobot dataset": [*import_into, f"{run_directory}_2", exported_dataset],
    }
