"""Random sessions of an operator, a policy and faults, checked on the published commands."""

import contextlib

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from dagger_ros.control import action_adapters, target_spaces
from dagger_ros.control.collector import Collector
from dagger_ros.control.command_filter import CommandFilter
from dagger_ros.control.real_time_scheduler import RealTimeScheduler
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.status import PolicyStatus, TrainerStatus
from dagger_ros.core.step import OperatorInput, Progress, Proposal
from servo_robot import ACTIONS, BINDINGS, RATE, ServoRobot, create_config
from support import RecordingTransport

EPSILON = 1e-9
SEED_COUNT, EVENT_COUNT = 25, 60
EVENT_WEIGHTS = {
    "arm": 8,
    "disarm": 1,
    "end_episode": 1,
    "take_over": 4,
    "take_over_centred": 3,
    "hand_back": 4,
    "change_proposal": 4,
    "zero_proposal": 1,
    "delay_policy": 1,
    "stale_sensor": 1,
    "jump_sensor": 1,
    "change_droop": 1,
    "press_estop": 1,
    "wait": 1,
}


class Session:
    """The scheduler, collector and filter of the robot node, around a `ServoRobot`."""

    def __init__(self, mode, seed):
        self.random = np.random.default_rng(seed)
        config = create_config(mode, {"method": "hg-dagger"})
        # A joint may start outside its limits of -1 to 1.
        self.action = config.robot.actions["arm"]
        positions = self.random.uniform(-1.2, 1.2, max(2, len(self.action.names)))
        self.robot = ServoRobot(config, positions, droop=-0.004)
        self.size, self.transport = len(self.robot.positions), RecordingTransport()
        collector = Collector(config, self.robot, Progress(), privileged=False)
        self.scheduler = RealTimeScheduler(config, collector, self.transport)
        trainer = TrainerStatus(rounds=1, driving=1, published=1)
        self.scheduler.on_status(Progress(), trainer, PolicyStatus(model=1, handled=1))
        self.operator_input, self.proposal = (
            OperatorInput(False, np.zeros(self.size)),
            np.zeros(self.size),
        )
        self.is_policy_late = self.is_permitted = self.is_armed = False
        self.previous = None
        self.rest_ticks = self.spare_ticks = self.motion_count = self.checked_count = 0

    def run(self):
        weights = np.array(list(EVENT_WEIGHTS.values()))
        for event in self.random.choice(
            list(EVENT_WEIGHTS), EVENT_COUNT, p=weights / weights.sum()
        ):
            getattr(self, event)()
            self.run_ticks(self.random.integers(1, 8))

    def arm(self):
        with contextlib.suppress(DaggerError):
            self.scheduler.execute_command("arm")
            self.is_permitted = self.is_armed = True

    def disarm(self):
        self.is_permitted = self.is_armed = False
        self.scheduler.execute_command("disarm")

    def end_episode(self):
        with contextlib.suppress(DaggerError):
            self.scheduler.execute_command("success")
            self.is_armed = False

    def take_over(self):
        self.operator_input = OperatorInput(
            True, self.random.choice([-1, -0.3, 0, 0.6, 1], self.size)
        )

    def take_over_centred(self):
        self.operator_input = OperatorInput(True, np.zeros(self.size))

    def hand_back(self):
        self.operator_input = OperatorInput(False, self.operator_input.stick)

    def change_proposal(self):
        self.proposal = self.random.choice([-100, -0.5, -0.001, 0.01, 100], self.size)

    def zero_proposal(self):
        self.proposal = np.full(self.size, self.random.choice([0, 0, np.nan]))

    def delay_policy(self):
        self.is_policy_late = True
        self.run_ticks(self.random.integers(1, 7))
        self.is_policy_late = False

    def stale_sensor(self):
        self.robot.is_stale = True
        self.run_ticks(2)
        if self.robot.joints:
            self.robot.advance()
            self.is_permitted = self.is_armed = False
        self.run_ticks(2)
        self.robot.is_stale = False

    def jump_sensor(self):
        self.robot.reading = self.robot.positions + self.random.choice([-1.5, 1.5])
        self.robot.advance()
        self.robot.reading = None
        if self.is_armed and not self.action.is_single_gripper:
            self.is_permitted = self.is_armed = False
            self.run_ticks()
        self.robot.advance()

    def change_droop(self):
        self.robot.droop = self.random.uniform(-0.005, 0.005)

    def press_estop(self):
        self.robot.estop_pressed = True
        self.is_permitted = self.is_armed = False
        self.scheduler.check_faults()
        self.run_ticks(2)
        self.robot.estop_pressed = False

    def wait(self):
        self.run_ticks(RATE)
        if self.scheduler.get_status().state == "disarmed":
            self.robot.command_filter.release()

    def run_ticks(self, tick_count=1):
        for _ in range(tick_count):
            self.spare_ticks += 1
            self.scheduler.on_deadline()
            stamp = self.transport.queries[-1].stamp
            if not self.is_policy_late:
                self.scheduler.on_proposal(stamp, Proposal(self.proposal, 0.1, 1))
            self.scheduler.on_operator_input(stamp, self.operator_input)
            is_centred = self.operator_input.engaged and not self.operator_input.stick.any()
            self.rest_ticks = self.rest_ticks + 1 if is_centred else 0
            self.check_commands()
            self.robot.advance()

    def check_commands(self):
        commands = self.robot.published[self.checked_count :]
        self.checked_count = len(self.robot.published)
        for is_hold, values in commands:
            assert np.isfinite(values).all()
            self.spare_ticks -= not is_hold
            assert self.spare_ticks >= 0, "more commands than ticks"
            kind = "pose" if self.action.is_pose else self.action.mode
            moves = getattr(self, f"check_{kind}")(values, is_hold)
            self.previous = values
            self.motion_count += moves
            assert not (moves and is_hold), "a hold moves"
            may_move = self.is_armed or (self.is_permitted and self.operator_input.engaged)
            assert may_move or not moves, "moves while disarmed"
            # A velocity needs up to five ticks to fall to zero at its rate limit.
            is_at_rest = self.rest_ticks > (0 if self.action.mode in ("position", "switch") else 5)
            assert not (moves and is_at_rest), "centred sticks move"

    def check_velocity(self, values, is_hold):
        assert ((values >= -0.5) & (values <= 1)).all(), "exceeds the range limit"
        change = np.abs(values - (0 if self.previous is None else self.previous))
        assert is_hold or (change <= 4 / RATE + EPSILON).all(), "exceeds the rate limit"
        return bool(values.any())

    def check_position(self, values, is_hold, max_step=1 / RATE):
        previous = self.robot.joints.positions if self.previous is None else self.previous
        assert (np.abs(values) <= np.maximum(np.abs(previous), 1)).all(), "exceeds the range limit"
        assert (np.abs(values - previous) <= max_step + EPSILON).all(), "exceeds the rate limit"
        return bool((values != previous).any())

    def check_relative(self, values, is_hold):
        return self.check_position(values, is_hold, max_step=0.02)

    def check_pose(self, values, is_hold):
        previous = self.robot.joints.positions if self.previous is None else self.previous
        max_position = np.maximum(np.abs(previous[:3]), 1)
        assert (np.abs(values[:3]) <= max_position + EPSILON).all(), "exceeds the range limit"
        start, end = Rotation.from_rotvec([previous[3:], values[3:]])
        assert end.magnitude() <= max(start.magnitude(), 1) + EPSILON, "exceeds the range limit"
        assert np.linalg.norm((values - previous)[:3]) <= 0.05 + EPSILON, "exceeds the rate limit"
        assert (end * start.inv()).magnitude() <= 0.1 + EPSILON, "exceeds the rate limit"
        return bool((values != previous).any())

    def check_switch(self, values, is_hold):
        assert values[0] in (0.0, 0.04), "exceeds the range limit"
        return True


