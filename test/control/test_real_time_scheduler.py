"""Shared control between an operator and the policy, one tick at a time."""

import contextlib
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dagger_ros.config import loader
from dagger_ros.control.collector import Collector
from dagger_ros.control.real_time_scheduler import RealTimeScheduler
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.status import PolicyStatus, TrainerStatus
from dagger_ros.core.step import OperatorInput, Progress, Proposal
from dagger_ros.sim.simulation import GymnasiumRobot
from servo_robot import ServoRobot, create_config
from support import RecordingTransport
from toy_envs import EndlessReach

IDLE, PUSH = OperatorInput(False, np.zeros(2)), OperatorInput(True, np.array([-1.0, 0.0]))
TRAINED = TrainerStatus(rounds=1, driving=1, published=1)


class Session:
    def __init__(self, model=1, **settings):
        config = loader.apply_overrides({"env": "e", "expert": "joystick"}, settings)
        collector = Collector(
            config, GymnasiumRobot(config, EndlessReach), Progress(), privileged=False
        )
        self.transport = RecordingTransport()
        self.scheduler = RealTimeScheduler(config, collector, self.transport)
        self.send_status(model)
        self.run_tick(IDLE)

    def send_status(self, model, trainer=TRAINED):
        self.scheduler.on_status(
            Progress(steps=len(self.transport.steps)), trainer, PolicyStatus(model=model, handled=1)
        )

    def run_tick(self, operator_input, uncertainty=0.1, *, has_proposal=True):
        """Run one tick, and return its step, or None if it recorded none."""
        step_count = len(self.transport.steps)
        self.scheduler.on_deadline()
        stamp = self.transport.queries[-1].stamp
        if has_proposal:
            self.scheduler.on_proposal(stamp, Proposal(np.ones(2), uncertainty, 1))
        self.scheduler.on_operator_input(stamp, operator_input)
        return self.transport.steps[-1] if len(self.transport.steps) > step_count else None


def test_intervention_is_recorded_from_first_tick_and_hand_back_is_blended():
    session = Session(method="hg-dagger")
    steps = [
        session.run_tick(operator_input)
        for operator_input in (IDLE, OperatorInput(True, np.zeros(2)), PUSH, *[IDLE] * 4)
    ]
    assert [step.driver for step in steps] == ["policy", "expert", "expert", *["policy"] * 4]
    assert [step.label for step in steps[:4]] == [None, None, [-1, 0], None]
    assert [step.action[0] for step in steps] == [1, 0, -1, -0.5, 0, 0.5, 1]
    assert len({step.episode for step in steps}) == 1


def test_input_timeout_holds_and_never_returns_control_to_policy():
    session = Session()
    session.run_tick(PUSH)
    assert session.run_tick(None).action == [0, 0]
    with pytest.raises(DaggerError, match="joystick is silent"):
        session.scheduler.execute_command("arm")
    assert [session.run_tick(IDLE) for _ in range(5)] == [None] * 5
    session.scheduler.execute_command("take_over", is_from_button=True)
    assert session.run_tick(PUSH).driver == "expert"


def test_policy_timeout_holds_then_disarms_without_blocking_intervention():
    session = Session()
    session.run_tick(IDLE, has_proposal=False)
    assert [session.run_tick(PUSH, has_proposal=False).driver for _ in range(4)] == ["expert"] * 4
    for _ in range(2):
        session.run_tick(IDLE, has_proposal=False)
    assert session.transport.steps[0].driver == session.transport.steps[-1].driver == "hold"
    assert "policy has not answered" in session.scheduler.get_status().reason


def test_operator_demonstrates_until_episode_after_first_model():
    session = Session(model=0)
    session.send_status(0, TrainerStatus())
    assert session.run_tick(IDLE) is None
    session.run_tick(PUSH)
    assert session.run_tick(PUSH).driver == "expert"
    session.send_status(1)
    assert session.run_tick(IDLE).driver == "hold"
    session.scheduler.execute_command("success")
    assert session.run_tick(IDLE).success
    assert [step.driver for _ in range(12) if (step := session.run_tick(IDLE))][-1] == "policy"


def test_high_uncertainty_holds_for_help_and_hands_back_with_hysteresis():
    session = Session(method="robot-gated", ask_share=0.02)
    uncertainties = np.random.default_rng(0).permutation(np.linspace(0.1, 0.2, 25))
    assert {session.run_tick(IDLE, value).driver for value in uncertainties} == {"policy"}
    assert session.run_tick(IDLE, 0.9).driver == "hold"
    agreeing = OperatorInput(True, np.ones(2))
    assert not any(session.run_tick(item) for item in (IDLE, IDLE, agreeing))
    assert all(session.run_tick(agreeing, 0.199).asking for _ in range(4))
    assert all(session.run_tick(PUSH, 0.1).asking for _ in range(4))
    assert not session.run_tick(agreeing, 0.1).asking
    assert session.run_tick(IDLE, 0.9).driver == "policy"


