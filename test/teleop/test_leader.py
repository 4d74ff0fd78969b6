"""Leader arms, from their messages to the follower's commands."""

from types import SimpleNamespace

import numpy as np
import pytest
from leader_session import ARMS, MAX_STEP, RATE, LeaderSession, create_config

from dagger_ros.config import loader
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.core.errors import DaggerError
from dagger_ros.ros import codecs
from dagger_ros.teleop.console import create_console_axes
from dagger_ros.teleop.interface import TickContext
from dagger_ros.teleop.leader import LeaderReader
from dagger_ros.teleop.leader_statistics import LeaderStatistics
from dagger_ros.teleop.mapping import get_controls
from dagger_ros.teleop.mirror import LeaderMirror

POSE = [0.2, -0.3, 0.4, 0.3]


def create_session(arm="position", gripper="position", model=1, **leader):
    return LeaderSession(create_config(arm, gripper, {"expert.leader": leader}), model).arm()


def create_reader(gripper_mode="position", **leader):
    config = create_config(gripper=gripper_mode, settings={"expert.leader": leader})
    return LeaderReader(config, create_config_spec(config).action)


def create_joint_state(**positions):
    return SimpleNamespace(name=list(positions), position=list(positions.values()))


@pytest.mark.parametrize(
    ("arm", "gripper", "fade", "takeover_count"),
    [("position", "position", 0.0, 1000), ("relative", "switch", 0.5, 300)],
)
def test_takeovers_at_random_poses_never_jump(arm, gripper, fade, takeover_count):
    random = np.random.default_rng(0)
    session = create_session(arm, gripper, fade=fade)
    robot = session.robot
    for _ in range(takeover_count):
        scale = 1.5 if arm == "position" else MAX_STEP
        session.run_policy(random.uniform(-scale, scale, 4), random.integers(1, 4))
        targets = robot.targets.copy()
        pose = dict(zip(session.leader, [*random.uniform(-3, 3, 3), random.random()], strict=True))
        session.take_over(**pose)
        assert session.transport.steps[-1].driver == "expert"
        session.leader = {name: value + random.uniform(-4e-4, 4e-4) for name, value in pose.items()}
        session.run_ticks()
        assert (robot.targets == targets).all()
        session.move_leader(2, a=random.uniform(-0.6, 0.6), finger=random.uniform(-0.5, 0.5))
        assert (robot.targets[1:3] == targets[1:3]).all()
    assert session.status.state == "armed"
    steps = np.abs(np.diff(robot.commands, axis=0))
    assert steps[:, : 4 if gripper == "position" else 3].max() == pytest.approx(MAX_STEP)


@pytest.mark.parametrize("arm", ARMS)
def test_follower_moves_by_the_leaders_motion_since_the_press(arm):
    session = create_session(arm)
    session.run_policy(POSE if arm == "position" else [0.02] * 4, 10)
    start = session.robot.targets.copy()
    session.take_over(a=-1.5, b=1.5)
    session.run_ticks(3)
    assert [step.label for step in session.transport.steps[-4:]] == [None] * 4
    session.move_leader(a=0.6, b=-0.4)
    assert session.robot.targets - start == pytest.approx([0.6, -0.4, 0, 0])
    assert session.transport.steps[-1].label == session.transport.steps[-1].action


def test_motion_between_the_press_and_the_next_tick_counts():
    session = create_session()
    session.run_policy(POSE)
    session.publish("/joy", axes=[], buttons=[1, 0])
    session.take_over(a=0.55)
    session.run_ticks()
    assert session.robot.targets[0] == pytest.approx(POSE[0] + 0.05)


def test_release_between_two_ticks_sets_a_new_offset():
    session = create_session()
    session.run_policy(POSE)
    session.take_over()
    session.publish("/joy", axes=[], buttons=[0, 0])
    session.take_over(a=-1.5)
    session.run_ticks(5)
    assert session.transport.steps[-1].driver == "expert"
    assert session.robot.targets == pytest.approx(POSE)


def test_still_leader_publishes_nothing_to_a_drooping_arm():
    session = create_session(model=0)
    session.take_over(a=-1.0)
    session.run_ticks(10)
    assert session.transport.steps
    assert not session.robot.commands


