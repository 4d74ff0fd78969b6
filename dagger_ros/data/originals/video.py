"""Encodes 8-bit images as H.264, one packet for each image and without delay."""

import zlib
from fractions import Fraction

import av
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from dagger_ros.core.camera import Pixels
from dagger_ros.data.originals.packets import Codec, Packet

# Bounds the work of a seek, and the originals that are lost with a corrupt batch.
KEYFRAME_INTERVAL = 20
# The constant rate factor. Scenes that would exceed the size limit at this quality get less.
_QUALITY = 18
# The mean size limit of an image up to `_REFERENCE_AREA`. It grows in proportion above that.
_MAX_IMAGE_BYTES = 15_500
_REFERENCE_AREA = 640 * 480
# x264 limits bits per second. With one nominal rate, that is a limit per image at any tick rate.
_NOMINAL_RATE = 20
_PIXEL_FORMATS = {1: "gray", 3: "rgb24"}


class VideoEncoder:
    """Encodes the consecutive images of one camera.

    Attributes:
        shape: (height, width, channels) of every image.
    """

    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        self._name = name
        self.shape = shape
        height, width, _ = shape
        # 4:2:0 needs even sides, so an odd side is padded, and cropped on decoding.
        self._padding = ((0, height % 2), (0, width % 2), (0, 0))
        max_image_bytes = _MAX_IMAGE_BYTES * max(1, height * width / _REFERENCE_AREA)
        max_bit_rate = str(round(8 * max_image_bytes * _NOMINAL_RATE))
        self._context = context = av.CodecContext.create("libx264", "w")
        context.height, context.width = height + height % 2, width + width % 2
        context.pix_fmt = "yuv420p"
        context.time_base = Fraction(1, _NOMINAL_RATE)
        context.framerate = Fraction(_NOMINAL_RATE)
        context.gop_size = KEYFRAME_INTERVAL
        context.thread_count = 1
        context.options = {
            "preset": "superfast",
            "tune": "zerolatency",
            "crf": str(_QUALITY),
            "maxrate": max_bit_rate,
            "bufsize": max_bit_rate,
            # What a new stream may spend beyond the limit: enough for its first keyframe.
            "rc_init_occupancy": str(round(8 * 4 * max_image_bytes)),
        }
        self._reformatter = VideoReformatter()
        self._frame_count = self._link = 0

    def encode_image(self, image: Pixels | av.VideoFrame) -> Packet:
        """Return the packet of the next image. The first is a keyframe."""
        frame = self._convert_image(image)
        frame.pts, frame.time_base = self._frame_count, self._context.time_base
        frame.pict_type = PictureType.NONE  # A decoded frame's own type would be enforced.
        self._frame_count += 1
        (encoded,) = self._context.encode(frame)
        payload = bytes(encoded)
        codec = Codec.H264_KEYFRAME if encoded.is_keyframe else Codec.H264_DELTA
        previous_link = 0 if encoded.is_keyframe else self._link
        self._link = zlib.crc32(payload, previous_link)
        return Packet(self._name, codec, "|u1", self.shape, payload, self._link, previous_link)

    def _convert_image(self, image: Pixels | av.VideoFrame) -> av.VideoFrame:
        """Return a frame in limited-range BT.601, as which an untagged stream is decoded."""
        height, width, channel_count = self.shape
        if height % 2 or width % 2:
            if isinstance(image, av.VideoFrame):
                image = image.to_ndarray(format="rgb24").astype(np.uint8)
            image = np.pad(image, self._padding, "edge")
        if not isinstance(image, av.VideoFrame):
            array = image[..., 0] if channel_count == 1 else image
            image = av.VideoFrame.from_numpy_buffer(
                np.ascontiguousarray(array), _PIXEL_FORMATS[channel_count]
            )
        return self._reformatter.reformat(
            image,
            format="yuv420p",
            dst_colorspace=Colorspace.ITU601,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )


class VideoDecoder:
    """Decodes the packets of one camera, in the order of their links.

    Attributes:
        link: That of the last packet; None before the first.
        frame: The last packet's image, padded to even sides.
    """

    frame: av.VideoFrame

    def __init__(self) -> None:
        self._context = av.CodecContext.create("h264", "r")
        self._context.thread_count = 1
        self._reformatter = VideoReformatter()
        self.link: int | None = None

    def decode_packet(self, packet: Packet) -> None:
        """Update `frame`, or raise ValueError."""
        self.link = None
        # A copy, because FFmpeg reads past the end of its input, into padding that it allocates.
        encoded = av.Packet(len(packet.payload))
        encoded.update(bytes(packet.payload))
        (self.frame,) = self._context.decode(encoded)
        self.link = packet.link

    def get_image(self, shape: tuple[int, ...]) -> Pixels:
        """Return `frame` as an array of `shape`: (height, width, channels)."""
        height, width, channel_count = shape
        pixel_format = _PIXEL_FORMATS[channel_count]
        frame = self._reformatter.reformat(self.frame, format=pixel_format, threads=1)
        return np.asarray(np.atleast_3d(frame.to_ndarray())[:height, :width], np.uint8)
