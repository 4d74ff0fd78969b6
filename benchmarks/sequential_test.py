"""Simulated comparisons: how often equal models are told apart, and the episodes to a decision."""

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from benchmarks.common import SEEDS, print_records
from dagger_ros.data.comparisons.statistics import ERROR_RATE, find_decided_pairs

_COMPARISON_COUNT = 10_000
_BATCH_SIZE = 250
_NULL_BLOCK_COUNT = 500
_POWER_BLOCK_COUNT = 250
_DRIFTING_RATE = np.linspace(0.2, 0.9, _NULL_BLOCK_COUNT)[:, None]
_EQUAL_MODELS = {
    "Two at 50%": np.full((1, 2), 0.5),
    "Two at 90%": np.full((1, 2), 0.9),
    "Two that drift from 20% to 90%": _DRIFTING_RATE.repeat(2, axis=1),
    "Three at 50%": np.full((1, 3), 0.5),
}
_WORSE_RATE, _BETTER_RATE = 0.6, 0.9


def main() -> None:
    """Measure the error rate under the worst stopping rule, and the episodes needed."""
    random = np.random.default_rng(SEEDS[0])
    records = [_measure_error_rate(name, rates, random) for name, rates in _EQUAL_MODELS.items()]
    print_records(
        f"Equal models in {_COMPARISON_COUNT} simulated comparisons, which stop at the first "
        f"decision within {_NULL_BLOCK_COUNT} episodes of each model",
        records,
    )
    print_records(
        f"Episodes of each model to tell {_WORSE_RATE:.0%} from {_BETTER_RATE:.0%}",
        _measure_sample_sizes(random),
    )


def _draw_outcomes(
    rates: NDArray[np.float64], block_count: int, random: np.random.Generator
) -> NDArray[np.bool_]:
    """Return (comparisons, blocks, models) successes for `rates` of shape (1 or blocks, models)."""
    return random.random((_BATCH_SIZE, block_count, rates.shape[1])) < rates


def _measure_error_rate(
    name: str, rates: NDArray[np.float64], random: np.random.Generator
) -> dict[str, object]:
    """No stopping rule errs more often than stopping at the first decision."""
    sequential_errors, repeated_errors = [], []
    for _ in range(_COMPARISON_COUNT // _BATCH_SIZE):
        outcomes = _draw_outcomes(rates, _NULL_BLOCK_COUNT, random)
        sequential_errors.append(find_decided_pairs(outcomes).any(axis=(1, 2, 3)))
        repeated_errors.append(_repeat_fixed_size_test(outcomes[..., :2]))
    return {
        "Models": name,
        "Told apart": f"{np.mean(sequential_errors):.1%}",
        "First two told apart by a z-test after every block": f"{np.mean(repeated_errors):.0%}",
    }


def _repeat_fixed_size_test(outcomes: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return whether a two-proportion z-test is significant after any block."""
    first, second = np.moveaxis(outcomes.cumsum(axis=1), -1, 0)
    counts = np.arange(1, outcomes.shape[1] + 1)
    pooled_rate = (first + second) / (2 * counts)
    variance = 2 * counts * pooled_rate * (1 - pooled_rate)
    is_significant = (first - second) ** 2 > stats.chi2.isf(ERROR_RATE, 1) * variance
    return np.asarray(is_significant.any(axis=1))


def _measure_sample_sizes(random: np.random.Generator) -> list[dict[str, object]]:
    rates = np.array([[_BETTER_RATE, _WORSE_RATE]])
    batches = [
        find_decided_pairs(_draw_outcomes(rates, _POWER_BLOCK_COUNT, random))[..., 0, 1]
        for _ in range(_COMPARISON_COUNT // _BATCH_SIZE)
    ]
    is_decided = np.concatenate(batches)
    sequential_power = is_decided.mean(axis=0)
    block_counts = np.minimum((~is_decided).sum(axis=1) + 1, _POWER_BLOCK_COUNT)
    fixed_power = np.array([_compute_fisher_power(count) for count in range(1, 101)])
    records: list[dict[str, object]] = []
    for power in (0.5, 0.8, 0.9, 0.95):
        limit = int(np.argmax(sequential_power >= power)) + 1
        records.append(
            {
                "Power": f"{power:.0%}",
                "Sequential: limit": limit,
                "Sequential: mean used": f"{np.minimum(block_counts, limit).mean():.1f}",
                "Fisher's exact test: fixed size": int(np.argmax(fixed_power >= power)) + 1,
            }
        )
    return records


def _compute_fisher_power(episode_count: int) -> float:
    """Return the exact power of the two-sided test with `episode_count` episodes of each model."""
    better, worse = np.ogrid[: episode_count + 1, : episode_count + 1]
    # With equal sizes the null distribution is symmetric, so two sides double the tail.
    totals = np.arange(2 * episode_count + 1)[:, None]
    null_probabilities = stats.hypergeom.pmf(worse, 2 * episode_count, totals, episode_count)
    tails = null_probabilities.cumsum(axis=1)[better + worse, worse]
    probabilities = stats.binom.pmf(better, episode_count, _BETTER_RATE)
    probabilities = probabilities * stats.binom.pmf(worse, episode_count, _WORSE_RATE)
    return float(probabilities[2 * tails <= ERROR_RATE].sum())
