"""Finite discounted MDPs, solved exactly. A policy is a probability table, (states, actions)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Vector

# Each evaluation solves a dense system in the states.
MAX_TRANSITIONS = 50_000_000


def require_gamma(gamma: float) -> None:
    """Raise unless `gamma` is in [0, 1)."""
    if not 0 <= gamma < 1:
        raise DaggerError(f"gamma is {gamma}; it must be at least 0 and below 1")


def require_probability(name: str, value: float) -> None:
    """Raise unless `value`, the argument called `name`, is in [0, 1]."""
    if not 0 <= value <= 1:
        raise DaggerError(f"{name} is {value}; a probability is from 0 to 1")


class MDP:
    """A finite discounted MDP. States and actions are numbered from 0.

    Args:
        transitions: The probability of each next state, (states, actions, states).
        rewards: (states, actions), or (states,) if the action does not matter.
        start: The probability of each first state, (states,).
        gamma: The discount.
    """

    def __init__(
        self, transitions: ArrayLike, rewards: ArrayLike, start: ArrayLike, gamma: float
    ) -> None:
        require_gamma(gamma)
        self.gamma = gamma
        self.transitions = _to_finite_array("transitions", transitions)
        if self.transitions.ndim != 3 or not 0 < self.transitions.size <= MAX_TRANSITIONS:
            raise DaggerError(
                f"transitions has shape {self.transitions.shape}; expected (states, actions, "
                f"states), with 1 to {MAX_TRANSITIONS:,} values"
            )
        shape = self.transitions.shape[:2]
        self.states, self.actions = shape
        _validate_distributions("transitions", self.transitions, (*shape, self.states))
        self.start = _validate_distributions("start", start, (self.states,))
        table = _to_finite_array("rewards", rewards)
        if table.shape not in (shape, (self.states,)):
            raise DaggerError(f"rewards has shape {table.shape}; expected {shape} or {shape[:1]}")
        self.rewards: Vector = np.broadcast_to(table.reshape(self.states, -1), shape)

    def validate_policy(self, policy: ArrayLike) -> Vector:
        """Return the probability table of `policy`, which may be one action for each state."""
        table = _to_finite_array("the policy", policy)
        if table.shape == (self.states,):
            if not np.isin(table, range(self.actions)).all():
                raise DaggerError(f"the policy's actions must be from 0 to {self.actions - 1}")
            table = np.eye(self.actions)[table.astype(int)]
        return _validate_distributions("the policy", table, (self.states, self.actions))

    def create_noisy_policy(self, actions: ArrayLike, error: float) -> Vector:
        """Return the policy that deviates from `actions` with probability `error`."""
        require_probability("error", error)
        chosen = self.validate_policy(actions)
        return (1 - error) * chosen + error * (1 - chosen) / max(self.actions - 1, 1)

    def values(self, policy: ArrayLike) -> Vector:
        """Return V, (states,)."""
        probabilities = self.validate_policy(policy)
        return _solve_linear_system(
            self._compute_bellman_matrix(probabilities), (probabilities * self.rewards).sum(axis=1)
        )

    def action_values(self, policy: ArrayLike) -> Vector:
        """Return Q, (states, actions)."""
        q_values: Vector = self.rewards + self.gamma * self.transitions @ self.values(policy)
        return q_values

    def advantages(self, policy: ArrayLike) -> Vector:
        """Return A = Q - V, (states, actions)."""
        return self.action_values(policy) - self.values(policy)[:, None]

    def visits(self, policy: ArrayLike) -> Vector:
        """Return d, the discounted distribution of the states that a policy reaches."""
        return (1 - self.gamma) * _solve_linear_system(
            self._compute_bellman_matrix(self.validate_policy(policy)).T, self.start
        )

    def optimal(self) -> NDArray[np.int64]:
        """Return the best action in each state, by policy iteration."""
        actions = np.zeros(self.states, np.int64)
        tolerance = 1e-11 * np.abs(self.rewards).max() / (1 - self.gamma)
        while True:
            advantages = self.advantages(actions)
            is_improvable = advantages.max(axis=1) > tolerance
            if not is_improvable.any():
                return actions
            actions[is_improvable] = advantages.argmax(axis=1)[is_improvable]

    def gap(self, expert: ArrayLike, policy: ArrayLike) -> float:
        """Return the expert's expected discounted return minus that of `policy`."""
        return float(self.start @ (self.values(expert) - self.values(policy)))

    def gap_by_lemma(self, expert: ArrayLike, policy: ArrayLike) -> float:
        """Return the gap as the performance difference lemma gives it."""
        disadvantages = -(self.validate_policy(policy) * self.advantages(expert)).sum(axis=1)
        return float(self.visits(policy) @ disadvantages) / (1 - self.gamma)

    def max_advantage(self, expert: ArrayLike) -> float:
        """Return max|A*|: the largest absolute advantage of any action under `expert`."""
        return float(np.abs(self.advantages(expert)).max())

    def error(self, expert: ArrayLike, policy: ArrayLike) -> float:
        """Return the probability that a policy differs from the expert, on its own states."""
        overlap = np.minimum(self.validate_policy(expert), self.validate_policy(policy))
        agreement = overlap.sum(axis=1)
        return float(self.visits(policy) @ (1 - agreement))

    def bound(self, expert: ArrayLike, error: float) -> float:
        """Return the upper bound on the gap of a policy with this `error` on its own states."""
        return performance_bound(self.max_advantage(expert), self.gamma, error)

    def _compute_bellman_matrix(self, probabilities: Vector) -> Vector:
        """Return I - gamma P, where P is the state transition matrix of the policy."""
        state_transitions: Vector = np.einsum("sa,sat->st", probabilities, self.transitions)
        return np.eye(self.states) - self.gamma * state_transitions


def performance_bound(max_advantage: float, gamma: float, error: float) -> float:
    """Return max|A*| / (1 - gamma) times the error."""
    return max_advantage / (1 - gamma) * error


def _solve_linear_system(matrix: Vector, right_hand_side: Vector) -> Vector:
    return np.asarray(np.linalg.solve(matrix, right_hand_side), np.float64)


def _to_finite_array(name: str, values: ArrayLike) -> Vector:
    try:
        array = np.asarray(values, np.float64)
    except TypeError, ValueError:
        raise DaggerError(f"{name} is not a rectangular array of numbers") from None
    if not np.isfinite(array).all():
        raise DaggerError(f"{name} holds a value that is not finite")
    return array


def _validate_distributions(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Vector:
    array = _to_finite_array(name, values)
    if array.shape != shape:
        raise DaggerError(f"{name} has shape {array.shape}; expected {shape}")
    is_invalid = (array.min(axis=-1) < 0) | (np.abs(array.sum(axis=-1) - 1) > 1e-6)
    if is_invalid.any():
        index = np.argwhere(is_invalid)[0].tolist()
        location = f"{name}{index}" if index else name
        row_text = str(array[tuple(index)].tolist())[:100]
        raise DaggerError(
            f"{location} is {row_text}; probabilities must be at least 0, and add up to 1"
        )
    return array
