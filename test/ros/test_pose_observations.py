"""TF lookups, relative poses, angles and latched values."""

import math

import numpy as np
import pytest
from bag_messages import create_pose, create_tf, create_yaw_quaternion
from nav_msgs.msg import Odometry
from scipy.spatial.transform import RigidTransform, Rotation
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64

from dagger_ros.config import loader
from dagger_ros.config.observation import ObservationConfig
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.control.delay import UNKNOWN_ORIGIN
from dagger_ros.core.errors import DaggerError
from dagger_ros.ros.pose_sensor import PoseSensor
from dagger_ros.ros.sensors import Sensor

GOAL = {"topic": "/goal", "type": "geometry_msgs/msg/PoseStamped", "relative_to": "base"}


def create_sensor(**settings):
    config = ObservationConfig(**settings)
    return (PoseSensor if config.relative_to else Sensor)("s", config)


def send_tf(sensor, now, *arguments, is_static=False, **options):
    (receive,) = [item.receive for item in sensor.transform_inputs if item.is_static == is_static]
    receive(create_tf(*arguments, **options), now, UNKNOWN_ORIGIN)


@pytest.mark.parametrize("seed", range(5))
def test_lookup_in_a_random_tree_matches_scipy(seed):
    random = np.random.default_rng(seed)
    sensor = create_sensor(frame="7", relative_to="/6")
    world_poses = [RigidTransform.identity()]
    for child in range(1, 8):
        parent = random.integers(child)
        position, rotation = random.normal(size=3), Rotation.random(rng=random)
        world_poses.append(world_poses[parent] * RigidTransform.from_components(position, rotation))
        quaternion = random.choice([-1, 1]) * rotation.as_quat()
        send_tf(sensor, 0, f"/{parent}", str(child), position, quaternion, is_static=child % 2 == 0)
    matrix = (world_poses[6].inv() * world_poses[7]).as_matrix()
    assert sensor.get_fault(0) == ""
    assert sensor.values == pytest.approx([*matrix[:3, 3], *matrix[:3, 0], *matrix[:3, 1]])


def test_only_the_dynamic_transforms_of_the_lookup_go_stale():
    sensor = create_sensor(frame="laser", relative_to="odom", fields=["x"])
    assert "nothing has arrived on /tf" in sensor.get_fault(0)
    send_tf(sensor, 0, "base", "laser", (1, 0, 0), is_static=True)
    send_tf(sensor, 0, "map", "odom", (5, 0, 0))
    assert "no transform connects laser and odom" in sensor.get_fault(0)
    send_tf(sensor, 100, "odom", "base", (2, 0, 0), stamp=7)
    assert (sensor.values, sensor.get_fault(100.4)) == ([3], "")
    # Neither a repeated transform, an invalid one nor another frame's is news.
    send_tf(sensor, 100.5, "odom", "base", (2, 0, 0), stamp=7)
    send_tf(sensor, 100.5, "odom", "base", (math.nan, 0, 0), stamp=7.5)
    send_tf(sensor, 100.5, "odom", "base", (2, 0, 0), (0, 0, 0, 0), stamp=7.5)
    send_tf(sensor, 100.5, "base", "wheel", (0, 0, 0))
    assert "the transform odom -> base on /tf is over 0.5 s old" in sensor.get_fault(100.6)


def test_growing_delay_of_a_transform_is_age():
    sensor = create_sensor(frame="base", relative_to="odom")
    for index in range(10):
        send_tf(sensor, 0.2 * index, "odom", "base", (index, 0, 0), stamp=50 + 0.1 * index)
    assert "stale" in sensor.get_fault(1.8)


def test_unknown_frame_and_cycle_are_named():
    sensor = create_sensor(frame="tool", relative_to="base")
    send_tf(sensor, 0, "base", "tool0", (0, 0, 0))
    assert "TF has no frame tool (did you mean tool0?)" in sensor.get_fault(0)
    send_tf(sensor, 0, "tool0", "tool", (0, 0, 0))
    send_tf(sensor, 0, "tool", "base", (0, 0, 0))
    assert "cycle" in sensor.get_fault(0)


