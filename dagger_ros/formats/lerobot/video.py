"""Decodes a LeRobot dataset's MP4 videos with PyAV."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from dagger_ros.core.errors import DaggerError
from dagger_ros.formats.datasets import require_image_size

_MAX_DEPTH_CODE = 4095
# LeRobot's quantisation of depth, where a feature states no other. Lengths are in metres.
_DEFAULT_QUANTISATION = {"depth_min": 0.01, "depth_max": 10.0, "shift": 3.5, "use_log": True}


def read_time_span(path: Path) -> tuple[float, float]:
    """Return a video's start time and duration in seconds."""
    with _open_stream(path) as stream:
        seconds_per_unit = float(stream.time_base or 0)
        duration = (stream.duration or 0) * seconds_per_unit
        return (stream.start_time or 0) * seconds_per_unit, duration


def read_frames(path: Path, times: NDArray[np.float64], fps: float) -> Iterator[av.VideoFrame]:
    """Yield the frame at each of the non-decreasing `times`, to within half a period of `fps`."""
    with _open_stream(path) as stream:
        assert isinstance(stream.container, av.container.InputContainer)
        assert stream.time_base
        lead = 0.5 / max(fps, float(stream.average_rate or 0))
        stream.container.seek(math.floor((times[0] + lead / 2) / stream.time_base), stream=stream)
        frames = stream.container.decode(stream)
        frame_time = -math.inf
        for time in times.tolist():
            while frame_time < time - lead:
                frame = next(frames, None)
                frame_time = math.inf if frame is None else frame.time
            if frame is None or frame_time > time + 0.5 / fps:
                raise DaggerError(f"{path} is damaged: it has no frame at {time:.3f} s")
            yield frame


def convert_depth(frame: av.VideoFrame, properties: Mapping[str, Any]) -> NDArray[np.float32]:
    """Return a 12-bit depth frame in metres, (height, width, 1). No reading is 0."""
    if frame.format.components[0].bits != 12:
        raise DaggerError(f"a depth video has the format {frame.format.name}; expected 12 bits")
    plane = frame.planes[0]
    rows = np.frombuffer(plane, "<u2").reshape(plane.height, plane.line_size // 2)
    settings = _DEFAULT_QUANTISATION | dict(properties)
    low, high, shift = (float(settings[key]) for key in ("depth_min", "depth_max", "shift"))
    if settings["use_log"]:
        metres = np.geomspace(low + shift, high + shift, _MAX_DEPTH_CODE + 1) - shift
    else:
        metres = np.linspace(low, high, _MAX_DEPTH_CODE + 1)
    metres[0] = 0
    return np.asarray(metres.take(rows[:, : plane.width, None], mode="clip"), np.float32)


@contextmanager
def _open_stream(path: Path) -> Iterator[av.VideoStream]:
    try:
        with path.open("rb") as file, av.open(file, "r", format="mp4") as container:
            stream = container.streams.video[0]
            require_image_size(stream.cctx.height, stream.cctx.width)
            yield stream
    except (av.FFmpegError, IndexError) as error:
        raise DaggerError(f"{path} is missing or damaged: {error}") from None
