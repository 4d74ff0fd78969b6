"""The scripted expert for `drive`: a potential field of a waypoint and the nearby obstacles."""

import numpy as np
from numpy.typing import NDArray

from dagger_ros.experts import privileged

_MAX_SPEED = 1.0  # m/s
_MAX_TURN_RATE = 2.5  # rad/s
_STEERING_GAIN = 2.5  # 1/s
_BASE_RADIUS = 0.17  # m
_REPULSION_GAIN = 12.0  # Relative to the attraction, with an obstacle in contact on every ray.
_REPULSION_DECAY_LENGTH = 0.1  # m
_BRAKING_ANGLE = 0.8  # rad


@privileged
def expert(state: NDArray[np.float64]) -> NDArray[np.float32]:
    """Return the linear and angular velocity (m/s, rad/s).

    Args:
        state: `DriveEnv.privileged_state()`: a waypoint in the base's frame (m), then ranges (m)
            at even angles, anticlockwise from straight ahead.
    """
    waypoint, ranges = state[:2], state[2:]
    angles = np.linspace(0, 2 * np.pi, len(ranges), endpoint=False)
    ray_directions = np.array([np.cos(angles), np.sin(angles)])
    proximity = np.exp((_BASE_RADIUS - ranges) / _REPULSION_DECAY_LENGTH)
    attraction = waypoint / max(np.hypot(*waypoint), 1e-6)
    forwards, left = attraction - _REPULSION_GAIN * (ray_directions * proximity).mean(axis=1)
    bearing = np.arctan2(left, forwards)

    # The base is round, so turning in place is always safe. The speed falls with the bearing.
    linear = _MAX_SPEED * np.exp(-((bearing / _BRAKING_ANGLE) ** 2))
    angular = _MAX_TURN_RATE * np.tanh(_STEERING_GAIN * bearing / _MAX_TURN_RATE)
    return np.array([linear, angular], np.float32)
