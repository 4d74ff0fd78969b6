"""Observes a TF frame, or the pose on a topic, in another frame. Imports no ROS."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from dagger_ros.config.observation import POSE_MESSAGE_PATHS, ObservationConfig
from dagger_ros.control.delay import UNKNOWN_ORIGIN, Origin
from dagger_ros.control.transform_tree import Lookup, TransformTree, normalize_frame
from dagger_ros.core import poses
from dagger_ros.core.poses import IDENTITY_POSE, Pose
from dagger_ros.core.readings import Reading
from dagger_ros.ros.sensors import Sensor

_FIELD_READERS: dict[str, Callable[[Pose], Sequence[float]]] = {
    "x": lambda pose: pose.position[0:1],
    "y": lambda pose: pose.position[1:2],
    "z": lambda pose: pose.position[2:3],
    "distance": lambda pose: [math.hypot(*pose.position)],
    "bearing": lambda pose: _encode_angle(math.atan2(pose.position[1], pose.position[0])),
    "yaw": lambda pose: _encode_angle(poses.compute_yaw(pose.orientation)),
    "rotation": lambda pose: [
        *poses.rotate_vector(pose.orientation, (1.0, 0.0, 0.0)),
        *poses.rotate_vector(pose.orientation, (0.0, 1.0, 0.0)),
    ],
}


class TransformInput(NamedTuple):
    """A TF topic, and the function that takes each of its messages, its arrival time and origin."""

    topic: str
    is_static: bool
    receive: Callable[[Any, float, Origin], None]


class PoseSensor:
    """Combines the latest transforms and the latest pose, with the same interface as `Sensor`.

    Attributes:
        transform_inputs: The TF topics that it needs. `receive` takes only the pose messages.
        received_at: The arrival time of the oldest input that can go stale, or infinity if none.
        frames: The child frame of each transform that the values depend on.
    """

    delay = 0.0

    def __init__(self, name: str, config: ObservationConfig) -> None:
        self.name, self.config = name, config
        self._tree, self._reference = TransformTree(), normalize_frame(config.relative_to)
        self._source = None if config.frame else Sensor(name, _create_source_config(config))
        # The observed pose, and the frame that it is given in.
        self._pose, self._frame = IDENTITY_POSE, normalize_frame(config.frame)
        self._is_anchor_pending = False
        topic = config.transform_topic
        self.transform_inputs = [
            TransformInput(topic, False, self._receive_transforms),
            TransformInput(f"{topic}_static", True, self._receive_static_transforms),
        ]
        self.values = self._compute_values(Pose((math.nan,) * 3, (math.nan,) * 4))
        self.received_at = self.complete_at = -math.inf
        self.frames: list[str] = []
        self.message_count = 0
        self.problem = ""

    def require_fields(self, message: Any) -> None:
        """Do nothing: the config has validated `fields`."""

    def receive(self, message: Any, now: float, origin: Origin = UNKNOWN_ORIGIN) -> None:
        """Store a message of the pose topic."""
        assert self._source
        self.message_count += 1
        self._source.receive(message, now, origin)
        self.complete_at = self._source.complete_at
        if self._source.message is message:
            x, y, z, *quaternion = self._source.values
            orientation = poses.normalize_quaternion(quaternion or IDENTITY_POSE.orientation)
            self._pose = Pose((x, y, z), orientation)
            self._frame = self._read_frame(message)
            self._is_anchor_pending = self.config.latched
        elif self._source.message is None:
            self._frame = ""
        self._update_values()

    def get_reading(self) -> Reading:
        """Return the values."""
        return np.array(self.values, np.float32)

    def get_fault(self, now: float) -> str:
        """Return why the values are unusable, or "" if they are fresh."""
        config = self.config
        if self._source and (fault := self._source.get_fault(now)):
            return fault
        if now - self.received_at <= config.age_limit:
            return ""
        if not self.message_count:
            return f"{self.name}: nothing has arrived on {config.topic}"
        if not self._frame:
            return f"{self.name}: {config.topic} gives no finite pose with a header.frame_id"
        if self.problem:
            return f"{self.name}: {self._describe_problem()}"
        if not self.frames:
            return f"{self.name} is stale: no complete pose on {config.topic}"
        transform = self._tree.describe_oldest_transform(self.frames)
        return (
            f"{self.name} is stale: the transform {transform} on {config.transform_topic} is over "
            f"{config.age_limit:.3g} s old"
        )

    def _read_frame(self, message: Any) -> str:
        return normalize_frame(message.header.frame_id)

    def _compute_values(self, pose: Pose) -> list[float]:
        return [value for path in self.config.paths for value in _FIELD_READERS[path](pose)]

    def _describe_problem(self) -> str:
        if self._frame == self._reference or self.frames:
            return self.problem
        unknown_frames = map(self._tree.describe_unknown_frame, (self._frame, self._reference))
        return next(filter(None, unknown_frames), self.problem)

    def _receive_transforms(self, message: Any, now: float, origin: Origin) -> None:
        for transform in message.transforms:
            self._tree.add_transform(transform, now, origin, is_static=False)
        self.message_count += self._source is None
        self._update_values()

    def _receive_static_transforms(self, message: Any, now: float, origin: Origin) -> None:
        for transform in message.transforms:
            self._tree.add_transform(transform, now, origin, is_static=True)
        self.message_count += self._source is None
        self._update_values()

    def _update_values(self) -> None:
        self.received_at, self.frames, self.problem = -math.inf, [], ""
        if not self._frame:
            return
        try:
            lookup = self._tree.look_up(self._frame, self._reference)
        except LookupError as error:
            self.problem = str(error)
            return
        self.frames = lookup.frames
        values = self._compute_values(poses.compose_poses(lookup.pose, self._pose))
        if not math.isfinite(sum(values)):
            self.problem = f"{self.config.topic} has a zero quaternion"
            return
        self.values, self.received_at = values, lookup.received_at
        if self._source and not self.config.latched:
            self.received_at = min(lookup.received_at, self._source.received_at)
        if self._is_anchor_pending:
            self._anchor_pose(lookup)

    def _anchor_pose(self, lookup: Lookup) -> None:
        """Fix a latched pose in the root frame, if its own frame moves with `relative_to`.

        A goal 1 m ahead of the robot would otherwise stay 1 m ahead forever.
        """
        if lookup.received_at < math.inf:
            self._is_anchor_pending = False
            return
        with suppress(LookupError):
            root = self._tree.find_root(self._frame)
            in_root = self._tree.look_up(self._frame, root)
            if in_root.received_at < math.inf:
                self._pose, self._frame = poses.compose_poses(in_root.pose, self._pose), root
                self._update_values()


def _create_source_config(config: ObservationConfig) -> ObservationConfig:
    changes = {"fields": POSE_MESSAGE_PATHS[config.type], "relative_to": ""}
    return config.model_copy(update=changes)


def _encode_angle(angle: float) -> tuple[float, float]:
    return math.cos(angle), math.sin(angle)
