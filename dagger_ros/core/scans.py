"""Reduces a laser scan to the nearest range in each of several equal sectors."""

import math

import numpy as np
from numpy.typing import NDArray

from dagger_ros.core.readings import Scan
from dagger_ros.core.spec import RAW_ENCODING

_MAX_MAGNITUDE = 1e38  # Steps are stored in float32.
# A `range_max` above this (m) is taken for a driver's placeholder, such as TurtleBot3's 100 m.
_MAX_PLAUSIBLE_RANGE = 30.0
_DEFAULT_MAX_RANGE = 10.0


def reduce_scan(scan: Scan, sector_count: int, max_range: float, encoding: int) -> list[float]:
    """Return the sectors' ranges in metres, as `Spec.encoding` defines them.

    Args:
        max_range: The configured maximum range, or 0 for the scan's own.
    """
    ranges = np.array(scan.ranges, np.float64)
    ranges[ranges == -math.inf] = scan.range_min  # REP 117: too close to measure.
    if encoding == RAW_ENCODING:
        ranges = _fill_raw_ranges(scan, ranges)
    else:
        ranges = _fill_ranges(scan, ranges, max_range)
    starts = np.arange(0, sector_count * len(ranges), len(ranges)) // sector_count
    nearest: list[float] = np.minimum.reduceat(ranges, starts).tolist()
    return nearest


def get_max_range(scan: Scan, configured_range: float) -> float:
    """Return `configured_range` in metres, or if that is 0 the scan's own plausible maximum."""
    is_plausible = scan.range_max <= _MAX_PLAUSIBLE_RANGE
    return configured_range or (scan.range_max if is_plausible else _DEFAULT_MAX_RANGE)


def _fill_ranges(scan: Scan, ranges: NDArray[np.float64], max_range: float) -> NDArray[np.float64]:
    """Replace each beam without a return, or with a further one, by the maximum range."""
    max_range = get_max_range(scan, max_range)
    # Many drivers report 0 for no return, some with a `range_min` of 0.
    is_return = (ranges > 0) & (ranges >= scan.range_min)
    is_return &= ranges <= min(scan.range_max, max_range)
    if scan.range_min <= 0:
        is_return |= np.isneginf(scan.ranges)
    return np.where(is_return, ranges, max_range)


def _fill_raw_ranges(scan: Scan, ranges: NDArray[np.float64]) -> NDArray[np.float64]:
    """Replace each beam outside the scan's own limits by `range_max`, as format 1 stores it."""
    max_range = scan.range_max
    ranges[ranges == math.inf] = max_range
    is_valid = (ranges >= scan.range_min) & (ranges <= min(max_range, _MAX_MAGNITUDE))
    if not is_valid.any():
        return np.full(len(ranges), math.nan)
    return np.where(
        is_valid, ranges, max_range if math.isfinite(max_range) else ranges[is_valid].max()
    )