def test_offset_fades_with_motion_but_not_with_time_or_tremor():
    session = create_session(fade=0.25)
    session.run_policy(POSE)
    session.take_over(a=0.0)
    for tremor in [0.02, -0.02] * 50:
        session.move_leader(1, a=tremor)
    assert session.robot.targets[0] == pytest.approx(POSE[0])
    session.move_leader(a=0.44)
    assert session.robot.targets[0] == pytest.approx(0.44 + POSE[0] - 0.25 * 0.4)
    session.move_leader(a=0.56)
    assert session.robot.targets[0] == pytest.approx(1.0)


@pytest.mark.parametrize(("start", "expected"), [(0.45, 1.0), (0.0, 1.49)])
def test_demonstration_is_absolute_only_from_a_shared_pose(start, expected):
    session = create_session(model=0)
    session.take_over(a=start)
    session.run_ticks()
    session.move_leader(a=1 - start)
    assert session.robot.targets[0] == pytest.approx(expected)


@pytest.mark.parametrize("grip", [0.0, 0.3])
def test_gripper_keeps_its_grip_until_the_leader_crosses_it(grip):
    session = create_session()
    session.run_policy([0, 0, 0, grip])
    session.take_over(finger=0.8)
    session.move_leader(finger=0.2)
    session.move_leader(finger=grip + 0.06 - 1)
    assert {command[3] for command in session.robot.commands[-40:]} == {grip}
    session.move_leader(finger=-0.06)
    session.move_leader(finger=0.9 - grip)
    assert session.robot.targets[3] == pytest.approx(0.9)


@pytest.mark.parametrize("start", [0.5, 1.0])
def test_closed_switch_opens_only_after_the_leader_has_closed(start):
    session = create_session(gripper="switch")
    session.run_policy([0, 0, 0, -1])
    session.take_over(finger=start)
    states = []
    for position in (1.0, 0.1, 0.6, 0.9, 0.4, 0.0):
        session.move_leader(3, finger=position - session.leader["finger"])
        states.append(session.robot.targets[3])
    assert states == [0, 0, 0, 1, 1, 0]


@pytest.mark.parametrize(
    ("leader", "reason"),
    [
        ({}, "the leader is silent"),
        ({"a": 0.5, "b": 1.5, "c": 0.5, "finger": 0.5}, "b jumped from 0.5 to 1.5"),
        (
            {"a": 0.5, "b": np.nan, "c": 0.5, "finger": 0.5},
            "b on /leader/joint_states is not finite",
        ),
        ({"a": 0.5, "c": 0.5, "finger": 0.5}, "no joint b on /leader/joint_states, which has a, c"),
    ],
)
def test_unusable_leader_holds_until_armed_again(leader, reason):
    session = create_session()
    session.run_policy(POSE)
    session.take_over()
    session.leader = leader
    session.run_ticks(8)
    assert session.status.state == "disarmed"
    assert reason in session.status.reason
    with pytest.raises(DaggerError, match=reason):
        session.scheduler.execute_command("arm", is_from_button=True)
    session.leader = {"a": -1, "b": -1, "c": -1, "finger": 1}
    session.run_ticks(2 * RATE)
    session.arm().run_ticks(5)
    assert session.transport.steps[-1].driver == "expert"
    assert session.robot.targets == pytest.approx(POSE)


def test_names_signs_scales_and_a_gripper_topic_map_a_trajectory():
    reader = create_reader(
        "switch",
        type="trajectory_msgs/msg/JointTrajectory",
        joints={"a": "-x", "b": {"name": "y", "scale": 2, "offset": 1}, "c": {"range": [10, 0]}},
        gripper={"topic": "fraction"},
    )
    point = SimpleNamespace(positions=[2.5, 0.2, 0.1])
    trajectory = SimpleNamespace(joint_names=["c", "y", "x"], points=[point])
    reader.receive("/leader/joint_states", trajectory, 0.0)
    assert "no position on /fraction" in reader.get_fault(0.0)
    reader.receive("/fraction", SimpleNamespace(data=0.75), 0.0)
    assert reader.get_positions(0.1) == pytest.approx([-0.1, 1.4, 1.0, 0.75])


