"""Command messages: encoding, holds, and reading another controller's as labels."""

import numpy as np
import pytest
from builtin_interfaces.msg import Duration, Time
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from dagger_ros.config.action import TRAJECTORY, ActionConfig
from dagger_ros.core.errors import DaggerError
from dagger_ros.ros import fields, graph
from dagger_ros.ros.commands import CommandCodec
from dagger_ros.ros.outputs import create_outputs
from servo_robot import RATE, create_config

TWIST = {"topic": "t", "type": "geometry_msgs/msg/TwistStamped", "low": -1, "high": 1}


def create_output(mode, **action):
    """Return an output whose joints are at zero."""
    (output,) = create_outputs(create_config(mode, **action).robot, RATE)
    if output.state:
        output.state.receive(JointState(name=["a", "b"], position=[0.0, 0.0]), 0)
    return output


@pytest.mark.parametrize(
    ("mode", "action"),
    [
        ("position", {}),
        ("velocity", {}),
        ("relative", {"type": TRAJECTORY}),
        ("joint_state", {}),
        ("velocity", {"type": "sensor_msgs/msg/JointState"}),
        ("position", {"type": "geometry_msgs/msg/Vector3", "fields": ["z", "x"]}),
        ("velocity", TWIST | {"joints": [], "fields": ["twist.linear.y", "twist.angular.z"]}),
    ],
)
def test_encoded_command_round_trips(mode, action):
    output = create_output(mode, **action)
    message = CommandCodec("c", output.config, RATE).encode(np.array([0.25, -0.5]), Time(sec=3))
    assert output.receive_command(message, 0)
    assert output.get_label(0, timeout=1) == [0.25, -0.5]


@pytest.mark.parametrize(
    ("type_name", "field", "velocity", "other"),
    [
        ("geometry_msgs/msg/TwistStamped", "twist.angular.z", "twist.linear.x", "header.frame_id"),
        ("geometry_msgs/msg/Vector3Stamped", "vector.z", "vector.x", "header.frame_id"),
        ("std_msgs/msg/Float32MultiArray", "data[0]", "data[1]", "layout.data_offset"),
    ],
)
def test_hold_zeroes_constant_velocities_only(type_name, field, velocity, other):
    constants = {velocity: 0.25, other: "7" if "frame" in other else 7}
    settings = {"type": type_name, "fields": [field], "constants": constants, "control": "velocity"}
    codec = CommandCodec("c", ActionConfig(**TWIST | settings), RATE)
    hold = codec.encode(np.zeros(1), Time(), is_hold=True)
    assert fields.get_field(hold, velocity) == 0
    assert fields.get_field(hold, other) == constants[other]
    assert fields.get_field(codec.encode(np.zeros(1), Time()), velocity) == 0.25


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (
            "{topic: /goal, type: geometry_msgs/msg/PoseStamped, fields: [pose.position.x], "
            "control: velocity, low: -1, high: 1}",
            "hold would send the robot to the origin",
        ),
        (
            "{topic: /goal, type: geometry_msgs/msg/Point, fields: [x], "
            "control: velocity, low: -1, high: 1}",
            "hold would send the robot to the origin",
        ),
        (
            "{topic: cmd_vel, type: geometry_msgs/msg/Twist, fields: [linear.y], low: -1, high: 1}",
            "'base' and 'extra' both command",
        ),
        (
            "{topic: /belt, type: geometry_msgs/msg/Twist, fields: [linear.y], switch: [0, 1]}",
            "is a velocity",
        ),
    ],
)
def test_action_that_cannot_be_held_is_refused(tmp_path, action, message):
    with pytest.raises(DaggerError, match=message):
        graph.describe_graph("turtlebot", tmp_path, [f"robot.actions.extra={action}"])


@pytest.mark.parametrize("key", ["observations.goal.topic", "observations.goal.tf_topic", "estop"])
def test_invalid_topic_name_is_refused(tmp_path, key):
    with pytest.raises(DaggerError, match=f"robot.{key} is '/a b': expected a ROS name"):
        graph.describe_graph("goal-base", tmp_path, [f"robot.{key}=/a b"])


def test_deployment_refuses_a_run_directory(tmp_path):
    with pytest.raises(DaggerError, match="records nothing"):
        graph.describe_graph("turtlebot", tmp_path, ["model=model.onnx"])


@pytest.mark.parametrize("clock", ["joint states", "receiver", "unstamped"])
def test_trajectory_is_sampled_one_command_lead_ahead(clock):
    """The points run from 0.1 s ago to 0.1 s ahead, at 0.3 rad/s, as MoveIt Servo sends them."""
    output, trajectory = create_output("relative", type=TRAJECTORY), JointTrajectory()
    start = 0.0 if clock == "unstamped" else -0.1
    trajectory.joint_names = ["b", "a"]
    trajectory.points = [
        JointTrajectoryPoint(
            positions=[0.0, 0.3 * (start + index / 20)],
            time_from_start=Duration(nanosec=index * 50_000_000),
        )
        for index in range(5)
    ]
    if clock != "unstamped":
        trajectory.header.stamp = Time(sec=499, nanosec=900_000_000)
    if clock == "joint states":
        state = JointState(name=["a", "b"], position=[0.0, 0.0])
        state.header.stamp.sec = 500
        output.state.receive(state, 0)
    output.receive_command(trajectory, 0, ros_time=500 if clock == "receiver" else 1e9)
    assert output.get_label(0, timeout=1) == pytest.approx([0.3 * 1.5 / RATE, 0])
