"""Finds the observations of a model among those of an environment."""

from collections.abc import Sequence

from dagger_ros.core.camera import Camera
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import ObservationPart, Spec
from dagger_ros.core.spec_sensors import Sensor, get_sensor_name, list_sensor_names

# The names under which LeRobot records the observations of an environment.
_DATASET_NAMES = {"agent_pos": "state", "pixels": "image"}


def create_model_view(env_spec: Spec, model_spec: Spec, source_name: str) -> Spec:
    """Return `env_spec` with only the sensors of `model_spec`, or raise if they do not fit."""
    if model_spec.is_from_dataset:
        return _match_dataset(env_spec, model_spec, source_name)
    names = model_spec.observation_names
    if set(names) <= set(env_spec.observation_names):
        env_spec = env_spec.select_observations(names)
    env_spec.require_compatible(model_spec, source_name=source_name)
    return env_spec


def _match_dataset(env_spec: Spec, model_spec: Spec, source_name: str) -> Spec:
    """Match sensors by name, or else by a unique shape: a dataset has its own names and limits."""
    subject = f"{source_name} does not fit this environment"
    action, env_action = model_spec.action, env_spec.action
    if action.size != env_action.size or action.choices != env_action.choices:
        kind = "discrete" if env_action.choices else "continuous"
        raise DaggerError(
            f"{subject}: its action has {action.size} values, and the environment's has "
            f"{env_action.size} {kind} values"
        )
    if action.names != env_action.names and set(action.names) == set(env_action.names):
        raise DaggerError(
            f"{subject}: its action values are {list(action.names)}, and the environment's are "
            f"{list(env_action.names)}"
        )
    parts = _match_sensors(model_spec.parts, model_spec.all_parts, env_spec.parts, subject)
    cameras = _match_sensors(model_spec.cameras, model_spec.all_cameras, env_spec.cameras, subject)
    return env_spec.replace(parts=parts, cameras=cameras)


def _match_sensors[SensorT: Sensor](
    observed: Sequence[SensorT],
    recorded: Sequence[SensorT],
    candidates: Sequence[SensorT],
    subject: str,
) -> list[SensorT]:
    """Return the environment's sensor, out of `candidates`, for each of a dataset's `observed`."""
    matches = []
    for sensor in observed:
        name, shape = get_sensor_name(sensor), _get_shape(sensor)
        same_shape = [candidate for candidate in candidates if _get_shape(candidate) == shape]
        same_name = [
            candidate for candidate in same_shape if name in _list_dataset_names(candidate)
        ]
        is_unique_shape = [_get_shape(other) for other in recorded].count(shape) == 1
        found = same_name or (same_shape if is_unique_shape else [])
        if len(found) != 1:
            raise DaggerError(
                f"{subject}: it reads '{name}' of shape {shape}, which matches no single one of "
                f"{list_sensor_names(candidates)} of shapes {list(map(_get_shape, candidates))}. "
                "Wrap the environment in a Dict with the dataset's names"
            )
        matches += found
    return matches


def _get_shape(sensor: ObservationPart | Camera) -> tuple[int, ...]:
    return sensor.shape if isinstance(sensor, Camera) else (sensor.size,)


def _list_dataset_names(sensor: Sensor) -> list[str]:
    """Return the names that a dataset may have for an environment's sensor."""
    name = get_sensor_name(sensor)
    return [name, _DATASET_NAMES.get(name, name), name.rpartition(".")[2]]