def test_two_leaders_with_the_same_joint_names_drive_one_robot():
    arms = {
        "left": {"actions": ["arm", "gripper"]},
        "right": {"topic": "/right", "actions": ["right"]},
    }
    right_arm = ARMS["relative"] | {"topic": "/right/commands", "state": "/right/states"}
    config = create_config(settings={"expert.leader.arms": arms, "robot.actions.right": right_arm})
    session = LeaderSession(config)
    session.extra_messages["/right"] = {"name": ["a", "b", "c"], "position": [1.0, 1.0, 1.0]}
    session.run_ticks()
    session.arm().run_policy([*POSE, 0.01, 0.01, 0.01], 10)
    start = session.robot.targets.copy()
    session.take_over()
    session.extra_messages["/right"]["position"][1] += 0.08
    session.move_leader(a=0.3)
    assert session.robot.targets - start == pytest.approx([0.3, 0, 0, 0, 0, 0.08, 0])
    session.extra_messages.clear()
    session.run_ticks(8)
    assert "no position on /right" in session.status.reason


def test_mirror_is_rate_limited_and_does_not_fight_a_hand():
    mirror_settings = {"topic": "/m", "torque": "/t", "joints": ["x", "b"]}
    reader = create_reader(joints={"a": "-x"}, mirror=mirror_settings)
    mirror = LeaderMirror(reader.joints[0].arm.mirror, reader.joints, RATE)
    follower, leader = np.array([1.0, np.nan, 0, 0]), np.array([0.0, 0.3, 0, 0])
    held_commands = [mirror.compute_command(follower, leader)[0] for _ in range(4)]
    assert held_commands == pytest.approx([-0.1, -0.2, -0.25, -0.25])
    for _ in range(10):
        command = mirror.compute_command(follower, leader)
        leader[0] = -command[0]
    assert command == pytest.approx([-1, 0.3])
    mirror.release()
    assert not mirror.is_powered


def test_gamepad_and_console_keep_only_the_values_without_a_leader():
    settings = {"expert.leader.actions": ["arm"], "expert.joystick.axes": ["right_y"]}
    config = create_config(settings=settings)
    axes = create_console_axes(config, create_config_spec(config).action)
    assert [get_controls(axis) for axis in axes] == [[], [], [], ["right_y"]]


def test_positions_survive_the_experts_reply():
    session = create_session()
    sent = session.devices.read_input(TickContext(None, session.robot.now))
    vector = codecs.encode_operator_input(sent)
    assert (codecs.decode_operator_input(vector, 4).positions == sent.positions).all()
    vector[-1] = np.inf
    assert codecs.decode_operator_input(vector, 4) is None


def test_doctor_reports_degrees_still_joints_and_gaps():
    config = create_config()
    statistics = LeaderStatistics(config, create_config_spec(config).action)
    for now, angle in ((0.0, 0.0), (0.1, 0.2), (1.0, 0.4)):
        message = create_joint_state(a=angle, b=45 + angle, c=0, finger=angle)
        statistics.receive("/leader/joint_states", message, now)
    gap, degrees, still = statistics.find_problems(1.0)
    assert "the leader is silent" in gap
    assert "b on /leader/joint_states maps to 45 to 45.4" in degrees
    assert "never moved c." in still


@pytest.mark.parametrize(
    ("leader", "message"),
    [
        ({"joints": {"x": "a"}}, "names 'x'; its keys are the follower's joints: a, b, c, finger"),
        ({"topic": "/leader/joint states"}, "expected a ROS name"),
        ({"actions": ["base"]}, "names 'base'; a leader can drive arm, gripper"),
        ({"joints": {"a": {"range": [1, 1]}}}, "two different readings"),
        ({"joints": {"a": {"range": [0, 1], "sign": -1}}}, "either `range`"),
        ({"actions": ["arm"], "gripper": {"topic": "/g"}}, "drives no gripper"),
        ({"topic": "/x", "arms": {"left": {}}}, "give `topic` for each arm"),
        ({"arms": {"l": {"actions": ["arm"]}, "r": {"joints": {"a": "a"}}}}, "the same joints"),
        ({"mirror": {"topic": "/m", "torque": "/t", "joints": ["z"]}}, "mirror.joints names 'z'"),
    ],
)
def test_invalid_leader_settings_name_the_cause(leader, message):
    with pytest.raises(DaggerError, match=message):
        create_config(settings={"expert.leader": leader})


def test_leader_alone_uses_the_console_and_survives_storage(tmp_path):
    values = create_config().model_dump(exclude_unset=True) | {"expert": {"leader": {"fade": 0.1}}}
    config = loader.apply_overrides(values, {"expert": "joystick"})
    assert (config.leader.fade, config.joystick.topic) == (0.1, "")
    (tmp_path / "stored.yaml").write_bytes(loader.dump_config(config))
    assert loader.load_settings(tmp_path / "stored.yaml") == config
