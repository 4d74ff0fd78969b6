"""Rotations and rigid transforms. They use tuples, which are faster than arrays at this size.

A quaternion is (x, y, z, w). A rotation vector is the axis times the angle in radians.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

type Triple = tuple[float, float, float]
type Quaternion = tuple[float, float, float, float]

_MIN_QUATERNION_NORM = 1e-3


class Pose(NamedTuple):
    """A frame's position in metres and its unit quaternion, in another frame."""

    position: Triple
    orientation: Quaternion


IDENTITY_POSE = Pose((0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 1.0))


def normalize_quaternion(quaternion: Sequence[float]) -> Quaternion:
    """Return the unit quaternion, or NaN if `quaternion` is zero or not finite."""
    x, y, z, w = quaternion
    norm = math.hypot(x, y, z, w)
    if not _MIN_QUATERNION_NORM < norm < math.inf:
        norm = math.nan
    return x / norm, y / norm, z / norm, w / norm


def multiply_quaternions(first: Quaternion, second: Quaternion) -> Quaternion:
    """Return the rotation by `second` and then by `first`, about fixed axes."""
    x1, y1, z1, w1 = first
    x2, y2, z2, w2 = second
    return (
        w1 * x2 + x1 * w2 + y1 * z2 - z1 * y2,
        w1 * y2 - x1 * z2 + y1 * w2 + z1 * x2,
        w1 * z2 + x1 * y2 - y1 * x2 + z1 * w2,
        w1 * w2 - x1 * x2 - y1 * y2 - z1 * z2,
    )


def invert_quaternion(quaternion: Quaternion) -> Quaternion:
    """Return the inverse of a unit quaternion."""
    x, y, z, w = quaternion
    return -x, -y, -z, w


def rotate_vector(quaternion: Quaternion, vector: Triple) -> Triple:
    """Return `vector` rotated by a unit quaternion."""
    product = multiply_quaternions(quaternion, (*vector, 0.0))
    return multiply_quaternions(product, invert_quaternion(quaternion))[:3]


def to_quaternion(rotation_vector: Sequence[float]) -> Quaternion:
    """Return the unit quaternion of a rotation vector. Its w is positive below an angle of pi."""
    x, y, z = rotation_vector
    angle = math.hypot(x, y, z)
    factor = math.sin(angle / 2) / angle if angle else 0.5
    return factor * x, factor * y, factor * z, math.cos(angle / 2)


def to_rotation_vector(quaternion: Quaternion) -> Triple:
    """Invert `to_quaternion`. The angle is above pi if w is negative."""
    x, y, z, w = quaternion
    sine = math.hypot(x, y, z)
    factor = 2 * math.atan2(sine, w) / sine if sine else 0.0
    return factor * x, factor * y, factor * z


def compute_rotation_between(start: Quaternion, end: Quaternion) -> Triple:
    """Return the shortest rotation vector from `start` to `end`, whichever signs they have."""
    x, y, z, w = multiply_quaternions(end, invert_quaternion(start))
    return to_rotation_vector((-x, -y, -z, -w) if w < 0 else (x, y, z, w))


def compute_yaw(quaternion: Quaternion) -> float:
    """Return the angle of the rotated x axis about z, from -pi to pi."""
    x, y, _ = rotate_vector(quaternion, (1.0, 0.0, 0.0))
    return math.atan2(y, x)


def compose_poses(parent: Pose, child: Pose) -> Pose:
    """Convert `child` from the frame whose pose is `parent` to the frame of `parent` itself."""
    x, y, z = parent.position
    dx, dy, dz = rotate_vector(parent.orientation, child.position)
    orientation = multiply_quaternions(parent.orientation, child.orientation)
    return Pose((x + dx, y + dy, z + dz), orientation)


def invert_pose(pose: Pose) -> Pose:
    """Given the pose of frame A in frame B, return the pose of B in A."""
    orientation = invert_quaternion(pose.orientation)
    x, y, z = rotate_vector(orientation, pose.position)
    return Pose((-x, -y, -z), orientation)
