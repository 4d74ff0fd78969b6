"""The `TrainablePolicy` interface: a new architecture is one class and one registry entry."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import dagger_ros
from benchmarks.flow_matching import FlowMatching
from dagger_ros.config.architectures import ARCHITECTURES
from dagger_ros.data.run import Run
from dagger_ros.learning import risks
from dagger_ros.policies import checkpoint, onnx_export
from dagger_ros.policies.seeding import seeded_torch_rng
from dagger_ros.policies.trainable import TrainablePolicy
from toy_envs import EndlessReach, Reach, reach_expert


class SmallPerceptron(TrainablePolicy):
    def __init__(self, spec, design, options):
        super().__init__(spec, design, options)
        (width,) = design.hidden
        self.layers = nn.Sequential(
            nn.Linear(self.input_size, width),
            nn.Tanh(),
            nn.Dropout(0.05),
            nn.Linear(width, self.output_size),
        )

    def predict_normalised(self, inputs, image_features):
        return self.layers(inputs).expand(self.design.members, -1, -1)


def register(monkeypatch, kind, architecture):
    monkeypatch.setitem(ARCHITECTURES, kind, f"{architecture.__module__}:{architecture.__name__}")


def test_a_registered_architecture_trains_resumes_loads_and_exports(tmp_path, monkeypatch):
    register(monkeypatch, "small", SmallPerceptron)
    run, rng_state = tmp_path / "run", torch.get_rng_state()
    learner = {"kind": "small", "members": 1, "hidden": [32], "learning_rate": 0.5}
    for labels in (60, 120):
        dagger_ros.train(Reach, reach_expert, labels=labels, run=run, learner=learner)
    assert torch.equal(rng_state, torch.get_rng_state())

    policy = dagger_ros.load_policy(Run(run).get_best_model_path())
    assert isinstance(policy.network, SmallPerceptron)
    assert dagger_ros.evaluate(policy, Reach, episodes=20).success_rate >= 0.9
    assert np.isfinite(risks.regret(Run(run), Run(run).load_config()).average)
    (tmp_path / "model.onnx").write_bytes(onnx_export.encode_onnx(policy))

    monkeypatch.delitem(ARCHITECTURES, "small")
    exported = dagger_ros.load_policy(tmp_path / "model.onnx")
    observation = Reach().reset(seed=0)[0]
    assert exported(observation) == pytest.approx(policy(observation), abs=1e-4)
    (tmp_path / "model").write_bytes(checkpoint.encode_checkpoint(policy.network, 1))
    with pytest.raises(dagger_ros.DaggerError, match="architecture 'small' is unknown"):
        dagger_ros.load_policy(tmp_path / "model")


def test_flow_matching_trains_on_its_own_loss_and_samples_both_modes(monkeypatch):
    register(monkeypatch, "flow", FlowMatching)
    rng = np.random.default_rng(0)

    def make_env():
        """The observation is constant, so only the sampled noise can select a mode."""
        return gym.wrappers.TransformObservation(
            EndlessReach(), lambda _: np.zeros(1, np.float32), gym.spaces.Box(-1, 1, (1,))
        )

    def bimodal_expert(observation):
        return np.array([rng.choice([-0.6, 0.6]), 0.25])

    learner = {"kind": "flow", "members": 1, "updates": 300, "learning_rate": 0.25}
    settings = {"method": "bc", "labels": 200, "round_labels": 200, "episode_steps": 20}
    policy = dagger_ros.train(make_env, bimodal_expert, learner=learner, **settings).policy
    with seeded_torch_rng(0):
        actions = np.array([policy.propose(np.zeros(1)).action for _ in range(200)])
    assert np.mean(np.abs(actions[:, 0] - 0.6) < 0.3) > 0.25
    assert np.mean(np.abs(actions[:, 0] + 0.6) < 0.3) > 0.25
    assert set(actions[:, 1].tolist()) == {0.25}


@pytest.mark.parametrize("kind", ["ftl", "module"])
def test_an_unregistered_kind_is_rejected_with_the_valid_ones(kind):
    with pytest.raises(dagger_ros.DaggerError, match=r"learner\.kind.*'chunked' or .*'ftrl'"):
        dagger_ros.train(Reach, pytest.fail, learner={"kind": kind})