def test_undo_and_discard_record_hidden_index_ranges():
    session = Session(method="hg-dagger")
    for operator_input in (IDLE, PUSH, PUSH, IDLE, PUSH, IDLE):
        session.run_tick(operator_input)
    for expected in ((4, 5), (1, 3)):
        session.scheduler.execute_command("undo")
        assert session.run_tick(IDLE).hides == expected
    with pytest.raises(DaggerError, match="nothing for 'undo'"):
        session.scheduler.execute_command("undo")
    session.scheduler.execute_command("failure")
    assert session.run_tick(IDLE).success is False
    session.scheduler.execute_command("discard")  # Between episodes, it refers to the previous one.
    assert session.run_tick(IDLE).hides == (0, 10)


def test_late_tick_does_not_split_a_takeover_and_a_discard_adds_no_episode():
    session = Session(method="hg-dagger")
    for operator_input in (IDLE, PUSH, PUSH):
        session.run_tick(operator_input)
    session.scheduler.on_deadline()  # No reply arrives.
    for operator_input in (PUSH, IDLE):
        session.run_tick(operator_input)
    session.scheduler.execute_command("undo")
    assert session.run_tick(IDLE).hides == (1, 5)
    for command in ("success", "discard"):
        session.scheduler.execute_command(command)
        session.run_tick(IDLE)
    assert session.transport.steps[3].driver == "hold"
    (episode,) = session.scheduler._collector.annotations.get_status().episodes
    assert episode.takeover_count == 1


def test_outdated_model_closes_the_round_once_at_the_end_of_an_episode_or_when_idle():
    session = Session(method="hg-dagger")
    session.run_tick(IDLE)
    for round_count in (0, 0, 1, 1):
        session.send_status(1, TRAINED.model_copy(update={"outdated": True, "rounds": round_count}))
        step = session.run_tick(IDLE)
        if step and not step.ending:
            session.scheduler.execute_command("success")
    round_ends = [step.ends_round for step in session.transport.steps]
    assert round_ends == [False, False, True, True]


def test_undo_hides_only_the_last_of_two_demonstrations_in_a_row():
    session = Session(method="bc", episode_steps=3)
    while len(session.transport.steps) < 5:
        session.run_tick(PUSH)
    session.scheduler.execute_command("undo")
    assert session.run_tick(IDLE).hides == (3, 5)


def test_rollback_cuts_episode_and_waits_for_earlier_model():
    session = Session()
    session.run_tick(IDLE)
    session.send_status(1, TrainerStatus(driving=1, published=2, rolled_back=2))
    assert session.run_tick(IDLE).ending == "cut"
    assert not any(session.run_tick(IDLE) for _ in range(15))


EVENTS = st.sampled_from([IDLE, PUSH, None, "late", "disarm", "undo", "discard", "success", "swap"])


@given(st.lists(EVENTS, max_size=40))
def test_disarmed_robot_only_holds_and_steps_stay_ordered(events):
    session, stop_index = Session(), None
    for event in events:
        if isinstance(event, str) and event != "late":
            with contextlib.suppress(DaggerError):
                session.scheduler.execute_command(event)
        else:
            session.run_tick(
                IDLE if isinstance(event, str) else event, has_proposal=not isinstance(event, str)
            )
        if stop_index is None and (event is None or event == "disarm"):
            stop_index = len(session.transport.steps)
    steps = session.transport.steps
    assert [step.index for step in steps] == list(range(len(steps)))
    assert [step.stamp for step in steps] == [tick.stamp for tick in session.transport.ticks][
        : len(steps)
    ]
    if stop_index is not None:
        assert {step.driver for step in steps[stop_index:]} <= {"hold"}


def test_scripted_label_is_recorded_when_late_policy_causes_hold():
    settings = {"env": "e", "expert": "x", "rate": 10, "label_share": 1}
    config, transport = loader.apply_overrides(settings, {}), RecordingTransport()
    collector = Collector(
        config, GymnasiumRobot(config, EndlessReach), Progress(rounds=1), privileged=False
    )
    scheduler = RealTimeScheduler(config, collector, transport)
    scheduler.on_status(Progress(), TRAINED, PolicyStatus(model=1, handled=1))
    scheduler.on_deadline()
    scheduler.on_label(transport.queries[-1].stamp, np.ones(2))
    scheduler.on_deadline()
    scheduler.on_deadline()
    recorded = [(step.driver, step.action, step.label) for step in transport.steps]
    assert recorded == [("hold", [0, 0], [1, 1]), ("hold", [0, 0], None)]


@pytest.mark.parametrize(
    ("uses_sim_time", "expected"), [(False, "CPU is overloaded"), (True, "clock has stopped")]
)
def test_tick_timeout_disarms_real_robot_and_names_cause(uses_sim_time, expected, monkeypatch):
    config = create_config("velocity")
    collector = Collector(config, ServoRobot(config), Progress(), privileged=False)
    scheduler = RealTimeScheduler(config, collector, RecordingTransport())
    scheduler.faults.uses_sim_time = uses_sim_time
    scheduler.execute_command("arm", is_from_button=True)
    later_time = time.monotonic() + 1
    monkeypatch.setattr(time, "monotonic", lambda: later_time)
    scheduler.check_faults()
    assert scheduler.get_status().state == "disarmed"
    assert expected in scheduler.get_status().reason
