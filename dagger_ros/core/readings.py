"""Sensor readings as the sensors gave them, before they are reduced to an observation."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Scan(NamedTuple):
    """Every beam of a laser scan. The attributes are those of `sensor_msgs/msg/LaserScan`."""

    ranges: NDArray[np.float32]
    range_min: float
    range_max: float
    angle_min: float
    angle_max: float
    angle_increment: float


# An image has the shape (height, width, channels). It is uint8 RGB or grey, uint16 grey, or depth
# as uint16 millimetres or float32 metres. Any other sensor gives a scan or a vector.
type Reading = NDArray[Any] | Scan
# By the name of the camera or the observation part.
type Readings = Mapping[str, Reading]

NO_READINGS: Readings = {}


def is_image(reading: Reading) -> bool:
    """Return whether a reading is an image, rather than a scan or a vector."""
    return isinstance(reading, np.ndarray) and reading.ndim == 3
