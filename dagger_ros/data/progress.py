"""Computes the step, label, episode and round totals of a stored dataset."""

import pyarrow as pa

from dagger_ros.core.step import Progress, RobotTotals
from dagger_ros.data import columns


def compute_progress(steps: pa.Table, trained_round_count: int = 0) -> Progress:
    """Return the totals of a whole dataset.

    Args:
        trained_round_count: Exceeds the dataset's if a recovery lost the last rounds' steps.
    """
    if not len(steps):
        return Progress(rounds=trained_round_count)
    ends = [*columns.find_round_ends(steps)[-1:], len(steps)]
    totals = Progress().add_steps([columns.get_last_step(steps.slice(0, end)) for end in ends])
    robots = {}
    for name, indices in columns.group_indices_by_robot(steps).items():
        last_step = columns.get_last_step(steps.slice(0, indices[-1] + 1))
        robots[name] = RobotTotals(steps=len(indices), lost=last_step.lost, stamp=last_step.stamp)
    update = {
        "episodes": int(columns.to_array(steps["episode"]).max()) + 1,
        "robots": robots,
        "rounds": max(totals.rounds, trained_round_count),
    }
    return totals.model_copy(update=update)
