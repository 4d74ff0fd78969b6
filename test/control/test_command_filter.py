"""Holds, limits and joint faults, against simulated servos."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dagger_ros.control.shared_control import SharedControl
from dagger_ros.core.step import OperatorInput, Proposal
from servo_robot import RATE, ServoRobot, create_config

POSITIONAL = pytest.mark.parametrize("mode", ["position", "relative"])
WIDE = {
    "position": {"low": -2, "high": 2},
    "relative": {"position_low": -2, "position_high": 2},
    "velocity": {},
}


def get_targets(robot):
    return np.array([values for _, values in robot.published])


@pytest.mark.parametrize("mode", WIDE)
def test_false_zero_reading_holds_without_moving_the_target(mode):
    robot = ServoRobot(create_config(mode, **WIDE[mode]), positions=(1.7, 0.0))
    last = robot.move(stick=[0.1, 0], tick_count=3).values[0]
    robot.reading = [0.0, 0.0]
    robot.advance()
    command = robot.move(stick=[0.1, 0])
    assert command.driver == "hold"
    assert command.values[0].tolist() == ([0, 0] if mode == "velocity" else last.tolist())
    robot.advance(10 * RATE)
    assert "position of a jumped from 1.7" in robot.get_fault()
    robot.reading = None
    robot.advance(3 * RATE)
    assert not robot.get_fault()


@POSITIONAL
def test_alternating_readings_are_a_fault_before_the_first_command(mode):
    robot = ServoRobot(create_config(mode), positions=(0.9, 0.9))
    for reading in ([0.0, 0.0], None):
        assert not robot.get_fault()
        robot.reading = reading
        robot.advance()
    assert "second publisher on /joint_states" in robot.get_fault()


@POSITIONAL
def test_joint_outside_its_limits_stays_until_jogged_inside(mode):
    robot = ServoRobot(create_config(mode), positions=(2.0, 0.0))
    for stick in ([0, 0], [1, 0], [0, 1]):
        robot.move(stick=stick, tick_count=10)
        assert robot.positions[0] == 2
    robot.move(stick=[-1, 0], tick_count=100)
    assert robot.positions[0] < 1
    assert np.abs(np.diff(get_targets(robot), axis=0)).max() <= 1 / RATE + 1e-9


@POSITIONAL
@pytest.mark.parametrize("has_moved", [False, True])
def test_repeated_holds_never_move_a_drooping_joint(mode, has_moved):
    robot = ServoRobot(create_config(mode), droop=-0.01)
    if has_moved:
        robot.move(stick=[1, -1], tick_count=5)
    robot.settle()
    settled = robot.positions
    for _ in range(10):
        robot.move(stick=[0, 0], tick_count=3)
        robot.settle()
    assert robot.positions == pytest.approx(settled, abs=1e-6)


@pytest.mark.parametrize(
    "action",
    [
        {"joints": ["left_finger"]},
        {"joints": ["j7"], "topic": "/gripper_controller/commands"},
        {"joints": ["j7"], "grippers": ["j7"]},
    ],
)
def test_stalled_gripper_keeps_its_grip_without_a_fault(action):
    robot = ServoRobot(create_config("position", **action), positions=(0.35,), gain=0)
    assert robot.move([0.1], tick_count=3 * RATE).driver == "policy"
    robot.settle()
    robot.move(stick=[0])
    assert get_targets(robot)[10:] == pytest.approx(0.1)


@pytest.mark.parametrize("step", [0, 1e-4, -1e-4])
def test_drooping_joint_moves_no_further_than_the_policy_asks(step):
    robot = ServoRobot(create_config("relative"), droop=-0.005)
    robot.move([0.01, step], tick_count=2)
    start = robot.target[1]
    assert robot.move([0.01, step], tick_count=76).driver == "policy"
    assert min(76 * step, 0) - 1e-9 <= robot.target[1] - start <= max(76 * step, 0) + 1e-9


def test_hold_cancels_the_hand_back_blend():
    robot = ServoRobot(create_config("velocity"))
    robot.move(stick=[1, 0], tick_count=6)
    assert robot.move([0, 0]).action[0] == pytest.approx(6 / 7)
    robot.hold()
    assert robot.move([0, 0]).action.tolist() == [0, 0]


@POSITIONAL
def test_stale_joint_state_holds_at_the_last_target(mode):
    robot = ServoRobot(create_config(mode))
    last = robot.move(stick=[1, 0], tick_count=3).values[0]
    robot.is_stale = True
    robot.advance(3)
    command = robot.move(stick=[1, 0])
    assert (command.driver, command.values[0].tolist()) == ("hold", last.tolist())


@pytest.mark.parametrize(
    ("mode", "request_"),
    [
        ("position", {"action": [0.9, -0.5]}),
        ("position", {"stick": [0.3, 0]}),
        ("relative", {"action": [0.02, 0]}),
        ("relative", {"stick": [-0.3, 0]}),
        ("velocity", {"stick": [1, 0]}),
    ],
)
def test_frozen_reading_holds_within_a_second(mode, request_):
    robot = ServoRobot(create_config(mode))
    robot.reading = robot.positions
    assert robot.move(**request_, tick_count=RATE).driver == "hold"
    assert "a is not following its target" in robot.get_fault()


@POSITIONAL
@pytest.mark.parametrize(("gain", "droop"), [(0.1, 0), (0.3, -0.005), (1, 0.008)])
def test_lag_droop_and_noise_cause_no_fault(mode, gain, droop):
    robot, random = (
        ServoRobot(create_config(mode), droop=droop, gain=gain),
        np.random.default_rng(0),
    )
    for _ in range(40):
        stick = random.uniform(-1, 1, 2)
        for _ in range(random.integers(1, 2 * RATE)):
            robot.reading = robot.positions + random.normal(0, 2e-4, 2)
            assert robot.move(stick=stick).driver == "expert", robot.get_fault()


@POSITIONAL
@pytest.mark.parametrize("offset", [0.03, 0.8])
def test_arm_moved_between_episodes_does_not_return_to_its_old_target(mode, offset):
    robot = ServoRobot(create_config(mode))
    robot.move(stick=[1, 1], tick_count=3)
    robot.settle()
    robot.positions = robot.target = moved = robot.positions - offset
    robot.advance()
    robot.move(stick=[0, 0], tick_count=3)
    assert robot.positions == pytest.approx(moved)
    assert robot.move(stick=[0, 1]).driver == "expert"
    assert np.abs(robot.target - moved).max() <= 1 / RATE + 1e-9


def test_stick_jogs_a_position_from_the_measured_one():
    robot = ServoRobot(create_config("position", max_change=0.25 * RATE))
    assert robot.move(stick=[1, 0]).action.tolist() == [0.75, -0.5]


@given(st.lists(st.floats(-3, 3), min_size=2, max_size=2), st.floats(-0.02, 0.02))
def test_relative_step_is_no_longer_than_requested_and_never_further_past_a_limit(positions, step):
    robot = ServoRobot(create_config("relative"), positions)
    robot.move([step, step])
    assert (np.abs(robot.target - positions) <= abs(step) + 1e-12).all()
    assert (np.abs(robot.target) <= np.maximum(np.abs(positions), 1)).all()


@pytest.mark.parametrize(("proposed", "asks"), [([0.82, -0.8], False), ([0.0, 0.0], True)])
def test_position_agreement_is_measured_between_actions(proposed, asks):
    config = create_config("position", {"method": "robot-gated"})
    shared_control = SharedControl(config, ServoRobot(config, positions=(0.8, -0.8)).command_filter)
    for _ in range(3):
        proposal = Proposal(np.array(proposed), 0.1, 1)
        shared_control.choose_driver(
            proposal, OperatorInput(True, np.array([0.2, 0.0])), has_model=True
        )
    assert shared_control.is_requesting_help == asks
