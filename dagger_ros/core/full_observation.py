"""Converts between an environment's observation and the readings of all its sensors."""

from typing import Any

import numpy as np

from dagger_ros.core.observation_path import ObservationPath, nest_values
from dagger_ros.core.readings import Reading, Readings, Scan
from dagger_ros.core.spec import Spec, Vector


def extract_readings(spec: Spec, observation: Any) -> Readings:
    """Return a copy of every image, and of each vector that the policy does not see."""
    readings: dict[str, Reading] = {}
    for camera in spec.all_cameras:
        image = camera.extract_image(observation)
        readings[camera.name] = np.array(image, np.float32 if camera.depth else np.uint8, order="C")
    for part in spec.unobserved_parts:
        readings[part.name] = part.flatten(observation).astype(np.float32)
    return readings


def flatten_all_parts(spec: Spec, observation: Any) -> Vector:
    """Return the values of every vector, whether or not the policy sees it."""
    return np.concatenate([np.empty(0), *(part.flatten(observation) for part in spec.all_parts)])


def restore_observation(spec: Spec, vector: Vector, readings: Readings) -> Any:
    """Return the observation with every sensor, and with its images at full size.

    Args:
        vector: The flat values of `spec.all_parts`.
    """
    values: dict[ObservationPath, Any] = {}
    for camera in spec.all_cameras:
        image = readings[camera.name]
        assert not isinstance(image, Scan)
        values[camera.path] = camera.restore_source(image, values.get(camera.path))
    start = 0
    for part in spec.all_parts:
        values[part.path] = part.unflatten(vector[start : start + part.size])
        start += part.size
    return nest_values(values, spec.tuple_paths)
