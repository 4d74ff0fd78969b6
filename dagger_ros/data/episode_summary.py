"""Summarises the episodes of a dataset."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dagger_ros.data import columns
from dagger_ros.data.step_categories import compute_intervention_mask, match_text
from dagger_ros.data.visibility import Visibility

Mask = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Episode:
    """One episode of a run, as edited.

    Attributes:
        episode: Its number, as in the dataset's `episode` column.
        labels: Its labelled steps, including the `hidden_labels`, which are not trained on.
        success: None if it has no outcome, for example because it was interrupted.
        ending: "terminated", "truncated" or "cut". None while it runs, or after a crash.
        model: The newest model that proposed an action in it, if any.
        takeovers: The operator's interventions, or a scripted expert's spans of control.
        robot: The robot's name in a fleet, "(imported)" for a recording, or else "".
        first_step: The dataset index of its first step.
        stamp: The time of that step, in nanoseconds since 1970.
        seconds: The time from its first to its last step.
    """

    episode: int
    steps: int
    labels: int
    success: bool | None
    discarded: bool
    hidden_labels: int
    ending: str | None
    model: int | None
    takeovers: int
    task: str
    robot: str
    round: int
    first_step: int
    stamp: int
    seconds: float


def compute_placeholder_mask(steps: pa.Table) -> Mask:
    """Return which steps are no part of an episode's recording, (steps,).

    Such a hold only carries a command given between episodes, or closes a round.
    """
    order, is_first, is_last = _sort_episodes(steps)
    is_empty = match_text(steps, "driver", "hold") & columns.to_bool_array(steps["label"].is_null())
    has_ending = columns.to_bool_array(steps["ending"].is_valid())[order]
    # A closing step copies the last step, with a stamp that is 1 ns later.
    is_copy = np.diff(columns.to_array(steps["stamp"])[order], prepend=0) == 1
    is_closing = is_copy & columns.to_bool_array(steps["ends_round"])[order]
    follows_episode = (np.roll(has_ending, 1) | is_closing) & ~is_first
    mask = np.zeros(len(steps), bool)
    mask[order] = has_ending & ((is_first & is_last) | follows_episode)
    return mask & is_empty


def compute_final_mask(steps: pa.Table) -> Mask:
    """Return each episode's last recorded step, and the placeholders that follow it."""
    order, _, is_last = _sort_episodes(steps)
    is_placeholder = compute_placeholder_mask(steps)[order]
    mask = np.zeros(len(steps), bool)
    mask[order] = is_last | is_placeholder | np.roll(is_placeholder, -1)
    return mask


def compute_completion_mask(steps: pa.Table) -> Mask:
    """Return which steps end an episode that was not interrupted."""
    return match_text(steps, "ending", "terminated") | match_text(steps, "ending", "truncated")


def summarize_episodes(steps: pa.Table, visibility: Visibility) -> list[Episode]:
    """Return the episodes of a whole dataset whose outcomes have been applied, by number."""
    order = _sort_episodes(steps)[0]
    order = order[~compute_placeholder_mask(steps)[order]]
    if not len(order):
        return []
    episodes = columns.to_array(steps["episode"])[order]
    is_first = np.append(True, np.diff(episodes) != 0)
    starts = np.flatnonzero(is_first)
    first_indices, last_indices = order[starts], order[np.roll(is_first, -1)]

    def count_by_episode(mask: Mask) -> NDArray[Any]:
        return np.add.reduceat(mask[order], starts, dtype=np.int64)

    is_labelled = columns.to_bool_array(steps["label"].is_valid())
    drivers = steps.select(["episode", "driver", "engaged"]).take(order)
    takeover_mask = compute_intervention_mask(drivers)
    stamps = columns.to_array(steps["stamp"])
    models = np.maximum.reduceat(_read_models(steps)[order], starts)
    numbers = {
        "episode": episodes[starts],
        "steps": np.diff(starts, append=len(order)),
        "labels": count_by_episode(is_labelled),
        "discarded": count_by_episode(visibility.discarded_mask) > 0,
        "hidden_labels": count_by_episode(is_labelled & visibility.hidden_mask),
        "takeovers": np.add.reduceat(takeover_mask, starts, dtype=np.int64),
        "round": columns.to_array(steps["round"])[first_indices],
        "first_step": first_indices,
        "stamp": stamps[first_indices],
        "seconds": (stamps[last_indices] - stamps[first_indices]) / 1e9,
    }
    values = {name: array.tolist() for name, array in numbers.items()}
    values["model"] = [version or None for version in models.tolist()]
    last_steps = steps.select(["success", "ending", "task", "robot"]).take(last_indices)
    values |= last_steps.to_pydict()
    values["success"] = list(map(get_outcome, values["success"], values["ending"], strict=True))
    rows = zip(*values.values(), strict=True)
    return [Episode(**dict(zip(values, row, strict=True))) for row in rows]


def count_episodes(steps: pa.Table, visibility: Visibility) -> dict[str, int]:
    """Return the totals of `summarize_episodes` that `dagger-ros info` shows."""
    is_recorded = ~compute_placeholder_mask(steps)
    episodes = columns.to_array(steps["episode"])
    is_labelled = columns.to_bool_array(steps["label"].is_valid())
    return {
        "episodes": len(np.unique(episodes[is_recorded])),
        "discarded_episodes": len(np.unique(episodes[is_recorded & visibility.discarded_mask])),
        "hidden_labels": int((is_labelled & visibility.hidden_mask).sum()),
    }


def get_outcome(success: bool | None, ending: str | None) -> bool | None:
    """Return an episode's outcome, given the values of its last step.

    A task may report success=False on every step, which is no failure of an interrupted episode.
    """
    return success if success or ending in ("terminated", "truncated") else None


def _read_models(steps: pa.Table) -> NDArray[np.int32]:
    """Return each step's model, or 0. `fill_null(0)` would import pandas, which is slow."""
    column = steps["model"]
    models = np.zeros(len(steps), np.int32)
    models[columns.to_bool_array(column.is_valid())] = columns.to_array(pc.drop_null(column))
    return models


def _sort_episodes(steps: pa.Table) -> tuple[NDArray[np.int64], Mask, Mask]:
    """Return the indices in episode order, and which of them begin and end an episode."""
    episodes = columns.to_array(steps["episode"])
    order = np.argsort(episodes, kind="stable")
    is_first = np.diff(episodes[order], prepend=-1) != 0
    return order, is_first, np.roll(is_first, -1)
