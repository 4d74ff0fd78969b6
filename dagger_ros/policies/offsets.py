"""Finds the observed position from which each action value can be predicted as an offset."""

import numpy as np
from numpy.typing import NDArray

from dagger_ros.config.action import GRIPPER_NAME
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.core.tasks import TASK_PATH

# For each action value, the index of its origin in a flat observation, or None if it has none.
type Origins = tuple[int | None, ...]

# An origin's root-mean-square distance from the labels is below this fraction of their deviation.
_MAX_DISTANCE_RATIO = 0.5


def list_position_indices(spec: Spec) -> list[int]:
    """Return the indices of the action values that are positions, or may be."""
    action = spec.action
    if action.choices:
        return []
    controls = action.controls or ("",) * action.size
    return [index for index, control in enumerate(controls) if control in ("position", "")]


def require_positions(spec: Spec) -> None:
    """Raise if `spec` alone shows that no action value has an origin."""
    if not list_position_indices(spec):
        raise DaggerError("learner.offsets is true, but no action value is a position")
    if not spec.size:
        raise DaggerError("learner.offsets is true, but the observations include no position")


def find_origins(
    spec: Spec, observations: NDArray[np.float32], labels: NDArray[np.float32]
) -> Origins:
    """Match each position to its joint's observation, or else to the value that tracks it.

    Args:
        observations: (rows, observation size).
        labels: (rows, action size).

    Returns:
        The origins, or an empty tuple if no action value has one.
    """
    indices_by_name = _index_value_names(spec)
    origins: list[int | None] = [None] * spec.action.size
    for index in list_position_indices(spec):
        _, _, joint = spec.action.names[index].partition(".")
        # An object stops a gripper short of its target, and an offset from there drifts.
        if spec.action.controls and GRIPPER_NAME.search(joint):
            continue
        origins[index] = indices_by_name.get(f"{joint}.position")
        if origins[index] is None and spec.size:
            origins[index] = _find_tracking_column(observations, labels[:, index])
    return tuple(origins) if any(origin is not None for origin in origins) else ()


def list_point_indices(spec: Spec, origins: Origins) -> tuple[list[int], list[int]]:
    """Return the indices of the observed values that may be points, and those of their origins.

    If the origins are the two or three coordinates of a point, any other part whose size is a
    multiple of that count is taken as a list of points. A wrong guess only adds linear inputs.
    """
    coordinates = [origin for origin in origins if origin is not None]
    point_indices: list[int] = []
    if len(coordinates) not in (2, 3):
        return [], []
    end = 0
    for part in spec.parts:
        start, end = end, end + part.size
        holds_origin = any(start <= origin < end for origin in coordinates)
        if not holds_origin and part.path != TASK_PATH and part.size % len(coordinates) == 0:
            point_indices += range(start, end)
    return point_indices, coordinates * (len(point_indices) // len(coordinates))


def _index_value_names(spec: Spec) -> dict[str, int]:
    """Return the index of each value name that occurs once in a flat observation."""
    names = [name for part in spec.parts for name in part.names or ("",) * part.size]
    position_names = {name for name in names if name.endswith(".position")}
    return {name: names.index(name) for name in position_names if names.count(name) == 1}


def _find_tracking_column(
    observations: NDArray[np.float32], labels: NDArray[np.float32]
) -> int | None:
    errors = observations.astype(np.float64) - labels[:, None]
    distances = np.sqrt(np.square(errors).mean(axis=0))
    column = int(distances.argmin())
    return column if distances[column] < _MAX_DISTANCE_RATIO * labels.std() else None
