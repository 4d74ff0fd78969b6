"""The spatial-softmax image encoder."""

from functools import partial

import dagger_ros
from toy_envs import CameraReach, camera_reach_expert


def test_the_ensemble_learns_from_keypoints_alone():
    create_env = partial(CameraReach, vector=False)
    learner = {"camera_effort": 1, "spatial_softmax": True}
    policy = dagger_ros.train(create_env, camera_reach_expert, labels=200, learner=learner).policy
    assert policy.design.spatial_softmax
    assert dagger_ros.evaluate(policy, create_env, episodes=20).success_rate >= 0.9
