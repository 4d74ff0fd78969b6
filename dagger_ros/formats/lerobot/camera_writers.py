"""Writes a camera's images for LeRobot: colour as video, and depth as lossless images."""

import io
from abc import ABC, abstractmethod
from fractions import Fraction
from pathlib import Path
from typing import Any, override

import av
import numpy as np
import pyarrow as pa
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from dagger_ros.core.camera import Camera
from dagger_ros.formats.recorded_sensors import RecordedSensors

# Chroma subsampling blurs images with up to this many pixels, and needs even sides.
_SMALL_IMAGE_AREA = 128 * 128
# Every second frame is a keyframe, because training needs random access.
VIDEO_OPTIONS = {"crf": "18", "g": "2", "bf": "0", "preset": "veryfast"}
_SMALL_VIDEO_OPTIONS = VIDEO_OPTIONS | {"crf": "10"}
# Statistics use about this many pixels along each side of an image.
_SAMPLED_SIDE = 32
_IMAGE_TYPE = pa.struct({"bytes": pa.binary(), "path": pa.string()})


class CameraWriter(ABC):
    """Exports one camera at the largest size at which any episode recorded it.

    Args:
        start_indices: The dataset index of each episode's first step.

    Attributes:
        resized_count: The number of images that had another size.
    """

    def __init__(self, sensors: RecordedSensors, camera: Camera, start_indices: list[int]) -> None:
        self._sensors = sensors
        self._camera = camera
        sizes = {index: sensors.get_shape(index, camera)[:2] for index in start_indices}
        self._largest_index = max(sizes, key=lambda index: np.prod(sizes[index]))
        self._height, self._width = sizes[self._largest_index]
        self.resized_count = 0

    @abstractmethod
    def sample_pixels(self, index: int) -> NDArray[np.float32]:
        """Return some pixels of a step's image in LeRobot's units, (pixels, channels)."""

    @abstractmethod
    def describe_feature(self) -> dict[str, Any]:
        """Return the camera's entry in the `features` of info.json."""

    def _subsample_image(self, image: NDArray[Any]) -> NDArray[np.float32]:
        stride = max(1, max(image.shape[:2]) // _SAMPLED_SIDE)
        pixels = image[stride // 2 :: stride, stride // 2 :: stride]
        pixels = pixels if pixels.size else image
        return pixels.reshape(-1, image.shape[2]).astype(np.float32)


class VideoWriter(CameraWriter):
    """Writes H.264 in MP4 files. A grey camera gets three channels."""

    def __init__(
        self, sensors: RecordedSensors, camera: Camera, start_indices: list[int], fps: int
    ) -> None:
        super().__init__(sensors, camera, start_indices)
        self._fps = fps
        is_small = self._height * self._width <= _SMALL_IMAGE_AREA
        self._options = _SMALL_VIDEO_OPTIONS if is_small else VIDEO_OPTIONS
        is_subsampled = not (is_small or self._height % 2 or self._width % 2)
        self._pixel_format = "yuv420p" if is_subsampled else "yuv444p"
        self._reformatter = VideoReformatter()

    def open_file(self, path: Path) -> None:
        """Begin a video, whose first frame has time 0."""
        self._frame_count = 0
        self._file = av.open(path, "w")
        frame_format = {"height": self._height, "width": self._width, "pix_fmt": self._pixel_format}
        self._stream: Any = self._file.add_stream(
            "libx264", self._fps, self._options, **frame_format
        )
        self._time_base = Fraction(1, self._fps)

    def add_frame(self, index: int) -> None:
        """Append the image of the step at dataset index `index`."""
        frame = self._read_frame(index)
        self.resized_count += (frame.height, frame.width) != (self._height, self._width)
        frame = self._reformatter.reformat(frame, self._width, self._height, self._pixel_format)
        frame.pts, frame.time_base = self._frame_count, self._time_base
        frame.pict_type = PictureType.NONE  # A decoded frame's type would override the keyframes.
        self._frame_count += 1
        self._file.mux(self._stream.encode(frame))

    def close_file(self) -> None:
        """Flush the encoder and close the video."""
        self._file.mux(self._stream.encode())
        self._file.close()

    @override
    def sample_pixels(self, index: int) -> NDArray[np.float32]:
        return self._subsample_image(self._read_rgb_image(index)) / np.float32(255)

    @override
    def describe_feature(self) -> dict[str, Any]:
        info = {
            "video.height": self._height,
            "video.width": self._width,
            "video.channels": 3,
            "video.fps": self._fps,
            "video.codec": "h264",
            "video.pix_fmt": self._pixel_format,
            "video.is_depth_map": False,
            "has_audio": False,
        }
        return _describe_images("video", [self._height, self._width, 3], info)

    def _read_frame(self, index: int) -> av.VideoFrame:
        if self._pixel_format == "yuv420p":
            frame = self._sensors.read_video_frame(index, self._camera)
            if frame and (frame.height, frame.width) == (self._height, self._width):
                return frame
        return av.VideoFrame.from_ndarray(np.ascontiguousarray(self._read_rgb_image(index)))

    def _read_rgb_image(self, index: int) -> NDArray[np.uint8]:
        image = self._camera.convert_units(self._sensors.read_image(index, self._camera))
        return np.broadcast_to(image[..., :3], (*image.shape[:2], 3))


class DepthWriter(CameraWriter):
    """Encodes millimetres as 16-bit PNG, or metres as float TIFF. No reading becomes 0."""

    def __init__(self, sensors: RecordedSensors, camera: Camera, start_indices: list[int]) -> None:
        super().__init__(sensors, camera, start_indices)
        self._is_millimetres = sensors.read_image(self._largest_index, camera).dtype == np.uint16

    def encode_image(self, index: int) -> bytes:
        """Return the image file of the step at dataset index `index`."""
        image = Image.fromarray(self._read_depth(index)[..., 0])
        if image.size != (self._width, self._height):
            self.resized_count += 1
            image = image.resize((self._width, self._height), Image.Resampling.NEAREST)
        file = io.BytesIO()
        if self._is_millimetres:
            image.save(file, "png", compress_level=1)
        else:
            image.save(file, "tiff", compression="tiff_adobe_deflate")
        return file.getvalue()

    @override
    def sample_pixels(self, index: int) -> NDArray[np.float32]:
        return self._subsample_image(self._read_depth(index))

    @override
    def describe_feature(self) -> dict[str, Any]:
        info = {"is_depth_map": True, "depth_unit": "mm" if self._is_millimetres else "m"}
        return _describe_images("image", [self._height, self._width, 1], info)

    def _read_depth(self, index: int) -> NDArray[Any]:
        image = self._sensors.read_image(index, self._camera)
        if self._is_millimetres and image.dtype == np.uint16:
            return image
        metres = np.nan_to_num(self._camera.convert_units(image), posinf=0, neginf=0)
        if self._is_millimetres:
            return np.asarray((metres * 1000).round().clip(0, 65535), np.uint16)
        return np.asarray(metres, np.float32)


def to_image_column(files: list[bytes]) -> pa.Array:
    """Return image files as the column of a LeRobot feature of dtype `image`."""
    return pa.array([{"bytes": data} for data in files], _IMAGE_TYPE)


def _describe_images(dtype: str, shape: list[int], info: dict[str, Any]) -> dict[str, Any]:
    return {"dtype": dtype, "shape": shape, "names": ["height", "width", "channels"], "info": info}
