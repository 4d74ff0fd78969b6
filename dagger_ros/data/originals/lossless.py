"""Stores depth images, 16-bit images, scans and vectors bit for bit, with Zstandard."""

import math
import struct
from compression import zstd
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dagger_ros.core.readings import Reading, Scan
from dagger_ros.data.originals.packets import Codec, Packet

_SCAN_FIELDS = struct.Struct("<5d")
# Keeps the high bytes of a small difference constant, whichever its sign.
_DIFFERENCE_BIAS = 128


def encode_lossless(name: str, reading: Reading) -> Packet:
    """Return a packet that decodes without any other."""
    if isinstance(reading, Scan):
        ranges = np.asarray(reading.ranges, "<f4")
        payload = _SCAN_FIELDS.pack(*reading[1:]) + _compress_array(ranges)
        return Packet(name, Codec.SCAN, ranges.dtype.str, ranges.shape, payload)
    array = np.asarray(reading, reading.dtype.newbyteorder("<"))
    return Packet(name, Codec.ARRAY, array.dtype.str, array.shape, _compress_array(array))


def decode_lossless(packet: Packet) -> Reading:
    """Invert `encode_lossless`."""
    if packet.codec == Codec.ARRAY:
        return _decompress_array(packet.payload, packet)
    ranges = _decompress_array(packet.payload[_SCAN_FIELDS.size :], packet)
    return Scan(ranges, *_SCAN_FIELDS.unpack_from(packet.payload))


def _compress_array(array: NDArray[Any]) -> bytes:
    """Compress the differences between neighbours, with bytes of equal significance adjacent."""
    words = array.ravel().view(f"<u{array.itemsize}")
    differences = words + _DIFFERENCE_BIAS
    differences[1:] -= words[:-1]
    planes = differences.view(np.uint8).reshape(-1, array.itemsize).T
    return zstd.compress(planes.tobytes(), level=1)


def _decompress_array(payload: bytes | memoryview, packet: Packet) -> NDArray[Any]:
    dtype = np.dtype(packet.dtype)
    data = zstd.ZstdDecompressor().decompress(payload, math.prod(packet.shape) * dtype.itemsize)
    planes = np.frombuffer(data, np.uint8).reshape(dtype.itemsize, -1)
    differences = np.stack(list(planes), axis=1).view(f"<u{dtype.itemsize}")
    differences -= _DIFFERENCE_BIAS
    return differences.cumsum(dtype=differences.dtype).view(dtype).reshape(packet.shape)
