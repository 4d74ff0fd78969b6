"""A real-time robot never executes the proposal of a model that was trained on hidden steps."""

import contextlib

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from dagger_ros.config import loader
from dagger_ros.control.collector import Collector
from dagger_ros.control.real_time_scheduler import RealTimeScheduler
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.status import PolicyStatus, TrainerStatus
from dagger_ros.core.step import OperatorInput, Progress, Proposal
from dagger_ros.sim.simulation import GymnasiumRobot
from support import ROOT, RecordingTransport
from toy_envs import EndlessReach

IDLE, PUSH = OperatorInput(False, np.zeros(2)), OperatorInput(True, np.array([-1.0, 0.0]))
HARDWARE = loader.load_config(ROOT / "test" / "standins" / "base.yaml").robot


class Session:
    """A robot, and a workstation that receives its steps and trains only on `synchronise`."""

    def __init__(self, *, is_real=False, name="", progress=None, **settings):
        defaults = {"env": "e", "expert": "joystick", "rate": 2, "round_labels": 2}
        self.config = loader.apply_overrides(defaults | {"round_growth": 0}, settings)
        self.progress = progress or Progress()
        simulation = GymnasiumRobot(self.config, EndlessReach)
        collector = Collector(
            self.config,
            simulation,
            self.progress,
            privileged=False,
            robot_name=name,
            owns_rounds=not name,
        )
        config = self.config.model_copy(update={"robot": HARDWARE if is_real else None})
        self.name, self.transport = name, RecordingTransport()
        self.robot = RealTimeScheduler(config, collector, self.transport)
        self.stored_steps, self.round_ends = [], []
        self.trainer, self.policy = TrainerStatus(), PolicyStatus()
        self.episode, self.episode_model = None, 0
        self.send_status()
        self.run_tick(IDLE)

    def send_status(self):
        self.robot.on_status(self.progress, self.trainer, self.policy)

    def run_tick(self, operator_input=IDLE):
        """Return the steps that one tick records."""
        step_count, tick_count = len(self.transport.steps), len(self.transport.ticks)
        self.robot.on_deadline()
        if len(self.transport.ticks) > tick_count:
            tick = self.transport.ticks[-1]
            if tick.episode != self.episode:
                self.episode, self.episode_model = tick.episode, self.policy.model
            if self.episode_model:
                self.robot.on_proposal(tick.stamp, Proposal(np.ones(2), 0.1, self.episode_model))
        if self.transport.queries and self.config.mode.has_operator:
            self.robot.on_operator_input(self.transport.queries[-1].stamp, operator_input)
        elif self.transport.queries:
            self.robot.on_label(self.transport.queries[-1].stamp, -np.ones(2))
        return self.transport.steps[step_count:]

    def get_drivers(self, tick_count, operator_input=IDLE):
        return [step.driver for _ in range(tick_count) for step in self.run_tick(operator_input)]

    def store_steps(self, *, closes_round=False):
        """Deliver the steps. In a fleet, another robot's step may close the round."""
        for step in self.transport.steps[len(self.stored_steps) :]:
            self.stored_steps.append(step)
            if step.ends_round:
                self.round_ends.append(len(self.stored_steps))
        if self.name and closes_round:
            self.round_ends.append(len(self.stored_steps))
        if self.stored_steps:
            progress = Progress().add_steps(self.stored_steps)
            self.progress = progress.model_copy(update={"rounds": len(self.round_ends)})

    def find_invalid_models(self, steps):
        """Return the models whose training data, as visible at the time, `steps` hide."""

        def find_hidden(end):
            return {index for step in steps[:end] if step.hides for index in range(*step.hides)}

        return [
            model
            for model, end in enumerate(self.round_ends, 1)
            if (set(range(end)) - find_hidden(end)) & find_hidden(len(steps))
        ]

    def train_models(self):
        excluded = self.find_invalid_models(self.stored_steps)
        valid = set(range(1, len(self.round_ends) + 1)) - set(excluded)
        self.trainer = TrainerStatus(
            rounds=len(self.round_ends),
            driving=max(valid, default=0),
            excluded_models=excluded,
            checked_steps=len(self.stored_steps),
        )

    def deliver_model(self):
        self.policy = PolicyStatus(model=self.trainer.driving or self.policy.model)

    def synchronise(self):
        self.store_steps()
        self.train_models()
        self.deliver_model()
        self.send_status()

    def start_episode(self, operator_input=IDLE):
        self.robot.execute_command("arm")
        for _ in range(5):
            if self.run_tick(operator_input):
                return
        pytest.fail(self.robot.get_status().reason)

    def demonstrate_round(self):
        self.start_episode(PUSH)
        self.get_drivers(2, PUSH)
        self.robot.execute_command("failure")
        self.run_tick()
        self.store_steps(closes_round=True)
        self.synchronise()


ROBOTS = pytest.mark.parametrize("name", ["", "a"])
REAL_AND_SIMULATED = pytest.mark.parametrize("is_real", [False, True])


