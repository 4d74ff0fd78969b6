"""A finite MDP as a Gymnasium environment, to compare sampled estimates with exact values."""

from typing import Any

import gymnasium as gym

from dagger_ros.theory.mdp import MDP


class TabularEnv(gym.Env[int, int]):
    """Observations are states. An episode never terminates: set `episode_steps`."""

    def __init__(self, mdp: MDP) -> None:
        self._mdp = mdp
        self._cumulative_probabilities = mdp.transitions.cumsum(axis=-1)[..., :-1]
        self.observation_space = gym.spaces.Discrete(mdp.states)  # type: ignore[assignment]
        self.action_space = gym.spaces.Discrete(mdp.actions)  # type: ignore[assignment]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Sample the initial state."""
        super().reset(seed=seed)
        self._state = int(self.np_random.choice(self._mdp.states, p=self._mdp.start))
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        """Sample the next state, and return it with the reward."""
        reward = float(self._mdp.rewards[self._state, action])
        uniform_sample = self.np_random.random()
        cumulative = self._cumulative_probabilities[self._state, action]
        self._state = int(cumulative.searchsorted(uniform_sample, "right"))
        return self._state, reward, False, False, {}
