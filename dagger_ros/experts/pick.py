"""The scripted expert for `pick`: approach from above, grasp, transport along an arc, release."""

import numpy as np
from numpy.typing import NDArray

from dagger_ros.experts import privileged

Array = NDArray[np.float64]

_MAX_SPEED = 0.14  # m/s
_GAIN = 6.0  # 1/s
_HOVER_HEIGHT = 0.06  # m above the cube's centre, where the fingers clear it.
_TRANSPORT_HEIGHT = 0.06  # m
_GRASP_TOLERANCE = 0.02  # m
_RELEASE_TOLERANCE = 0.028  # m
_PLACED_TOLERANCE = 0.038  # m
_OPEN, _CLOSE = 1.0, -1.0


@privileged
def expert(state: Array) -> NDArray[np.float32]:
    """Return the hand's velocity (m/s), and the gripper command: 1 opens and -1 closes.

    Args:
        state: `PickEnv.privileged_state()`: the hand, cube and goal positions (m), the gripper's
            opening (m), and 1 if both fingers touch the cube.
    """
    hand, cube, goal = state[:9].reshape(3, 3)
    opening, is_grasping = state[9:]
    if is_grasping:
        error, gripper_command = _plan_transport(goal - cube)
    else:
        error, gripper_command = _plan_approach(cube - hand, opening)
        if np.linalg.norm(goal - cube) < _PLACED_TOLERANCE:
            gripper_command = _OPEN
    distance = max(float(np.linalg.norm(error)), 1e-9)
    velocity = _MAX_SPEED * np.tanh(_GAIN * distance / _MAX_SPEED) * error / distance
    return np.array([*velocity, gripper_command], np.float32)


def _plan_approach(to_cube: Array, opening: float) -> tuple[Array, float]:
    """Return the hand's position error (m) and the gripper command."""
    if np.linalg.norm(to_cube) < _GRASP_TOLERANCE and opening > 0.03:
        return to_cube, _CLOSE
    horizontal_distance, height = np.hypot(*to_cube[:2]), -to_cube[2]
    # The hand stays above the cube until it is aligned and the opening exceeds the cube's width.
    misalignment = _compute_smoothstep(horizontal_distance, 0.008, 0.05)
    hover_height = _HOVER_HEIGHT * max(misalignment, 1 - _compute_smoothstep(opening, 0.03, 0.06))
    # Beside the cube at a low height, horizontal motion would push it, so the hand rises first.
    obstruction = misalignment * (1 - _compute_smoothstep(height, 0.015, 0.045))
    return np.append((1 - obstruction) * to_cube[:2], hover_height - height), _OPEN


def _plan_transport(to_goal: Array) -> tuple[Array, float]:
    """Return the cube's position error (m) and the gripper command."""
    arc_height = _TRANSPORT_HEIGHT * _compute_smoothstep(np.hypot(*to_goal[:2]), 0.0, 0.12)
    has_arrived = np.linalg.norm(to_goal) < _RELEASE_TOLERANCE
    gripper_command = _OPEN if has_arrived else _CLOSE
    return np.append(to_goal[:2], to_goal[2] + arc_height), gripper_command


def _compute_smoothstep(value: float, start: float, end: float) -> float:
    """Return the smoothstep of `value`: 0 up to `start`, and 1 from `end`."""
    fraction = min(max((value - start) / (end - start), 0.0), 1.0)
    return fraction * fraction * (3 - 2 * fraction)
