"""Encodes each step's sensor readings as the value of its `originals` column."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from dagger_ros.core.readings import Reading, Scan, is_image
from dagger_ros.core.spec import Spec
from dagger_ros.data.originals.lossless import encode_lossless
from dagger_ros.data.originals.packets import Packet, join_packets

if TYPE_CHECKING:
    from av import VideoFrame

    from dagger_ros.data.originals.video import VideoEncoder


class OriginalsEncoder:
    """Encodes one robot's steps. Every result must be stored, in the order of the calls.

    An 8-bit image becomes H.264, unless the step's `pixels` already hold it at full size. All
    other readings are stored without loss.
    """

    def __init__(self, spec: Spec) -> None:
        self._pixel_sizes = {camera.name: camera.shape[:2] for camera in spec.cameras}
        self._videos: dict[str, VideoEncoder] = {}
        self._episode: int | None = None

    def select_readings[T: Reading | VideoFrame](self, readings: Mapping[str, T]) -> dict[str, T]:
        """Return the readings that need encoding: those that `pixels` do not hold exactly."""
        selected = {}
        for name, reading in readings.items():
            shape = _get_video_shape(reading)
            if shape is None or shape[:2] != self._pixel_sizes.get(name):
                selected[name] = reading
        return selected

    def encode_readings(self, readings: Mapping[str, Reading | VideoFrame], episode: int) -> bytes:
        """Return the value for `Row.originals`.

        Args:
            readings: A decoded frame of a colour video may replace an array. It is modified.
            episode: Identifies the step's episode. No episode's result depends on another.
        """
        if not readings:
            return b""
        if episode != self._episode:
            self._episode, self._videos = episode, {}
        selected = self.select_readings(readings).items()
        return join_packets(self._encode_reading(name, value) for name, value in selected)

    def _encode_reading(self, name: str, reading: Any) -> Packet:
        shape = _get_video_shape(reading)
        if shape is None:
            return encode_lossless(name, reading)
        if name not in self._videos or self._videos[name].shape != shape:
            from dagger_ros.data.originals.video import VideoEncoder  # PyAV is slow to import.

            self._videos[name] = VideoEncoder(name, shape)
        return self._videos[name].encode_image(reading)


def _get_video_shape(reading: Reading | VideoFrame) -> tuple[int, ...] | None:
    """Return (height, width, channels) of an 8-bit image, and None for any other reading."""
    if isinstance(reading, Scan):
        return None
    if isinstance(reading, np.ndarray):
        return reading.shape if is_image(reading) and reading.dtype == np.uint8 else None
    return reading.height, reading.width, 3
