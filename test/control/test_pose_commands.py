"""Pose targets and continuous grippers in the command filter, checked against SciPy's rotations."""

import numpy as np
import pytest
from builtin_interfaces.msg import Time
from scipy.spatial.transform import Rotation, Slerp

from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.control.action_adapters import create_adapter
from dagger_ros.control.homing import Homing
from dagger_ros.core.errors import DaggerError
from dagger_ros.ros.commands import CommandCodec
from dagger_ros.ros.outputs import create_outputs
from servo_robot import RATE, ServoRobot, create_config

POSE_MODES = ("absolute_pose", "relative_pose")


def create_robot(mode, positions=(0,) * 6, **action):
    return ServoRobot(create_config(mode, **action), positions, gain=1.0)


def get_published(robot):
    return np.array([values for _, values in robot.published])


def get_quaternion(message):
    return [getattr(message.pose.orientation, axis) for axis in "xyzw"]


@pytest.mark.parametrize("mode", POSE_MODES)
@pytest.mark.parametrize("seed", range(3))
def test_message_has_the_rotation_and_either_sign_gives_the_same_label(mode, seed):
    random = np.random.default_rng(seed)
    reference = Rotation.random(rng=random)
    config = create_config(mode, orientation=(3 * reference.as_quat()).tolist())
    (output,) = create_outputs(config.robot, RATE)
    codec = CommandCodec("arm", output.config, RATE)
    measured, target = random.uniform(-1.5, 1.5, (2, 6))
    output.state.receive(codec.encode(measured, Time()), 0)
    message = codec.encode(target, Time(sec=3))
    rotation = Rotation.from_rotvec(target[3:]) * reference
    assert Rotation.from_quat(get_quaternion(message)).approx_equal(rotation)
    assert (message.header.frame_id, message.header.stamp.sec) == ("base", 3)
    expected = target.copy()
    if mode == "relative_pose":
        start = Rotation.from_rotvec(measured[3:]) * reference
        expected = [*(target - measured)[:3], *(rotation * start.inv()).as_rotvec()]
    for _ in range(2):
        assert output.receive_command(message, 0)
        assert output.get_label(0, timeout=1) == pytest.approx(expected)
        for axis, value in zip("xyzw", get_quaternion(message), strict=True):
            setattr(message.pose.orientation, axis, -value)


def test_blend_of_two_orientations_is_their_slerp():
    adapter = create_adapter(create_config("absolute_pose").robot.actions["arm"], RATE)
    start, end = np.array([0, 0, 0, 0.9, 0, 0]), np.array([1, 0, 0, 0, 0.9, 0.1])
    blended = adapter.blend(start, end, 0.25)
    slerp = Slerp([0, 1], Rotation.from_rotvec([start[3:], end[3:]]))
    assert blended == pytest.approx([0.25, 0, 0, *slerp(0.25).as_rotvec()])


def test_opposite_target_is_reached_within_max_angle_and_without_a_sign_flip():
    robot = create_robot("absolute_pose", [0, 0, 0, 0, 0.1, 2.9], max_angle=3.0)
    robot.move([0, 0, 0, 0.1, 0, -2.9], tick_count=70)
    targets = get_published(robot)
    assert targets[-1] == pytest.approx([0, 0, 0, 0.1, 0, -2.9])
    assert np.linalg.norm(targets[:, 3:], axis=1).max() <= 3
    codec = CommandCodec("arm", robot.action, RATE)
    quaternions = np.array([get_quaternion(codec.encode(target, Time())) for target in targets])
    assert np.linalg.norm(np.diff(quaternions, axis=0), axis=1).max() <= 0.05


@pytest.mark.parametrize("mode", POSE_MODES)
def test_stick_rotates_about_a_fixed_axis_and_stops_at_the_limits(mode):
    robot = create_robot(mode, [0.9, 0, 0, 0.8, 0, 0])
    robot.move(stick=[1, 0, 0, 0, 0, 1], tick_count=3)
    first, last = Rotation.from_rotvec([[0.8, 0, 0], get_published(robot)[-1, 3:]])
    rotation = (last * first.inv()).as_rotvec()
    assert rotation[:2] == pytest.approx([0, 0], abs=1e-9)
    assert rotation[2] > 0.2
    robot.move(stick=[1, 0, 0, 0, 0, 1], tick_count=40)
    assert robot.positions[0] == 1
    assert np.linalg.norm(robot.positions[3:]) == pytest.approx(1)
    assert not robot.get_fault()


