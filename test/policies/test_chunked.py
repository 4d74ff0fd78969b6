"""The chunked policy: its selection, its modes, its uncertainty, and its export."""

import numpy as np
import pyarrow as pa
import pytest

import dagger_ros
from dagger_ros.config import loader
from dagger_ros.config.learner import LearnerConfig
from dagger_ros.core.spec import ActionSpec, ObservationPart, Spec
from dagger_ros.core.step import IMPORTED, Row, Tick
from dagger_ros.data import columns
from dagger_ros.data.replay_buffer import ReplayBuffer
from dagger_ros.learning import design_selection
from dagger_ros.learning.learner import Learner
from dagger_ros.policies import checkpoint, onnx_export
from dagger_ros.policies.chunked import ChunkedPolicy
from dagger_ros.policies.model_slot import ModelSlot
from dagger_ros.policies.networks import Runtime
from dagger_ros.policies.offsets import list_point_indices
from dagger_ros.policies.threads import use_single_thread
from support import create_step
from toy_envs import CameraReach, camera_reach_expert, cartpole_expert

SPEC = Spec(
    parts=(
        ObservationPart(path=("tool",), shape=(2,)),
        ObservationPart(path=("goal",), shape=(2,)),
    ),
    action=ActionSpec(names=("x", "y", "grip"), shape=(3,), low=(-99,) * 3, high=(99,) * 3),
)
SMALL_LEARNER = {"kind": "chunked", "hidden": [32], "chunk": 4, "batch": 16, "learning_rate": 0.2}


def create_config(**learner):
    return loader.apply_overrides({"env": "e", "expert": "x", "learner": learner}, {})


def create_demonstrations(*, robot=IMPORTED, is_positional=True):
    """Return 60 episodes that move up or down at random, while x approaches the goal's."""
    rng = np.random.default_rng(0)
    rows = []
    for episode in range(60):
        tool = rng.uniform(-20, 20, 2)
        goal = tool + rng.uniform(-3, 3, 2)
        direction = rng.choice([-1, 1])
        for _ in range(6):
            motion = np.array([0.3 * (goal[0] - tool[0]), direction])
            label = [*(tool * is_positional + motion), 0.5]
            step = create_step(len(rows), episode=episode, label=label, action=label, robot=robot)
            rows.append(Row(np.concatenate([tool, goal]), step))
            tool = tool + motion
    return pa.Table.from_batches([columns.to_batch(columns.create_schema(SPEC), rows)])


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    config = create_config(**SMALL_LEARNER, epochs=70)
    learner = Learner(SPEC, config, Runtime(None, "cpu"), tmp_path_factory.mktemp("run"))
    learner.set_network(None)
    learner.replay_buffer.add_steps(create_demonstrations())
    with use_single_thread():
        learner.fit(0, 1)
    return checkpoint.TorchPolicy(learner.network, 1)


@pytest.mark.parametrize(
    ("learner", "data", "expected_kind"),
    [
        ({}, {}, "chunked"),
        ({"chunk": 8}, {}, "chunked"),
        ({}, {"robot": ""}, "network"),
        ({}, {"is_positional": False}, "network"),
        ({"kind": "network"}, {}, "network"),
        ({"members": 2}, {}, "network"),
        ({"offsets": False}, {}, "network"),
    ],
)
def test_auto_selects_chunked_for_imported_positions(monkeypatch, learner, data, expected_kind):
    monkeypatch.setattr(design_selection, "_MIN_DEMONSTRATION_COUNT", 200)
    config = create_config(**learner)
    replay_buffer = ReplayBuffer(SPEC, config)
    replay_buffer.add_steps(create_demonstrations(**data))
    design = design_selection.select_design(SPEC, config.learner, replay_buffer)
    assert design.kind == expected_kind
    assert design.origins == ((0, 1, None) if expected_kind == "chunked" else ())
    assert design.chunk == learner.get("chunk", 16 if expected_kind == "chunked" else 1)


@pytest.mark.parametrize(("rate", "expected_chunk"), [(0, 16), (1, 4), (30, 48), (500, 64)])
def test_the_chunk_length_follows_the_rate(rate, expected_chunk):
    design = ChunkedPolicy.create_design(SPEC.replace(rate=rate), LearnerConfig())
    assert design.chunk == expected_chunk


def test_other_parts_are_points_relative_to_the_origins():
    assert list_point_indices(SPEC, (0, 1, None)) == ([2, 3], [0, 1])
    assert list_point_indices(SPEC, (0, None, None)) == ([], [])


def test_the_policy_follows_one_mode_instead_of_their_mean(policy):
    for tool in np.random.default_rng(1).uniform(-15, 15, (10, 2)):
        action = policy.propose(np.array([*tool, tool[0] + 2, tool[1]])).action
        assert action[0] - tool[0] == pytest.approx(0.6, abs=0.25)
        assert abs(action[1] - tool[1]) == pytest.approx(1, abs=0.35)
        assert action[2] == 0.5


def test_the_uncertainty_is_higher_in_unseen_states(policy):
    tools = np.random.default_rng(1).uniform(-15, 15, (20, 2))
    seen = [policy.propose(np.array([*tool, *(tool + 1)])).uncertainty for tool in tools]
    unseen = [policy.propose(np.array([*tool, *(tool + 15)])).uncertainty for tool in tools]
    assert max(seen) < min(unseen)


def test_a_swapped_checkpoint_and_onnx_act_as_the_trained_policy(policy, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(checkpoint.encode_checkpoint(policy.network, 1))
    (tmp_path / "model.onnx").write_bytes(onnx_export.encode_onnx(policy))
    slot = ModelSlot(SPEC, lambda path, name: dagger_ros.load_policy(path))
    observations = np.array([5, 5, 7, 5]) + np.outer(range(5), [0.4, 1, 0, 0])
    for episode, name in enumerate(["model.safetensors", "model.onnx"]):
        slot.stage_model(tmp_path / name, episode)
        executor = policy.create_executor()
        for index, observation in enumerate(observations):
            tick = Tick(1 + 10 * episode + index, episode, observation, cursor=index)
            expected, actual = executor.propose(tick), slot.answer_tick(tick).proposal
            assert actual.action == pytest.approx(expected.action, abs=1e-3)
            assert actual.uncertainty == pytest.approx(expected.uncertainty, rel=1e-3)


def test_dagger_trains_and_resumes_a_chunked_camera_policy(tmp_path):
    learner = SMALL_LEARNER | {"chunk": 2, "modes": 2, "batch": 32, "epochs": 100}
    for labels in (100, 200):
        result = dagger_ros.train(
            CameraReach, camera_reach_expert, labels=labels, run=tmp_path, learner=learner
        )
    assert isinstance(result.policy.network, ChunkedPolicy)
    assert dagger_ros.evaluate(result.policy, CameraReach, episodes=10).success_rate >= 0.8


def test_discrete_actions_are_rejected():
    with pytest.raises(dagger_ros.DaggerError, match="needs continuous actions"):
        dagger_ros.train("CartPole-v1", cartpole_expert, learner={"kind": "chunked"})
