"""Prepares the steps of a run with a base policy for training its corrector."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dagger_ros.config.schema import Config
from dagger_ros.data import columns
from dagger_ros.data.step_categories import StepCategory


def get_sampling_config(config: Config) -> Config:
    """Return the config that classifies and weights the steps.

    Under every method, the gate learns from the steps on which the operator left the base alone.
    """
    if config.base_policy and config.weights == "labels":
        return config.model_copy(update={"weights": "iwr"})
    return config


def read_optional_actions(steps: pa.Table, column: str) -> NDArray[np.float32]:
    """Return an action column as (steps, action size), with NaN for each null."""
    actions = np.full((len(steps), steps[column].type.list_size), np.nan, np.float32)
    is_valid = columns.to_bool_array(steps[column].is_valid())
    actions[is_valid] = columns.to_matrix(steps.select([column]).filter(is_valid), column)
    return actions


def prepare_corrector_steps(
    steps: pa.Table, categories: NDArray[np.int8], targets: NDArray[np.float32], config: Config
) -> NDArray[np.float32]:
    """Amend `categories` and `targets` in place, and return the base's action for each step.

    A step without a base action is not trained on. An approved step of the untouched base gets no
    target. An approved override is its own target, except under `weights: labels`.
    """
    base_actions = read_optional_actions(steps, "base_action")
    proposals = read_optional_actions(steps, "policy_action")
    is_approved = categories == StepCategory.APPROVED
    is_untouched = (proposals == base_actions).all(axis=1)
    targets[is_approved] = proposals[is_approved]
    targets[is_approved & is_untouched] = np.nan
    if config.weights == "labels":
        categories[is_approved & ~is_untouched] = StepCategory.NONE
    categories[np.isnan(base_actions[:, 0])] = StepCategory.NONE
    return np.nan_to_num(base_actions)
