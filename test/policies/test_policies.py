"""Cameras, history, chunks, mixtures and the user's episode_steps module."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec

import gymnasium as gym
import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import dagger_ros
from dagger_ros.config import loader
from dagger_ros.control.collector import Collector
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.step import OperatorInput, Progress, Row, Tick
from dagger_ros.data import columns
from dagger_ros.data.replay_buffer import ReplayBuffer
from dagger_ros.data.run import Run
from dagger_ros.policies import checkpoint, onnx_export
from dagger_ros.policies.model_slot import AsyncChunkPredictor
from dagger_ros.policies.networks import Runtime
from dagger_ros.policies.policy import ChunkExecutor, Design, Policy
from dagger_ros.sim.simulation import GymnasiumRobot
from examples.my_network import Recurrent
from support import SPEC, create_step, read_step_rows, wait_until
from toy_envs import (
    CameraReach,
    EndlessReach,
    Reach,
    camera_reach_expert,
    cartpole_expert,
    reach_expert,
)


def assert_onnx_matches(tmp_path, policy, env):
    (tmp_path / "model.onnx").write_bytes(onnx_export.encode_onnx(policy))
    exported = dagger_ros.load_policy(tmp_path / "model.onnx")
    observation = env.reset(seed=1)[0]
    policy.reset()
    for _ in range(6):
        action = policy(observation)
        assert exported(observation) == pytest.approx(action, abs=1e-4)
        observation = env.step(action)[0]


def test_a_policy_learns_from_images_alone_and_stores_them_downscaled(tmp_path):
    run = tmp_path / "run"
    make_env = partial(CameraReach, vector=False)
    policy = dagger_ros.train(
        make_env,
        camera_reach_expert,
        labels=200,
        image_size=16,
        run=run,
        learner={"camera_effort": 1},
    ).policy
    assert dagger_ros.evaluate(policy, make_env, episodes=20).success_rate >= 0.9
    assert {len(row["pixels"]) for row in read_step_rows(run)} == {12 * 16 * 3}
    with pytest.raises(
        DaggerError, match=r"shape \(24, 24, 3\); expected uint8 of shape \(24, 32, 3\)"
    ):
        policy(np.zeros((24, 24, 3), np.uint8))
    assert_onnx_matches(tmp_path, policy, make_env())


def test_history_chunks_and_modes_together_survive_export(tmp_path):
    learner = {"history": 3, "chunk": 4, "modes": 2, "camera_effort": 1, "updates": 10}
    assert_onnx_matches(
        tmp_path,
        dagger_ros.train(CameraReach, camera_reach_expert, labels=60, learner=learner).policy,
        CameraReach(),
    )


def test_history_recovers_velocity_that_one_observation_lacks():
    def make_env():
        space = gym.spaces.Box(-np.inf, np.inf, (2,))
        env = gym.make("CartPole-v1")
        env = gym.wrappers.TransformObservation(env, lambda observation: observation[::2], space)
        env.privileged_state = lambda: env.unwrapped.state
        return env

    expert = dagger_ros.privileged(lambda state: cartpole_expert(state))
    without_history, with_history = (
        dagger_ros.train(make_env, expert, labels=400, learner=learner).policy
        for learner in ({"history": 1, "chunk": 1}, {"history": 2, "chunk": 2})
    )
    assert dagger_ros.evaluate(without_history, make_env, episodes=3).mean_return < 100
    assert dagger_ros.evaluate(with_history, make_env, episodes=3).mean_return > 400


def test_a_mixture_selects_one_mode_where_regression_averages_them():
    rng = np.random.default_rng(0)

    def bimodal_expert(observation):
        return np.array([rng.choice([-0.6, 0.6]), 0.3])

    def train_and_propose(**learner):
        policy = dagger_ros.train(
            EndlessReach, bimodal_expert, labels=300, method="bc", episode_steps=20, learner=learner
        ).policy
        proposals = [policy.propose(vector) for vector in rng.uniform(-1, 1, (50, 4))]
        magnitudes = np.abs([proposal.action[0] for proposal in proposals])
        return magnitudes, np.median([proposal.uncertainty for proposal in proposals])

    mixture_actions, uncertainty = train_and_propose(modes=3)
    regression_actions, _ = train_and_propose(loss="squared", hidden=[2], updates=5)
    assert np.mean(np.abs(mixture_actions - 0.6) < 0.1) > 0.9
    assert uncertainty < 0.1  # Two valid modes do not count as uncertainty.
    assert np.median(regression_actions) < 0.3


@given(
    st.lists(
        st.tuples(st.sampled_from("ab"), st.sampled_from("elp"), st.booleans()),
        min_size=1,
        max_size=25,
    ),
    st.integers(0, 25),
)
def test_windows_stay_within_their_robot_episode_and_driver(step_descriptions, split_index):
    """`e` is the expert's step, `l` the policy's with a label, and `p` one without."""
    rows = []
    episodes = {"a": 0, "b": 1}
    next_episode = 2
    for index, (robot, letter, ends_episode) in enumerate(step_descriptions):
        label = None if letter == "p" else [index, 0]
        driver = "expert" if letter == "e" else "policy"
        new_step = create_step(
            index, robot=robot, episode=episodes[robot], label=label, driver=driver
        )
        rows.append(Row(np.full(3, index), new_step))
        if ends_episode:
            episodes[robot] = next_episode
        next_episode += 1
    table = pa.Table.from_batches([columns.to_batch(columns.create_schema(SPEC), rows)])
    settings = {"env": "e", "expert": "x", "learner": {"history": 3, "chunk": 3}}
    replay_buffer = ReplayBuffer(SPEC, loader.apply_overrides(settings, {}))
    replay_buffer.add_steps(table.slice(0, split_index))
    replay_buffer.add_steps(table.slice(min(split_index, len(table))))
    for index in replay_buffer.get_labelled_indices(0, len(rows)):
        episode_steps = [row.step for row in rows if row.step.episode == rows[index].step.episode]
        past = [episode_steps[0].index] * 2 + [
            step.index for step in episode_steps if step.index <= index
        ]
        chunk_steps = [step for step in episode_steps if step.index >= index][:3]
        expected = [np.nan] * 3
        for offset, later in enumerate(chunk_steps):
            if later.driver != chunk_steps[0].driver:
                break
            expected[offset] = later.index if later.label else np.nan
        batch = replay_buffer.get_batch(np.array([index]), history=3, chunk=3)
        assert batch.observations[0, ::3].tolist() == past[-3:]
        np.testing.assert_array_equal(batch.targets[0, :, 0], expected)


class RampPolicy(Policy):
    """Predicts `observation[0] + offset / 10` for each offset in the chunk."""

    def __init__(self, **design):
        super().__init__(SPEC, 1, Design(members=1, chunk=4, **design), np.ones(2))
        self.may_finish = threading.Event()
        self.may_finish.set()

    def _predict_members(self, window):
        self.may_finish.wait()
        return np.repeat(window[-1].vector[0] + np.arange(4) / 10, 2)[None]


def create_tick(value, cursor):
    return Tick(0, 0, np.full(3, value), cursor=cursor)


def test_chunks_are_blended_by_age_but_never_across_modes():
    for design, expected in (
        ({"recency": 0}, 0.55),
        ({}, (0.1 + np.e) / (1 + np.e)),
        ({"modes": 2}, 1),
    ):
        executor = ChunkExecutor(RampPolicy(**design))
        executor.propose(create_tick(0, 0))
        assert executor.propose(create_tick(1, 1)).action[0] == pytest.approx(expected)


def test_an_intervention_and_a_stop_discard_every_chunk():
    config = loader.apply_overrides({"env": "e", "expert": "joystick", "method": "hg-dagger"}, {})
    collector = Collector(
        config, GymnasiumRobot(config, EndlessReach), Progress(), privileged=False
    )
    executor = ChunkExecutor(RampPolicy(recency=0))
    actions = []
    for value, event in enumerate(["", "", "takeover", "", "", "stop", ""]):
        if event == "stop":
            collector.hold_between_ticks()
        proposal = executor.propose(collector.observe()._replace(vector=np.full(3, value)))
        collector.act_shared(
            proposal, OperatorInput(event == "takeover", np.ones(2)), has_model=True
        )
        actions.append(proposal.action[0])
    assert actions == pytest.approx([0, 0.55, 1.1, 3, 3.55, 5, 5.55])


def test_a_slow_policy_executes_one_chunk_while_it_computes_the_next():
    policy = RampPolicy(recency=50)
    executor = ChunkExecutor(policy)
    with ThreadPoolExecutor(1) as thread:
        predictor = AsyncChunkPredictor(thread, 0.25)

        def get_action(value, cursor):
            proposal = predictor.answer_tick(executor, create_tick(value, cursor)).proposal
            return proposal and round(proposal.action[0], 3)

        def finish_inference():
            policy.may_finish.set()
            thread.submit(policy.may_finish.clear).result()

        policy.may_finish.clear()
        try:
            assert get_action(1, 0) is None
            finish_inference()
            assert [get_action(2, 0), get_action(3, 1), get_action(4, 2)] == [1, 1.1, 1.2]
            finish_inference()
            assert get_action(5, 3) == 2.3
            finish_inference()  # This inference started before an intervention.
            assert get_action(6, 300) is None
            # Inference now hangs, so the replies stop.
            wait_until(lambda: predictor.answer_tick(executor, create_tick(6, 300)) is None)
        finally:
            policy.may_finish.set()


def test_the_example_user_module_learns_resumes_and_exports(tmp_path):
    run = tmp_path / "run"
    state = torch.get_rng_state()
    learner = {"history": 2, "members": 2, "camera_effort": 2}
    for labels in (100, 200):
        policy = dagger_ros.train(
            Reach, reach_expert, module=Recurrent, labels=labels, run=run, learner=learner
        ).policy
    assert torch.equal(state, torch.get_rng_state())
    assert dagger_ros.evaluate(dagger_ros.load_policy(run), Reach, episodes=20).success_rate >= 0.9
    assert b"Recurrent" not in Run(run).get_best_model_path().read_bytes()
    with pytest.raises(DaggerError, match="only you can name"):
        dagger_ros.load_policy(Run(run).get_best_model_path())
    policy = dagger_ros.train(
        CameraReach,
        camera_reach_expert,
        module=Recurrent,
        labels=20,
        learner=learner | {"updates": 2},
    ).policy
    assert_onnx_matches(tmp_path, policy, CameraReach())


class WrongWidth(Recurrent):
    def forward(self, observations, images):
        return super().forward(observations, images).repeat(1, 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"module": WrongWidth}, r"returned shape \(2, 4\); expected .* \(2, 2\)"),
        ({"module": torch.nn.Tanh}, "making learner.module failed"),
        ({"learner": {"device": "cuda:99"}}, "torch sees"),
        ({"learner": {"encoder": "resnet18"}}, "no camera"),
    ],
)
def test_a_network_with_invalid_settings_is_rejected_before_the_robot_moves(settings, message):
    with pytest.raises(DaggerError, match=message):
        dagger_ros.train(Reach, pytest.fail, **settings)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"learner": {"history": 2, "chunk": 2, "modes": 2}},
        {"module": Recurrent, "learner": {"members": 2}},
        {"learner": {"kind": "chunked", "chunk": 2}},
    ],
)
def test_cameras_are_learnt_on_a_gpu_and_the_model_acts_the_same_without_one(tmp_path, settings):
    state = torch.cuda.get_rng_state()
    for labels in (100, 300):
        policy = dagger_ros.train(
            CameraReach, camera_reach_expert, labels=labels, run=tmp_path, **settings
        ).policy
    assert torch.equal(state, torch.cuda.get_rng_state())
    assert policy.network.device.type == "cuda"
    assert dagger_ros.evaluate(policy, CameraReach, episodes=20).success_rate >= 0.9
    runtime = Runtime(settings.get("module"), "cpu")
    cpu_policy = checkpoint.load_checkpoint(Run(tmp_path).get_best_model_path(), runtime=runtime)
    observation = CameraReach().reset(seed=1)[0]
    assert cpu_policy(observation) == pytest.approx(policy(observation), abs=0.01)


@pytest.mark.skipif(find_spec("timm") is None, reason="needs timm")
def test_a_pretrained_encoder_encodes_each_frame_once_and_is_stored_in_the_checkpoint(
    tmp_path, monkeypatch
):
    import timm

    run = tmp_path / "run"
    read_indices = []
    get_pixels = ReplayBuffer.get_pixels

    def record_and_get_pixels(replay_buffer, indices):
        read_indices.extend(indices)
        return get_pixels(replay_buffer, indices)

    monkeypatch.setattr(ReplayBuffer, "get_pixels", record_and_get_pixels)
    learner = {"encoder": "resnet18.a1_in1k", "history": 2, "camera_effort": 2}
    policy = dagger_ros.train(
        CameraReach, camera_reach_expert, labels=300, run=run, learner=learner
    ).policy
    assert len(read_indices) == len(set(read_indices)) >= 300
    assert dagger_ros.evaluate(policy, CameraReach, episodes=20).success_rate >= 0.8
    pretrained_weight = (
        timm.create_model("resnet18.a1_in1k", pretrained=True).layer3[1].conv2.weight
    )
    assert torch.equal(
        policy.network.state_dict()["backbone.model.layer3.1.conv2.weight"], pretrained_weight
    )
    assert_onnx_matches(tmp_path, policy, CameraReach())
    with pytest.raises(DaggerError, match=r"did you mean 'resnet18\.a1_in1k'"):
        dagger_ros.train(CameraReach, pytest.fail, learner={"encoder": "resnt18.a1_in1k"})
