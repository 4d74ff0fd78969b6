"""A corrector on a base policy, through the Python API and the command line."""

import shutil

import gymnasium as gym
import numpy as np
import pyarrow.parquet as pq
import pytest
from base_policies import flawed_reach

import dagger_ros
from dagger_ros.algorithms.schedules import compute_beta
from dagger_ros.config import loader
from dagger_ros.control.shared_control import SharedControl
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.status import TrainerStatus
from dagger_ros.core.step import OperatorInput, Proposal, Tick
from dagger_ros.data.run import Run
from dagger_ros.policies.base.executor import BaseExecutor
from dagger_ros.policies.checkpoint import load_checkpoint
from dagger_ros.policies.model_slot import ModelSlot
from dagger_ros.sim.simulation import GymnasiumRobot
from support import invoke_cli, invoke_cli_json
from toy_envs import CameraReach, Reach, cartpole_expert, reach_expert

SETTINGS = {"env": "toy_envs:Reach", "expert": "toy_envs:reach_expert"}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    run = tmp_path_factory.mktemp("corrector") / "run"
    return dagger_ros.train(Reach, reach_expert, base_policy=flawed_reach, labels=250, run=run)


def sample_observations(goal_x_range, count=100):
    rng = np.random.default_rng(0)
    for _ in range(count):
        goal = np.array([rng.uniform(*goal_x_range), rng.uniform(-1, 1)], np.float32)
        point = rng.uniform(-1, 1, 2).astype(np.float32)
        yield {"point": point.astype(float), "goal": goal.astype(float)}


def test_base_drives_unchanged_until_the_first_corrector(result):
    rows = dagger_ros.read_steps(result.run).to_pylist()
    first_rows = [row for row in rows if row["round"] == 0]
    assert all(row["model"] == 0 for row in first_rows)
    assert all(row["policy_action"] == row["base_action"] for row in first_rows)
    assert "policy" in {row["driver"] for row in first_rows if row["episode"] == 0}
    for row in rows:  # Also on the steps that the expert drove.
        goal, point = np.reshape(row["observation"], (2, 2))
        expected = flawed_reach({"goal": goal, "point": point})
        assert row["base_action"] == pytest.approx(expected, abs=1e-5)


def test_corrector_repairs_the_base_and_leaves_it_alone_elsewhere(result):
    assert dagger_ros.evaluate(result.policy, Reach, episodes=40).success_rate >= 0.9
    unchanged = [
        np.array_equal(result.policy(observation), flawed_reach(observation).astype(np.float32))
        for observation in sample_observations((-1, -0.2))
    ]
    assert np.mean(unchanged) >= 0.95


def test_last_corrector_is_judged_against_the_base(result):
    assert result.rounds[-1].trials.keys() == {0, result.policy.version}


def test_model_0_is_the_untouched_base(result):
    policy = dagger_ros.load_policy(Run(result.run).get_model_path(0), base_policy=flawed_reach)
    for observation in sample_observations((-1, 1), 20):
        assert np.array_equal(policy(observation), flawed_reach(observation).astype(np.float32))
    evaluation = invoke_cli_json("eval", result.run, "--model", 0, "--episodes", 20)
    assert 0.3 < evaluation["success_rate"] < 0.9


def test_pinned_base_becomes_the_best_model(result, tmp_path):
    run = shutil.copytree(result.run, tmp_path / "run")
    invoke_cli_json("pin", run, "base")
    policy = dagger_ros.load_policy(run)
    assert policy({"point": np.zeros(2), "goal": np.array([0.8, 0])}).tolist() == [0, 1]


def test_corrector_needs_its_base(result):
    model_path = Run(result.run).get_best_model_path()
    with pytest.raises(DaggerError, match="give base_policy"):
        dagger_ros.load_policy(model_path)
    with pytest.raises(DaggerError, match="'base_policy' is required"):
        dagger_ros.train(Reach, reach_expert, labels=300, run=result.run)
    with pytest.raises(DaggerError, match="made with base_policy=base_policies:flawed_reach"):
        dagger_ros.train(Reach, reach_expert, base_policy=reach_expert, labels=300, run=result.run)
    with pytest.raises(DaggerError, match="is a corrector"):
        dagger_ros.train(Reach, reach_expert, base_policy=model_path)


def test_onnx_corrector_matches_torch(result, tmp_path):
    invoke_cli_json("export", result.run, "--to", "onnx", tmp_path / "model.onnx")
    policy = dagger_ros.load_policy(tmp_path / "model.onnx", base_policy=flawed_reach)
    for observation in sample_observations((-1, 1), 30):
        assert policy(observation) == pytest.approx(result.policy(observation), abs=1e-4)


def test_export_carries_both_actions(result, tmp_path):
    invoke_cli_json("export", result.run, "--to", "lerobot", tmp_path / "data", "--fps", 10)
    frames = pq.read_table(tmp_path / "data/data/chunk-000/file-000.parquet")
    steps = dagger_ros.read_steps(result.run)
    assert frames["base_action"].to_pylist() == steps["base_action"].to_pylist()
    assert frames["action"].to_pylist() != frames["base_action"].to_pylist()


def test_slot_returns_to_the_base_when_the_corrector_is_withdrawn(result):
    run = Run(result.run)
    slot = ModelSlot(run.spec, load_checkpoint, base=BaseExecutor(result.policy.base))

    def propose(episode):
        return slot.answer_tick(Tick(episode + 1, episode, np.array([0.8, 0, 0, 0]))).proposal

    assert (propose(0).model, slot.status.can_drive) == (0, True)
    slot.stage_model(run.get_model_path(3), 1)
    assert propose(1).action[0] > 0.5
    slot.update_trainer_status(TrainerStatus(rounds=3, driving=0))
    assert (propose(2).model, propose(2).action.tolist()) == (0, [0, 1])


