import signal

import gymnasium as gym
import numpy as np
import pytest
import torch

import dagger_ros
from dagger_ros.data.run import Run
from dagger_ros.learning.learner import Learner
from support import QUICK_SETTINGS, assert_dataset_consistent, read_step_rows
from toy_envs import Reach, cartpole_expert, reach_expert


class CountingExpert:
    """Counts queries, and delegates to `fallback` from query number `fallback_from` on."""

    def __init__(self, fallback_from=None, fallback=None):
        self.call_count = 0
        self.fallback_from = fallback_from
        self.fallback = fallback

    def __call__(self, observation):
        self.call_count += 1
        if self.fallback_from and self.call_count >= self.fallback_from:
            return self.fallback(observation)
        return reach_expert(observation)


def test_train_learns_with_dict_observations_and_box_actions():
    expert = CountingExpert()
    result = dagger_ros.train(Reach, expert, labels=317)
    assert expert.call_count == result.labels == 317
    assert dagger_ros.evaluate(result.policy, Reach, episodes=50).success_rate >= 0.95
    env = Reach()
    assert env.action_space.contains(result.policy(env.reset(seed=0)[0]))


def test_train_learns_with_discrete_actions():
    result = dagger_ros.train(lambda: gym.make("CartPole-v1"), cartpole_expert, labels=500)
    assert dagger_ros.evaluate(result.policy, "CartPole-v1", episodes=5).mean_return > 475


def test_same_seed_reproduces_run_and_preserves_global_state(tmp_path):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        dagger_ros.train(
            Reach, reach_expert, labels=120, seed=seed, run=tmp_path / name, **QUICK_SETTINGS
        )
    a, b, c = (tmp_path / name for name in "abc")
    assert read_step_rows(a) == read_step_rows(b) != read_step_rows(c)
    assert Run(a).get_best_model_path().read_bytes() == Run(b).get_best_model_path().read_bytes()
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize(
    ("settings", "expert_fraction_range", "label_fraction_range"),
    [
        ({"method": "bc"}, (1, 1), (1, 1)),
        ({"method": "plain-dagger"}, (0, 0), (1, 1)),
        ({}, (0.5, 0.8), (0.5, 0.8)),
        ({"label_share": 1}, (0.5, 0.85), (1, 1)),
        ({"label_share": 0.25, "beta": "first", "favour_short": 1}, (0, 0), (0.15, 0.4)),
        ({"method": "plain-dagger", "beta": "exponential", "beta_decay": 0.8}, (0.4, 0.8), (1, 1)),
    ],
)
def test_method_determines_driver_and_label_fractions(
    tmp_path, settings, expert_fraction_range, label_fraction_range
):
    dagger_ros.train(Reach, reach_expert, labels=200, run=tmp_path, **QUICK_SETTINGS, **settings)
    later_rows = [row for row in read_step_rows(tmp_path) if row["round"] > 0]
    expert_fraction = np.mean([row["driver"] == "expert" for row in later_rows])
    assert expert_fraction_range[0] <= expert_fraction <= expert_fraction_range[1]
    assert (
        label_fraction_range[0]
        <= np.mean([row["asked"] for row in later_rows])
        <= label_fraction_range[1]
    )
    for row in later_rows:
        expected_action = row["label"] if row["driver"] == "expert" else row["policy_action"]
        assert row["action"] == np.clip(expected_action, -1, 1).tolist()
        if row["asked"]:
            goal, point = np.reshape(row["observation"], (2, 2))
            assert row["label"] == pytest.approx(np.clip(3 * (goal - point), -1, 1), abs=1e-5)


def test_best_model_stays_active_after_corrupt_labels(tmp_path):
    expert = CountingExpert(
        fallback_from=201, fallback=lambda observation: -reach_expert(observation)
    )
    result = dagger_ros.train(Reach, expert, labels=900, run=tmp_path)
    last = result.rounds[-1]
    assert not last.accepted
    assert result.policy.version == last.best < last.model
    assert dagger_ros.evaluate(result.policy, Reach, episodes=30).success_rate >= 0.9
    rejected = {row.model for row in result.rounds if not row.accepted}
    assert all(Run(tmp_path).get_model_path(model).exists() for model in rejected)
    assert not rejected & {row["model"] for row in read_step_rows(tmp_path)}


def test_sigint_stores_pending_label_and_run_resumes(tmp_path):
    def interrupt_once(observation):
        expert.fallback_from = None
        signal.raise_signal(signal.SIGINT)
        return reach_expert(observation)

    expert = CountingExpert(fallback_from=65, fallback=interrupt_once)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            dagger_ros.train(Reach, expert, labels=120, run=tmp_path, **QUICK_SETTINGS)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert Run(tmp_path).read_progress().labels == 65
    assert dagger_ros.train(Reach, expert, labels=120, run=tmp_path, **QUICK_SETTINGS).labels == 120
    assert expert.call_count == 120
    assert_dataset_consistent(tmp_path)


def test_finished_run_queries_expert_only_after_budget_increase(tmp_path):
    expert = CountingExpert()
    for labels in (60, 60, 130):
        result = dagger_ros.train(Reach, expert, labels=labels, run=tmp_path, **QUICK_SETTINGS)
        assert expert.call_count == labels
    assert dagger_ros.load_policy(tmp_path).version == result.policy.version
    assert len(dagger_ros.read_steps(tmp_path)) == result.steps


def test_round_with_truncated_metrics_row_is_retrained(tmp_path):
    first = dagger_ros.train(Reach, reach_expert, labels=120, run=tmp_path, **QUICK_SETTINGS)
    metrics = tmp_path / "metrics.jsonl"
    metrics.write_bytes(metrics.read_bytes()[:-30])
    resumed = dagger_ros.train(Reach, reach_expert, labels=120, run=tmp_path, **QUICK_SETTINGS)
    assert [row.labels for row in resumed.rounds] == [row.labels for row in first.rounds]


def test_expert_exception_is_reported_and_earlier_labels_are_kept(tmp_path):
    expert = CountingExpert(fallback_from=10, fallback=lambda observation: 1 / 0)
    with pytest.raises(dagger_ros.DaggerError, match=r"expert failed: ZeroDiv.*test_loop.py, line"):
        dagger_ros.train(Reach, expert, run=tmp_path)
    assert Run(tmp_path).read_progress().labels == 9


def test_last_round_gets_five_times_the_updates(monkeypatch):
    efforts, fit = [], Learner.fit

    def record_effort(learner, round_index, effort):
        efforts.append(effort)
        fit(learner, round_index, effort)

    monkeypatch.setattr(Learner, "fit", record_effort)
    dagger_ros.train(Reach, reach_expert, labels=100, **QUICK_SETTINGS)
    assert efforts == [1, 1, 5]
