"""Theoretical properties, checked on runs of the ordinary training loop."""

import numpy as np
import pytest
import torch

import dagger_ros
from dagger_ros.config import loader
from dagger_ros.data.run import Run
from dagger_ros.experts.scripted import ScriptedExpert
from dagger_ros.learning import risks
from dagger_ros.policies.threads import use_single_thread
from dagger_ros.report.recovery import describe_recoverability
from dagger_ros.sim.simulation import GymnasiumRobot
from dagger_ros.theory import examples, recovery
from dagger_ros.theory.tabular_env import TabularEnv
from support import QUICK_SETTINGS, invoke_cli_json, read_step_rows, write_toy_config
from toy_envs import Reach, cartpole_expert, reach_expert


def test_discounted_labelling_samples_policy_state_distribution(tmp_path):
    mdp = examples.cliff_walk(0.8, 0.5)
    expert = mdp.optimal()
    settings = {
        "labelling": "discounted",
        "gamma": 0.8,
        "label_share": 1,
        "learner": {"kind": "ftrl"},
    }
    dagger_ros.train(
        TabularEnv(mdp),
        expert.__getitem__,
        labels=3000,
        round_labels=1000,
        run=tmp_path,
        **settings,
    )
    rows = [row for row in read_step_rows(tmp_path) if row["round"] == 1]
    assert {row["driver"] for row in rows} == {"policy"}
    policy = dagger_ros.load_policy(Run(tmp_path).get_model_path(1))
    sampled_distribution = np.mean([row["observation"] for row in rows if row["label"]], axis=0)
    assert sampled_distribution == pytest.approx(
        mdp.visits([policy(state) for state in range(mdp.states)]), abs=0.03
    )


@pytest.mark.parametrize(
    ("env", "expert"), [(Reach, reach_expert), ("CartPole-v1", cartpole_expert)]
)
def test_ftrl_is_optimal_for_equally_weighted_rounds(tmp_path, env, expert):
    learner = {"kind": "ftrl", "features": 8, "regulariser": 0.05}
    result = dagger_ros.train(
        env, expert, labels=300, round_growth=1, learner=learner, run=tmp_path
    )
    round_count = len(result.rounds)
    network = result.policy.network
    first_network = dagger_ros.load_policy(Run(tmp_path).get_model_path(1)).network
    assert result.policy.version == round_count > 2
    for key, tensor in network.state_dict().items():
        assert torch.equal(first_network.state_dict()[key], tensor) == (key != "weight")
    weight = network.weight
    objective = 0.05 * round_count**0.5 * weight.square().sum() / 2
    for round_index in range(round_count):
        rows = [
            row for row in read_step_rows(tmp_path) if row["label"] and row["round"] == round_index
        ]
        observations = torch.tensor([row["observation"] for row in rows])
        labels = torch.tensor([row["label"] for row in rows])
        probabilities = torch.tensor([row["chance"] for row in rows])
        outputs = network(observations)[0]
        if env is Reach:
            losses = ((outputs - labels) / network.label_scale).square().mean(dim=1)
        else:
            losses = torch.nn.functional.cross_entropy(
                outputs, labels[:, 0].long(), reduction="none"
            )
        objective = objective + (losses / probabilities).sum() / (1 / probabilities).sum()
    assert torch.autograd.grad(objective, weight)[0].abs().max() < 1e-4
    with use_single_thread():
        regret = risks.regret(Run(tmp_path), Run(tmp_path).load_config())
    assert regret.model is None
    assert sum(regret.hindsight) <= sum(regret.losses) + 0.2 * sum(regret.risks)
    assert regret.risks == pytest.approx([row.risk for row in result.rounds[1:]], rel=1e-4)


class ReachWithLongEpisode(Reach):
    """Its first episode after round 0 is long and has atypical states, which get few labels."""

    step_count = 0

    def step(self, action):
        observation, reward, *ending_flags, info = super().step(action)
        self.step_count += 1
        if 1500 < self.step_count < 4500:
            self.point, self.goal = self.np_random.uniform(-0.1, 0.1, (2, 2))
            return {"point": self.point, "goal": self.goal}, reward, False, False, info
        return observation, reward, *ending_flags, info


def test_risk_estimate_corrects_for_label_sampling(tmp_path):
    learner = {"loss": "squared", "updates": 4, "hidden": [8]}
    settings = {"beta": "first", "label_share": 0.1, "favour_short": 100, "round_labels": 1500}
    result = dagger_ros.train(
        ReachWithLongEpisode, reach_expert, labels=3000, run=tmp_path, learner=learner, **settings
    )
    rows = [row for row in read_step_rows(tmp_path) if row["round"] == 1]
    observations = np.array([row["observation"] for row in rows])
    goal, point = observations[:, :2], observations[:, 2:]
    errors = np.array([row["policy_action"] for row in rows]) - np.clip(3 * (goal - point), -1, 1)
    losses = np.square(errors / result.policy.scale).mean(axis=1)
    unweighted_risk = losses[[row["asked"] for row in rows]].mean()
    assert (result.rounds[0].risk, result.rounds[1].risk_bias) == (None, None)
    assert abs(result.rounds[1].risk - losses.mean()) < 0.3 * abs(unweighted_risk - losses.mean())


def test_recoverability_estimates_match_exact_values():
    mdp = examples.ledge(0.8, 0.5)
    config = loader.apply_overrides({"env": "e", "expert": "x", "gamma": 0.8}, {})
    learner = {"kind": "ftrl"}
    falling_policy = dagger_ros.train(
        TabularEnv(mdp), lambda _: 1, labels=20, learner=learner
    ).policy
    measurement = recovery.measure(
        GymnasiumRobot(config, TabularEnv(mdp)),
        ScriptedExpert(lambda state: state),
        falling_policy,
        gamma=0.8,
        horizon=config.horizon,
        probes=60,
        episodes=100,
    )
    for estimate, exact_value in (
        (measurement.max_advantage, mdp.max_advantage((0, 1))),
        (measurement.gap, mdp.gap((0, 1), (1, 1))),
        (measurement.error, mdp.error((0, 1), (1, 1))),
    ):
        assert abs(estimate.value - exact_value) < 3 * estimate.error < 0.25 * exact_value
    assert measurement.bound == pytest.approx(
        measurement.max_advantage.value * measurement.error.value / 0.2
    )
    text = " ".join(describe_recoverability(measurement))
    assert "lower estimate" in text
    assert "convexity" in text


def test_phase_of_fatal_mistakes_is_measured_and_reported(tmp_path):
    config = write_toy_config(
        tmp_path, env="toy_envs:Corridor", expert="toy_envs:corridor_expert", **QUICK_SETTINGS
    )
    invoke_cli_json("train", config, "--run", tmp_path / "run")
    measurement = invoke_cli_json(
        "theory", "recover", tmp_path / "run", "--probes", 60, "--episodes", 2
    )
    assert [phase["fatal"] > 0 for phase in measurement["phases"]] == [
        False,
        False,
        True,
        False,
        False,
    ]
    assert measurement["max_advantage"] == pytest.approx({"value": 0.99**4, "error": 0})
    assert "average_regret" in invoke_cli_json("report", tmp_path / "run", "--episodes", 2)
    page = (tmp_path / "run" / "report.html").read_text()
    assert "40% to 60%" in page
    assert "The expert drove some of these steps" in page
