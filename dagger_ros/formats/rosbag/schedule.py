"""Decides when a bag's steps occur, and for how long each command was in effect."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dagger_ros.formats.options import DEFAULT_GAP
from dagger_ros.formats.resampling import compute_tick_times, split_at_gaps

# Commands are sent on change if at least this fraction of their intervals exceeds `DEFAULT_GAP`.
_MIN_PAUSE_FRACTION = 0.25
# Such a command is held for at most this multiple of the median pause, and this many seconds.
_MAX_PAUSE_FACTOR = 5
_MAX_HOLD_SECONDS = 60.0


class Schedule(NamedTuple):
    """The ticks of a recording. Each array has one entry for each tick.

    Attributes:
        times: Log times in nanoseconds, ascending.
        command_times: The log time of the command that is in effect.
        starts_episode: Whether the tick follows a gap in the commands.
        command_rate: The typical number of commands per second.
    """

    times: NDArray[np.int64]
    command_times: NDArray[np.int64]
    starts_episode: NDArray[np.bool_]
    command_rate: float


def infer_gap(command_times: NDArray[np.int64]) -> float:
    """Return the seconds for which a command stays in effect, from the pattern of a topic's.

    A publisher that streams has stopped driving when it pauses. One that sends on change, such as
    a keyboard, relies on the robot to keep the last command.
    """
    intervals = np.diff(command_times) / 1e9
    # Slightly shorter intervals count too, so that jitter cannot split a stream at 1 Hz.
    pauses = intervals[intervals > 0.8 * DEFAULT_GAP]
    if len(pauses) < max(2, _MIN_PAUSE_FRACTION * len(intervals)):
        return DEFAULT_GAP
    return min(_MAX_PAUSE_FACTOR * float(np.median(pauses)), _MAX_HOLD_SECONDS)


def create_schedule(
    command_times: NDArray[np.int64], rate: float, gap: float, end_time: int
) -> Schedule:
    """Return ticks at `rate` while commands are at most `gap` seconds apart.

    An episode's last command is held for one typical interval, and not beyond `end_time`.
    """
    period = round(1e9 / rate)
    intervals = np.diff(command_times)
    typical_interval = float(np.median(intervals)) if len(intervals) else period
    hold_count = round(min(typical_interval, gap * 1e9) / period) - 1
    episodes = []
    for times in split_at_gaps(command_times, gap):
        held_times = (times[-1:, None] + period * np.arange(1, hold_count + 1)).ravel()
        episodes.append(np.r_[compute_tick_times(times, rate), held_times[held_times <= end_time]])
    tick_times = np.concatenate(episodes)
    return Schedule(
        tick_times,
        command_times[np.searchsorted(command_times, tick_times, side="right") - 1],
        np.concatenate([np.arange(len(times)) == 0 for times in episodes]),
        1e9 / typical_interval,
    )
