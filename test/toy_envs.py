"""Small environments and experts that tests name in their configs."""

import contextlib
import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Reach(gym.Env):
    """Move a point to a goal, with Dict observations and Box actions.

    Args:
        pause: The duration of each step, in seconds.
    """

    def __init__(self, size=2, pause=0.0):
        box = spaces.Box(-np.inf, np.inf, (size,), np.float64)
        self.observation_space = spaces.Dict({"point": box, "goal": box})
        self.action_space = spaces.Box(-1, 1, (size,), np.float32)
        self.size = size
        self.pause = pause

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point, self.goal = self.np_random.uniform(-1, 1, (2, self.size))
        self.steps = 0
        return {"point": self.point, "goal": self.goal}, {}

    def step(self, action):
        assert self.action_space.contains(action)
        if self.pause:
            time.sleep(self.pause)
        self.point += 0.1 * action  # In place, so that earlier observations change too.
        self.steps += 1
        distance = float(np.linalg.norm(self.point - self.goal))
        info = {"is_success": distance < 0.15}
        observation = {"point": self.point, "goal": self.goal}
        return observation, -distance, distance < 0.15, self.steps >= 40, info


def reach_expert(observation):
    return 3 * (observation["goal"] - observation["point"])


def logged_expert(observation):
    """Append one byte to the file named by $CALLS on every call."""
    with open(os.environ["CALLS"], "ab") as file:  # noqa: PTH123
        file.write(b".")
    return reach_expert(observation)


def broken_expert(observation):
    return observation["no such key"]


def cartpole_expert(observation):
    position, velocity, angle, angular_velocity = observation
    return int(0.02 * position + 0.1 * velocity + angle + 0.5 * angular_velocity > 0)


class EndlessReach(Reach):
    """Never ends an episode by itself."""

    def step(self, action):
        return super().step(action)[0], 0.0, False, False, {}


class CameraReach(Reach):
    """As Reach, but the offset to the goal is observed only as a bright spot in an image."""

    def __init__(self, pause=0.0, vector=True):
        super().__init__(pause=pause)
        self.vector = vector
        image = spaces.Box(0, 255, (24, 32, 3), np.uint8)
        point = self.observation_space["point"]
        self.observation_space = spaces.Dict({"eye": image, "point": point}) if vector else image

    def reset(self, **options):
        super().reset(**options)
        return self._observe(), {}

    def step(self, action):
        return self._observe(), *super().step(action)[1:]

    def _observe(self):
        x, y = np.tanh(self.goal - self.point)
        rows, columns = np.ogrid[-1.2:1.2:24j, -1.2:1.2:32j]
        intensity = 255 * np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / 0.15)
        image = np.dstack([intensity, 0 * intensity, 255 - intensity]).astype(np.uint8)
        return {"eye": image, "point": self.point} if self.vector else image


def camera_reach_expert(observation):
    """Move towards the centroid of the image's red channel."""
    image = observation["eye"] if isinstance(observation, dict) else observation
    intensity = image[..., 0] / 255
    rows, columns = np.ogrid[-1.2:1.2:24j, -1.2:1.2:32j]
    return 3 * np.array([(intensity * columns).sum(), (intensity * rows).sum()]) / intensity.sum()


def crashing_expert(observation):
    """Kill the process that calls it for the 30th time, but only the first such process."""
    crashing_expert.calls = getattr(crashing_expert, "calls", 0) + 1
    if crashing_expert.calls == 30:
        with contextlib.suppress(FileExistsError), Path(os.environ["DOOM"]).open("x"):
            os.kill(os.getpid(), signal.SIGKILL)
    return reach_expert(observation)


class Corridor(gym.Env):
    """Rewards the tenth step. Action 1 ends the episode at step 5 or 6, and is otherwise free."""

    observation_space = spaces.Discrete(11)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.position = 0
        return 0, {}

    def step(self, action):
        has_fallen = action == 1 and self.position in (4, 5)
        self.position += 1
        has_arrived = self.position == 10
        terminated = has_fallen or has_arrived
        return self.position, float(has_arrived), terminated, False, {"is_success": has_arrived}


def corridor_expert(observation):
    return 0
