"""Decodes Image and CompressedImage messages to readings. Unusable ones raise ValueError."""

import io
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image


class _Format(NamedTuple):
    """A pixel's NumPy dtype and value count, and how it becomes RGB, unless it is used as it is.

    Attributes:
        pixel_format: FFmpeg's name for it.
        raw_mode: Pillow's name for it. A minimal deployment has Pillow, but not FFmpeg.
    """

    dtype: str
    value_count: int
    pixel_format: str = ""
    raw_mode: str = ""


_BAYER_PATTERNS = ("rggb", "bggr", "gbrg", "grbg")
# The encodings of sensor_msgs/image_encodings.hpp. Unnamed channels have OpenCV's order, BGR.
_FORMATS = {
    "rgb8": _Format("u1", 3),
    **dict.fromkeys(("bgr8", "8UC3"), _Format("u1", 3, raw_mode="BGR")),
    "rgba8": _Format("u1", 4, raw_mode="RGBX"),
    **dict.fromkeys(("bgra8", "8UC4"), _Format("u1", 4, raw_mode="BGRX")),
    "rgb16": _Format("u2", 3, "rgb48le"),
    **dict.fromkeys(("bgr16", "16UC3"), _Format("u2", 3, "bgr48le")),
    "rgba16": _Format("u2", 4, "rgba64le"),
    **dict.fromkeys(("bgra16", "16UC4"), _Format("u2", 4, "bgra64le")),
    **dict.fromkeys(("mono8", "8UC1"), _Format("u1", 1)),
    "mono16": _Format("u2", 1),
    **dict.fromkeys(("uyvy", "yuv422"), _Format("u1", 2, "uyvy422")),
    **dict.fromkeys(("yuyv", "yuv422_yuy2"), _Format("u1", 2, "yuyv422")),
    **{name: _Format("u1", 1, name) for name in ("nv12", "nv21", "nv24")},
    **{f"bayer_{name}8": _Format("u1", 1, f"bayer_{name}8") for name in _BAYER_PATTERNS},
    **{f"bayer_{name}16": _Format("u2", 1, f"bayer_{name}16le") for name in _BAYER_PATTERNS},
}
_DEPTH_FORMATS = {
    **dict.fromkeys(("16UC1", "mono16"), _Format("u2", 1)),
    "32FC1": _Format("f4", 1),
    "64FC1": _Format("f8", 1),
}
# For semi-planar formats, the chroma plane's size relative to the luma plane: rows and row bytes.
_CHROMA_SCALES = {"nv12": (0.5, 1), "nv21": (0.5, 1), "nv24": (1, 2)}
# compressed_depth_image_transport prefixes its PNG with a format code and two float32 values.
_DEPTH_HEADER_BYTES = 12
_PNG_SIGNATURE = b"\x89PNG"
_FILE_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP")


