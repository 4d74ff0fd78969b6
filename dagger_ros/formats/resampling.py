"""Chooses the times of a run's ticks within a recording that has another rate."""

import numpy as np
from numpy.typing import NDArray

from dagger_ros.core.errors import DaggerError

# Rates within this fraction of each other are the same nominal rate.
RATE_TOLERANCE = 0.05
_MAX_EPISODE_TICKS = 20_000_000
# Periods start this fraction early, so that rounding cannot move an event into the previous one.
_PERIOD_LEAD = 1 / 97


def compute_tick_times(event_times: NDArray[np.int64], rate: float) -> NDArray[np.int64]:
    """Return about `rate` tick times per second, for one episode's sorted events. Times are in ns.

    A period with events ticks at its first one, so that a command stays paired with the
    observation that caused it. Periods without events tick evenly between their neighbours.
    Periods are counted from time 0, so a part of a recording has the same ticks as the whole.
    """
    if len(event_times) < 2:
        return event_times
    period = round(1e9 / rate)
    intervals = np.diff(event_times)
    typical_interval = float(np.median(intervals))
    regular_intervals = intervals[intervals < 1.5 * period]
    is_same_rate = abs(typical_interval / period - 1) <= 0.25 and (
        abs(regular_intervals.mean() / period - 1) <= RATE_TOLERANCE
    )
    if is_same_rate:
        # Fixed periods would drop and repeat events that jitter around their boundaries.
        period_indices = np.cumsum(np.r_[0, np.rint(intervals / period)].astype(np.int64))
    else:
        period_indices = (event_times + round(_PERIOD_LEAD * period)) // period
    period_indices, first_indices = np.unique(period_indices, return_index=True)
    anchors = event_times[first_indices]
    tick_count = period_indices[-1] - period_indices[0] + 1
    if tick_count > _MAX_EPISODE_TICKS:
        raise DaggerError(
            f"an episode has {tick_count} steps at rate {rate:g}; the limit is "
            f"{_MAX_EPISODE_TICKS}. Check the timestamps, --source-rate and --gap."
        )
    all_indices = np.arange(tick_count) + period_indices[0]
    offsets = np.interp(all_indices, period_indices, anchors - anchors[0])
    ticks: NDArray[np.int64] = anchors[0] + np.rint(offsets).astype(np.int64)
    # An episode that starts late in a period would have a short first step.
    is_first_short = len(ticks) > 1 and ticks[1] - ticks[0] < period - typical_interval / 2
    is_downsampled = typical_interval < period and not is_same_rate
    return ticks[1:] if is_downsampled and is_first_short else ticks


def split_at_gaps(event_times: NDArray[np.int64], gap: float) -> list[NDArray[np.int64]]:
    """Split sorted times (ns) wherever more than `gap` seconds pass between two."""
    return np.split(event_times, np.flatnonzero(np.diff(event_times) > gap * 1e9) + 1)
