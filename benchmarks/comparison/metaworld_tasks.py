"""Meta-World's manipulation tasks from the state, with its scripted experts."""

import functools
import warnings
from typing import Any

import gymnasium
import numpy as np

# The defaults were selected on these tasks. The other 37 are only reported.
TUNING_TASKS = (
    "assembly",
    "bin-picking",
    "box-close",
    "coffee-pull",
    "dial-turn",
    "disassemble",
    "door-lock",
    "hammer",
    "hand-insert",
    "lever-pull",
    "pick-place",
    "soccer",
    "stick-push",
)


class MetaWorldEnv(gymnasium.Env):
    """A task with a new layout in each episode, which ends at success or after 500 steps."""

    def __init__(self, name: str) -> None:
        from metaworld.env_dict import ALL_V3_ENVIRONMENTS

        self._env = ALL_V3_ENVIRONMENTS[f"{name}-v3"]()
        self._env.seeded_rand_vec = self._env._set_task_called = True
        self._env._freeze_rand_vec = self._env._partially_observable = False
        # The cached bounds are those of a hidden goal, and would clip the goal to zero.
        del self._env.sawyer_observation_space
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (39,), np.float32)
        self.action_space = gymnasium.spaces.Box(-1, 1, (4,), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Sample a layout. Meta-World's own `reset` ignores its seed."""
        super().reset(seed=seed)
        self._env.seed(int(self.np_random.integers(2**31)))
        observation, _ = self._env.reset()
        return observation.astype(np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Apply the hand's displacement and the gripper's effort."""
        observation, reward, _, truncated, info = self._env.step(action)
        success = bool(info["success"])
        observation = observation.astype(np.float32)
        return observation, float(reward), success, truncated, {"is_success": success}


def list_task_names() -> list[str]:
    """Return the names of all 50 tasks."""
    from metaworld.env_dict import ALL_V3_ENVIRONMENTS

    return [name.removesuffix("-v3") for name in ALL_V3_ENVIRONMENTS]


def compute_expert_action(name: str, observation: np.ndarray) -> np.ndarray:
    """Return the action of the task's scripted expert, within the action bounds."""
    # A copy, because some experts modify their argument.
    action = _create_expert(name).get_action(observation.astype(np.float64))
    return np.clip(action, -1, 1).astype(np.float32)


@functools.cache
def _create_expert(name: str) -> Any:
    from metaworld.policies import ENV_POLICY_MAP

    warnings.filterwarnings("ignore", "Constant.* may be too high")
    return ENV_POLICY_MAP[f"{name}-v3"]()
