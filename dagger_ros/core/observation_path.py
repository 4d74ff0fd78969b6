"""Paths into nested observations: dict keys and tuple indices, from the outermost container."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

ObservationPath = tuple[str | int, ...]


def format_path(path: ObservationPath) -> str:
    """Return the keys joined with dots, or "" for the root."""
    return ".".join(map(str, path))


def get_value(observation: Any, path: ObservationPath) -> Any:
    """Return the value at `path` in a nested observation."""
    for key in path:
        observation = observation[key]
    return observation


def nest_values(
    values: Mapping[ObservationPath, Any],
    tuple_paths: Collection[ObservationPath],
    root: ObservationPath = (),
) -> Any:
    """Return the nested observation that has each of `values` at its path.

    Args:
        tuple_paths: The paths of the containers that are tuples. All others are dicts.
        root: The path of the container to build, which is a prefix of every path in `values`.
    """
    if root in values:
        return values[root]
    values_by_key: dict[str | int, dict[ObservationPath, Any]] = defaultdict(dict)
    for path, value in values.items():
        values_by_key[path[len(root)]][path] = value
    children = {
        key: nest_values(child_values, tuple_paths, (*root, key))
        for key, child_values in values_by_key.items()
    }
    if root in tuple_paths:
        return tuple(children[index] for index in range(len(children)))
    return children