class ImageDecoder:
    """Decodes the messages of one camera, which must have the given size."""

    def __init__(self, width: int, height: int, *, is_depth: bool) -> None:
        self._width, self._height, self._is_depth = width, height, is_depth
        self._reformatter: Any = None

    def decode_raw(self, message: Any) -> NDArray[Any]:
        """Return the image of an Image message. It may share the message's memory."""
        formats = _DEPTH_FORMATS if self._is_depth else _FORMATS
        if message.encoding not in formats:
            problem = f"has the encoding {message.encoding!r:.40}; this takes {', '.join(formats)}"
            if message.encoding in _DEPTH_FORMATS:
                problem += "; for a depth camera, give `depth`"
            raise ValueError(problem)
        self._require_size(message.width, message.height)
        image_format = formats[message.encoding]
        planes = self._split_planes(message, image_format)
        if raw_mode := image_format.raw_mode:
            size, data = (self._width, self._height), np.ascontiguousarray(planes[0]).data
            return np.asarray(Image.frombytes("RGB", size, data, "raw", raw_mode))
        if image_format.pixel_format:
            return self._convert_to_rgb(planes, image_format.pixel_format)
        return planes[0].reshape(self._height, self._width, image_format.value_count)

    def decode_compressed(self, message: Any) -> NDArray[Any]:
        """Return the image of a CompressedImage message."""
        data = bytes(message.data)
        is_compressed_depth = "compressedDepth" in message.format
        has_header = is_compressed_depth and not data.startswith(_PNG_SIGNATURE)
        image = self._decode_file(data[_DEPTH_HEADER_BYTES:] if has_header else data, message)
        is_depth = self._is_depth and image.dtype == np.uint16
        if (is_compressed_depth or self._is_depth) and not is_depth:
            raise ValueError("is unusable as depth, which needs a 16-bit PNG and `depth` to be set")
        source_encoding = message.format.partition(";")[0]
        if is_compressed_depth and source_encoding.startswith("32F"):
            if not has_header:
                raise ValueError("has 32FC1 depth without the header that gives its quantisation")
            scale, offset = np.frombuffer(data, "<f4", count=2, offset=4)
            has_reading = image > 0
            inverse_depth = np.where(has_reading, image - offset, 1)
            return np.asarray(np.where(has_reading, scale / inverse_depth, 0), np.float32)
        if source_encoding.startswith("bayer") and source_encoding in _FORMATS:
            mosaic_format = _FORMATS[source_encoding]
            if image.shape[2] == 1 and image.dtype == mosaic_format.dtype:
                return self._convert_to_rgb([image[..., 0]], mosaic_format.pixel_format)
        # image_transport converts to BGR before it encodes, unless the format ends in rgb8.
        return image[..., ::-1] if message.format.endswith("compressed rgb8") else image

    def _decode_file(self, data: bytes, message: Any) -> NDArray[Any]:
        try:
            file = Image.open(io.BytesIO(data), formats=_FILE_FORMATS)
            self._require_size(*file.size)
            if file.mode.startswith("I"):
                return np.atleast_3d(np.asarray(file, np.uint16))
            converted = file if file.mode in ("L", "RGB") else file.convert("RGB")
            return np.atleast_3d(np.asarray(converted))
        except OSError, SyntaxError, Image.DecompressionBombError:
            raise ValueError(
                f"has the format {message.format!r:.40}, and holds no whole JPEG, PNG, TIFF or WebP"
            ) from None

    def _split_planes(self, message: Any, image_format: _Format) -> list[NDArray[Any]]:
        """Return each plane as little-endian rows without their padding."""
        dtype = np.dtype(image_format.dtype).newbyteorder("<")
        row_bytes = self._width * image_format.value_count * dtype.itemsize
        layouts = [(self._height, message.step, row_bytes)]
        if image_format.pixel_format in _CHROMA_SCALES:
            height_scale, width_scale = _CHROMA_SCALES[image_format.pixel_format]
            row_count = int(self._height * height_scale)
            layouts.append((row_count, message.step * width_scale, row_bytes * width_scale))
        data = np.frombuffer(message.data, np.uint8)
        if message.step < row_bytes or len(data) != sum(rows * step for rows, step, _ in layouts):
            raise ValueError(
                f"has {len(data)} bytes with a step of {message.step}, which do not fit "
                f"{self._height} rows of {row_bytes} bytes in the encoding {message.encoding}"
            )
        stored_dtype = dtype.newbyteorder(">" if message.is_bigendian else "<")
        planes = []
        for row_count, step, used_bytes in layouts:
            rows, data = np.split(data, [row_count * step])
            values = rows.reshape(row_count, step)[:, :used_bytes].view(stored_dtype)
            planes.append(values.astype(dtype, copy=False))
        return planes

    def _convert_to_rgb(self, planes: list[NDArray[Any]], pixel_format: str) -> NDArray[Any]:
        try:
            import av
        except ModuleNotFoundError:
            raise ValueError(f"has {pixel_format} images, which need `pip install av`") from None
        self._reformatter = self._reformatter or av.video.reformatter.VideoReformatter()
        width, height = self._width, self._height
        if pixel_format.startswith("bayer"):  # FFmpeg demosaics whole 2x2 cells only.
            planes = [np.pad(planes[0], ((0, height % 2), (0, width % 2)), "reflect")]
            height, width = planes[0].shape
        elif pixel_format.endswith("422") and width % 2:
            raise ValueError(f"has the odd width {width}, which 4:2:2 subsampling does not allow")
        elif pixel_format in ("nv12", "nv21") and (width % 2 or height % 2):
            raise ValueError("has an odd width or height, which 4:2:0 subsampling does not allow")
        frame = av.VideoFrame(width, height, pixel_format)
        for frame_plane, values in zip(frame.planes, planes, strict=True):
            rows = values.view(np.uint8)
            target = np.frombuffer(frame_plane, np.uint8).reshape(-1, frame_plane.line_size)
            target[:, : rows.shape[1]] = rows
        frame = self._reformatter.reformat(frame, format="rgb24", threads=1)
        return np.asarray(frame.to_ndarray()[: self._height, : self._width])

    def _require_size(self, width: int, height: int) -> None:
        if (width, height) != (self._width, self._height):
            raise ValueError(
                f"has images of {width}x{height}, and the config says {self._width}x{self._height}"
            )
