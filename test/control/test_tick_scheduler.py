import time

import numpy as np
import pytest

from dagger_ros.config.schema import Config
from dagger_ros.control import tick_scheduler
from dagger_ros.control.collector import Collector
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.status import PolicyStatus, TrainerStatus
from dagger_ros.core.step import Progress, Proposal
from dagger_ros.sim.simulation import GymnasiumRobot
from support import RecordingTransport
from toy_envs import Reach

TRAINED = TrainerStatus(rounds=1, driving=1, published=1, finished=False)
LOADED = PolicyStatus(model=1, handled=1)
PROPOSAL = Proposal(np.ones(2), 0.0, 1)


def create_scheduler(policy=LOADED, **settings):
    config = Config(env="e", expert="x", **{"label_share": 0.001} | settings)
    transport = RecordingTransport()
    collector = Collector(
        config, GymnasiumRobot(config, Reach), Progress(rounds=1), privileged=False
    )
    scheduler = tick_scheduler.LockstepScheduler(collector, transport)
    scheduler.on_status(Progress(), TRAINED, policy)
    return scheduler, transport


def test_reply_with_other_stamp_is_counted_late_and_ignored():
    scheduler, transport = create_scheduler()
    stamp = transport.ticks[-1].stamp
    for reply_stamp in (stamp - 1, stamp, stamp):
        scheduler.on_proposal(reply_stamp, PROPOSAL)
    assert [step.stamp for step in transport.steps] == [stamp]
    assert scheduler.counts["late"] == 2


def test_ticks_pause_while_steps_are_unsynced():
    scheduler, transport = create_scheduler()
    scheduler.on_proposal(transport.ticks[-1].stamp, PROPOSAL)
    time.sleep(tick_scheduler.UNSYNCED_SECONDS + 0.05)
    scheduler.on_proposal(transport.ticks[-1].stamp, PROPOSAL)
    assert len(transport.ticks) == 2
    scheduler.on_status(Progress(steps=2), TRAINED, LOADED)
    assert len(transport.ticks) == 3


def test_rejected_first_model_raises_error():
    with pytest.raises(DaggerError, match="no model to drive with: corrupt"):
        create_scheduler(policy=PolicyStatus(handled=1, problem="corrupt"))


def test_tick_queries_policy_and_expert_concurrently_and_waits_for_both():
    for order in (("policy", "expert"), ("expert", "policy")):
        scheduler, transport = create_scheduler(label_share=1, beta="first")
        stamp = transport.ticks[-1].stamp
        assert [query.stamp for query in transport.queries] == [stamp]
        for node in order:
            assert not transport.steps
            assert not scheduler.is_drained
            if node == "policy":
                scheduler.on_proposal(stamp, PROPOSAL)
            else:
                scheduler.on_label(stamp, np.array([0.5, 0]))
        assert [(step.action, step.label) for step in transport.steps] == [([1, 1], [0.5, 0])]