@pytest.mark.parametrize("method", ["hg-dagger", "iwr", "sirius", "robot-gated", "guided", "bc"])
def test_every_operator_method_trains_a_corrector(method, tmp_path):
    overrides = ["expert=operator", f"method={method}", "labels=60", "learner.updates=10"]
    config = tmp_path / "config.yaml"
    config.write_text(str(SETTINGS | {"base_policy": "base_policies:flawed_reach"}))
    assert invoke_cli_json("train", config, "--run", tmp_path / "run", *overrides)["best_model"]
    rows = dagger_ros.read_steps(tmp_path / "run").to_pylist()
    assert all(row["base_action"] for row in rows)
    assert (rows[0]["driver"] == "policy") == (method != "bc")
    assert any(row["policy_action"] != row["base_action"] for row in rows)


def test_base_alone_sets_no_threshold_for_requests():
    config = loader.apply_overrides(SETTINGS, {"expert": "operator", "method": "guided"})
    control = SharedControl(config, GymnasiumRobot(config).command_filter)
    released, action = OperatorInput(False, np.zeros(2)), np.zeros(2)
    for model, uncertainty in [(0, 0.0)] * 100 + [(1, 0.1)] * 100:
        proposal = Proposal(action, uncertainty, model, action)
        assert control.choose_driver(proposal, released, has_model=True).driver == "policy"
    assert (
        control.choose_driver(Proposal(action, 0.5, 1), released, has_model=True).driver == "hold"
    )


def test_discrete_base_is_corrected():
    def biased_base(observation):
        return 1 if observation[2] > -0.08 else 0

    result = dagger_ros.train(
        "CartPole-v1", cartpole_expert, base_policy=biased_base, labels=200, trials=2
    )
    assert dagger_ros.evaluate(result.policy, "CartPole-v1", episodes=2).mean_return > 100


class GripperReach(Reach):
    action_names = ("x", "y", "gripper")

    def __init__(self):
        super().__init__()
        self.action_space = gym.spaces.Box(-1, 1, (3,), np.float32)

    def step(self, action):
        self.size = 3
        self.point, self.goal = np.append(self.point, 0), np.append(self.goal, 0)
        observation, *outcome = super().step(action * np.float32([1, 1, 0]))
        self.size, self.point, self.goal = 2, self.point[:2], self.goal[:2]
        return {name: values[:2] for name, values in observation.items()}, *outcome


def test_gripper_is_switched_without_changing_the_motion():
    def expert(observation):
        return np.append(reach_expert(observation), 1 if observation["goal"][0] < 0 else -1)

    def open_base(observation):
        return np.append(reach_expert(observation), 0.9)

    policy = dagger_ros.train(GripperReach, expert, base_policy=open_base, labels=120).policy
    for observation in sample_observations((-1, 1), 50):
        action = policy(observation)
        assert np.array_equal(action[:2], reach_expert(observation).clip(-1, 1).astype(np.float32))
        assert action[2] in (-1, np.float32(0.9), 1)
        if abs(observation["goal"][0]) > 0.5:
            assert np.sign(action[2]) == expert(observation)[2]


def test_model_file_is_a_base_with_sensors_that_the_corrector_lacks(tmp_path):
    def expert(observation):
        return -observation["point"]

    quick = {"labels": 20, "learner": {"updates": 2}, "trials": 2}
    base = dagger_ros.train(CameraReach, expert, run=tmp_path / "base", image_size=16, **quick)
    model_path = Run(base.run).get_best_model_path()
    run = tmp_path / "run"
    dagger_ros.train(
        CameraReach, expert, base_policy=model_path, observations=["point"], run=run, **quick
    )
    observation, _ = CameraReach().reset(seed=1)
    untouched = dagger_ros.load_policy(Run(run).get_model_path(0), base_policy=model_path)
    assert np.array_equal(untouched(observation), base.policy(observation))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"base_policy": "http://localhost:8000"}, "expected ws://HOST:PORT"),
        ({"base_policy": {}}, "give either url or topics"),
        ({"base_policy": {"urls": "ws://localhost"}}, "did you mean 'base_policy.url'"),
        ({"base_policy": {"topics": {"arm": "/a"}}}, "needs a real 'robot'"),
        ({"base_policy": {"url": "ws://localhost", "inputs": {"a": 3}}}, "inputs.a is 3"),
        ({"base_policy": "a:b", "learner.chunk": 4}, "remove learner.chunk"),
        ({"base_policy": "a:b", "learner.kind": "ftrl"}, "remove learner.kind"),
    ],
)
def test_invalid_settings_are_named(settings, message):
    with pytest.raises(DaggerError, match=message):
        loader.apply_overrides(SETTINGS, settings)


def test_scripted_expert_only_labels_a_real_time_base():
    settings = SETTINGS | {"base_policy": "a:b"}
    assert compute_beta(loader.apply_overrides(settings, {"rate": 20}), 0) == 0
    assert 0 < compute_beta(loader.apply_overrides(settings, {}), 0) < 0.5


def test_unusable_base_creates_no_run(tmp_path):
    (tmp_path / "config.json").write_text('{"input_features": {}}')
    for base, message in ((tmp_path, "dagger-ros serve"), ("missing.onnx", "not a model file")):
        with pytest.raises(DaggerError, match=message):
            dagger_ros.train(Reach, reach_expert, base_policy=base, run=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    result = invoke_cli("deploy", "drive", "--model", "base")
    assert "'base_policy' is required" in result.stderr
