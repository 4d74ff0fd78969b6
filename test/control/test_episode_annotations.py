"""The targets of an operator's commands, and the wait for a takeover."""

import itertools
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dagger_ros.config import loader
from dagger_ros.control.collector import Collector
from dagger_ros.control.real_time_scheduler import RealTimeScheduler
from dagger_ros.core.commands import CommandRequest
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.status import PolicyStatus, TrainerStatus
from dagger_ros.core.step import OperatorInput, Progress, Proposal
from dagger_ros.sim.simulation import GymnasiumRobot
from support import RecordingTransport
from toy_envs import EndlessReach

IDLE, PUSH = OperatorInput(False, np.zeros(2)), OperatorInput(True, np.ones(2))


class Session:
    """A 10 Hz simulation whose stamps advance by one period in each tick."""

    def __init__(self, **settings):
        config = loader.apply_overrides(
            {"env": "e", "expert": "joystick", "ask_share": 0}, settings
        )
        self.robot = GymnasiumRobot(config, EndlessReach)
        self.collector = Collector(config, self.robot, Progress(), privileged=False)
        self.collector.create_stamp = itertools.count(time.time_ns(), 10**8).__next__
        self.transport = RecordingTransport()
        self.steps = self.transport.steps
        self.scheduler = RealTimeScheduler(config, self.collector, self.transport)
        self.run_ticks(1)

    def run_ticks(self, count, operator_input=IDLE, uncertainty=0.1):
        for _ in range(count):
            trainer = TrainerStatus(driving=1, published=1, checked_steps=len(self.steps))
            progress = Progress(steps=len(self.steps))
            self.scheduler.on_status(progress, trainer, PolicyStatus(model=1, handled=1))
            self.scheduler.on_deadline()
            stamp = self.transport.queries[-1].stamp
            self.scheduler.on_proposal(stamp, Proposal(np.ones(2), uncertainty, 1))
            self.scheduler.on_operator_input(stamp, operator_input)

    def press_button(self, name, target=None):
        return self.scheduler.execute_command(name, target, is_from_button=True)


def end_first_episode():
    session = Session()
    session.run_ticks(2)
    session.run_ticks(3, PUSH)
    session.run_ticks(1)
    assert session.press_button("failure") == "ended episode 0 as a failure"
    session.run_ticks(1)
    return session


@pytest.mark.parametrize(("tick_count", "expected"), [(5, 0), (15, 0), (25, 0), (35, 1)])
def test_button_refers_to_the_ended_episode_for_three_seconds(tick_count, expected):
    session = end_first_episode()
    session.run_ticks(tick_count)
    assert session.press_button("discard").startswith(f"discarded episode {expected}:")
    session.run_ticks(1)
    start, end = session.steps[-1].hides
    hidden_steps = [step for step in session.steps[start:end] if step.driver != "hold"]
    assert hidden_steps == [
        step for step in session.steps if step.episode == expected and step.driver != "hold"
    ]


def test_late_outcome_never_ends_the_next_episode_unless_the_operator_has_acted_in_it():
    session = end_first_episode()
    session.run_ticks(12)
    with pytest.raises(DaggerError, match="episode 0 has already ended"):
        session.press_button("success")
    session.run_ticks(1, PUSH)
    assert session.press_button("success") == "ended episode 1 as a success"
    with pytest.raises(DaggerError, match="episode 1 has already ended"):
        session.press_button("failure")


def test_named_target_holds_however_late_the_command_arrives():
    session = end_first_episode()
    takeover = session.collector.annotations.get_status().takeover
    session.run_ticks(60)
    assert session.press_button("undo", takeover.start_index).endswith("0: 3 labels are hidden")
    session.run_ticks(1, PUSH)
    with pytest.raises(DaggerError, match="already undone"):
        session.press_button("undo", takeover.start_index)
    assert session.press_button("discard", 0) == "discarded episode 0: 3 labels are hidden"
    session.run_ticks(1, PUSH)
    assert [step.hides for step in session.steps if step.hides] == [(2, 5), (0, 7)]
    with pytest.raises(DaggerError, match="not one of the robot's last two"):
        session.press_button("discard", 7)


def test_undo_hides_every_label_of_a_takeover_that_ended_its_episode():
    session = Session()
    session.run_ticks(3, PUSH)
    session.press_button("success")
    session.run_ticks(1, PUSH)
    assert session.press_button("undo").endswith(f"{session.steps[-1].labels} labels are hidden")
    session.run_ticks(1)
    assert session.steps[-1].hides == (0, 4)


def test_unanswered_request_for_help_stops_the_episodes_clock():
    session = Session(ask_share=0.02, episode_steps=50)
    session.run_ticks(30)
    session.run_ticks(1, uncertainty=0.9)
    session.run_ticks(250)
    assert session.robot.episode_step_count == len(session.steps) == 31
    assert session.scheduler.get_status().asking
    session.run_ticks(2, PUSH)
    assert (session.steps[-1].driver, session.steps[-1].episode) == ("expert", 0)


def test_scene_that_is_shown_before_an_episode_is_the_episodes_own():
    session = Session()
    shown = session.robot.observe().tolist()
    session.run_ticks(1)
    assert session.transport.ticks[0].vector.tolist() == shown
    assert session.collector.reset_count == 1


COMMANDS = st.tuples(st.sampled_from(["success", "discard", "undo"]), st.none() | st.integers(0, 3))


@given(st.lists(st.sampled_from(["idle", "push", "wait"]) | COMMANDS, max_size=25))
def test_each_acknowledged_hide_is_recorded_once_within_its_episode(events):
    session, named_episodes = Session(), []
    for event in events:
        if isinstance(event, str):
            session.run_ticks(12 if event == "wait" else 1, PUSH if event == "push" else IDLE)
            continue
        try:
            session.press_button(*event)
        except DaggerError:
            continue
        if event[0] != "success":
            named_episodes.append(session.collector.annotations.last_hidden.episode)
    session.run_ticks(len(events))
    ranges = [step.hides for step in session.steps if step.hides]
    for episode, (start, end) in zip(named_episodes, ranges, strict=True):
        assert {step.episode for step in session.steps[start:end] if step.driver != "hold"} <= {
            episode
        }


@pytest.mark.parametrize("text", ["{", '{"name": "discard", "target": "last"}', "x" * 101])
def test_malformed_request_is_rejected(text):
    with pytest.raises(ValueError):
        CommandRequest.parse(text)
