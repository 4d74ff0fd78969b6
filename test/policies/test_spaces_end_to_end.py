"""Training, resuming and exporting on nested, multi-discrete and stacked spaces."""

from functools import partial

import numpy as np
import onnxruntime
import pytest
import torch
from space_envs import (
    BrightHalf,
    NestedChoice,
    binary_expert,
    bright_half_expert,
    multi_discrete_expert,
)

import dagger_ros
from dagger_ros.core.spec import RAW_ENCODING
from dagger_ros.data.run import Run
from dagger_ros.learning.augmentation import shift_images
from dagger_ros.policies import onnx_export
from dagger_ros.policies.model_encoding import read_model_encoding
from dagger_ros.sim import simulation
from dagger_ros.sim.spaces import create_env_spec

LEARNER = {"updates": 40, "hidden": [16], "members": 2, "camera_effort": 1}


def train_and_resume(make_env, expert, run, learner=None, **settings):
    settings |= {"learner": LEARNER | (learner or {}), "round_labels": 40, "trials": 5}
    dagger_ros.train(make_env, expert, labels=40, run=run, **settings)
    return dagger_ros.train(make_env, expert, labels=80, run=run, **settings).policy


def get_success_rate(policy, make_env):
    return dagger_ros.evaluate(policy, make_env, episodes=30).success_rate


@pytest.mark.parametrize("learner", [{}, {"kind": "ftrl"}])
@pytest.mark.parametrize("binary", [False, True])
def test_nested_observations_and_discrete_vectors_are_learnt(tmp_path, binary, learner):
    make_env = partial(NestedChoice, binary)
    expert = binary_expert if binary else multi_discrete_expert
    policy = train_and_resume(make_env, expert, tmp_path, learner)
    assert get_success_rate(policy, make_env) == 1
    env = make_env()
    action = policy(env.reset(seed=0)[0])
    assert env.step(action)[1] == 1


def test_multi_discrete_chunks_export_to_onnx_without_surplus_choices(tmp_path):
    policy = train_and_resume(NestedChoice, multi_discrete_expert, tmp_path / "run", {"chunk": 2})
    path = tmp_path / "model.onnx"
    path.write_bytes(onnx_export.encode_onnx(policy))
    assert get_success_rate(dagger_ros.load_policy(path), NestedChoice) == 1
    assert read_model_encoding(path) == RAW_ENCODING

    vectors = np.random.default_rng(0).normal(0, 5, (50, policy.spec.size))
    feed = {"observation": vectors.astype(np.float32)}
    actions, members = onnxruntime.InferenceSession(path).run(None, feed)
    assert actions.tolist() == [policy.propose(vector).action.tolist() for vector in vectors]
    assert not members.reshape(-1, 2, 5)[:, 0, 2:].any()


@pytest.mark.parametrize(("shape", "camera_count"), [((32, 40), 1), ((4, 32, 32, 3), 4)])
def test_grey_images_and_frame_stacks_are_learnt_as_cameras(tmp_path, shape, camera_count):
    def expert(observation):
        assert observation.shape == shape
        return bright_half_expert(observation)

    make_env = partial(BrightHalf, shape)
    policy = train_and_resume(make_env, expert, tmp_path, {"updates": 15}, image_size=16)
    assert (policy.spec.size, len(policy.spec.cameras)) == (0, camera_count)
    assert get_success_rate(policy, make_env) == 1


def test_augmentation_shifts_the_frames_of_a_stack_together():
    spec = create_env_spec(BrightHalf((2, 16, 16, 3)), 16)
    rng = np.random.default_rng(0)
    pixels = np.tile(rng.integers(256, size=(20, 16 * 16 * 3), dtype=np.uint8), 2)
    shifted = shift_images(spec, torch.from_numpy(pixels), 1, 3, rng).numpy()
    assert not np.array_equal(shifted, pixels)
    assert np.array_equal(*spec.split_images(shifted))


def test_linear_policy_reads_a_grey_image_as_a_vector(tmp_path):
    policy = train_and_resume(BrightHalf, bright_half_expert, tmp_path, {"kind": "ftrl"})
    assert policy.spec.size == 16 * 20
    assert get_success_rate(policy, BrightHalf) == 1


def test_run_that_stored_an_image_as_a_vector_resumes_as_a_vector(tmp_path, monkeypatch):
    settings = {"run": tmp_path, "learner": LEARNER, "round_labels": 40, "image_size": 8}
    with monkeypatch.context() as patch:
        patch.setattr(simulation, "CURRENT_ENCODING", RAW_ENCODING)
        dagger_ros.train(BrightHalf, bright_half_expert, labels=40, **settings)
    policy = dagger_ros.train(BrightHalf, bright_half_expert, labels=80, **settings).policy
    assert (policy.spec.size, policy.spec.cameras) == (16 * 20, ())
    assert get_success_rate(policy, BrightHalf) == 1
    assert read_model_encoding(Run(tmp_path).get_best_model_path()) == RAW_ENCODING
