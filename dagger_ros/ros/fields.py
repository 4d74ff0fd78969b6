"""Imports message types by name, and accesses their fields by path."""

import importlib
import math
import re
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np

from dagger_ros.core.errors import DaggerError, find_closest_match
from dagger_ros.ros import installation


def import_interface(name: str) -> Any:
    """Return the class of a type such as `geometry_msgs/msg/Twist`."""
    package, kind, class_name = name.split("/")
    directory = installation.find_package_directory(package)
    # Another Python version's classes would import, and then load incompatible libraries.
    if directory is None or installation.is_incompatible_path(directory.parent):
        raise _create_missing_type_error(name)
    try:
        module = importlib.import_module(f"{package}.{kind}")
    except ImportError:
        raise _create_missing_type_error(name) from None
    if not hasattr(module, class_name):
        class_names = [key for key in vars(module) if key[0].isupper()]
        closest_name = (
            f"{package}/{kind}/{find_closest_match(class_name, class_names)}" if class_names else ""
        )
        raise _create_missing_type_error(name, closest_name)
    return getattr(module, class_name)


def _create_missing_type_error(name: str, closest_name: str = "") -> DaggerError:
    hint = f" (the closest installed type is {closest_name})" if closest_name else ""
    remedy = "install its package, and source the workspace that has it"
    if installation.is_using_wheels():
        remedy = f"build it with `dagger-ros interfaces {name}`"
    return DaggerError(f"the type {name} is not installed{hint}; {remedy}")


@cache
def _split_path(path: str) -> tuple[str | int, ...]:
    keys = re.split(r"\]?\.|\[", path.rstrip("]"))
    return tuple(int(key) if key.isdecimal() else key for key in keys)


def _get_child(value: Any, key: str | int) -> Any:
    return value[key] if isinstance(key, int) else getattr(value, key)


def get_field(message: Any, path: str) -> Any:
    """Return the value at a path such as `pose.position.x` or `data[2]`."""
    for key in _split_path(path):
        message = _get_child(message, key)
    return message


def create_field_reader(paths: Sequence[str]) -> Callable[[Any], list[float]]:
    """Return a function that reads a message's numbers at `paths`, with NaN for missing ones."""

    def read_number(message: Any, path: str) -> float:
        try:
            return float(get_field(message, path))
        except AttributeError, LookupError, TypeError, ValueError:
            return math.nan

    if any(isinstance(key, int) for path in paths for key in _split_path(path)):
        return lambda message: [read_number(message, path) for path in paths]
    getters = [attrgetter(path) for path in paths]
    return lambda message: [float(get(message)) for get in getters]


def set_field(message: Any, path: str, value: Any) -> None:
    """Set the field at `path`, cast to its type. An array is zero-padded up to an index."""
    *parent_keys, last_key = _split_path(path)
    for key in parent_keys:
        message = _get_child(message, key)
    if isinstance(last_key, int):
        if isinstance(message, array):
            message.extend([0] * (last_key + 1 - len(message)))
        message[last_key] = value
        return
    current_value = getattr(message, last_key)
    if isinstance(current_value, bool | int | float | str):
        if isinstance(current_value, int):
            value = round(value)
        value = type(current_value)(value)
    setattr(message, last_key, value)


def _get_field_names(message: Any) -> list[str]:
    """Return the field names of an rclpy message or a rosbags message."""
    if hasattr(message, "get_fields_and_field_types"):
        return list(message.get_fields_and_field_types())
    return [name for name in getattr(message, "__dataclass_fields__", ()) if name[0].islower()]


def require_number(message: Any, path: str, *, owner: str) -> None:
    """Raise unless `path` is a numeric field. An index into an empty sequence is not checked."""
    for key in _split_path(path):
        is_sequence = isinstance(message, array | list | np.ndarray)
        if isinstance(key, int) and is_sequence and not len(message):
            return
        try:
            message = _get_child(message, key)
        except AttributeError, LookupError, TypeError:
            choices = ", ".join(_get_field_names(message))
            hint = f"; the choices there are {choices}" if choices else ""
            raise DaggerError(f"{owner}: '{path}' has no part '{key}'{hint}") from None
    if not hasattr(message, "__float__") or isinstance(message, np.ndarray):
        raise DaggerError(f"{owner}: '{path}' is not one number")
