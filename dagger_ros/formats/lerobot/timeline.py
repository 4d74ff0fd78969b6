"""Assigns steps to the evenly spaced frames of a LeRobot dataset."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dagger_ros.formats.blocks import find_episode_spans
from dagger_ros.formats.step_selection import Indices, Mask, StepSelection

# Ticks that were dropped for longer than this end a trajectory, instead of being filled in.
MAX_FILLED_SECONDS = 0.5


class Timeline(NamedTuple):
    """The frames of an export. Each array has shape (frames,).

    Attributes:
        indices: The dataset index of the step that each frame shows.
        repeated_mask: Which frames repeat the previous one, in the time of a dropped tick.
        done_mask: Which frames end an episode that has an outcome.
        pause_count: The number of pauses that split a trajectory.
    """

    indices: Indices
    episodes: Indices
    repeated_mask: Mask
    done_mask: Mask
    pause_count: int = 0


def create_step_timeline(selection: StepSelection) -> Timeline:
    """Return one frame for each step, as for a simulation, whose time advances by steps."""
    repeated_mask = np.zeros(len(selection.indices), bool)
    return Timeline(selection.indices, selection.episodes, repeated_mask, selection.done_mask)


def create_stamp_timeline(
    selection: StepSelection, stamps: NDArray[np.int64], rate: float, fps: int
) -> Timeline:
    """Return frames in which each step appears at the time when a real robot took it.

    Args:
        stamps: The time of each selected step, in nanoseconds.
        rate: The robot's ticks per second, at most `fps`.
    """
    intervals = np.diff(stamps, prepend=stamps[0]) / 1e9
    max_interval = max(1 / rate + MAX_FILLED_SECONDS, 1.5 / rate)
    is_after_pause = (intervals > max_interval) & ~selection.start_mask
    episodes = np.cumsum(selection.start_mask | is_after_pause) - 1
    frame_counts = np.ones(len(stamps), np.int64)
    for start, end in find_episode_spans(episodes):
        frame_times = (stamps[start:end] - stamps[start]) / 1e9 * fps
        delays = np.round(frame_times - np.arange(end - start)).astype(np.int64)
        # A tick that is late, while the following ones are not, has dropped nothing.
        lasting_delays = np.minimum.accumulate(delays[::-1])[::-1].clip(min=0)
        frame_counts[start : end - 1] += np.diff(lasting_delays)
    positions = np.repeat(np.arange(len(stamps)), frame_counts)
    return Timeline(
        indices=selection.indices[positions],
        episodes=episodes[positions],
        repeated_mask=np.diff(positions, prepend=-1) == 0,
        done_mask=selection.done_mask[positions],
        pause_count=int(is_after_pause.sum()),
    )
