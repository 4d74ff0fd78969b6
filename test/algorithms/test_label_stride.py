import numpy as np
import pytest

from dagger_ros.algorithms.label_sampler import get_max_stride
from dagger_ros.algorithms.label_stride import StrideEstimator
from dagger_ros.config.schema import Config
from dagger_ros.control.collector import Collector
from dagger_ros.core.step import Progress, Proposal
from dagger_ros.sim.simulation import GymnasiumRobot
from support import SPEC, create_step
from toy_envs import EndlessReach

UNBOUNDED_ACTION = SPEC.action.model_copy(update={"high": (1, np.inf)})
DISCRETE_ACTION = SPEC.action.model_copy(update={"low": (0, 0), "choices": 2})


def collect_steps(step_count, *, round_index=0, policy_action=None, **settings):
    """Return the steps of an expert whose label changes by 0.001 per step."""
    config = Config(env="e", expert="x", round_labels=1000, **settings)
    robot = GymnasiumRobot(config, EndlessReach)
    collector = Collector(config, robot, Progress(rounds=round_index), privileged=False)
    proposal = None if policy_action is None else Proposal(np.array(policy_action), 0.0, 1)
    steps = []
    for index in range(step_count):
        collector.observe()
        query = collector.choose_driver(has_model=proposal is not None)
        label = np.array([index / 1000, 0.5]) if query else None
        steps.append(collector.act(proposal, label))
    return steps


@pytest.mark.parametrize(
    ("action", "change", "episode_length", "expected"),
    [
        (SPEC.action, 0.01, 1000, 4),
        (SPEC.action, 0.12, 1000, 2),
        (SPEC.action, 0.3, 1000, 1),
        (SPEC.action, 0.01, 20, 1),
        (UNBOUNDED_ACTION, 0.01, 1000, 1),
        (DISCRETE_ACTION, 0, 1000, 1),
    ],
)
def test_stride_requires_slow_bounded_actions_and_long_episodes(
    action, change, episode_length, expected
):
    estimator = StrideEstimator(action, max_stride=4)
    assert estimator.compute_stride() == 1
    for index in range(200):
        ending = None if (index + 1) % episode_length else "cut"
        estimator.record_step(create_step(index, label=[index % 2 * change, 0], ending=ending))
    assert estimator.compute_stride() == expected


def test_chattering_base_policy_does_not_shorten_the_stride():
    estimator = StrideEstimator(SPEC.action, max_stride=4)
    for index in range(20):
        action = [index % 2, 0]
        estimator.record_step(create_step(index, policy_action=action, base_action=action))
    assert estimator.compute_stride() == 4


def test_expert_repeats_its_label_without_a_query():
    steps = collect_steps(100)
    latest_label = None
    for step in steps:
        assert step.asked == (step.label is not None)
        latest_label = step.label or latest_label
        assert (step.driver, step.action) == ("expert", pytest.approx(latest_label))
    assert sum(step.asked for step in steps[-40:]) == 10
    assert steps[-1].labels == sum(step.asked for step in steps)


@pytest.mark.parametrize(("policy_action", "beta"), [([0.5, 0.5], 0.33), ([0.5, -1], 1)])
def test_stride_keeps_the_expert_fraction_and_follow_ups(policy_action, beta):
    steps = collect_steps(640, round_index=1, policy_action=policy_action)[40:]
    assert np.mean([step.driver == "expert" for step in steps]) == pytest.approx(beta, abs=0.02)
    assert np.mean([step.asked for step in steps]) == pytest.approx(beta / 4, abs=0.01)
    assert [step.chance for step in steps] == pytest.approx([beta / 4] * len(steps))


def test_label_is_not_repeated_in_the_next_episode():
    steps = collect_steps(400, episode_steps=51)
    assert not all(step.asked for step in steps)
    assert all(step.asked for step in steps[::51])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, 4),
        ({"label_stride": 1}, 1),
        ({"early_labels": 100}, 1),
        ({"method": "bc"}, 1),
        ({"method": "plain-dagger", "beta": "fading"}, 1),
        ({"labelling": "discounted"}, 1),
        ({"learner": {"chunk": 2}}, 1),
        ({"expert": {"joystick": {}}}, 1),
    ],
)
def test_stride_applies_only_to_early_sparse_labels(settings, expected):
    config = Config(**{"env": "e", "expert": "x"} | settings)
    assert get_max_stride(config, SPEC, start_label_count=100) == expected