def test_latched_goal_follows_the_base_and_only_its_transform_goes_stale():
    sensor = create_sensor(**GOAL, latched=True, fields=["x", "y", "distance", "bearing", "yaw"])
    send_tf(sensor, 0, "map", "base", (0, 0, 0))
    assert "nothing has arrived on /goal" in sensor.get_fault(0)
    sensor.receive(create_pose("map", (3, 0, 0), stamp=9), 0)
    send_tf(sensor, 1000, "map", "base", (1, 0, 0), create_yaw_quaternion(math.pi / 2))
    assert sensor.get_fault(1000) == ""
    assert sensor.values == pytest.approx([0, -2, 2, 0, -1, 0, -1])
    assert "map -> base" in sensor.get_fault(1001)
    sensor.receive(create_pose("map", (1, 4, 0), stamp=5), 1000)  # An older stamp is no delay.
    assert sensor.values[:2] == pytest.approx([4, 0])
    for invalid in (create_pose("map", (math.nan, 0, 0)), create_pose("", (1, 0, 0))):
        sensor.receive(invalid, 1000)
        assert "finite" in sensor.get_fault(1000)
    sensor.receive(create_pose("map", (1, 0, 0), (0, 0, 0, 0)), 1000)
    assert "zero quaternion" in sensor.get_fault(1000)


@pytest.mark.parametrize(("is_latched", "expected"), [(True, 0.25), (False, 1)])
def test_latched_goal_in_the_robot_frame_stays_where_it_was_set(is_latched, expected):
    sensor = create_sensor(**GOAL, latched=is_latched, fields=["x"])
    sensor.receive(create_pose("base", (1, 0, 0)), 0)
    for x in (5, 5.75):
        send_tf(sensor, 0, "odom", "base", (x, 0, 0))
    assert sensor.values == [expected]
    send_tf(sensor, 1, "odom", "base", (5.75, 0, 0))
    assert bool(sensor.get_fault(1)) != is_latched


def test_latched_value_is_unusable_until_it_arrives_and_then_never_stale():
    sensor = create_sensor(topic="/t", type="std_msgs/msg/Float64", fields=["data"], latched=True)
    assert "nothing has arrived" in sensor.get_fault(0)
    sensor.receive(Float64(data=2.0), 0)
    assert (sensor.values, sensor.get_fault(1e9)) == ([2], "")


@pytest.mark.parametrize("angle", [math.pi - 1e-6, -math.pi + 1e-6, 5 * math.pi])
def test_angles_have_no_step_where_they_wrap_around(angle):
    fields = ["pose.pose.orientation.yaw", "pose.pose.position.x"]
    odometry, message = (
        create_sensor(topic="/t", type="nav_msgs/msg/Odometry", fields=fields),
        Odometry(),
    )
    odometry.require_fields(message)
    orientation = message.pose.pose.orientation
    _, _, orientation.z, orientation.w = create_yaw_quaternion(angle)
    odometry.receive(message, 0)
    assert odometry.values == pytest.approx([-1, 0, 0], abs=1e-5)
    settings = {"joints": ["a", "b"], "continuous": ["a"], "fields": ["position", "velocity"]}
    joints = create_sensor(topic="/t", type="sensor_msgs/msg/JointState", **settings)
    joints.receive(JointState(name=["b"], position=[7.0], velocity=[8.0]), 0)
    assert joints.get_fault(0).endswith("finite the position of a, the velocity of a")
    joints.receive(JointState(name=["a"], position=[angle], velocity=[9.0]), 0)
    assert joints.values == pytest.approx([-1, 0, 7, 9, 8], abs=1e-5)


def test_model_for_another_frame_is_refused():
    spec = create_config_spec(loader.load_config("goal-base"))
    other = loader.load_config("goal-base", {"robot.observations.goal.relative_to": "odom"})
    with pytest.raises(DaggerError, match="a pose in odom, and the robot's is a pose in base_link"):
        spec.require_compatible(create_config_spec(other), source_name="the model")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"frame": "tool"}, "give `relative_to`"),
        ({"frame": "base", "relative_to": "/base"}, "are both base"),
        (GOAL | {"fields": ["pose.position.x"]}, "the fields are x, y, z"),
        (GOAL | {"type": "sensor_msgs/msg/Imu"}, "one of the types PoseStamped"),
        (GOAL | {"type": "geometry_msgs/msg/PointStamped", "fields": ["yaw"]}, "has no `yaw`"),
        (GOAL | {"relative_to": "", "continuous": ["theta"]}, "names theta"),
    ],
)
def test_invalid_observation_names_its_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        ObservationConfig(**settings)
