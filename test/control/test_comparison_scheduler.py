"""A comparison on the robot, one tick at a time, with a real session in place of the graph."""

import numpy as np
import pytest

from dagger_ros.config import loader
from dagger_ros.control.collector import Collector
from dagger_ros.control.scheduler_switch import SchedulerSwitch
from dagger_ros.core.comparison import ComparisonStatus
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.status import PolicyStatus, TrainerStatus
from dagger_ros.core.step import OperatorInput, Progress, Proposal
from dagger_ros.data.comparisons.results import list_comparisons
from dagger_ros.data.comparisons.session import ComparisonSession
from dagger_ros.data.comparisons.store import Candidate, read_comparisons
from dagger_ros.sim.simulation import GymnasiumRobot
from servo_robot import ServoRobot, create_config
from support import RecordingTransport
from toy_envs import EndlessReach

IDLE, PUSH = OperatorInput(False, np.zeros(2)), OperatorInput(True, np.array([-1.0, 0.0]))
TRAINED = TrainerStatus(rounds=1, driving=1, published=1)


class Rig:
    """A robot in a training graph. The test decides when its steps are stored."""

    def __init__(self, directory, *, is_real=False, **settings):
        settings |= {"reply_timeout": 10}
        if is_real:
            config = create_config("velocity", settings)
            robot = ServoRobot(config)
        else:
            config = loader.apply_overrides({"env": "e", "expert": "joystick", "rate": 2}, settings)
            robot = GymnasiumRobot(config, EndlessReach)
        self.directory, self.session, self.transport = directory, None, RecordingTransport()
        self.training_collector = Collector(config, robot, Progress(), privileged=False)
        self.switch = SchedulerSwitch(
            config, self.training_collector, self.transport, self.add_report
        )
        self.stores_steps = self.loads_models = True
        self.policy = PolicyStatus(model=1, handled=1)

    def add_report(self, report):
        self.session.add_report(report)

    def start_comparison(self, episode_count=4, models=(8, 12)):
        candidates = [Candidate(name=str(model), model=model, digest="") for model in models]
        self.session = ComparisonSession(self.directory, candidates, "", episode_count)
        self.run_ticks(3)

    def run_ticks(self, count=1, operator_input=IDLE):
        """Return the drivers of the new steps."""
        step_count = len(self.transport.steps)
        for _ in range(count):
            status = self.session.get_status() if self.session else ComparisonStatus()
            if status.trial and self.loads_models:
                self.policy = self.policy.model_copy(update={"trial": status.trial.token})
            self.switch.update(status)
            scheduler = self.switch.scheduler
            scheduler.buffer_encoded_steps(wait=True)
            stored_count = self.training_collector.step_index if self.stores_steps else 0
            scheduler.on_status(Progress(steps=stored_count), TRAINED, self.policy)
            scheduler.faults.record_tick()
            scheduler.on_deadline()
            stamp = self.transport.queries[-1].stamp
            scheduler.on_proposal(stamp, Proposal(np.ones(2), 0.1, 1))
            scheduler.on_operator_input(stamp, operator_input)
        return [step.driver for step in self.transport.steps[step_count:]]

    def execute(self, name, target=None):
        self.switch.scheduler.faults.record_tick()
        return self.switch.scheduler.execute_command(name, target)

    def start_episode(self):
        self.run_ticks()
        self.execute("arm")
        assert self.run_ticks(3)[-1] == "policy"

    def end_episode(self, name):
        acknowledgement = self.execute(name)
        self.run_ticks()
        return acknowledgement

    def list_outcomes(self):
        return [item.success for item in read_comparisons(self.directory)[0].attempts.values()]


