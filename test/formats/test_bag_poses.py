"""Bags with TF, a latched goal, poses, JointState commands, JointJog and a continuous gripper."""

import math

import numpy as np
import pytest
from bag_messages import (
    TYPESTORE,
    create_header,
    create_message,
    create_pose,
    create_tf,
    create_yaw_quaternion,
)
from rosbags import rosbag2

from dagger_ros.config import loader
from dagger_ros.core.errors import DaggerError
from dagger_ros.formats.importer import import_dataset
from dagger_ros.formats.options import ImportOptions
from servo_robot import BINDINGS
from support import ROOT, read_step_rows

EXTERNAL_BAG = ROOT.parent / "shared" / "data" / "turtlebot3_bag"
STEP_COUNT, STALE_STEPS = 40, range(20, 30)
EMPTY = np.empty(0)
JOINT_STATE = "sensor_msgs/msg/JointState"
OBSERVATIONS = {
    "goal": {
        "topic": "/goal",
        "type": "geometry_msgs/msg/PoseStamped",
        "latched": True,
        "relative_to": "base",
        "fields": ["x"],
    },
    "tool": {"frame": "tool", "relative_to": "base", "fields": ["yaw"], "max_age": 0.25},
    "joints": {"topic": "/joint_states", "type": JOINT_STATE, "joints": ["b"], "continuous": ["b"]},
}
ACTIONS = {
    "hand": BINDINGS["relative_pose"] | {"frame": "tool", "state": "/tf"},
    "lift": BINDINGS["joint_state"] | {"joints": ["a"]},
    "jog": BINDINGS["joint_jog"] | {"topic": "/jog"},
    "gripper": BINDINGS["gripper"]
    | {"topic": "/grip", "type": "control_msgs/msg/GripperCommand", "joints": ["finger"]},
}


def get_yaw(index):
    """Return the tool's yaw, which passes through pi."""
    return 2.8 + 0.02 * index


def create_joint_state(**positions):
    values = np.array(list(positions.values()))
    arguments = (create_header(), list(positions), values, EMPTY, EMPTY)
    return create_message("sensor_msgs/JointState", *arguments)


def iterate_messages(index):
    if index == 0:
        yield "/tf_static", create_tf("flange", "tool", (0, 0, 0.1))
        yield "/goal", create_pose("map", (5, 0, 0))
    if index not in STALE_STEPS:
        yield "/tf", create_tf("base", "flange", (0.5, 0, 0), create_yaw_quaternion(get_yaw(index)))
    yield "/tf", create_tf("map", "base", (0.1 * index, 0, 0))
    yield "/joint_states", create_joint_state(a=0.5, b=math.pi, finger=0.25)
    yield "/commands", create_joint_state(other=9.0, a=0.55)
    jog = (create_header(), ["b"], EMPTY, np.array([0.3]), 0.0)
    yield "/jog", create_message("control_msgs/JointJog", *jog)
    if index == 10:
        yield "/grip", create_message("control_msgs/GripperCommand", 0.125, 20.0)
    quaternion = (-1) ** index * np.array(create_yaw_quaternion(get_yaw(index) + 0.05))
    yield "/target", create_pose("base", (0.51, 0, 0.1), quaternion)


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    path, connections = tmp_path_factory.mktemp("poses") / "bag", {}
    with rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:
        for index in range(STEP_COUNT):
            for offset, (topic, message) in enumerate(iterate_messages(index)):
                type_name = message.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(
                        topic, type_name, typestore=TYPESTORE
                    )
                data = TYPESTORE.serialize_cdr(message, type_name)
                writer.write(connections[topic], 10**18 + index * 10**8 + offset, data)
    return path


def create_bag_config(**overrides):
    robot = {"observations": OBSERVATIONS, "actions": ACTIONS}
    overrides = {"robot.actions.hand.orientation": [0, 0, 1, 0]} | overrides
    return loader.apply_overrides({"rate": 10, "robot": robot, "expert": "joystick"}, overrides)


def test_bag_gives_the_observations_and_labels_of_the_live_robot(tmp_path, bag):
    summary = import_dataset(tmp_path, bag, create_bag_config())
    reason = "tool is stale: the transform base -> flange on /tf is over 0.25 s old"
    assert summary["skipped"] == {reason: len(STALE_STEPS) - 2}
    indices = [index for index in range(STEP_COUNT) if index not in STALE_STEPS[2:]]
    for index, row in zip(indices, read_step_rows(tmp_path), strict=True):
        yaw = get_yaw(STALE_STEPS.start - 1 if index in STALE_STEPS else index)
        observation = [5 - 0.1 * index, math.cos(yaw), math.sin(yaw), -1, 0]
        assert row["observation"] == pytest.approx(observation, abs=1e-6)
        hand = [0.01, 0, 0, 0, 0, get_yaw(index) + 0.05 - yaw]
        label = [*hand, 0.55, 0, 0.3, 0.25 if index < 10 else 0.125]
        assert row["label"] == pytest.approx(label, abs=1e-6)


def test_pose_commands_in_another_frame_are_refused(tmp_path, bag):
    config = create_bag_config(**{"robot.actions.hand.relative_to": "map"})
    with pytest.raises(DaggerError, match="are in the frame base, and `relative_to` is map"):
        import_dataset(tmp_path, bag, config)


@pytest.mark.parametrize("name", ["b", "tool", "observation"])
def test_scale_of_an_encoded_angle_is_refused(tmp_path, bag, name):
    with pytest.raises(DaggerError, match="observed as its cosine and sine"):
        import_dataset(tmp_path, bag, create_bag_config(), ImportOptions(scale={name: 0.5}))


@pytest.mark.skipif(not EXTERNAL_BAG.exists(), reason="needs the TurtleBot3 bag")
def test_tf_lookup_matches_the_odometry_of_a_recorded_turtlebot(tmp_path):
    odometry_fields = ["pose.pose.position.x", "pose.pose.orientation.yaw"]
    lookup = {"frame": "base_footprint", "relative_to": "odom", "fields": ["x", "yaw"]}
    overrides = {
        "robot.observations.scan": None,
        "robot.observations.speed.fields": odometry_fields,
        "robot.observations.lookup": lookup,
        "robot.actions.base.high": [1, 3],
    }
    import_dataset(tmp_path, EXTERNAL_BAG, loader.load_config("turtlebot", overrides))
    observations = np.array([row["observation"] for row in read_step_rows(tmp_path)])
    assert np.ptp(observations, axis=0).min() > 1
    assert observations[:, 3:] == pytest.approx(observations[:, :3], abs=1e-6)
