"""DAgger and behaviour cloning on a finite MDP, with expectations in place of samples."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Vector
from dagger_ros.theory import online
from dagger_ros.theory.mdp import MDP

# The Lipschitz constant of the cross-entropy in bits, for features of norm 1.
LIPSCHITZ = math.sqrt(2) / math.log(2)
_MIN_VISIT_PROBABILITY = 1e-15


@dataclass(frozen=True)
class ExactRun:
    """A run of exact DAgger.

    Attributes:
        play: The logits and the risk of each round. Its `hindsight` is the policy class's error.
        gaps: The true gap of each round's policy.
        strength: The regularisation strength.
        regret_bound: The upper bound on the average regret.
        bound: The upper bound on the best round's gap.
    """

    play: online.OnlineResult
    gaps: Vector
    strength: float
    regret_bound: float
    bound: float

    @property
    def best(self) -> int:
        """The round with the least risk, to which the bound applies."""
        return int(self.play.risks.argmin())


def cross_entropy(counts: Vector) -> online.ConvexLoss:
    """Return the loss in bits of a logit table, on labels weighted by `counts`."""
    state_totals = counts.sum(axis=1, keepdims=True)

    def compute_loss(logits: Vector) -> tuple[float, Vector]:
        log_probabilities = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        gradient = state_totals * np.exp(log_probabilities) - counts
        return -float((counts * log_probabilities).sum()) / math.log(2), gradient / math.log(2)

    return compute_loss


def dagger(mdp: MDP, expert: ArrayLike, *, rounds: int = 100, radius: float = 5.0) -> ExactRun:
    """Run FTRL over softmax policies, each round's loss taken on that round's own states.

    Args:
        expert: One action for each state.
        radius: The largest norm of the logits that regret is measured against.
    """
    if rounds < 1 or not 0 < radius < math.inf:
        raise DaggerError(
            f"got {rounds=} and {radius=}; rounds must be at least 1, and radius above 0"
        )
    labels = mdp.validate_policy(expert)
    if not np.isin(labels, (0, 1)).all():
        raise DaggerError("the bound needs an expert with one action for each state")
    strength = online.tuned_strength(LIPSCHITZ, radius, rounds)
    logits, aggregated_counts = np.zeros_like(labels), np.zeros_like(labels)
    logit_history, risks, gaps = [], [], []
    for _ in range(rounds):
        policy = special.softmax(logits, axis=1)
        round_counts = mdp.visits(policy)[:, None] * labels
        logit_history.append(logits)
        risks.append(cross_entropy(round_counts)(logits)[0])
        gaps.append(mdp.gap(labels, policy))
        aggregated_counts = aggregated_counts + round_counts
        logits = online.solve_leader(cross_entropy(aggregated_counts), logits, strength)
    mean_loss = cross_entropy(aggregated_counts / rounds)
    hindsight, _ = mean_loss(online.solve_in_ball(mean_loss, logits, radius))
    play = online.OnlineResult(np.array(logit_history), np.array(risks), hindsight)
    return ExactRun(
        play=play,
        gaps=np.array(gaps),
        strength=strength,
        regret_bound=online.regret_bound(LIPSCHITZ, radius, rounds),
        bound=mdp.bound(labels, hindsight + play.average_regret),
    )


def copying_gaps(mdp: MDP, expert: ArrayLike, error: float) -> tuple[float, float]:
    """Return the gaps of behaviour cloning and of DAgger, for a learner that copies its labels.

    It takes action 0 in states that it has no label for, and errs with probability `error`.
    """
    actions = mdp.validate_policy(expert).argmax(axis=1)
    is_labelled = mdp.visits(actions) > _MIN_VISIT_PROBABILITY
    gaps = []
    while True:
        policy = mdp.create_noisy_policy(actions * is_labelled, error)
        gaps.append(mdp.gap(actions, policy))
        is_newly_visited = (mdp.visits(policy) > _MIN_VISIT_PROBABILITY) & ~is_labelled
        if not is_newly_visited.any():
            return gaps[0], gaps[-1]
        is_labelled |= is_newly_visited