@pytest.mark.parametrize("is_real", [False, True])
def test_robot_moves_only_after_arming_at_both_ends_and_records_nothing(tmp_path, is_real):
    rig = Rig(tmp_path, is_real=is_real)
    rig.start_episode()
    rig.stores_steps = False
    rig.start_comparison(2)
    assert rig.transport.steps[-1].ending == "cut"
    assert rig.switch.collector is rig.training_collector
    rig.stores_steps = True
    assert not rig.run_ticks(5)
    step_count, recorded_count = len(rig.transport.steps), rig.training_collector.step_index
    for outcome in ("success", "failure"):
        token = rig.session.trial.token
        rig.start_episode()
        assert rig.transport.ticks[-1].episode == -token
        rig.end_episode(outcome)
    assert not rig.run_ticks(10)
    assert rig.list_outcomes() == [True, False]
    assert {
        (step.model, step.uncertainty, step.policy_action)
        for step in rig.transport.steps[step_count:]
    } == {(None, None, None)}
    assert rig.training_collector.step_index == recorded_count
    rig.start_episode()
    assert (rig.transport.steps[-1].model, rig.transport.ticks[-1].episode) == (1, 1)


def test_model_that_loads_after_a_refused_arming_starts_no_motion(tmp_path):
    rig = Rig(tmp_path, is_real=True)
    rig.loads_models = False
    rig.start_comparison()
    with pytest.raises(DaggerError, match="loading the next model"):
        rig.execute("arm")
    rig.loads_models = True
    assert not rig.run_ticks(5)


def test_stop_holds_the_robot_in_the_middle_of_an_episode(tmp_path):
    rig = Rig(tmp_path, is_real=True)
    rig.start_comparison()
    rig.start_episode()
    rig.session.close()
    assert set(rig.run_ticks(5)) == {"hold"}
    assert rig.list_outcomes() == []


@pytest.mark.parametrize("command", ["success", "discard"])
def test_takeover_is_a_failure_whatever_is_pressed(tmp_path, command):
    rig = Rig(tmp_path, is_real=True)
    rig.start_comparison()
    rig.start_episode()
    assert rig.run_ticks(2, PUSH) == ["expert"] * 2
    assert rig.list_outcomes() == [False]
    assert "as a failure" in rig.end_episode(command)
    with pytest.raises(DaggerError, match="stays a failure"):
        rig.execute(command)
    assert rig.list_outcomes() == [False]


def test_press_that_arms_a_simulation_is_no_takeover(tmp_path):
    rig = Rig(tmp_path)
    rig.start_comparison()
    rig.run_ticks(1, PUSH)
    rig.execute("take_over")
    assert not rig.run_ticks(3, PUSH)
    assert rig.run_ticks(2) == ["policy"]


def test_outcome_can_be_corrected_and_a_discarded_episode_is_repeated(tmp_path):
    rig = Rig(tmp_path, is_real=True)
    rig.start_comparison(2)
    rig.start_episode()
    rig.end_episode("success")
    rig.execute("failure")
    model = rig.session.trial_candidate
    rig.start_episode()
    rig.end_episode("discard")
    assert (rig.list_outcomes(), rig.session.trial_candidate) == ([False, None], model)
    rig.start_episode()
    rig.end_episode("success")
    assert sum(score.discards for score in list_comparisons(tmp_path)[0].scores) == 1


def test_episode_without_an_outcome_waits_for_its_mark_and_a_block_shares_its_scene(tmp_path):
    rig = Rig(tmp_path, episode_steps=4)
    rig.switch.collector.robot.env.unwrapped.step = lambda _: (
        {"point": np.zeros(2), "goal": np.ones(2)},
        0.0,
        False,
        False,
        {},
    )
    rig.start_comparison()
    rig.execute("arm")
    for _ in range(3):
        assert len(rig.run_ticks(10)) == 4
        assert "mark episode" in rig.switch.scheduler.get_status().reason
        rig.execute("success")
    first, second, third = (tick.vector.tolist() for tick in rig.transport.ticks[::4])
    assert first == second != third


def test_deployment_keeps_a_tally_that_shows_its_model(tmp_path):
    rig = Rig(tmp_path, is_real=True, model="m", comparison={"directory": str(tmp_path)})
    rig.start_comparison(None, [1])
    for outcome in ("success", "failure", "success"):
        rig.start_episode()
        assert (rig.transport.steps[-1].model, rig.transport.ticks[-1].episode >= 0) == (1, True)
        rig.end_episode(outcome)
    assert "2/3 succeeded" in rig.session.get_status().result.verdict
