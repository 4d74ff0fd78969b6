"""The observation bindings of a real robot. Imports no ROS, so the bag importer uses it too."""

from collections.abc import Iterable
from functools import reduce
from operator import add

import numpy as np

from dagger_ros.config.observation import ObservationConfig
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.config.schema import Config
from dagger_ros.core.camera import NO_PIXELS, Pixels
from dagger_ros.core.readings import Readings
from dagger_ros.ros.cameras import CameraSensor
from dagger_ros.ros.pose_sensor import PoseSensor, TransformInput
from dagger_ros.ros.sensors import Sensor

VectorSensor = Sensor | PoseSensor
AnySensor = VectorSensor | CameraSensor


class ObservationBindings:
    """The sensors that together supply one observation.

    Attributes:
        sensors: In the config's order. A deployment records nothing, so it has only the sensors
            that the policy sees, unless a base policy reads the others.
    """

    def __init__(self, config: Config) -> None:
        assert config.robot
        observed_names = create_config_spec(config).observation_names
        self.sensors: list[AnySensor] = [
            _create_sensor(name, observation, config.image_size)
            for name, observation in config.robot.observations.items()
            if name in observed_names or config.base_policy or not config.mode.is_deployment
        ]
        observed = [sensor for sensor in self.sensors if sensor.name in observed_names]
        self._vector_sensors = [item for item in self.sensors if isinstance(item, VectorSensor)]
        self._observed_vector_sensors = [
            item for item in observed if isinstance(item, VectorSensor)
        ]
        self._observed_cameras = [item for item in observed if isinstance(item, CameraSensor)]
        self._reduced_sensors = [
            sensor
            for sensor in self.sensors
            if sensor.config.is_camera or sensor.config.rays or sensor not in observed
        ]

    def set_encoding(self, encoding: int) -> None:
        """Adopt the `Spec.encoding` of a stored run or a model."""
        for sensor in self._vector_sensors:
            if isinstance(sensor, Sensor):
                sensor.set_encoding(encoding)

    def get_values(self) -> list[float]:
        """Return the latest vector values that the policy sees, regardless of their age."""
        return reduce(add, [sensor.values for sensor in self._observed_vector_sensors], [])

    def get_all_values(self) -> list[float]:
        """Return the latest values of every vector sensor, regardless of their age."""
        return reduce(add, [sensor.values for sensor in self._vector_sensors], [])

    def get_pixels(self) -> Pixels:
        """Return the latest images, flattened and concatenated, regardless of their age."""
        if not self._observed_cameras:
            return NO_PIXELS
        return np.concatenate([camera.pixels for camera in self._observed_cameras])

    def get_readings(self) -> Readings:
        """Return the latest images and scans in full, and the values that the policy omits."""
        readings = ((sensor.name, sensor.get_reading()) for sensor in self._reduced_sensors)
        return {name: reading for name, reading in readings if reading is not None}

    def get_ages(self, now: float) -> list[float]:
        """Return each sensor's age in seconds. That of a pose with only static inputs is 0."""
        return [max(0.0, now - sensor.received_at) for sensor in self.sensors]


def _create_sensor(name: str, config: ObservationConfig, image_size: int) -> AnySensor:
    if config.is_camera:
        return CameraSensor(name, config, image_size)
    return PoseSensor(name, config) if config.relative_to else Sensor(name, config)


def list_transform_inputs(sensors: Iterable[AnySensor]) -> list[TransformInput]:
    """Return the TF topics that `sensors` read, with one entry for each sensor and topic."""
    pose_sensors = [sensor for sensor in sensors if isinstance(sensor, PoseSensor)]
    return [item for sensor in pose_sensors for item in sensor.transform_inputs]


def to_absolute_topic(topic: str) -> str:
    """Resolve `topic` against the root namespace instead of the node's namespace."""
    return "/" + topic.lstrip("/")
