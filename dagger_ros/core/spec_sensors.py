"""Selects the sensors of a spec by name, and matches them with those of another spec."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from dagger_ros.core.camera import Camera
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.observation_path import ObservationPath, format_path
from dagger_ros.core.quaternions import find_quaternions
from dagger_ros.core.spec_differences import (
    compare_actions,
    compare_attributes,
    compare_part,
    compare_rates,
)

if TYPE_CHECKING:
    from dagger_ros.core.spec import ObservationPart, Spec

type Sensor = ObservationPart | Camera

_MAX_LISTED_NAMES = 50
# Gymnasium's AddRenderObservation moves an observation that is not a Dict to this key.
_WRAPPED_ROOT_PATH = ("state",)


def get_sensor_name(sensor: Sensor) -> str:
    """Return the dotted path. The frames and channels of one source share a name."""
    return format_path(sensor.path) or "observation"


def list_sensor_names(sensors: Iterable[Sensor]) -> list[str]:
    """Return the distinct names of `sensors`, in order."""
    return list(dict.fromkeys(map(get_sensor_name, sensors)))


def select_sensors[SensorT: Sensor](
    sensors: Sequence[SensorT], names: Sequence[str]
) -> tuple[SensorT, ...]:
    """Return the sensors that `names` select, in their own order; all if `names` is empty."""
    if not names:
        return tuple(sensors)
    selected_names = set(names)
    return tuple(sensor for sensor in sensors if selected_names & _list_selectors(sensor))


def require_sensor_names(names: Sequence[str], sensors: Sequence[Sensor]) -> None:
    """Raise unless each of `names` selects at least one of `sensors`."""
    selectors = set().union(*map(_list_selectors, sensors))
    for name in names:
        if name not in selectors:
            available = ", ".join(list_sensor_names(sensors)[:_MAX_LISTED_NAMES])
            raise DaggerError(
                f"observations names '{name}', but the sensors are [{available}]. "
                "observations=[] selects all of them"
            )


def find_recorded_part(recorded: Spec, part: ObservationPart) -> ObservationPart | None:
    """Return the part of `recorded` that has the same sensor and meaning as `part`."""
    for candidate in recorded.all_parts:
        if _get_key(candidate) == _get_key(part) and not any(_compare_sensor(part, candidate)):
            return candidate
    return None


def find_recorded_camera(recorded: Spec, camera: Camera) -> Camera | None:
    """Return the camera of `recorded` that differs from `camera` in its image size at most."""
    for candidate in recorded.all_cameras:
        if _get_key(candidate) == _get_key(camera) and not any(_compare_sensor(camera, candidate)):
            return candidate
    return None


def list_missing_sensors(recorded: Spec, view: Spec) -> list[str]:
    """Return the names of the sensors that `view` observes and `recorded` does not have."""
    parts = [part for part in view.parts if not find_recorded_part(recorded, part)]
    cameras = [camera for camera in view.cameras if not find_recorded_camera(recorded, camera)]
    return list_sensor_names([*parts, *cameras])


def compare_sensor_sets(robot: Spec, stored: Spec) -> tuple[bool, bool]:
    """Return whether the specs have any sensor in common, and whether they have all in common."""
    robot_paths, stored_paths = (
        {_get_key(sensor)[0] for sensor in _list_all_sensors(spec)} for spec in (robot, stored)
    )
    return bool(robot_paths & stored_paths), robot_paths == stored_paths


def find_conflicts(robot: Spec, stored: Spec, *, check_limits: bool = True) -> list[str]:
    """Return each difference that would change the meaning of steps recorded under `stored`.

    Sensors may be added, removed, reordered or unobserved, and images and scans may be resized.
    """
    conflicts: list[str] = []
    stored_sensors = {_get_key(sensor): sensor for sensor in _list_all_sensors(stored)}
    for sensor in _list_all_sensors(robot):
        if stored_sensor := stored_sensors.get(_get_key(sensor)):
            conflicts += _compare_sensor(sensor, stored_sensor)
    conflicts += compare_actions(robot.action, stored.action, check_limits=check_limits)
    conflicts += compare_rates(robot, stored)
    return conflicts


def depends_on_encoding(spec: Spec) -> bool:
    """Return whether another `Spec.encoding` would change the values of any of its sensors."""
    for camera in spec.all_cameras:
        if camera.array_shape or camera.create_fourth_channel():
            return True
    return any(map(_is_encoded_part, spec.all_parts))


def _is_encoded_part(part: ObservationPart) -> bool:
    may_be_image = part.dtype == "uint8" and len(part.shape) > 1
    return part.is_scan or may_be_image or bool(find_quaternions(part.names))


def _compare_sensor(robot: Sensor, stored: Sensor) -> Iterator[str]:
    if isinstance(robot, Camera) and isinstance(stored, Camera):
        attributes = ("source", "channels_first", "depth", "array_shape")
        yield from compare_attributes(f"its camera '{stored.name}'", robot, stored, attributes)
    elif isinstance(robot, Camera) or isinstance(stored, Camera):
        stored_kind, robot_kind = "a vector", "an image"
        if isinstance(stored, Camera):
            stored_kind, robot_kind = robot_kind, stored_kind
        yield f"it reads '{stored.name}' as {stored_kind}, and the robot reads it as {robot_kind}"
    elif robot.is_scan and stored.is_scan:
        yield from compare_part(robot.resize_scan(stored.size), stored)
    else:
        yield from compare_part(robot, stored)


def _get_key(sensor: Sensor) -> tuple[ObservationPath, int, int]:
    """Return what identifies a sensor across specs: its path, frame and first channel."""
    path = sensor.path or _WRAPPED_ROOT_PATH
    if isinstance(sensor, Camera):
        return path, sensor.frame_index, sensor.first_channel
    return path, 0, 0


def _list_all_sensors(spec: Spec) -> list[Sensor]:
    return [*spec.all_parts, *spec.all_cameras]


def _list_selectors(sensor: Sensor) -> set[str]:
    """Return the sensor's name, and that of each container that holds it."""
    containers = {format_path(sensor.path[:length]) for length in range(1, len(sensor.path))}
    return {get_sensor_name(sensor), *containers}
