"""The arithmetic and the limits of position targets: joint positions, or one Cartesian pose."""

import math
from collections.abc import Callable
from typing import override

import numpy as np

from dagger_ros.config.action import ActionConfig
from dagger_ros.core import poses
from dagger_ros.core.spec import Vector

_TRANSLATION, _ROTATION = slice(0, 3), slice(3, 6)


class JointSpace:
    """Independent values, each within its own position limits."""

    def __init__(self, config: ActionConfig) -> None:
        low, high = config.get_position_limits()
        self._low, self._high = np.array(low), np.array(high)

    def add(self, target: Vector, step: Vector) -> Vector:
        """Return `target` moved by `step`. Both may be batches, (steps, values)."""
        return target + step

    def subtract(self, target: Vector, origin: Vector) -> Vector:
        """Return the step from `origin` to `target`. Both may be batches, (steps, values)."""
        return target - origin

    def interpolate(self, start: Vector, end: Vector, fraction: float) -> Vector:
        """Return the target at `fraction` of the shortest path within the position limits."""
        return start + fraction * (end - start)

    def clip_step(self, step: Vector, low: Vector, high: Vector) -> Vector:
        """Return the nearest step from `low` to `high`."""
        return clip_values(step, low, high)

    def clip_target(self, target: Vector, previous: Vector | None = None) -> Vector:
        """Return the nearest target within the position limits, widened to contain `previous`."""
        if previous is None:
            return clip_values(target, self._low, self._high)
        return _clip_without_pulling(target, self._low, self._high, previous)

    def advance_target(self, previous: Vector, positions: Vector, step: Vector) -> Vector:
        """Move `previous` towards `positions` plus `step`, by at most `step`, never against it.

        So neither droop nor a false reading moves the target, and a lagging joint is not outrun.
        """
        stepped = previous + step
        low, high = np.minimum(previous, stepped), np.maximum(previous, stepped)
        return clip_values(positions + step, low, high)

    def approach_target(
        self,
        previous: Vector,
        target: Vector,
        positions: Vector,
        max_step: Vector,
        max_lead: Vector,
    ) -> Vector:
        """Move `previous` towards `target` by at most `max_step`.

        The result leads `positions` by at most `max_lead`, which bounds how far a slow or blocked
        robot still travels after a hold.
        """
        target = _clip_without_pulling(target, positions - max_lead, positions + max_lead, previous)
        return clip_values(target, previous - max_step, previous + max_step)


class PoseSpace(JointSpace):
    """A position in a box, and the rotation vector from `orientation`, of at most `max_angle`.

    `max_angle` is below pi, so each permitted orientation has exactly one rotation vector, which
    is continuous. A step rotates about the fixed axes. Its limits bound its length and its angle.
    """

    def __init__(self, config: ActionConfig) -> None:
        super().__init__(config)
        self._max_angle = config.max_angle

    @override
    def add(self, target: Vector, step: Vector) -> Vector:
        return _combine_rotations(_compose_rotations, target + step, target, step)

    @override
    def subtract(self, target: Vector, origin: Vector) -> Vector:
        return _combine_rotations(_subtract_rotations, target - origin, target, origin)

    @override
    def interpolate(self, start: Vector, end: Vector, fraction: float) -> Vector:
        return self.add(start, fraction * _compute_permitted_path(start, end))

    @override
    def clip_step(self, step: Vector, low: Vector, high: Vector) -> Vector:
        step = clip_values(step, low, high)
        max_lengths = np.maximum(-low, high)
        for part in (_TRANSLATION, _ROTATION):
            step[part] = _clip_length(step[part], max_lengths[part.start])
        return step

    @override
    def clip_target(self, target: Vector, previous: Vector | None = None) -> Vector:
        previous_angle = 0.0 if previous is None else math.hypot(*previous[_ROTATION])
        clipped = super().clip_target(target, previous)
        clipped[_ROTATION] = _clip_length(target[_ROTATION], max(self._max_angle, previous_angle))
        return clipped

    @override
    def advance_target(self, previous: Vector, positions: Vector, step: Vector) -> Vector:
        lag = self.subtract(positions, previous)
        return self.add(previous, super().advance_target(np.zeros(len(step)), lag, step))

    @override
    def approach_target(
        self,
        previous: Vector,
        target: Vector,
        positions: Vector,
        max_step: Vector,
        max_lead: Vector,
    ) -> Vector:
        path = _compute_permitted_path(previous, target)
        previous_lead = self.subtract(previous, positions)
        result = target.copy()
        for part in (_TRANSLATION, _ROTATION):
            length = math.hypot(*path[part])
            if length > max_step[part.start]:
                result[part] = self.add(previous, path * max_step[part.start] / length)[part]
            lead = math.hypot(*self.subtract(result, positions)[part])
            if lead > max(max_lead[part.start], math.hypot(*previous_lead[part])):
                result[part] = previous[part]
        return result


def create_target_space(config: ActionConfig) -> JointSpace:
    """Return the space of the targets of a binding under position or relative control."""
    return PoseSpace(config) if config.is_pose else JointSpace(config)


def clip_values(values: Vector, low: Vector, high: Vector) -> Vector:
    """Return `np.clip(values, low, high)`, faster on short vectors."""
    return np.minimum(np.maximum(values, low), high)


def _clip_without_pulling(target: Vector, low: Vector, high: Vector, previous: Vector) -> Vector:
    """Clip a target. A value that is already outside may stay or return, but go no further."""
    return clip_values(target, np.minimum(low, previous), np.maximum(high, previous))


def _clip_length(vector: Vector, max_length: float) -> Vector:
    length = math.hypot(*vector)
    return vector * (max_length / length) if length > max_length else vector


def _combine_rotations(
    combine: Callable[[list[float], list[float]], poses.Triple],
    result: Vector,
    first: Vector,
    second: Vector,
) -> Vector:
    """Replace the rotation in each row of `result` with a function of those in the other two."""
    for result_row, first_row, second_row in zip(
        *np.atleast_2d(result, first, second), strict=True
    ):
        rotations = first_row[_ROTATION].tolist(), second_row[_ROTATION].tolist()
        result_row[_ROTATION] = combine(*rotations)
    return result


def _compose_rotations(rotation: list[float], step: list[float]) -> poses.Triple:
    if not any(step):  # Exactly, so that rounding errors do not move a target at rest.
        return rotation[0], rotation[1], rotation[2]
    product = poses.multiply_quaternions(poses.to_quaternion(step), poses.to_quaternion(rotation))
    return poses.to_rotation_vector(product)


def _subtract_rotations(rotation: list[float], origin: list[float]) -> poses.Triple:
    return poses.compute_rotation_between(
        poses.to_quaternion(origin), poses.to_quaternion(rotation)
    )


def _compute_permitted_path(start: Vector, end: Vector) -> Vector:
    """Return the step from `start` to `end` whose arc stays within any angle that contains both.

    It exceeds pi where the shorter arc would pass through the orientation opposite the reference.
    """
    inverse = poses.invert_quaternion(poses.to_quaternion(start[_ROTATION].tolist()))
    rotation = poses.multiply_quaternions(poses.to_quaternion(end[_ROTATION].tolist()), inverse)
    path = end - start
    path[_ROTATION] = poses.to_rotation_vector(rotation)
    return path
