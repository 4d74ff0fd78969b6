"""What an operator is shown of a robot: its task, its joints and scans, and its images."""

import io
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from dagger_ros.core.camera import Camera
from dagger_ros.core.readings import Scan
from dagger_ros.core.record import Record
from dagger_ros.core.scans import get_max_range

_MAX_SCAN_POINTS = 720
_MAX_PREVIEW_SIDE = 960
_JPEG_QUALITY = 85


class TaskDescription(Record):
    """A task, in the operator's terms.

    Attributes:
        failure: What has happened when the task itself ends an episode as a failure.
        directions: For each value of the action, what its positive and negative directions do.
        step_limit: The steps after which an episode is truncated; 0 if there is no limit.
    """

    goal: str = ""
    failure: str = ""
    directions: tuple[tuple[str, str], ...] = ()
    step_limit: int = 0


class JointGauge(Record):
    """A joint's position, and its limits if they are known."""

    name: str
    position: float
    limits: tuple[float, float] | None = None


class ScanGauge(Record):
    """A scan's returns in metres, as (forwards, left) from the sensor."""

    name: str
    max_range: float
    points: list[tuple[float, float]]

    @classmethod
    def from_beams(
        cls, name: str, angles: ArrayLike, ranges: ArrayLike, max_range: float
    ) -> ScanGauge:
        """Return the nearest return of each group of adjacent beams. Angles are in radians."""
        angles, ranges = np.asarray(angles, float), np.asarray(ranges, float)
        has_return = (ranges > 0) & (ranges < max_range) & np.isfinite(angles)
        angles, ranges = angles[has_return], ranges[has_return]
        if len(ranges) > _MAX_SCAN_POINTS:
            groups = np.array_split(np.arange(len(ranges)), _MAX_SCAN_POINTS)
            nearest = [group[ranges[group].argmin()] for group in groups]
            angles, ranges = angles[nearest], ranges[nearest]
        points = np.column_stack([ranges * np.cos(angles), ranges * np.sin(angles)])
        return cls(name=name, max_range=max_range, points=points.round(3).tolist())

    @classmethod
    def from_scan(cls, name: str, scan: Scan, max_range: float) -> ScanGauge:
        """Return a LaserScan's returns up to `max_range` metres, or if that is 0 up to its own."""
        angles = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
        ranges = np.where(scan.ranges >= scan.range_min, scan.ranges, np.nan)
        return cls.from_beams(name, angles, ranges, get_max_range(scan, max_range))


class Gauges(Record):
    """A robot's joints and scans."""

    joints: tuple[JointGauge, ...] = ()
    scans: tuple[ScanGauge, ...] = ()


def compress_jpeg(pixels: NDArray[np.uint8]) -> bytes:
    """Compress an image of shape (height, width, 1 or 3), and reduce a very large one."""
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.thumbnail((_MAX_PREVIEW_SIDE, _MAX_PREVIEW_SIDE), Image.Resampling.BOX, reducing_gap=1)
    file = io.BytesIO()
    # Chroma subsampling would blur a tiny image, which the page enlarges.
    subsampling = "4:4:4" if image.width < 200 else "4:2:0"
    image.save(file, "JPEG", quality=_JPEG_QUALITY, subsampling=subsampling)
    return file.getvalue()


def compress_reading(camera: Camera, image: NDArray[Any]) -> bytes:
    """Compress a camera's reading as JPEG. Depth is white when near, and black with no reading."""
    image = camera.convert_units(image)
    if camera.depth:
        nearness = np.where(image > 0, 1 - image / camera.depth, 0).clip(0, 1)
        image = (255 * nearness).astype(np.uint8)
    return compress_jpeg(image[..., :3])
