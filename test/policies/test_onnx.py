import numpy as np
import onnxruntime
import pytest

import dagger_ros
from dagger_ros.policies import onnx_export
from support import QUICK_SETTINGS, ROOT
from toy_envs import Reach, cartpole_expert, reach_expert


@pytest.mark.parametrize(
    ("env", "expert", "learner"),
    [
        (Reach, reach_expert, {}),
        ("CartPole-v1", cartpole_expert, {"chunk": 2}),
        (Reach, reach_expert, {"kind": "ftrl"}),
    ],
)
def test_an_exported_model_matches_the_torch_model(tmp_path, env, expert, learner):
    policy = dagger_ros.train(
        env, expert, labels=120, learner=QUICK_SETTINGS["learner"] | learner
    ).policy
    path = tmp_path / "model.onnx"
    path.write_bytes(onnx_export.encode_onnx(policy))
    assert str(ROOT).encode() not in path.read_bytes()
    exported = dagger_ros.load_policy(path)
    observations = np.random.default_rng(0).normal(size=(200, policy.spec.size))
    feed = {"observation": observations.astype(np.float32)}
    (actions,) = onnxruntime.InferenceSession(path).run(["action"], feed)
    for observation, action in zip(observations, actions, strict=True):
        expected, actual = policy.propose(observation), exported.propose(observation)
        assert actual.action == pytest.approx(expected.action, abs=1e-4)
        assert actual.uncertainty == pytest.approx(expected.uncertainty, abs=1e-4)
        assert action == pytest.approx(policy.spec.action.clip(expected.action), abs=1e-4)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(dagger_ros.DaggerError, match="corrupt"):
        dagger_ros.load_policy(path)
