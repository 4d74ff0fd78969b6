"""Converts one sensor message to the values of its observation part."""

import math
import statistics
from abc import ABC, abstractmethod
from collections import deque
from typing import Any

import numpy as np

from dagger_ros.config.observation import ObservationConfig
from dagger_ros.core import poses, quaternions
from dagger_ros.core.readings import Scan
from dagger_ros.core.scans import reduce_scan
from dagger_ros.core.spec import CURRENT_ENCODING, RAW_ENCODING
from dagger_ros.ros import fields

_MAX_INVALID_FRACTION = 0.75


class Reader(ABC):
    """Call it with a message to get its values, with NaN for each unusable value.

    Attributes:
        encoding: The `Spec.encoding` of the values.
    """

    def __init__(self, config: ObservationConfig) -> None:
        self._config = config
        self.encoding = CURRENT_ENCODING
        angle_names = config.angle_names
        names = config.source_names
        self._angle_indices = [index for index, name in enumerate(names) if name in angle_names]

    def __call__(self, message: Any) -> list[float]:
        """Return the values of one message, or raise ValueError if it is unusable as a whole."""
        values = self._read_values(message)
        for index in reversed(self._angle_indices):
            angle = values[index] if math.isfinite(values[index]) else math.nan
            values[index : index + 1] = math.cos(angle), math.sin(angle)
        return values

    @abstractmethod
    def _read_values(self, message: Any) -> list[float]:
        """Return the values of one message, with each angle in radians."""


def create_reader(config: ObservationConfig) -> Reader:
    """Return the reader for a sensor's message type."""
    if config.rays:
        return _ScanReader(config)
    if config.joints:
        return _JointReader(config)
    return _FieldReader(config)


class _JointReader(Reader):
    def _read_values(self, message: Any) -> list[float]:
        values = []
        for path in self._config.paths:
            by_name = dict(zip(message.name, getattr(message, path).tolist(), strict=False))
            values += [by_name.get(joint, math.nan) for joint in self._config.joints]
        return values


class _FieldReader(Reader):
    def __init__(self, config: ObservationConfig) -> None:
        super().__init__(config)
        self._read_fields = fields.create_field_reader(list_message_paths(config))
        yaw_paths = config.yaw_paths
        self._yaws = [
            (index, fields.create_field_reader(_list_quaternion_paths(path)))
            for index, path in enumerate(config.paths)
            if path in yaw_paths
        ]
        self._quaternions = [
            (prefix.removesuffix("."), indices)
            for prefix, indices in quaternions.find_quaternions(config.paths).items()
        ]

    def _read_values(self, message: Any) -> list[float]:
        values = self._read_fields(message)
        for index, read_quaternion in self._yaws:
            values[index] = poses.compute_yaw(poses.normalize_quaternion(read_quaternion(message)))
        if self.encoding == RAW_ENCODING:
            return values
        for path, indices in self._quaternions:
            sign = _read_quaternion_sign(message, path)
            for index in indices:
                values[index] = sign * values[index] + 0.0  # The addition turns -0.0 into 0.0.
        return values


def list_message_paths(config: ObservationConfig) -> list[str]:
    """Return a message field for each of `config.paths`: for a yaw, its quaternion's w."""
    yaw_paths = config.yaw_paths
    return [
        _list_quaternion_paths(path)[-1] if path in yaw_paths else path for path in config.paths
    ]


def _list_quaternion_paths(yaw_path: str) -> list[str]:
    return [yaw_path.removesuffix("yaw") + component for component in quaternions.COMPONENTS]


def _read_quaternion_sign(message: Any, path: str) -> float:
    """Use all four components, whichever of them are observed."""
    try:
        quaternion = fields.get_field(message, path) if path else message
        return quaternions.compute_sign((quaternion.x, quaternion.y, quaternion.z, quaternion.w))
    except AttributeError, LookupError, TypeError:
        return 1.0  # It is a vector, or it is absent and its values are NaN already.


def read_scan(message: Any) -> Scan:
    """Return a LaserScan's beams as they are. They may share the message's memory."""
    return Scan(
        np.asarray(message.ranges, np.float32),
        message.range_min,
        message.range_max,
        message.angle_min,
        message.angle_max,
        message.angle_increment,
    )


class _ScanReader(Reader):
    """Gives the nearest range in each of `rays` equal sectors."""

    def __init__(self, config: ObservationConfig) -> None:
        super().__init__(config)
        self._expected_beam_count = config.rays
        self._recent_beam_counts: deque[int] = deque(maxlen=3)

    def _read_values(self, message: Any) -> list[float]:
        scan = read_scan(message)
        self._validate(scan)
        self._record_beam_count(len(scan.ranges))
        return reduce_scan(scan, self._config.rays, self._config.max_range, self.encoding)

    def _validate(self, scan: Scan) -> None:
        ranges = np.where(scan.ranges == -math.inf, scan.range_min, scan.ranges)
        beam_count = len(ranges)
        expected_count = max(self._expected_beam_count, _compute_declared_beam_count(scan))
        if 2 * beam_count < expected_count:
            raise ValueError(f"has {beam_count} beams, and about {expected_count} are expected")
        if not scan.range_min < scan.range_max:
            raise ValueError(f"has range_min {scan.range_min:g} and range_max {scan.range_max:g}")
        invalid_count = beam_count - np.count_nonzero(ranges >= 0)
        if invalid_count > _MAX_INVALID_FRACTION * beam_count:
            raise ValueError(f"has NaN or negative ranges in {invalid_count} of {beam_count} beams")

    def _record_beam_count(self, beam_count: int) -> None:
        """Track the largest beam count. The median keeps one oversized scan from setting it."""
        self._recent_beam_counts.append(beam_count)
        typical_count = statistics.median_low(self._recent_beam_counts)
        self._expected_beam_count = max(self._expected_beam_count, typical_count)


def _compute_declared_beam_count(scan: Scan) -> int:
    """Return the beam count that the scan's angles imply, or 0 if they are not set."""
    if not scan.angle_increment:
        return 0
    beam_count = abs((scan.angle_max - scan.angle_min) / scan.angle_increment)
    return round(beam_count) if math.isfinite(beam_count) else 0
