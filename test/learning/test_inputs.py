import numpy as np
import torch

import dagger_ros
from support import create_network
from toy_envs import Reach


def test_pruning_suppresses_the_inputs_that_the_expert_ignores():
    def compute_ignored_input_effect(pruning):
        policy = dagger_ros.train(
            lambda: Reach(size=6),
            lambda observation: np.full(6, observation["goal"][0]),
            labels=400,
            learner={"pruning": pruning, "differences": 0},
        ).policy
        effects = policy.network.layers[0].weight.norm(dim=(0, 2)) * policy.network.input_gain
        assert effects.argmax() == 0
        return effects[1:].mean() / effects[0]

    assert compute_ignored_input_effect(0.03) < 0.8 * compute_ignored_input_effect(0)


def test_rare_readings_far_from_the_mean_give_distinct_outputs():
    mlp, ranges = create_network(), torch.ones(100, 3)
    ranges[:5, 0] = torch.linspace(0.1, 0.5, 5)
    mlp.fit_normalisation(ranges, torch.zeros(100, 1, 2), np.zeros((2, 2), np.float32))
    assert mlp(ranges[:5])[0, :, 0].diff().abs().min() > 1e-5
