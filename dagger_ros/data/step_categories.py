"""Classifies stored steps for training, and computes the sampling weight of each category."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dagger_ros.config.schema import Config
from dagger_ros.core.step import IMPORTED, begins_intervention
from dagger_ros.data.columns import to_array, to_bool_array

# Without trial episodes, one block of labels in ten is held out for validation. Consecutive steps
# are correlated, so they are held out together.
_HOLDOUT_BLOCK_SIZE = 5
_HOLDOUT_PERIOD = 10


class StepCategory(IntEnum):
    """The role of a step in training.

    With an operator, a labelled step is a `DEMONSTRATION` if no policy drove in its episode, and a
    policy-driven step is `APPROVED` if no intervention, hold or failure closely follows it.
    """

    NONE = 0
    DEMONSTRATION = 1
    CORRECTION = 2
    APPROVED = 3
    HELD_OUT = 4


def classify_steps(steps: pa.Table, config: Config) -> NDArray[np.int8]:
    """Return each step's `StepCategory`, (steps,). Each episode's steps must be contiguous."""
    labelled = to_bool_array(steps["label"].is_valid())
    categories: NDArray[np.int8] = labelled * np.int8(StepCategory.CORRECTION)
    if config.mode.has_operator:
        episodes = steps["episode"].to_numpy()
        policy_mask = match_text(steps, "driver", "policy")
        categories[labelled & ~np.isin(episodes, episodes[policy_mask])] = (
            StepCategory.DEMONSTRATION
        )
        if config.weights != "labels":
            # A scripted expert samples the steps that it labels, and does not approve the others.
            probabilities = steps["chance"].to_numpy()
            supervised = policy_mask & ~labelled & ~((probabilities > 0) & (probabilities < 1))
            reaction_mask = _compute_reaction_mask(steps, config.seconds_to_ticks(config.reaction))
            categories[supervised & ~reaction_mask] = StepCategory.APPROVED
    if not config.has_free_episodes:
        label_indices = np.where(
            get_imported_mask(steps), steps["index"].to_numpy(), steps["labels"].to_numpy()
        )
        holdout_mask = (
            label_indices // _HOLDOUT_BLOCK_SIZE % _HOLDOUT_PERIOD == _HOLDOUT_PERIOD // 2
        )
        categories[labelled & holdout_mask] = StepCategory.HELD_OUT
    return categories


def match_text(steps: pa.Table, column: str, text: str) -> NDArray[np.bool_]:
    """Return which steps have `text` in a string column.

    Comparing a column with a Python value would import pandas, which is slow.
    """
    if not len(steps):
        return np.zeros(0, bool)
    encoded = steps[column].combine_chunks().dictionary_encode(null_encoding="encode")
    is_match = np.array([value == text for value in encoded.dictionary.to_pylist()])
    mask: NDArray[np.bool_] = is_match[to_array(encoded.indices)]
    return mask


def get_imported_mask(steps: pa.Table) -> NDArray[np.bool_]:
    """Return which steps came from a recording."""
    return match_text(steps, "robot", IMPORTED)


def count_imported_labels(steps: pa.Table) -> int:
    """Return how many labels came from a recording."""
    return int((to_bool_array(steps["label"].is_valid()) & get_imported_mask(steps)).sum())


def encode_drivers(steps: pa.Table) -> NDArray[np.int64]:
    """Return each step's driver as 0 (hold), 1 (policy) or 2 (expert)."""
    return match_text(steps, "driver", "policy") + 2 * match_text(steps, "driver", "expert")


def list_hidden_ranges(steps: pa.Table) -> list[tuple[int, int, str]]:
    """Return the (start index, exclusive end index, robot) of each range that `steps` hide."""
    rows = steps.select(["hides", "robot"]).drop_null().to_pylist()
    return [(row["hides"][0], row["hides"][1], row["robot"]) for row in rows]


def compute_visible_mask(steps: pa.Table) -> NDArray[np.bool_]:
    """Return which steps of a whole dataset are not hidden."""
    visible_mask = np.ones(len(steps), bool)
    for start, end, robot in list_hidden_ranges(steps):
        range_steps = steps.select(["robot"]).slice(start, end - start)
        visible_mask[start:end] &= ~match_text(range_steps, "robot", robot)
    return visible_mask


def get_risk_bias(steps: pa.Table, config: Config) -> Literal["labels", "states"] | None:
    """Return what biases the risk on `steps` as an estimate of the on-policy risk, if anything."""
    if config.mode.has_operator or get_imported_mask(steps).any():
        return "labels"
    return "states" if match_text(steps, "driver", "expert").any() else None


def compute_sample_weights(
    counts: Mapping[StepCategory, int], config: Config
) -> dict[StepCategory, float]:
    """Return the fraction of a batch to draw from each non-empty category."""
    demonstration = StepCategory.DEMONSTRATION
    correction = StepCategory.CORRECTION
    approved = StepCategory.APPROVED
    categories = (demonstration, correction, approved)
    total_count = sum(counts[category] for category in categories)
    weights = {category: counts[category] / total_count for category in categories}
    if config.weights == "iwr" and weights[correction] < 1:
        weights[correction] = 1 - weights[correction]
    elif config.weights == "sirius":
        weights[correction] = 0.5
        weights[approved] = max(0.5 - weights[demonstration], 0)
    weights = {
        category: weight for category, weight in weights.items() if counts[category] and weight
    }
    total_weight = sum(weights.values())
    return {category: weight / total_weight for category, weight in weights.items()}


def compute_intervention_mask(steps: pa.Table) -> NDArray[np.bool_]:
    """Return which steps begin an intervention. A hold does not split one press of the button."""
    expert_mask = match_text(steps, "driver", "expert") | to_bool_array(steps["engaged"])
    episodes = to_array(steps["episode"])
    return begins_intervention(
        is_expert_step=expert_mask,
        follows_expert_step=np.append(False, expert_mask[:-1]),
        continues_episode=np.append(False, episodes[1:] == episodes[:-1]),
    )


def count_interventions(steps: pa.Table) -> dict[int, tuple[int, int]]:
    """Return (steps driven, interventions) for each model version that drove."""
    models = steps["model"].fill_null(0).to_numpy()
    policy_mask = match_text(steps, "driver", "policy")
    interrupted_models = models[compute_intervention_mask(steps)]
    versions, step_counts = np.unique(models[policy_mask], return_counts=True)
    return {
        int(version): (int(step_count), int((interrupted_models == version).sum()))
        for version, step_count in zip(versions, step_counts, strict=True)
    }


def _compute_reaction_mask(steps: pa.Table, reaction_ticks: int) -> NDArray[np.bool_]:
    """Return which steps precede an intervention, hold or failure by at most `reaction_ticks`.

    These steps are within the operator's reaction time, so they do not count as approved.
    """
    indices = np.arange(len(steps))
    episodes = steps["episode"].to_numpy()
    # The last step of an unfinished episode counts as a failure.
    last_step_mask = np.append(episodes[1:] != episodes[:-1], True)[: len(steps)]
    failure_mask = last_step_mask & ~to_bool_array(steps["success"])
    event_mask = failure_mask | ~match_text(steps, "driver", "policy")
    event_indices = np.where(event_mask, indices, len(steps))
    next_event_indices = np.minimum.accumulate(event_indices[::-1])[::-1]
    is_same_episode = np.append(episodes, -1)[next_event_indices] == episodes
    mask: NDArray[np.bool_] = (next_event_indices - indices <= reaction_ticks) & is_same_episode
    return mask
