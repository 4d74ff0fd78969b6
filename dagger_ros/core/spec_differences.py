"""Compares a robot's spec with that of a model or of stored data.

Each difference is a sentence whose subject is the stored side. A property that either side does
not record, as in a format-1 model file or a simulation, is not compared.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from dagger_ros.core.camera import Camera

if TYPE_CHECKING:
    from dagger_ros.core.spec import ActionSpec, ObservationPart, Spec

# In a fleet's config, this stands for the name of each robot.
ROBOT_PLACEHOLDER = "$robot"
# Stamped message types wrap the same quantity: twist.linear.x is linear.x.
_WRAPPER_FIELD = re.compile(
    r"(?<![^.])(?:(?:twist|pose|wrench)\.)+(?=(?:linear|angular|position|orientation|force|torque)\.)"
)
_MAX_LISTED = 12


def find_differences(robot: Spec, stored: Spec, *, check_limits: bool = True) -> list[str]:
    """Return each difference that keeps `stored` from being used with `robot`.

    Args:
        check_limits: Report action limits of `robot` that are wider than those of `stored`.
    """
    robot = robot.with_encoding(stored.encoding)
    if robot == stored:
        return []
    stored_shapes = {part.path: part.shape for part in stored.parts}
    for camera in robot.cameras:
        if camera.array_shape and stored_shapes.get(camera.path) == camera.array_shape:
            return [
                f"it reads '{camera.name}' as a vector, and the robot reads it as an image. The "
                "robot node must be able to read the run directory or the model file at start-up"
            ]
    differences = [
        *_compare_parts(robot.parts, stored.parts),
        *_compare_cameras(robot.cameras, stored.cameras),
        *compare_actions(robot.action, stored.action, check_limits=check_limits),
    ]
    is_subset = bool(stored.available_parts or stored.available_cameras)
    if robot.tuple_paths != stored.tuple_paths and not is_subset:
        differences.append("its observation nests tuples and dicts differently from the robot's")
    return [*differences, *compare_rates(robot, stored)]


def compare_rates(robot: Spec, stored: Spec) -> Iterator[str]:
    """Yield the difference in the control rate, if there is one."""
    if robot.rate and stored.rate and robot.rate != stored.rate:
        yield f"its rate is {stored.rate:g} Hz, and the robot's is {robot.rate:g} Hz"


def _compare_parts(
    robot: Sequence[ObservationPart], stored: Sequence[ObservationPart]
) -> Iterator[str]:
    robot_size, stored_size = (sum(part.size for part in parts) for parts in (robot, stored))
    if robot_size != stored_size and len(stored) > 1:
        yield f"its whole observation has {stored_size} values, and the robot's has {robot_size}"
    yield from _compare_paths("observations", robot, stored)
    robot_parts = {part.path: part for part in robot}
    for stored_part in stored:
        if robot_part := robot_parts.get(stored_part.path):
            yield from compare_part(robot_part, stored_part)


def compare_part(robot: ObservationPart, stored: ObservationPart) -> Iterator[str]:
    """Yield each difference between two parts with the same path."""
    subject = f"its observation '{stored.name}'" if stored.path else "its observation"
    if robot.size != stored.size:
        yield f"{subject} has {stored.size} values, and the robot's has {robot.size}"
        return
    yield from compare_attributes(subject, robot, stored, ("shape", "dtype", "choices", "start"))
    if robot.max_range != stored.max_range:
        stored_range, robot_range = stored.max_range or "unset", robot.max_range or "unset"
        yield f"{subject} has max_range {stored_range}, and the robot's has {robot_range}"
    if robot.frames and stored.frames and not _match_name(robot.frames, stored.frames):
        yield f"{subject} is {stored.frames}, and the robot's is {robot.frames}"
    if not (robot.names and stored.names):
        return
    if not _match_names(robot.names, stored.names):
        robot_names, stored_names = _format_lists(robot.names, stored.names)
        yield f"{subject} holds {stored_names}, and the robot's holds {robot_names}"
    elif robot.units != stored.units and all(robot.units) and all(stored.units):
        robot_units, stored_units = _format_lists(robot.units, stored.units)
        yield f"{subject} is in {stored_units}, and the robot's is in {robot_units}"


def _compare_cameras(robot: Sequence[Camera], stored: Sequence[Camera]) -> Iterator[str]:
    yield from _compare_paths("cameras", robot, stored)
    robot_cameras = {camera.name: camera for camera in robot}
    for camera in stored:
        if camera.name in robot_cameras:
            yield from compare_attributes(
                f"its camera '{camera.name}'",
                robot_cameras[camera.name],
                camera,
                ("source", "shape", "channels_first", "depth", "array_shape"),
            )


def _compare_paths(
    kind: str, robot: Sequence[ObservationPart | Camera], stored: Sequence[ObservationPart | Camera]
) -> Iterator[str]:
    if [item.path for item in robot] != [item.path for item in stored]:
        robot_names, stored_names = _format_lists(
            [item.name for item in robot], [item.name for item in stored]
        )
        yield f"its {kind} are {stored_names}, and the robot's are {robot_names}"


def compare_attributes(
    subject: str, robot: object, stored: object, attributes: Sequence[str]
) -> Iterator[str]:
    """Yield a sentence about `subject` for each of `attributes` that differs."""
    for attribute in attributes:
        stored_value, robot_value = getattr(stored, attribute), getattr(robot, attribute)
        if stored_value != robot_value:
            yield f"{subject} has {attribute} {stored_value}, and the robot's has {robot_value}"


def compare_actions(robot: ActionSpec, stored: ActionSpec, *, check_limits: bool) -> Iterator[str]:
    """Yield each difference in the layout or the meaning of the action."""
    index_pairs = [(index, index) for index in range(stored.size)]
    if not _match_names(robot.names, stored.names):
        robot_names, stored_names = _format_lists(robot.names, stored.names)
        yield f"its action values are {stored_names}, and the robot's are {robot_names}"
        index_pairs = _pair_indices(robot.names, stored.names)
    attributes = ["dtype", "choices"]
    if robot.size == stored.size:
        attributes.append("shape")
    yield from compare_attributes("its action", robot, stored, attributes)

    # Values that differ in the same way share one sentence.
    names_by_difference: dict[str, list[str]] = defaultdict(list)
    for robot_index, stored_index in index_pairs:
        differences = list(_compare_meaning(robot, robot_index, stored, stored_index))
        if check_limits or stored.choices:
            differences += _compare_limits(robot, robot_index, stored, stored_index)
        for difference in differences:
            names_by_difference[difference].append(stored.names[stored_index])
    for difference, names in names_by_difference.items():
        yield f"for {_format_list(names)} {difference}"

    if robot.controls and stored.controls and not _match_names(robot.constants, stored.constants):
        robot_constants, stored_constants = _format_lists(robot.constants, stored.constants)
        yield f"its constants are {stored_constants}, and the robot's are {robot_constants}"


def _compare_meaning(
    robot: ActionSpec, robot_index: int, stored: ActionSpec, stored_index: int
) -> Iterator[str]:
    if not (robot.controls and stored.controls):
        return
    robot_frame, stored_frame = robot.frames[robot_index], stored.frames[stored_index]
    if not _match_name(robot_frame, stored_frame):
        yield f"its frame is {stored_frame or 'unset'}, and the robot's is {robot_frame or 'unset'}"
    robot_control, stored_control = robot.controls[robot_index], stored.controls[stored_index]
    if robot_control != stored_control:
        yield f"its control mode is {stored_control}, and the robot's is {robot_control}"
        return
    robot_unit, stored_unit = robot.units[robot_index], stored.units[stored_index]
    if robot_unit and stored_unit and robot_unit != stored_unit:
        yield f"its unit is {stored_unit}, and the robot's is {robot_unit}"
    robot_switch, stored_switch = robot.switches[robot_index], stored.switches[stored_index]
    if robot_switch != stored_switch:
        yield f"its switch values are {stored_switch}, and the robot's are {robot_switch}"


def _compare_limits(
    robot: ActionSpec, robot_index: int, stored: ActionSpec, stored_index: int
) -> Iterator[str]:
    robot_low, robot_high = robot.low[robot_index], robot.high[robot_index]
    stored_low, stored_high = stored.low[stored_index], stored.high[stored_index]
    stored_limits, robot_limits = f"{stored_low} to {stored_high}", f"{robot_low} to {robot_high}"
    if stored.choices and stored_limits != robot_limits:
        yield f"its choices are {stored_limits}, and the robot's are {robot_limits}"
    elif robot_low < stored_low or robot_high > stored_high:
        yield f"its limits are {stored_limits}, and the robot's are wider, {robot_limits}"


def _pair_indices(robot: Sequence[str], stored: Sequence[str]) -> list[tuple[int, int]]:
    """Return the robot's index and the stored index of each name that both have."""
    robot_indices = {_remove_wrappers(name): index for index, name in enumerate(robot)}
    stored_indices = {_remove_wrappers(name): index for index, name in enumerate(stored)}
    return [
        (robot_indices[name], index)
        for name, index in stored_indices.items()
        if name in robot_indices
    ]


