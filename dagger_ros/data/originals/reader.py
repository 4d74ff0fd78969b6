"""Decodes the originals of stored steps."""

from collections import defaultdict
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from typing import Any

import av
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.readings import Reading, Scan
from dagger_ros.core.spec import Spec
from dagger_ros.data.originals.lossless import decode_lossless
from dagger_ros.data.originals.packets import Codec, Packet, join_packets, split_packets
from dagger_ros.data.originals.video import VideoDecoder, VideoEncoder

# How far back a frame's predecessor is sought, among the interleaved steps of a fleet.
_MAX_LINK_DISTANCE = 4096
_VIDEO_CODECS = (Codec.H264_KEYFRAME, Codec.H264_DELTA)


class OriginalsReader:
    """Reads rows in any order. In ascending order, each image is decoded once.

    Args:
        steps: An image is decoded from earlier rows of its episode, so pass whole episodes, and
            select rows by `row_index` instead of filtering the table.
        spec: The spec with which `steps` were recorded. It describes their `pixels`.
    """

    def __init__(self, steps: pa.Table, spec: Spec) -> None:
        self._steps, self._spec = steps, spec
        self._originals, self._robots = steps["originals"], steps["robot"]
        self._camera_indices = {camera.name: index for index, camera in enumerate(spec.cameras)}
        self._decoders: dict[tuple[str, str], VideoDecoder] = defaultdict(VideoDecoder)
        self._copied_links: dict[str, int] = {}

    def get_shapes(self, row_index: int) -> dict[str, tuple[int, ...]]:
        """Return the shape of each reading of a row, by sensor name, without decoding."""
        shapes = {camera.name: tuple(camera.shape) for camera in self._spec.cameras}
        with self._translate_errors(row_index):
            packets = self._read_packets(row_index)
        return shapes | {name: packet.shape for name, packet in packets.items()}

    def read_original(self, row_index: int, name: str) -> Reading | None:
        """Return a sensor's reading, or None if the row has no decodable original of it."""
        with self._translate_errors(row_index):
            packet = self._read_packets(row_index).get(name)
            if packet is None:
                return None
            if packet.codec not in _VIDEO_CODECS:
                return decode_lossless(packet)
            decoder = self._seek_decoder(row_index, packet)
            return decoder.get_image(packet.shape) if decoder else None

    def read_image(self, row_index: int, name: str) -> NDArray[Any]:
        """Return a camera's original, or else its smaller image in `pixels`, with depth in metres.

        Raises:
            KeyError: If the row has no image of the camera at all.
        """
        original = self.read_original(row_index, name)
        if original is not None and not isinstance(original, Scan):
            return original
        camera_index = self._camera_indices[name]
        pixels = np.frombuffer(self._steps["pixels"][row_index].as_py(), np.uint8)
        image = self._spec.split_images(pixels)[camera_index]
        max_depth = self._spec.cameras[camera_index].depth
        return image * np.float32(max_depth / 255) if max_depth else image

    def read_video_frame(self, row_index: int, name: str) -> av.VideoFrame | None:
        """Return an 8-bit original as yuv420p with even sides, which avoids a conversion to RGB."""
        with self._translate_errors(row_index):
            packet = self._read_packets(row_index).get(name)
            if packet is None or packet.codec not in _VIDEO_CODECS:
                return None
            decoder = self._seek_decoder(row_index, packet)
        return decoder.frame if decoder else None

    def copy_originals(self, row_index: int) -> bytes:
        """Return a row's originals for a new dataset, which stores all results in call order.

        An image is encoded again only if the frame that it is predicted from was not copied.
        """
        packets = []
        with self._translate_errors(row_index):
            for name, packet in self._read_packets(row_index).items():
                is_delta = packet.codec == Codec.H264_DELTA
                if not is_delta or packet.previous_link == self._copied_links.get(name):
                    packets.append(packet)
                    self._copied_links[name] = packet.link
                elif decoder := self._seek_decoder(row_index, packet):
                    image = decoder.get_image(packet.shape)
                    encoder = VideoEncoder(name, packet.shape)
                    packets.append(encoder.encode_image(image))
        return join_packets(packets)

    def _read_packets(self, row_index: int) -> dict[str, Packet]:
        return split_packets(memoryview(self._originals[row_index].as_buffer()).cast("B"))

    def _seek_decoder(self, row_index: int, packet: Packet) -> VideoDecoder | None:
        """Return a decoder that has just decoded `packet`, or None if a predecessor is lost."""
        decoder = self._decoders[self._robots[row_index].as_py(), packet.name]
        if decoder.link == packet.link:
            return decoder
        chain = [packet]
        while packet.codec == Codec.H264_DELTA and packet.previous_link != decoder.link:
            predecessor = self._find_predecessor(row_index, packet)
            if predecessor is None:
                return None
            row_index, packet = predecessor
            chain.append(packet)
        for packet in reversed(chain):
            decoder.decode_packet(packet)
        return decoder

    def _find_predecessor(self, row_index: int, packet: Packet) -> tuple[int, Packet] | None:
        for index in reversed(range(max(0, row_index - _MAX_LINK_DISTANCE), row_index)):
            candidate = self._read_packets(index).get(packet.name)
            if candidate and candidate.link == packet.previous_link:
                return index, candidate
        return None

    @contextmanager
    def _translate_errors(self, row_index: int) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, zstd.ZstdError, av.FFmpegError) as error:
            step_index = self._steps["index"][row_index].as_py()
            raise DaggerError(f"the originals of step {step_index} are invalid: {error}") from None
