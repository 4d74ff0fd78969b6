"""An environment whose sensors are chosen by its arguments."""

import numpy as np
from gymnasium import spaces

from toy_envs import Reach, reach_expert

IMAGE_SHAPE = (32, 48, 3)
__all__ = ["SensorReach", "reach_expert"]


class SensorReach(Reach):
    """`Reach` with cameras. Each image has one grey level, which encodes the point's x."""

    def __init__(self, cameras=("front",), size=2):
        super().__init__(size)
        self.cameras = cameras
        images = {name: spaces.Box(0, 255, IMAGE_SHAPE, np.uint8) for name in cameras}
        self.observation_space = spaces.Dict({**self.observation_space, **images})

    def reset(self, *, seed=None, options=None):
        observation, info = super().reset(seed=seed)
        return self._add_images(observation), info

    def step(self, action):
        observation, *results = super().step(action)
        return self._add_images(observation), *results

    def _add_images(self, observation):
        image = np.full(IMAGE_SHAPE, compute_level(self.point[0]), np.uint8)
        return observation | dict.fromkeys(self.cameras, image)


def compute_level(x):
    return np.clip(128 + 60 * x, 0, 255)