def _match_names(robot: Sequence[str], stored: Sequence[str]) -> bool:
    return len(robot) == len(stored) and all(map(_match_name, robot, stored, strict=True))


def _match_name(first: str, second: str) -> bool:
    if first == second:
        return True
    first, second = _remove_wrappers(first), _remove_wrappers(second)
    return _match_template(first, second) or _match_template(second, first)


def _match_template(template: str, name: str) -> bool:
    pattern = re.escape(template).replace(re.escape(ROBOT_PLACEHOLDER), r"\w+")
    return re.fullmatch(pattern, name) is not None


def _remove_wrappers(name: str) -> str:
    return _WRAPPER_FIELD.sub("", name)


def _format_lists(robot: Sequence[str], stored: Sequence[str]) -> tuple[str, str]:
    """Format both lists, omitting a long common prefix that would hide their difference."""
    common_count = len(list(takewhile(bool, map(_match_name, robot, stored, strict=False))))
    if common_count < _MAX_LISTED:
        return _format_list(robot), _format_list(stored)
    prefix = f"{common_count} equal entries"
    return _format_list([prefix, *robot[common_count:]]), _format_list(
        [prefix, *stored[common_count:]]
    )


def _format_list(names: Sequence[str]) -> str:
    listed = list(names[:_MAX_LISTED])
    if len(names) > _MAX_LISTED:
        listed.append(f"and {len(names) - _MAX_LISTED} more")
    return f"[{', '.join(listed)}]"
