"""An action value whose labels are all equal is returned exactly."""

import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dagger_ros
from dagger_ros.config import loader
from dagger_ros.core.step import Row
from dagger_ros.data import columns
from dagger_ros.learning.learner import MAX_SAMPLE_COUNT, Learner
from dagger_ros.policies import checkpoint, onnx_export
from dagger_ros.policies.networks import Runtime
from dagger_ros.policies.normalisation import find_constant_actions
from examples.my_network import Recurrent
from support import SPEC, create_network, create_step
from toy_envs import Reach, reach_expert

CONSTANT = float(np.float32(0.3))
# A mean of three equal values, unlike one of two or four, is subject to rounding.
SMALL_LEARNER = {"members": 3, "updates": 5, "hidden": [8], "camera_effort": 1}


def create_learner(directory, *, module=None, **settings):
    config = loader.apply_overrides({"env": "e", "expert": "x", "learner": SMALL_LEARNER}, settings)
    learner = Learner(SPEC, config, Runtime(module, "cpu"), directory)
    learner.set_network(None)
    return learner


def create_steps(start, count, get_changes):
    """Return steps with random observations, and the fields in `get_changes(index, vector)`."""
    vectors = np.random.default_rng(start).uniform(-1, 1, (count, 3))
    rows = [
        Row(vector, create_step(index, **get_changes(index, vector)))
        for index, vector in enumerate(vectors, start)
    ]
    return pa.Table.from_batches([columns.to_batch(columns.create_schema(SPEC), rows)])


def label_with_constant(index, vector):
    return {"label": [vector[0], CONSTANT]}


def fit_round(learner, steps, round_index=0):
    learner.replay_buffer.add_steps(steps)
    learner.fit(round_index, 1)
    return checkpoint.TorchPolicy(learner.network, 1)


def propose_actions(policy):
    """Return the actions of one episode, most of it far outside the training distribution."""
    policy.reset()
    return np.array([policy(vector) for vector in np.random.default_rng(1).normal(0, 5, (30, 3))])


@pytest.mark.parametrize(
    ("settings", "module"),
    [
        ({}, None),
        ({"chunk": 3, "history": 2, "loss": "squared"}, None),
        ({"chunk": 3, "modes": 2}, None),
        ({"kind": "ftrl"}, None),
        ({"module": "examples.my_network:Recurrent", "chunk": 2}, Recurrent),
    ],
)
def test_every_architecture_returns_the_constant_after_reloading(tmp_path, settings, module):
    learner = create_learner(tmp_path, module=module, learner=settings)
    trained = fit_round(learner, create_steps(0, 60, label_with_constant))
    (tmp_path / "model").write_bytes(checkpoint.encode_checkpoint(trained.network, 1))
    policy = dagger_ros.load_policy(tmp_path / "model", module=module)

    actions = propose_actions(policy)
    assert set(actions[:, 1].tolist()) == {CONSTANT}
    assert actions[:, 0].std() > 0
    assert policy.propose(np.ones(3)).action[1] == CONSTANT


def test_onnx_outputs_hold_the_constant(tmp_path):
    learner = create_learner(tmp_path, learner={"chunk": 2, "modes": 2})
    policy = fit_round(learner, create_steps(0, 60, label_with_constant))
    path = tmp_path / "model.onnx"
    path.write_bytes(onnx_export.encode_onnx(policy))

    feed = {"observation": np.random.default_rng(0).normal(0, 5, (50, 3)).astype(np.float32)}
    actions, members = onnxruntime.InferenceSession(path).run(None, feed)
    assert set(actions[:, 1].tolist()) == set(members[..., 1::2].ravel().tolist()) == {CONSTANT}
    exported = dagger_ros.load_policy(path)
    assert set(propose_actions(exported)[:, 1].tolist()) == {CONSTANT}
    expected_uncertainty = policy.propose(np.ones(3)).uncertainty
    assert exported.propose(np.ones(3)).uncertainty == pytest.approx(expected_uncertainty, abs=1e-5)


def test_training_through_the_api_never_proposes_motion_on_an_unused_axis(tmp_path):
    def expert(observation):
        return reach_expert(observation) * [1, 0]

    dagger_ros.train(Reach, expert, labels=60, run=tmp_path, learner=SMALL_LEARNER | {"chunk": 2})
    proposals = dagger_ros.read_steps(tmp_path)["policy_action"].drop_null().to_pylist()
    assert {action[1] for action in proposals} == {0}