@pytest.mark.parametrize("mode", POSE_MODES)
def test_lagging_tool_is_homed(mode):
    home = [0.5, -0.2, 0.1, -0.6, 0.7, 0.2]
    config = create_config(mode, {"robot.home": {"arm": home}})
    robot = ServoRobot(config, [0, 0.3, 0.1, 0.7, 0, -0.7], droop=-0.004, gain=0.3)
    for action in Homing(config, robot.command_filter).iterate_actions():
        assert robot.move(action).driver == "policy"
    assert get_published(robot)[-1] == pytest.approx(home, abs=1e-5)


def test_blocked_tool_bounds_its_target_and_faults():
    robot = create_robot("absolute_pose")
    robot.gain = 0
    robot.move([1, 0, 0, 0, 0, 1], tick_count=RATE)
    assert get_published(robot)[:, 0].max() <= 0.35 + 1e-9
    assert "is not following its target" in robot.get_fault()


@pytest.mark.parametrize("source", ["action", "stick"])
def test_max_grip_error_bounds_the_squeeze_and_a_hold_keeps_it(source):
    config = create_config("position", joints=["gripper"], max_grip_error=0.12)
    robot = ServoRobot(config, [0.5], gain=0)
    robot.move(**{source: [-1]}, tick_count=2 * RATE)
    robot.hold()
    assert get_published(robot).min() == get_published(robot)[-1] == pytest.approx(0.38)
    assert not robot.get_fault()


def test_spec_differs_by_frame_and_orientation_but_not_by_sign():
    spec = create_config_spec(create_config("absolute_pose"))
    assert create_config_spec(create_config("absolute_pose", orientation=[-2, 0, 0, 0])) == spec
    for change in ({"orientation": [0, 1, 0, 0]}, {"relative_to": "map"}):
        other = create_config_spec(create_config("absolute_pose", **change))
        with pytest.raises(DaggerError, match=r"orientation|frame is map"):
            spec.require_compatible(other, source_name="the model")


@pytest.mark.parametrize(
    ("mode", "change", "message"),
    [
        ("absolute_pose", {"control": "velocity"}, "a pose takes control position or relative"),
        ("absolute_pose", {"orientation": [0, 0, 0, 0]}, "`orientation` is zero"),
        ("absolute_pose", {"max_angle": 0}, "a pose needs `max_angle`"),
        ("absolute_pose", {"max_angle": 3.2}, "less than or equal to 3"),
        ("absolute_pose", {"low": -1}, r"expected \[x, y, z\]"),
        ("absolute_pose", {"state": "/joint_states"}, "give the measured pose"),
        ("relative_pose", {"high": [1, 1, 1]}, r"expected \[linear, angular\]"),
        ("relative_pose", {"position_low": []}, "give `position_low`"),
        ("position", {"relative_to": "base"}, "is for a geometry_msgs/msg/PoseStamped"),
        ("position", {"max_effort": 5}, "use `max_grip_error`"),
        ("position", {"max_grip_error": 0.1}, "a joint in `grippers`"),
        ("position", {"low": None}, "'robot.actions.arm.low' is blank"),
        ("switch", {"repeat_hold": True}, "has no hold"),
        ("joint_state", {"topic": "joint_states"}, "commands need their own"),
        ("joint_jog", {"control": "position"}, "takes control velocity"),
        ("gripper", {"max_effort": 0}, "give `max_effort`"),
        ("gripper", {"joints": ["a", "b"]}, "takes one joint"),
    ],
)
def test_invalid_binding_names_its_cause(mode, change, message):
    with pytest.raises(DaggerError, match=message):
        create_config(mode, **change)
