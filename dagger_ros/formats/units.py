"""Resolves `--scale` and `--offset` to a factor and an offset for each value."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Vector
from dagger_ros.formats.options import ImportOptions
from dagger_ros.formats.value_names import RunValue, normalize_name


def resolve_units(values: Sequence[RunValue], options: ImportOptions) -> tuple[Vector, Vector]:
    """Return the scale and the offset of each value. The most specific name wins.

    A joint's name selects its position and its command. As a scale, it also selects its velocity.
    """
    scale_names = [_list_names(value, ("position", "velocity")) for value in values]
    offset_names = [_list_names(value, ("position",)) for value in values]
    return (
        _resolve_numbers(scale_names, options.scale, "--scale", default=1.0),
        _resolve_numbers(offset_names, options.offset, "--offset", default=0.0),
    )


def _list_names(value: RunValue, joint_quantities: Sequence[str]) -> list[str]:
    names = [name for name in value.aliases if name != value.joint]
    if value.joint:
        names.append(f"{value.joint}.{value.quantity}")
    # A field of a command, such as `linear.x`, is in `joint` too.
    if value.quantity in joint_quantities or "." in value.joint:
        names.append(value.joint)
    return [*names, *value.groups]


def _resolve_numbers(
    names_by_value: Sequence[Sequence[str]], numbers: Mapping[str, float], flag: str, default: float
) -> Vector:
    result = np.full(len(names_by_value), default)
    best_ranks = np.full(len(names_by_value), np.inf)
    for pattern, number in numbers.items():
        ranks = np.array([_rank_match(normalize_name(pattern), names) for names in names_by_value])
        if np.isinf(ranks).all():
            choices = ", ".join(names[0] for names in names_by_value)
            raise DaggerError(f"{flag} {pattern} matches no value; the values are {choices:.600}")
        result[ranks < best_ranks] = number
        best_ranks = np.minimum(best_ranks, ranks)
    return result


def _rank_match(pattern: str, names: Sequence[str]) -> float:
    """Return a rank that is lower for a more specific match, and infinite for none."""
    if pattern in names:
        return names.index(pattern)
    glob = pattern.replace("[", "[[]")
    if "*" in pattern and any(fnmatchcase(name, glob) for name in names):
        return len(names) + 1 / len(pattern)
    return np.inf
