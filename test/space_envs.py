"""One-step tasks over nested, multi-discrete and stacked spaces."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

BRIGHT_LEVEL = 200


class NestedChoice(gym.Env):
    """The correct action depends on a Discrete and a Box inside a Tuple with integer keys."""

    def __init__(self, binary=False):
        self.binary = binary
        inner = spaces.Dict({7: spaces.Tuple([spaces.Box(-1, 1, (1,))])})
        self.observation_space = spaces.Tuple([spaces.Discrete(5, start=3), inner])
        self.action_space = spaces.MultiDiscrete([2, 5], start=[-1, 3])
        if binary:
            self.action_space = spaces.MultiBinary([1, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        side = self.np_random.choice([-0.5, 0.5], 1).astype(np.float32)
        self.observation = (self.np_random.integers(3, 8), {7: (side,)})
        return self.observation, {}

    def step(self, action):
        assert action.dtype == self.action_space.dtype
        assert self.action_space.contains(action)
        expert = binary_expert if self.binary else multi_discrete_expert
        is_success = np.array_equal(action, expert(self.observation))
        return self.observation, float(is_success), True, False, {"is_success": is_success}


def multi_discrete_expert(observation):
    assert isinstance(observation, tuple)
    choice, inner = observation
    return [0 if inner[7][0][0] > 0 else -1, choice]


def binary_expert(observation):
    side, choice = multi_discrete_expert(observation)
    return [[side == 0, choice > 5]]


class BrightHalf(gym.Env):
    """The correct action is 1 if the second half of the array is bright: its later frames."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape=(16, 20)):
        self.observation_space = spaces.Box(0, 255, tuple(shape), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.half = self.np_random.integers(2)
        self.image = np.zeros(self.observation_space.shape, np.uint8)
        self.image.reshape(2, -1)[self.half] = BRIGHT_LEVEL
        return self.image, {}

    def step(self, action):
        is_success = action == self.half
        return self.image, float(is_success), True, False, {"is_success": is_success}


def bright_half_expert(observation):
    assert observation.dtype == np.uint8
    return int(observation[-1].mean() > observation[0].mean())
