"""The running normalisation statistics that a LeRobot dataset stores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
# Quantiles are exact up to this many values, and come from a uniform sample beyond.
_MAX_SAMPLE_VALUES = 4_000_000
_MIN_SAMPLE_ROWS = 4096


class ColumnStatistics:
    """The statistics of each column of a matrix whose rows arrive in blocks, in bounded memory."""

    def __init__(self) -> None:
        self._row_count = 0
        self._mean: Any = 0.0
        self._squared_deviation_sum: Any = 0.0
        self._minimum: Any = np.inf
        self._maximum: Any = -np.inf
        self._samples: list[NDArray[Any]] = []
        self._sample_row_count = 0
        self._sample_probability = 1.0
        self._random = np.random.default_rng(0)

    def add_rows(self, rows: NDArray[Any]) -> None:
        """Accumulate an array of shape (rows, columns), by Chan's parallel variance algorithm."""
        mean = rows.mean(axis=0, dtype=np.float64)
        delta = mean - self._mean
        weight = len(rows) / (self._row_count + len(rows))
        self._squared_deviation_sum += np.square(rows - mean).sum(axis=0)
        self._squared_deviation_sum += delta**2 * weight * self._row_count
        self._mean += delta * weight
        self._row_count += len(rows)
        self._minimum = np.minimum(self._minimum, rows.min(axis=0))
        self._maximum = np.maximum(self._maximum, rows.max(axis=0))
        self._add_sample(rows)

    def summarize(self) -> dict[str, NDArray[np.float64]]:
        """Return each statistic under LeRobot's name, with one value for each column."""
        quantiles = np.quantile(np.concatenate(self._samples), list(_QUANTILES.values()), axis=0)
        return {
            "min": self._minimum,
            "max": self._maximum,
            "mean": self._mean,
            "std": np.sqrt(self._squared_deviation_sum / self._row_count),
            **dict(zip(_QUANTILES, quantiles, strict=True)),
        }

    def _add_sample(self, rows: NDArray[Any]) -> None:
        self._samples.append(self._thin_rows(rows, self._sample_probability))
        self._sample_row_count += len(self._samples[-1])
        while self._sample_row_count > max(_MIN_SAMPLE_ROWS, _MAX_SAMPLE_VALUES / rows.shape[1]):
            self._sample_probability /= 2
            self._samples = [self._thin_rows(sample, 0.5) for sample in self._samples]
            self._sample_row_count = sum(map(len, self._samples))

    def _thin_rows(self, rows: NDArray[Any], probability: float) -> NDArray[Any]:
        return rows if probability == 1 else rows[self._random.random(len(rows)) < probability]
