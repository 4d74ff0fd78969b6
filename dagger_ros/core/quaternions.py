"""Chooses one sign for q and -q, which are the same rotation."""

import math
from collections import defaultdict
from collections.abc import Sequence

COMPONENTS = ("x", "y", "z", "w")
_FIELD_NAMES = ("orientation", "rotation", "quaternion")
# The chosen sign has a positive dot product with this (x, y, z, w). Every sign rule is
# discontinuous somewhere: `w >= 0` is so for a gripper that points down. This vector maximizes the
# distance from the discontinuity to the 24 axis-aligned orientations, which is 11 degrees or more.
_REFERENCE = (1 + 2 * math.sqrt(2), 1 + math.sqrt(2), 1.0, 5 + 3 * math.sqrt(2))


def find_quaternions(paths: Sequence[str]) -> dict[str, list[int]]:
    """Return the indices in `paths` of each quaternion's components, by its path prefix.

    A prefix ends with a dot, or is empty if the message itself is the quaternion.
    """
    indices_by_prefix: dict[str, list[int]] = defaultdict(list)
    for index, path in enumerate(paths):
        component = path.rpartition(".")[2]
        if component in COMPONENTS:
            indices_by_prefix[path.removesuffix(component)].append(index)
    return {
        prefix: indices
        for prefix, indices in indices_by_prefix.items()
        if _is_quaternion(prefix, {paths[index][-1] for index in indices})
    }


def compute_sign(quaternion: Sequence[float]) -> float:
    """Return the factor, 1 or -1, that makes (x, y, z, w) canonical; NaN if it is not finite."""
    projection = math.sumprod(quaternion, _REFERENCE)
    if not math.isfinite(projection):
        return math.nan
    # On the discontinuity itself, the first non-zero component decides.
    return -1.0 if (projection, *quaternion) < (0, 0, 0, 0, 0) else 1.0


def _is_quaternion(prefix: str, components: set[str]) -> bool:
    # A bounding box also has x, y and w, but no z.
    return prefix.removesuffix(".").endswith(_FIELD_NAMES) or {"z", "w"} <= components
