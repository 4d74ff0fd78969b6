"""Homing, the reset of the scene, the success topic and unattended episodes."""

import numpy as np
import pytest
from leader_session import ARMS, GRIPPERS, RATE, LeaderSession, create_config

from dagger_ros.control.success_signal import SuccessSignal
from dagger_ros.core.errors import DaggerError

HOME = {"arm": [-0.5, 1.0, 0.5], "gripper": [1.0]}
HOME_TARGETS = [*HOME["arm"], *HOME["gripper"]]
# `home_speed` times the range, in one tick.
HOME_STEP = 0.125 * 4 / RATE


def create_session(arm="position", gripper="position", **robot):
    return LeaderSession(create_config(arm, gripper, {"robot": {"home": HOME} | robot}))


def run_until(session, reason):
    for _ in range(30 * RATE):
        if reason in session.status.reason:
            return
        session.run_ticks()
    pytest.fail(f"expected {reason!r}; got {session.status}")


def assert_no_motion(session):
    targets = session.robot.targets.copy()
    session.run_ticks(3 * RATE)
    assert (session.robot.targets == targets).all()


@pytest.mark.parametrize("arm", ARMS)
@pytest.mark.parametrize("gripper", GRIPPERS)
def test_home_moves_slowly_along_a_line_and_records_nothing(arm, gripper):
    session = create_session(arm, gripper, reset_service="/reset")
    session.robot.droop = -0.03
    assert_no_motion(session)
    session.scheduler.execute_command("home")
    run_until(session, "ready")
    commands = np.array(session.robot.commands)
    assert commands[-1] == pytest.approx(HOME_TARGETS)
    assert np.abs(np.diff(commands[:, :3], axis=0)).max() == pytest.approx(HOME_STEP)
    assert np.corrcoef(commands[:, 0], commands[:, 1])[0, 1] == pytest.approx(-1)
    assert_no_motion(session)
    assert not session.transport.steps
    assert session.robot.reset_count == 0


@pytest.mark.parametrize(
    "limits",
    [
        {"control": "position", "low": [-1] * 3, "high": [1] * 3, "max_change": [0.5, 1]},
        {"control": "relative", "low": [-0.05] * 2, "high": [0.05] * 2}
        | {"position_low": [-1] * 3, "position_high": [1] * 3},
    ],
)
def test_home_reaches_a_pose_and_holds_the_other_actions(limits):
    pose = {"topic": "/target", "type": "geometry_msgs/msg/PoseStamped", "frame": "tool"}
    pose |= {"relative_to": "base", "orientation": [0, 0, 0, 1], "max_angle": 1.5}
    home = [0.3, 0.0, 0.6, 0.0, -0.4, 0.2]
    robot = {"actions": {"hand": pose | limits}, "home": {"hand": home}}
    session = LeaderSession(create_config(settings={"robot": robot}))
    session.scheduler.execute_command("home")
    run_until(session, "ready")
    assert session.robot.targets == pytest.approx([0.5] * 4 + home, abs=1e-5)


def test_episode_end_moves_nothing_unless_unattended():
    session = create_session(reset_service="/reset").arm()
    session.run_policy([0, 0, 0, 0], 5)
    with pytest.raises(DaggerError, match="end this one first"):
        session.scheduler.execute_command("home")
    session.scheduler.execute_command("success")
    assert_no_motion(session)
    session.scheduler.execute_command("reset")
    session.run_ticks()
    with pytest.raises(DaggerError, match="not armed: moving to the home pose"):
        session.arm()
    run_until(session, "ready")
    assert session.robot.reset_count == 1
    assert_no_motion(session)


def test_home_after_a_stop_ends_the_episode():
    session = create_session().arm()
    session.run_policy([0, 0, 0, 0], 5)
    session.scheduler.execute_command("disarm")
    session.scheduler.execute_command("home")
    run_until(session, "ready")
    assert session.transport.steps[-1].ending == "cut"
    assert session.robot.targets == pytest.approx(HOME_TARGETS)


@pytest.mark.parametrize("unattended", [False, True])
@pytest.mark.parametrize("cause", ["takeover", "fault", "disarm", "silent leader", "blocked"])
def test_interrupted_homing_never_resumes(cause, unattended):
    session = create_session(unattended=unattended)
    session.scheduler.execute_command("arm" if unattended else "home")
    session.run_ticks(5)
    targets, leader = session.robot.targets.copy(), session.leader
    session.is_pressed = cause == "takeover"
    session.robot.fault = "the e-stop is pressed" if cause == "fault" else ""
    session.robot.gain *= cause != "blocked"
    if cause == "disarm":
        session.scheduler.execute_command("disarm")
    if cause == "silent leader":
        session.leader = {}
    session.run_ticks(RATE)
    if cause in ("takeover", "fault", "disarm"):
        assert (session.robot.targets == targets).all()
    session.is_pressed, session.robot.fault, session.leader = False, "", leader
    assert_no_motion(session)
    assert session.status.state == ("resetting" if cause == "takeover" else "disarmed")
    assert session.robot.targets[0] > HOME["arm"][0] / 2


def test_home_is_refused_on_a_fault_a_takeover_or_without_a_pose():
    session = create_session()
    session.robot.fault = "the e-stop is pressed"
    with pytest.raises(DaggerError, match="e-stop"):
        session.scheduler.execute_command("home")
    session.robot.fault = ""
    session.take_over()
    with pytest.raises(DaggerError, match="taken over"):
        session.scheduler.execute_command("home")
    with pytest.raises(DaggerError, match=r"set robot\.home"):
        create_session(home={}).scheduler.execute_command("home")


def test_unattended_episodes_start_from_home_once_the_operator_has_released():
    session = create_session(unattended=True, reset_service="/reset")
    assert_no_motion(session)
    session.arm()
    for episode in range(2):
        run_until(session, "settle")
        assert session.robot.targets == pytest.approx(HOME_TARGETS)
        assert session.robot.reset_count == episode + 1
        session.run_ticks(RATE)
        assert session.transport.steps[-1].driver == "policy"
        session.take_over()
        session.scheduler.execute_command("success")
        assert_no_motion(session)
        session.is_pressed = False


@pytest.mark.parametrize(
    ("result", "reason"), [(False, "has not responded for 1 s"), (DaggerError("jammed"), "jammed")]
)
def test_failed_scene_reset_disarms(result, reason):
    session = create_session(unattended=True, reset_service="/reset", reset_timeout=1)
    session.robot.reset_result = result
    run_until(session.arm(), reason)
    assert session.status.state == "disarmed"
    assert not session.transport.steps


def test_success_left_over_from_the_previous_episode_is_ignored():
    signal = SuccessSignal()
    results = []
    for now, event in enumerate(["begin", True, True, "begin", True, False, True, "begin", True]):
        if event == "begin":
            signal.begin_episode()
        else:
            signal.record_message(event, now)
            results.append(signal.pop_success())
    assert results == [True, False, False, False, True, True]


@pytest.mark.parametrize(
    ("home", "message"),
    [
        ({"leg": [0]}, "names 'leg'; the actions are arm, gripper"),
        ({"arm": [0, 0]}, "has 2 numbers; expected one for each of a, b, c"),
        ({"arm": [0, 90, 0]}, "puts b at 90, outside its limits of -2 to 2"),
        ({"gripper": 0.5}, "expected a value of `switch`"),
    ],
)
def test_invalid_home_pose_names_the_cause(home, message):
    with pytest.raises(DaggerError, match=message):
        create_config(gripper="switch", settings={"robot.home": home})