def test_a_constant_adds_neither_loss_nor_uncertainty(tmp_path):
    learner = create_learner(tmp_path)
    policy = fit_round(learner, create_steps(0, 60, label_with_constant))
    indices = np.arange(60)
    losses = learner.compute_losses(learner.network, indices)
    uncertainty = policy.propose(np.ones(3)).uncertainty

    learner.network.layers[-1].bias.data[0, 0, 1] += 0.5
    assert learner.compute_losses(learner.network, indices).tolist() == losses.tolist()
    assert policy.propose(np.ones(3)).uncertainty == uncertainty > 0


def test_a_policy_with_only_constants_still_has_an_uncertainty(tmp_path):
    policy = fit_round(create_learner(tmp_path), create_steps(0, 60, lambda *_: {}))
    proposals = [policy.propose(np.full(3, value)) for value in (0.0, 50.0)]
    assert [proposal.action.tolist() for proposal in proposals] == [[0.5, -0.5]] * 2
    assert 0 < proposals[0].uncertainty < proposals[1].uncertainty


def test_a_constant_discrete_choice_overrides_the_logits():
    action = SPEC.action.model_copy(
        update={"names": ("a",), "shape": (), "low": (1,), "high": (3,), "choices": 3}
    )
    mlp = create_network(SPEC.model_copy(update={"action": action}), chunk=2)
    mlp.constant_actions = find_constant_actions(np.full((2, 1), 3, np.float32))
    mlp.layers[-1].bias.data[..., 0::3] = 10
    assert set(propose_actions(checkpoint.TorchPolicy(mlp, 1)).tolist()) == {3}


@pytest.mark.parametrize("settings", [{"updates": 40, "hidden": [16]}, {"kind": "ftrl"}])
def test_a_value_is_learnt_once_it_varies_and_constant_again_once_that_is_hidden(
    tmp_path, settings
):
    def label_with_variation(index, vector):
        return {"label": [vector[0], CONSTANT + 0.02 * vector[1]]}

    def hide_variation(index, vector):
        return label_with_constant(index, vector) | {"hides": [10, 210]}

    learner = create_learner(tmp_path, learner=settings)
    fit_round(learner, create_steps(0, 10, label_with_constant))
    policy = fit_round(learner, create_steps(10, 200, label_with_variation), 1)
    for value in (-0.7, 0.7):
        action = policy.propose(np.array([0, value, 0])).action
        assert action[1] == pytest.approx(CONSTANT + 0.02 * value, abs=0.003)

    policy = fit_round(learner, create_steps(210, 1, hide_variation), 2)
    assert set(propose_actions(policy)[:, 1].tolist()) == {CONSTANT}


def test_one_differing_label_outside_the_normalisation_sample_is_not_a_constant(tmp_path):
    def label_with_one_outlier(index, vector):
        return {"label": [vector[0], 0.01 * (index == 1)]}

    learner = create_learner(tmp_path)
    policy = fit_round(learner, create_steps(0, 2 * MAX_SAMPLE_COUNT, label_with_one_outlier))
    assert 1 not in learner.replay_buffer.sample_indices(MAX_SAMPLE_COUNT)
    assert policy.constant_actions == {}
    assert policy.scale[1] == pytest.approx(0.01)


def test_approved_steps_of_a_drifting_model_do_not_override_the_constant(tmp_path):
    def label_or_approve(index, vector):
        if index < 40:
            return label_with_constant(index, vector)
        drifting_action = [vector[0], CONSTANT + 0.1]
        return {"label": None, "episode": 1, "driver": "policy", "action": drifting_action}

    learner = create_learner(tmp_path, expert="joystick", method="iwr")
    policy = fit_round(learner, create_steps(0, 200, label_or_approve))
    assert (
        next(learner.replay_buffer.iterate_batches(np.random.default_rng(0), (1, 50))) >= 40
    ).any()
    assert set(propose_actions(policy)[:, 1].tolist()) == {CONSTANT}


@given(st.floats(width=32, allow_nan=False, allow_infinity=False))
def test_equal_labels_give_exactly_their_value(value):
    label_range = np.array([[value, 0], [value, 1e-6]], np.float32)
    assert find_constant_actions(label_range) == {0: value}
