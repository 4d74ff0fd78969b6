"""An environment with negligible step cost, so that a benchmark times only the framework."""

import time
from array import array
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

# The sizes of `drive`.
OBSERVATION_SIZE, ACTION_SIZE = 26, 2
_EPISODE_STEP_COUNT = 100


class NullEnv(gymnasium.Env):
    """Returns random observations that are independent of the actions.

    Args:
        log_path: A file to which `close` writes the time (int64 ns) of each step.
    """

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (OBSERVATION_SIZE,), np.float32)
    action_space = gymnasium.spaces.Box(-1, 1, (ACTION_SIZE,), np.float32)

    def __init__(self, log_path: str = "") -> None:
        self._log_path = log_path
        self._step_stamps = array("q")

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        """Sample all observations of the episode."""
        super().reset(seed=seed)
        observations = self.np_random.normal(size=(_EPISODE_STEP_COUNT + 1, OBSERVATION_SIZE))
        self._observations = list(observations.astype(np.float32))
        return self._observations.pop(), {}

    def step(self, action: np.ndarray) -> Any:
        """Record the time, and return the next observation."""
        self._step_stamps.append(time.time_ns())
        observation = self._observations.pop()
        is_truncated = not self._observations
        return observation, 0.0, False, is_truncated, {}

    def close(self) -> None:
        """Write the log."""
        if self._log_path and self._step_stamps:
            Path(self._log_path).write_bytes(self._step_stamps)


def compute_expert_action(observation: np.ndarray) -> np.ndarray:
    """Return a learnable function of the observation."""
    return np.tanh(observation[:ACTION_SIZE])
