"""A test and an interval that stay valid under any stopping rule.

Both bound a nonnegative martingale by Ville's inequality: if it starts at 1, it ever reaches
1 / alpha with a probability of at most alpha.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from dagger_ros.core.comparison import SuccessRate

ERROR_RATE = 0.05
# The alternatives of the sign test: the probability that the better model wins a discordant pair.
_WIN_PROBABILITIES = np.linspace(0.55, 0.95, 9)
_BISECTION_STEP_COUNT = 30


def find_decided_pairs(outcomes: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return whether model i is shown to beat model j after each block, as (..., blocks, i, j).

    This is a sequential sign test on the blocks in which exactly one of the two succeeded. Since
    each block's order is random, a drift in the robot or the scene favours no model. The
    probability that any pair is ever decided wrongly is at most `ERROR_RATE`.

    Args:
        outcomes: Each model's success in each block, (..., blocks, models).
    """
    model_count = outcomes.shape[-1]
    is_win = outcomes[..., :, None] & ~outcomes[..., None, :]
    win_counts = is_win.cumsum(axis=-3)
    loss_counts = win_counts.swapaxes(-1, -2)
    log_likelihood_ratio_sum = np.full(win_counts.shape, -np.inf)
    for probability in _WIN_PROBABILITIES:
        log_ratio = win_counts * math.log(2 * probability)
        log_ratio += loss_counts * math.log(2 * (1 - probability))
        log_likelihood_ratio_sum = np.logaddexp(log_likelihood_ratio_sum, log_ratio)
    log_evidence = log_likelihood_ratio_sum - math.log(len(_WIN_PROBABILITIES))
    ordered_pair_count = max(1, model_count * (model_count - 1))
    has_crossed = log_evidence >= math.log(ordered_pair_count / ERROR_RATE)
    is_decided: NDArray[np.bool_] = np.logical_or.accumulate(has_crossed, axis=-3)
    return is_decided


@lru_cache(maxsize=4096)
def estimate_success_rate(success_count: int, episode_count: int) -> SuccessRate | None:
    """Return the rate with Robbins's confidence sequence, or None if there is no episode."""
    if not episode_count:
        return None
    failure_count = episode_count - success_count
    rate = success_count / episode_count
    # The likelihood of the outcomes under a uniform prior.
    log_marginal = math.lgamma(success_count + 1) + math.lgamma(failure_count + 1)
    log_marginal -= math.lgamma(episode_count + 2)

    def is_plausible(probability: float) -> bool:
        log_likelihood = success_count * math.log(probability)
        log_likelihood += failure_count * math.log1p(-probability)
        return log_likelihood > log_marginal + math.log(ERROR_RATE)

    return SuccessRate(
        successes=success_count,
        episodes=episode_count,
        rate=rate,
        low=_find_boundary(is_plausible, rate, 0.0) if success_count else 0.0,
        high=_find_boundary(is_plausible, rate, 1.0) if failure_count else 1.0,
    )


def _find_boundary(is_inside: Callable[[float], bool], inside: float, outside: float) -> float:
    """Bisect. A deployment's requirements do not include SciPy."""
    for _ in range(_BISECTION_STEP_COUNT):
        middle = (inside + outside) / 2
        if is_inside(middle):
            inside = middle
        else:
            outside = middle
    return outside
