"""Derives a real robot's spec from its config."""

import json
import re
from collections.abc import Iterator, Sequence

from dagger_ros.config.action import ActionConfig
from dagger_ros.config.observation import STANDARD_PACKAGES, ObservationConfig
from dagger_ros.config.robot import RobotConfig
from dagger_ros.config.schema import Config
from dagger_ros.core.camera import Camera
from dagger_ros.core.spec import CURRENT_ENCODING, RAW_ENCODING, ActionSpec, ObservationPart, Spec

# A JointState does not say whether a joint is revolute or prismatic.
_JOINT_UNITS = {"position": "rad or m", "velocity": "rad/s or m/s", "effort": "N m or N"}
# Units by REP 103, for "type:field path" in the standard message packages.
_FIELD_UNITS = {
    r"(Twist\w*:|.*twist\.)linear\.[xyz]": "m/s",
    r"(Twist\w*:|.*twist\.)angular\.[xyz]|.*angular_velocity\.[xyz]": "rad/s",
    r"(Accel\w*:|.*accel\.)linear\.[xyz]|.*linear_acceleration\.[xyz]": "m/s^2",
    r"(Accel\w*:|.*accel\.)angular\.[xyz]": "rad/s^2",
    r".*(position|translation|point)\.[xyz]|Point\w*:[xyz]|Range:range": "m",
    r".*(orientation|rotation|quaternion)\.[xyzw]|Quaternion:[xyzw]": "1",
    r".*force\.[xyz]": "N",
    r".*torque\.[xyz]": "N m",
}


def create_config_spec(config: Config) -> Spec:
    """Return the spec of the real robot that `config` binds, under its training choices."""
    assert config.robot
    cameras = [
        create_camera(name, observation, config.image_size)
        for name, observation in config.robot.observations.items()
        if observation.is_camera
    ]
    spec = create_robot_spec(config.robot, config.rate, cameras)
    return spec.select_observations(config.observations)


def create_camera(name: str, config: ObservationConfig, image_size: int) -> Camera:
    """Return the camera spec for a binding."""
    channel_count = 1 if config.depth else 3
    source_shape = (config.height, config.width, channel_count)
    return Camera.from_source((name,), source_shape, image_size, depth=config.depth)


def create_robot_spec(robot: RobotConfig, rate: float, cameras: Sequence[Camera]) -> Spec:
    """Return the spec of a robot that ticks at `rate` Hz, in the current encoding."""
    observations = robot.observations
    parts = [
        _create_part(name, observation)
        for name, observation in observations.items()
        if not observation.is_camera
    ]
    is_encoded = any(observation.is_encoded for observation in observations.values())
    return Spec(
        parts=tuple(parts),
        cameras=tuple(cameras),
        action=_create_action_spec(robot),
        rate=rate,
        encoding=CURRENT_ENCODING if is_encoded else RAW_ENCODING,
    )


def _create_part(name: str, config: ObservationConfig) -> ObservationPart:
    if config.rays:
        part = ObservationPart(path=(name,), shape=(), max_range=config.max_range)
        return part.resize_scan(config.rays)
    names = config.value_names
    source, reference = config.frame.lstrip("/") or "a pose", config.relative_to.lstrip("/")
    return ObservationPart(
        path=(name,),
        shape=(config.size,),
        names=tuple(names),
        units=tuple(_find_observation_unit(config, name) for name in names),
        frames=f"{source} in {reference}" if reference else "",
    )


def _find_observation_unit(config: ObservationConfig, name: str) -> str:
    source_name, _, suffix = name.rpartition(".")
    if config.relative_to:
        return "1" if source_name else "m"
    if suffix in ("cos", "sin") and source_name in config.angle_names:
        return "1"
    return _JOINT_UNITS[suffix] if config.joints else _find_unit(config.type, name)


def _create_action_spec(robot: RobotConfig) -> ActionSpec:
    actions = robot.actions
    names = [f"{name}.{value}" for name, action in actions.items() for value in action.names]
    action_per_value = [action for action in actions.values() for _ in action.names]
    return ActionSpec(
        names=tuple(names),
        shape=(len(names),),
        low=tuple(limit for action in actions.values() for limit in action.get_limits("low")),
        high=tuple(limit for action in actions.values() for limit in action.get_limits("high")),
        controls=tuple(action.mode for action in action_per_value),
        units=tuple(unit for action in actions.values() for unit in _find_action_units(action)),
        frames=tuple(map(_get_frame, action_per_value)),
        switches=tuple(action.switch for action in action_per_value),
        constants=tuple(sorted(_format_constants(robot))),
    )


def _get_frame(action: ActionConfig) -> str:
    frames = [value for path, value in action.constants.items() if path.endswith("frame_id")]
    return str(frames[0]) if frames else action.relative_to.lstrip("/")


def _find_action_units(action: ActionConfig) -> list[str]:
    if action.switch:
        return [""]
    if action.is_pose:
        return ["m"] * 3 + ["rad"] * 3
    if action.joints:
        quantity = "position" if action.is_positional else "velocity"
        return [_JOINT_UNITS[quantity]] * len(action.joints)
    return [_find_unit(action.type, path) for path in action.fields]


def _find_unit(message_type: str, path: str) -> str:
    package, _, type_name = message_type.split("/")
    if package not in STANDARD_PACKAGES:
        return ""
    for pattern, unit in _FIELD_UNITS.items():
        if re.fullmatch(pattern, f"{type_name}:{path}"):
            return unit
    return ""


def _format_constants(robot: RobotConfig) -> Iterator[str]:
    """Yield `action.path=value` for each constant that changes what an action does.

    A zero is the field's default. A switch's constants, such as its maximum effort, are limits.
    """
    for name, action in robot.actions.items():
        if action.frame:
            yield f"{name}.frame={action.frame.lstrip('/')}"
        if action.is_pose and action.control == "position":  # Its rotations start from this one.
            orientation = [round(value, 4) + 0.0 for value in action.reference_orientation]
            yield f"{name}.orientation={json.dumps(orientation)}"
        for path, value in action.constants.items():
            if value and not action.switch and not path.endswith("frame_id"):
                normalized = float(value) if isinstance(value, int) else value
                yield f"{name}.{path}={json.dumps(normalized, sort_keys=True)}"