def run_sessions(mode):
    """Return the mean number of commands per session that moved the robot."""
    motion_count = 0
    seed_count = SEED_COUNT if mode in ACTIONS else SEED_COUNT // 5
    for seed in range(seed_count):
        session = Session(mode, seed)
        session.run()
        motion_count += session.motion_count
    return motion_count / seed_count


def test_every_control_mode_is_covered():
    assert ACTIONS.keys() == action_adapters.ADAPTERS.keys()


@pytest.mark.parametrize("mode", BINDINGS)
def test_published_commands_keep_every_invariant(mode):
    assert run_sessions(mode) > 2


def test_fault_within_one_tick_disarms():
    session = Session("velocity", seed=0)
    session.run_ticks()
    session.arm()
    session.scheduler.on_deadline()
    stamp = session.transport.queries[-1].stamp
    session.robot.estop_pressed = True
    session.scheduler.on_proposal(stamp, Proposal(np.ones(2), 0.1, 1))
    session.scheduler.on_operator_input(stamp, session.operator_input)
    session.robot.estop_pressed = False
    session.run_ticks()
    assert session.scheduler.get_status().state == "disarmed"
    assert not any(values.any() for _, values in session.robot.published)


def return_first_argument(*arguments):
    return arguments[0]


def return_action(self, action, *_):
    return action


def hold_at_measured_position(self, state):
    return state.positions


def step_from_measured_position(self, previous, positions, step):
    return positions + step


MUTATIONS = [
    ("velocity", action_adapters.ActionAdapter, "clip", return_action, "range limit"),
    (
        "velocity",
        action_adapters.VelocityAdapter,
        "limit",
        action_adapters.ActionAdapter.limit,
        "rate limit",
    ),
    ("position", target_spaces, "_clip_without_pulling", return_first_argument, "range limit"),
    (
        "position",
        action_adapters.PositionAdapter,
        "limit",
        action_adapters.ActionAdapter.limit,
        "rate limit",
    ),
    ("relative", target_spaces, "_clip_without_pulling", return_first_argument, "range limit"),
    (
        "relative",
        target_spaces.JointSpace,
        "advance_target",
        step_from_measured_position,
        "limit|centred",
    ),
    ("absolute_pose", target_spaces, "_clip_length", return_first_argument, "limit"),
    ("relative_pose", target_spaces, "_clip_length", return_first_argument, "limit"),
    (
        "relative",
        action_adapters.RelativeAdapter,
        "get_hold_command",
        hold_at_measured_position,
        "hold moves|limit",
    ),
    ("position", CommandFilter, "get_fault", lambda self: "", "disarmed"),
    ("switch", RealTimeScheduler, "check_faults", lambda self: None, "disarmed"),
]


@pytest.mark.parametrize(("mode", "owner", "name", "replacement", "violation"), MUTATIONS)
def test_invariants_fail_when_a_limit_is_removed(
    monkeypatch, mode, owner, name, replacement, violation
):
    monkeypatch.setattr(owner, name, replacement)
    with pytest.raises(AssertionError, match=violation):
        run_sessions(mode)
