import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dagger_ros.algorithms.label_sampler import LabelSampler
from dagger_ros.algorithms.schedules import compute_beta
from dagger_ros.config.schema import Config
from dagger_ros.control.action_adapters import DirectAdapter
from dagger_ros.control.collector import Collector
from dagger_ros.control.command_filter import Channel, CommandFilter
from dagger_ros.core.step import DriverChoice, Progress, Proposal
from dagger_ros.data.round_tracker import RoundTracker, compute_round_size
from dagger_ros.ros.heartbeat_monitor import HeartbeatMonitor
from dagger_ros.sim.simulation import GymnasiumRobot
from support import SPEC, create_step
from toy_envs import Reach


def create_config(**settings):
    return Config(env="e", expert="x", **settings)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"beta_rounds": 1}, [1, 0.33, 0.165, 0.11]),
        ({"label_share": 0.1}, [1, 0.1, 0.1, 0.1]),
        ({"beta": "first"}, [1, 0, 0, 0]),
        ({"beta": "exponential"}, [1, 0.5, 0.25, 0.125]),
        ({"beta": "linear", "beta_rounds": 2}, [1, 0.5, 0, 0]),
        ({"method": "bc"}, [1, 1, 1, 1]),
    ],
)
def test_compute_beta_follows_configured_schedule(settings, expected):
    assert [
        compute_beta(create_config(**settings), round_index) for round_index in range(4)
    ] == pytest.approx(expected)


@given(st.integers(1, 3000), st.integers(10, 200), st.integers(1, 400), st.booleans())
def test_rounds_end_at_budget_and_only_early_rounds_cut_episodes(
    budget, min_round_size, episode_length, is_cloning
):
    method = "bc" if is_cloning else "dagger"
    settings = create_config(labels=budget, round_labels=min_round_size, method=method)
    tracker = RoundTracker.from_progress(Progress())
    for label_count in range(1, budget):
        start_label_count = tracker.start_label_count
        ends_episode = label_count % episode_length == 0
        step = create_step(label_count - 1, ending="cut" if ends_episode else None)
        tracker.close_round_if_due(step, settings, cuts_episode=True)
        if step.ends_round:
            size_limit = compute_round_size(settings, start_label_count) + episode_length
            assert min_round_size <= label_count - start_label_count < size_limit
            assert ends_episode or (start_label_count < settings.early_labels and not is_cloning)
            assert step.ending == "cut"
            assert tracker.start_label_count == tracker.first_step_index == label_count
    assert tracker.is_last_step(create_step(budget - 1), settings)
    assert compute_round_size(settings, 10**8) == min_round_size + 150


def create_sampler(action=SPEC.action, **settings):
    return LabelSampler(create_config(**settings), action, round_index=1, step_index=0)


@pytest.mark.parametrize(("length", "expected"), [(10, 0.66), (10**6, 0.33)])
def test_label_rate_rises_in_short_episodes_and_matches_recorded_probability(length, expected):
    sampler = create_sampler()
    choices = [sampler.choose_driver(episode_step_index=step % length) for step in range(3000)]
    assert np.mean([choice[1:] for choice in choices], 0) == pytest.approx(expected, abs=0.02)
    assert all(choice.asked == (choice.driver == "expert") for choice in choices)


@pytest.mark.parametrize("share", [0.1, 0.33, 0.5])
def test_labels_are_evenly_spaced_and_uniform_over_step_indices(share):
    sampler = create_sampler(label_share=share, favour_short=1)
    asked = np.array(
        [
            [sampler.choose_driver(episode_step_index=n).asked for n in range(30)]
            for _ in range(1000)
        ]
    )
    assert asked.mean(axis=0) == pytest.approx(share, abs=0.06)
    gaps = np.concatenate([np.diff(np.flatnonzero(episode)) for episode in asked])
    assert np.abs(gaps - 1 / share).max() < 1


def test_expert_drives_beta_fraction_when_every_step_is_labelled():
    sampler = create_sampler(method="plain-dagger", beta="exponential")
    drivers = [sampler.choose_driver(episode_step_index=n).driver for n in range(1000)]
    assert drivers.count("expert") == pytest.approx(500, abs=50)


DISCRETE_ACTION = SPEC.action.model_copy(
    update={"names": ("a",), "low": (0,), "high": (8,), "choices": 9, "shape": ()}
)


@pytest.mark.parametrize(
    ("settings", "step", "expects_follow_up"),
    [
        ({}, {}, True),
        ({}, {"policy_action": [1.0, 0.1]}, False),
        ({}, {"policy_action": [9.0, 9.0]}, False),
        ({}, {"policy_action": None}, False),
        ({}, {"driver": "policy"}, False),
        ({}, {"ending": "cut"}, False),
        ({"follow_up": 1}, {}, False),
        ({"beta": "first"}, {}, False),
        ({"action": DISCRETE_ACTION}, {"label": [3.0], "policy_action": [4.0]}, True),
        ({"action": DISCRETE_ACTION}, {"label": [3.0], "policy_action": [3.0]}, False),
    ],
)
def test_follow_up_label_requires_large_corrected_error(settings, step, expects_follow_up):
    sampler = create_sampler(label_share=0.001, **settings)
    assert not sampler.choose_driver(episode_step_index=0).asked
    corrected = {"driver": "expert", "label": [1.0, 1.0], "policy_action": [1.0, -0.1]}
    sampler.record_step(create_step(0, **corrected | step))
    choice = sampler.choose_driver(episode_step_index=1)
    assert choice == DriverChoice("expert", True, 1) if expects_follow_up else not choice.asked


@given(st.none() | st.lists(st.floats(), max_size=3))
def test_command_is_finite_and_within_limits_for_any_action(values):
    action = None if values is None else np.array(values)
    driver, command, _ = GymnasiumRobot(create_config(), Reach).command_filter.apply(
        "policy", action
    )
    assert command.shape == (2,)
    assert (np.abs(command) <= 1).all()
    if values is None or len(values) != 2 or not np.isfinite(values).all():
        assert (driver, command.tolist()) == ("hold", [0, 0])


def test_heartbeat_timeout_applies_only_after_first_heartbeat():
    monitor = HeartbeatMonitor(["policy", "expert"], timeout_polls=2)
    monitor.record_heartbeat("policy", is_leaving=False)
    assert [monitor.poll() for _ in range(3)] == [[], [], ["policy"]]
    assert monitor.pending_peers == ["expert"]


def test_dart_noise_does_not_perturb_policy_driven_steps():
    settings = create_config(noise=1.0, beta="first", label_share=1.0)
    collector = Collector(
        settings, GymnasiumRobot(settings, Reach), Progress(rounds=1), privileged=False
    )
    policy_action, label = np.array([0.25, 0.25]), np.array([-0.5, 0.5])
    for _ in range(5):
        collector.observe()
        collector.choose_driver()
        step = collector.act(Proposal(policy_action, 0.0, 1), label)
        assert (step.driver, step.action, step.label) == ("policy", [0.25, 0.25], [-0.5, 0.5])


def test_hand_back_does_not_blend_discrete_actions():
    channel = Channel(DirectAdapter(DISCRETE_ACTION.low, DISCRETE_ACTION.high), slice(None))
    command_filter = CommandFilter(DISCRETE_ACTION, [channel], blend_ticks=3)
    command_filter.apply("expert", np.array([8.0]), np.ones(1))
    assert command_filter.apply("policy", np.zeros(1)).action.tolist() == [0]
