"""Keeps the latest TF transform of each frame, and looks up the pose of one frame in another."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dagger_ros.control.delay import DelayEstimator, Origin, read_stamp
from dagger_ros.core import poses
from dagger_ros.core.errors import find_closest_match
from dagger_ros.core.poses import IDENTITY_POSE, Pose

_MAX_FRAME_COUNT = 10_000


class Lookup(NamedTuple):
    """The result of `TransformTree.look_up`.

    Attributes:
        frames: The child frame of each transform that it uses.
        received_at: The arrival time of the oldest of those, or infinity if all are static.
    """

    pose: Pose
    frames: list[str]
    received_at: float


@dataclass(slots=True)
class _Transform:
    """`received_at` is the arrival time less the growth in delay, or infinity if it is static."""

    parent: str = ""
    pose: Pose = IDENTITY_POSE
    stamp: float = 0.0
    received_at: float = -math.inf
    delays: DelayEstimator = field(default_factory=DelayEstimator)


def normalize_frame(frame: str) -> str:
    """Return a frame's name without the leading slash of ROS 1."""
    return frame.lstrip("/")


def read_pose(position: Any, orientation: Any) -> Pose:
    """Convert a point and a quaternion message. A zero quaternion gives NaN."""
    quaternion = (orientation.x, orientation.y, orientation.z, orientation.w)
    return Pose((position.x, position.y, position.z), poses.normalize_quaternion(quaternion))


class TransformTree:
    """Transforms are not interpolated, so their publishers' clocks need not be synchronised."""

    def __init__(self) -> None:
        self._transforms: dict[str, _Transform] = {}

    def add_transform(self, message: Any, now: float, origin: Origin, *, is_static: bool) -> None:
        """Store a TransformStamped, unless it is invalid, or repeats or predates the stored one."""
        frame, parent = map(normalize_frame, (message.child_frame_id, message.header.frame_id))
        pose = read_pose(message.transform.translation, message.transform.rotation)
        is_finite = math.isfinite(sum(pose.position) + sum(pose.orientation))
        if not (is_finite and frame and parent) or frame == parent:
            return
        # Reinsertion orders the transforms by their last message, for eviction.
        stored = self._transforms.pop(frame) if frame in self._transforms else _Transform()
        self._transforms[frame] = stored
        self._evict_transform()
        stamp, received_at = read_stamp(message), math.inf
        if not is_static:
            if stamp and (stamp, pose) == (stored.stamp, stored.pose):
                return
            received_at = now - stored.delays.estimate_delay(message, now, origin)
            if received_at < stored.received_at < math.inf:
                return
        stored.parent, stored.pose = parent, pose
        stored.stamp, stored.received_at = stamp, received_at

    def look_up(self, frame: str, relative_to: str) -> Lookup:
        """Return the pose of `frame` in `relative_to`, or raise LookupError with the reason."""
        chain, reference_chain = self._list_ancestors(frame), self._list_ancestors(relative_to)
        if chain[-1] != reference_chain[-1]:
            raise LookupError(
                f"no transform connects {frame} and {relative_to}: the root of {frame} is "
                f"{chain[-1]}, and the root of {relative_to} is {reference_chain[-1]}"
            )
        while chain and reference_chain and chain[-1] == reference_chain[-1]:
            del chain[-1], reference_chain[-1]
        reference_pose = self._compose_chain(reference_chain)
        pose = poses.compose_poses(poses.invert_pose(reference_pose), self._compose_chain(chain))
        frames = chain + reference_chain
        arrival_times = (self._transforms[name].received_at for name in frames)
        return Lookup(pose, frames, min(arrival_times, default=math.inf))

    def find_root(self, frame: str) -> str:
        """Return the last ancestor of `frame`, or raise LookupError if it is in a cycle."""
        return self._list_ancestors(frame)[-1]

    def describe_unknown_frame(self, frame: str) -> str:
        """Return that no transform has named `frame`, with a suggestion; or "" if one has."""
        known_frames = {*self._transforms, *(item.parent for item in self._transforms.values())}
        if frame in known_frames:
            return ""
        if not known_frames:
            return "no valid transform has arrived"
        return f"TF has no frame {frame} (did you mean {find_closest_match(frame, known_frames)}?)"

    def describe_oldest_transform(self, frames: list[str]) -> str:
        """Return `parent -> child` for the least recent transform among those of `frames`."""
        frame = min(frames, key=lambda name: self._transforms[name].received_at)
        return f"{self._transforms[frame].parent} -> {frame}"

    def _list_ancestors(self, frame: str) -> list[str]:
        """Return `frame`, its parent, and so on up to the root."""
        chain = [frame]
        while transform := self._transforms.get(chain[-1]):
            if len(chain) > len(self._transforms):
                raise LookupError(f"the transforms above {frame} form a cycle")
            chain.append(transform.parent)
        return chain

    def _compose_chain(self, chain: list[str]) -> Pose:
        pose = IDENTITY_POSE
        for frame in chain:
            pose = poses.compose_poses(self._transforms[frame].pose, pose)
        return pose

    def _evict_transform(self) -> None:
        if len(self._transforms) > _MAX_FRAME_COUNT:
            dynamic = (key for key, item in self._transforms.items() if item.received_at < math.inf)
            del self._transforms[next(dynamic)]
