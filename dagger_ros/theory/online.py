"""Online convex learning: follow the leader, with and without a regulariser."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Vector

# Maps a parameter to its loss and the gradient there.
ConvexLoss = Callable[[Vector], tuple[float, Vector]]
# The lower and upper bound of every component of the parameter.
Box = tuple[float, float]


@dataclass(frozen=True)
class OnlineResult:
    """The result of an online learning run.

    Attributes:
        parameters: The parameter of each round, (rounds, size).
        risks: Each round's loss at that round's parameter.
        hindsight: The least mean loss of any fixed parameter.
    """

    parameters: Vector
    risks: Vector
    hindsight: float

    @property
    def average_regret(self) -> float:
        """The mean risk minus the mean loss of the best parameter in hindsight."""
        return float(self.risks.mean()) - self.hindsight


def sum_losses(losses: Sequence[ConvexLoss]) -> ConvexLoss:
    """Return the pointwise sum of `losses`."""

    def compute_sum(parameter: Vector) -> tuple[float, Vector]:
        terms = [loss(parameter) for loss in losses]
        total_value = sum(value for value, _ in terms)
        total_gradient = sum((gradient for _, gradient in terms), 0 * parameter)
        return total_value, total_gradient

    return compute_sum


def solve_leader(
    total_loss: ConvexLoss, start: Vector, strength: float = 0, box: Box | None = None
) -> Vector:
    """Return the argmin of `total_loss` plus `strength` times half the squared norm."""

    def compute_objective(flat: Vector) -> tuple[float, Vector]:
        value, gradient = total_loss(flat.reshape(start.shape))
        return value + strength * float(flat @ flat) / 2, gradient.ravel() + strength * flat

    result = optimize.minimize(
        compute_objective,
        start.ravel(),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(*box) if box else None,
        options={"ftol": 1e-15, "gtol": 1e-9},
    )
    minimiser: Vector = result.x.reshape(start.shape)
    return minimiser


def solve_in_ball(total_loss: ConvexLoss, start: Vector, radius: float) -> Vector:
    """Return the argmin of `total_loss` among parameters whose norm is at most `radius`.

    That is the regularised leader for the strength at which its norm just reaches the radius.
    """

    def compute_norm_excess(log_strength: float) -> float:
        return (
            float(np.linalg.norm(solve_leader(total_loss, start, math.exp(log_strength)))) - radius
        )

    # At this strength the norm cannot exceed the radius, since the loss is convex.
    _, origin_gradient = total_loss(0 * start)
    max_log_strength = math.log(np.linalg.norm(origin_gradient) / radius + 1e-9) + 1
    min_log_strength = max_log_strength - 25
    if compute_norm_excess(min_log_strength) <= 0:
        return solve_leader(total_loss, start, math.exp(min_log_strength))
    root = optimize.brentq(compute_norm_excess, min_log_strength, max_log_strength, xtol=1e-7)
    return solve_leader(total_loss, start, math.exp(root))


def follow_the_leader(
    losses: Sequence[ConvexLoss], start: Vector, *, strength: float = 0, box: Box | None = None
) -> OnlineResult:
    """Play `start`, and then in each round the leader of the rounds before it.

    With a `strength` above zero this is FTRL. Without a `box`, each sum of losses needs a minimum.
    """
    if not losses or not 0 <= strength < math.inf:
        raise DaggerError(
            f"got {len(losses)} losses and {strength=}; expected at least 1 loss, "
            "and a finite strength of 0 or more"
        )
    parameters = [np.array(start, np.float64)]
    for round_index in range(1, len(losses)):
        parameters.append(
            solve_leader(sum_losses(losses[:round_index]), parameters[-1], strength, box)
        )
    total_loss = sum_losses(losses)
    least_total, _ = total_loss(solve_leader(total_loss, parameters[-1], 0, box))
    risks = [loss(theta)[0] for loss, theta in zip(losses, parameters, strict=True)]
    return OnlineResult(np.array(parameters), np.array(risks), hindsight=least_total / len(losses))


def tuned_strength(lipschitz: float, radius: float, rounds: int) -> float:
    """Return the regularisation strength that minimises the regret bound for `rounds`."""
    return lipschitz * math.sqrt(2 * rounds) / radius


def regret_bound(lipschitz: float, radius: float, rounds: int) -> float:
    """Return the upper bound on FTRL's average regret at its tuned strength."""
    return lipschitz * radius * math.sqrt(2 / rounds)


def adversary(rounds: int) -> list[ConvexLoss]:
    """Return scalar linear losses of slopes 0.5, -1, 1, -1, ..., on which FTL has linear regret."""

    def create_linear_loss(slope: float) -> ConvexLoss:
        gradient = np.array([slope])
        return lambda parameter: (slope * float(parameter[0]), gradient)

    slopes = [(-1.0) ** index if index else 0.5 for index in range(rounds)]
    return [create_linear_loss(slope) for slope in slopes]
