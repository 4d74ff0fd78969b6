"""A real robot's task: which model may drive it, and when it may change."""

import numpy as np
import pytest

from dagger_ros.control.collector import Collector
from dagger_ros.control.real_time_scheduler import RealTimeScheduler
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.status import PolicyStatus, TrainerStatus
from dagger_ros.core.step import OperatorInput, Progress, Proposal
from servo_robot import ServoRobot, create_config
from support import RecordingTransport


class Session:
    def __init__(self, **settings):
        config = create_config("velocity", settings | {"reply_timeout": 10})
        collector = Collector(config, ServoRobot(config), Progress(), privileged=False)
        self.transport = RecordingTransport()
        self.scheduler = RealTimeScheduler(config, collector, self.transport)
        self.send_tasks("a", "b")
        self.run_tick()

    def send_tasks(self, *tasks):
        trainer = TrainerStatus(rounds=1, driving=1, published=1)
        self.scheduler.on_status(Progress(), trainer, PolicyStatus(model=1, handled=1, tasks=tasks))

    def run_tick(self, *, is_engaged=False):
        self.scheduler.on_deadline()
        stamp = self.transport.queries[-1].stamp
        self.scheduler.on_proposal(stamp, Proposal(np.ones(2), 0.1, 1))
        self.scheduler.on_operator_input(stamp, OperatorInput(is_engaged, np.zeros(2)))


@pytest.fixture(autouse=True)
def freeze_clock(monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 1000.0)


def test_deployed_robot_needs_a_known_task_which_changes_only_while_it_holds():
    session = Session(model="model.safetensors")
    scheduler = session.scheduler
    with pytest.raises(DaggerError, match=r"not armed: .* must be one of 'a', 'b'"):
        scheduler.execute_command("arm")
    with pytest.raises(DaggerError, match="not trained on the task 'c'"):
        scheduler.set_task("c")
    for task in ("a", "b"):
        scheduler.set_task(task)
        session.run_tick()
        scheduler.execute_command("arm")
        session.run_tick()
        with pytest.raises(DaggerError, match="disarm it first"):
            scheduler.set_task("a")
        scheduler.execute_command("disarm")
    driven_steps = [step for step in session.transport.steps if step.driver == "policy"]
    assert [(step.episode, step.task) for step in driven_steps] == [(0, "a"), (1, "b")]


def test_new_task_waits_for_a_demonstration_even_if_its_model_arrives_after_arming():
    session = Session(task="c")
    session.scheduler.execute_command("arm")
    session.run_tick()
    session.send_tasks("a", "b", "c")
    session.run_tick()
    assert not session.transport.steps
    assert "demonstrate" in session.scheduler.get_status().reason
    for is_engaged in (True, True, False):
        session.run_tick(is_engaged=is_engaged)
    assert [step.driver for step in session.transport.steps] == ["expert", "hold"]
