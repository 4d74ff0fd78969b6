"""The bytes of one step's originals: a sequence of packets, one for each sensor.

A packet is a fixed header, the sensor's name in UTF-8, and a payload.
"""

import struct
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

# Codec, dtype, dimension count, three dimensions, two links, name size and payload size.
_HEADER = struct.Struct("<B3sB3IIIHI")
_MAX_DIMENSIONS = 3


class Codec(IntEnum):
    """The encoding of a payload."""

    H264_KEYFRAME = 1
    H264_DELTA = 2
    ARRAY = 3
    SCAN = 4


class Packet(NamedTuple):
    """One encoded reading.

    Attributes:
        dtype: NumPy's code for the decoded values, such as `<u2`.
        link: For H.264, the CRC-32 of all payloads from the last keyframe to this one.
        previous_link: For a delta frame, the `link` of the frame that it is predicted from. A
            reader follows these, so it never decodes across a missing or foreign frame.
    """

    name: str
    codec: Codec
    dtype: str
    shape: tuple[int, ...]
    payload: bytes | memoryview
    link: int = 0
    previous_link: int = 0


def join_packets(packets: Iterable[Packet]) -> bytes:
    """Return the value of a step's `originals`."""
    parts: list[bytes | memoryview] = []
    for packet in packets:
        name = packet.name.encode()
        padding = (0,) * (_MAX_DIMENSIONS - len(packet.shape))
        header = _HEADER.pack(
            packet.codec,
            packet.dtype.encode(),
            len(packet.shape),
            *packet.shape,
            *padding,
            packet.link,
            packet.previous_link,
            len(name),
            len(packet.payload),
        )
        parts += [header, name, packet.payload]
    return b"".join(parts)


def split_packets(originals: bytes | memoryview) -> dict[str, Packet]:
    """Return the packets by sensor name, without copying their payloads, or raise ValueError."""
    data = memoryview(originals)
    packets = {}
    while data:
        if len(data) < _HEADER.size:
            raise ValueError("a packet's header is incomplete")
        fields = _HEADER.unpack_from(data)
        codec, dtype, dimension_count, *shape, link, previous_link, name_size, size = fields
        start = _HEADER.size + name_size
        if len(data) < start + size:
            raise ValueError("a packet's payload is incomplete")
        name = str(data[_HEADER.size : start], "utf-8")
        packets[name] = Packet(
            name,
            Codec(codec),
            dtype.decode(),
            tuple(shape[:dimension_count]),
            data[start : start + size],
            link,
            previous_link,
        )
        data = data[start + size :]
    return packets