@ROBOTS
@REAL_AND_SIMULATED
def test_discarded_first_model_never_drives_with_the_workstation_down(name, is_real):
    session = Session(is_real=is_real, name=name)
    session.demonstrate_round()
    session.robot.execute_command("discard")
    for _ in range(2):
        session.robot.execute_command("arm")
        assert set(session.get_drivers(4)) <= {"hold"}
    assert "demonstrate" in session.robot.get_status().reason
    assert session.get_drivers(3, PUSH) == ["expert"] * 2


@ROBOTS
def test_undo_of_a_trained_correction_holds_at_once_and_ends_the_episode(name):
    session = Session(name=name)
    session.demonstrate_round()
    session.start_episode()
    assert session.get_drivers(1) == ["policy"]
    session.robot.execute_command("undo")
    steps = session.run_tick() + session.run_tick()
    assert {step.driver for step in steps} == {"hold"}
    assert steps[0].hides and steps[-1].ending == "cut"
    assert steps[0].ends_round == (not name)


@ROBOTS
@REAL_AND_SIMULATED
def test_undo_of_an_untrained_correction_interrupts_nothing(name, is_real):
    session = Session(is_real=is_real, name=name)
    session.demonstrate_round()
    session.start_episode(PUSH)
    session.robot.execute_command("undo")
    steps = [step for _ in range(3) for step in session.run_tick()]
    assert steps[0].hides
    assert [(step.driver, step.ending, step.ends_round) for step in steps] == [
        ("policy", None, False)
    ] * 3


@pytest.mark.parametrize("is_in_episode", [False, True])
def test_replacement_model_never_starts_a_real_robot(is_in_episode):
    session = Session(is_real=True, name="a")
    session.demonstrate_round()
    session.demonstrate_round()
    session.robot.execute_command("arm")
    if is_in_episode:
        assert session.get_drivers(1) == ["policy"]
    session.trainer = session.trainer.model_copy(update={"driving": 1, "excluded_models": (2,)})
    session.send_status()
    assert set(session.get_drivers(2)) <= {"hold"}
    session.deliver_model()
    session.send_status()
    assert not session.get_drivers(4)
    session.start_episode()
    assert (session.transport.steps[-1].driver, session.transport.steps[-1].model) == ("policy", 1)


def test_restarted_robot_waits_until_the_trainer_has_checked_its_earlier_steps():
    session = Session(progress=Progress(steps=9, rounds=1))
    session.trainer = TrainerStatus(rounds=1, driving=1, checked_steps=8)
    session.deliver_model()
    session.send_status()
    assert not session.get_drivers(3)
    session.trainer = TrainerStatus(rounds=1, driving=1, checked_steps=9)
    session.send_status()
    assert session.get_drivers(1) == ["policy"]


def test_scripted_expert_demonstrates_when_no_model_is_valid():
    session = Session(expert="x", beta="first", progress=Progress(rounds=2))
    session.trainer = TrainerStatus(rounds=2, excluded_models=(1,))
    session.policy = PolicyStatus(model=1)
    session.send_status()
    assert session.get_drivers(1) == ["expert"]


def test_undo_in_a_deployment_does_not_exclude_the_model():
    session = Session(model="file")
    session.policy = PolicyStatus(model=7)
    session.send_status()
    session.start_episode(PUSH)
    session.robot.execute_command("undo")
    assert session.get_drivers(3) == ["policy"] * 3


def test_stopping_robot_records_a_queued_discard_before_it_leaves():
    session = Session()
    session.demonstrate_round()
    session.robot.execute_command("discard")
    session.robot.is_stopping = True
    assert not session.robot.is_drained
    assert session.run_tick()[0].hides
    session.synchronise()
    assert session.robot.is_drained


EVENTS = st.sampled_from(
    ["idle", "push", "arm", "undo", "discard", "teach", "store", "close", "train", "deliver"]
)


@given(st.lists(EVENTS, max_size=30), st.sampled_from(["", "a"]), st.booleans())
@example(["teach", "arm", "idle", "undo", "idle"], "a", True)
@example(["teach", "arm", "push", "close", "undo", "idle", "train", "deliver", "idle"], "a", False)
def test_no_order_of_events_lets_a_model_drive_after_its_steps_are_hidden(events, name, is_real):
    session = Session(is_real=is_real, name=name)
    actions = {
        "idle": [lambda: session.run_tick(IDLE)],
        "push": [lambda: session.run_tick(PUSH)],
        "store": [session.store_steps],
        "close": [lambda: session.store_steps(closes_round=True)],
        "train": [session.train_models],
        "deliver": [session.deliver_model],
        "teach": [
            lambda: session.robot.execute_command("arm"),
            lambda: session.get_drivers(5, PUSH),
            lambda: session.robot.execute_command("failure"),
            lambda: session.get_drivers(3),
            lambda: session.store_steps(closes_round=True),
            session.synchronise,
        ],
    }
    for event in [*events, "arm", "idle", "idle", "idle"]:
        with contextlib.suppress(DaggerError):
            for action in actions.get(
                event, [lambda event=event: session.robot.execute_command(event)]
            ):
                action()
        session.send_status()
    steps = session.transport.steps
    for step in steps:
        if step.driver == "policy":
            assert step.model not in session.find_invalid_models(steps[: step.index + 1])
