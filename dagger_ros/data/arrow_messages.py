"""Encodes and verifies the messages of an Arrow IPC stream.

A message is an 8-byte prefix (MARKER and the metadata length), FlatBuffers metadata, and a body.
The prefix and the metadata together are its header. A batch's metadata holds the body's CRC-32.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

MARKER = b"\xff\xff\xff\xff"
PREFIX_LENGTH = 8
# The exceptions that parsing arbitrary bytes can raise, here or in Arrow.
DECODE_ERRORS = (ValueError, EOFError, OSError, struct.error, pa.ArrowException)

# Field numbers in Arrow's Message.fbs.
_MESSAGE_HEADER, _MESSAGE_BODY_LENGTH = 2, 3
_BATCH_NODES, _BATCH_BUFFERS = 1, 2


class BatchLayout(NamedTuple):
    """The positions of a batch's arrays. Arrow does not check these values for consistency.

    Attributes:
        header_length: Derived from the metadata's contents, and not from the prefix.
        nodes: For each array, its length and then its null count.
        buffers: For each buffer, its offset in the body and then its length.
    """

    header_length: int
    body_length: int
    nodes: tuple[int, ...]
    buffers: tuple[int, ...]


def compute_body_checksum(body: pa.Buffer | memoryview) -> bytes:
    """Return the checksum as a batch's metadata stores it."""
    return b"%08x" % zlib.crc32(body)


def encode_batch(batch: pa.RecordBatch) -> memoryview:
    """Return the message of a batch, with its body's checksum."""
    sink = pa.BufferOutputStream()
    writer = pa.ipc.new_stream(sink, batch.schema)
    body = pa.ipc.read_message(batch.serialize()).body
    writer.write_batch(batch, {"crc32": compute_body_checksum(body)})
    stream = memoryview(sink.getvalue()).cast("B")
    return stream[read_header_length(stream) :]


def read_header_length(message: memoryview) -> int:
    """Return the header length that the prefix states."""
    return PREFIX_LENGTH + _unpack("<I", message, len(MARKER))


def read_layout(message: memoryview) -> BatchLayout:
    """Parse a batch's metadata. Raise unless its buffers fill the body without gap or overlap."""
    root = _follow_offset(message, PREFIX_LENGTH)
    batch = _follow_offset(message, _find_field(message, root, _MESSAGE_HEADER))
    body_length = _unpack("<q", message, _find_field(message, root, _MESSAGE_BODY_LENGTH))
    nodes, nodes_end = _read_pairs(message, _find_field(message, batch, _BATCH_NODES))
    buffers, buffers_end = _read_pairs(message, _find_field(message, batch, _BATCH_BUFFERS))
    position = 0
    for offset, length in zip(buffers[::2], buffers[1::2], strict=True):
        if offset != position or length < 0:
            raise ValueError("its buffer offsets are inconsistent")
        position += length + -length % 8
    if position != body_length:
        raise ValueError("its body length is inconsistent")
    return BatchLayout(max(nodes_end, buffers_end), body_length, nodes, buffers)


def list_validity_buffers(schema: pa.Schema) -> list[int]:
    """Return, for each array of a batch, the position of its validity bitmap among the buffers."""
    positions = []
    buffer_count = 0
    for array_type in _walk_types(schema.types):
        positions.append(buffer_count)
        buffer_count += array_type.num_buffers
    return positions


def verify_layout(message: memoryview, validity_buffers: list[int]) -> None:
    """Raise unless a batch's header is consistent. This replaces a missing header checksum."""
    layout = read_layout(message)
    if message[: len(MARKER)] != MARKER or layout.header_length != read_header_length(message):
        raise ValueError("its header length is inconsistent")
    if len(layout.nodes) != 2 * len(validity_buffers):
        raise ValueError("its number of arrays differs from the schema's")
    buffer_lengths = layout.buffers[1::2]
    if len(buffer_lengths) <= validity_buffers[-1]:
        raise ValueError("its number of buffers differs from the schema's")
    has_nulls = [null_count != 0 for null_count in layout.nodes[1::2]]
    if has_nulls != [buffer_lengths[position] != 0 for position in validity_buffers]:
        raise ValueError("its null counts are inconsistent")


def decode_batch(
    data: pa.Buffer, schema: pa.Schema, *, verify: bool = True
) -> tuple[pa.RecordBatch, int]:
    """Return the batch at the start of `data`, without copying, and its message's length."""
    stream = pa.BufferReader(data)
    message = pa.ipc.read_message(stream)
    body = message.body
    if body is None:
        raise ValueError("it has no body")
    if verify and compute_body_checksum(body) not in message.metadata.to_pybytes():
        raise ValueError("its checksum is wrong")
    batch = pa.ipc.read_record_batch(message, schema)
    if verify:
        batch.validate(full=True)
    return batch, stream.tell()


def _walk_types(types: list[pa.DataType]) -> Iterator[pa.DataType]:
    for array_type in types:
        yield array_type
        yield from _walk_types([array_type.field(n).type for n in range(array_type.num_fields)])


def _unpack(code: str, message: memoryview, position: int) -> int:
    if position < 0:
        raise ValueError("its metadata holds a negative offset")
    value: int = struct.unpack_from(code, message, position)[0]
    return value


def _follow_offset(message: memoryview, position: int) -> int:
    return position + _unpack("<I", message, position)


def _find_field(message: memoryview, table: int, field_number: int) -> int:
    vtable = table - _unpack("<i", message, table)
    return table + _unpack("<H", message, vtable + 4 + 2 * field_number)


def _read_pairs(message: memoryview, field: int) -> tuple[tuple[int, ...], int]:
    """Return a vector of pairs of int64, flattened, and the position after it."""
    vector = _follow_offset(message, field)
    value_count = 2 * _unpack("<I", message, vector)
    start = vector + 4
    return struct.unpack_from(f"<{value_count}q", message, start), start + 8 * value_count
