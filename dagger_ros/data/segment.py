"""One dataset file: verifies its batches, and distinguishes a torn tail from corruption."""

import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import pyarrow as pa

from dagger_ros.core.spec import Spec
from dagger_ros.data import arrow_messages, checksums, columns
from dagger_ros.data.arrow_messages import DECODE_ERRORS, MARKER, PREFIX_LENGTH
from dagger_ros.data.commit_log import Commit, compute_header_checksum

_MAX_HEADER_LENGTH = 65_536
_PREFIX_PATTERN = re.compile(MARKER + b"..\0\0", re.DOTALL)
_SPEC_KEY = b"spec"


def create_file_schema(spec: Spec) -> pa.Schema:
    """Return the schema of a new dataset file, with its recorded `spec` as metadata."""
    return columns.create_schema(spec).with_metadata({_SPEC_KEY: spec.model_dump_json()})


def encode_spec_copy(spec: Spec) -> bytes:
    """Return the journal's copy of a recorded spec, which recovery needs if a schema is damaged."""
    return checksums.add_checksum(json.dumps({"spec": spec.model_dump(mode="json")}).encode())


def decode_spec_copy(data: bytes) -> Spec | None:
    """Invert `encode_spec_copy`, or return None if `data` is damaged."""
    if not checksums.has_valid_checksum(data):
        return None
    return Spec.model_validate(json.loads(data)["spec"])


@lru_cache(maxsize=8)  # A live reader opens the newest file several times a second.
def _parse_spec(spec_json: bytes) -> Spec:
    try:
        return Spec.model_validate_json(spec_json)
    except ValueError:
        raise ValueError("its recorded spec is invalid") from None


class Segment:
    """A memory map of the bytes that a file held when it was opened.

    Methods raise one of `DECODE_ERRORS` for bytes that fail verification.

    Args:
        schema: The current columns. Batches are returned with these, whatever the file stores.
            If the file has a recorded spec, `read_schema` replaces them by that spec's columns.

    Attributes:
        spec: The recorded spec, once `read_schema` has found one. Format 1 stores none.
    """

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.path = path
        with pa.memory_map(str(path)) as file:
            self._buffer = file.read_buffer()
        self.data = memoryview(self._buffer).cast("B")
        self.schema_checksum = 0
        self.spec: Spec | None = None
        self._schema = schema
        self.use_schema(schema)

    def use_schema(self, stored_schema: pa.Schema) -> None:
        """Decode batches as having the columns of `stored_schema`."""
        self._stored_schema = stored_schema
        self._is_current = stored_schema == self._schema
        self._validity_buffers = arrow_messages.list_validity_buffers(stored_schema)

    def read_schema(self) -> int:
        """Use the file's own schema, and return the offset of the first batch."""
        length = arrow_messages.read_header_length(self.data)
        message = self.data[:length]
        if message != self._schema.serialize().to_pybytes():
            if length > len(self.data) or self._find_intact_batch(1, length) is not None:
                raise ValueError("its schema's length is wrong")
            stored_schema = pa.ipc.read_schema(pa.py_buffer(message))
            spec_json = (stored_schema.metadata or {}).get(_SPEC_KEY)
            spec = _parse_spec(spec_json) if spec_json else None
            schema = columns.create_schema(spec) if spec else self._schema
            matched_schema = columns.match_stored_schema(stored_schema, schema)
            self.spec, self._schema = spec, schema
            self.use_schema(matched_schema)
        self.schema_checksum = zlib.crc32(message)
        return length

    def read_batch(self, offset: int, commit: Commit | None) -> tuple[pa.RecordBatch, int]:
        """Return the batch at `offset` and the offset after it.

        Args:
            commit: Its entry in the commit log. Format 1 and the newest batch have none.
        """
        if commit is None:
            arrow_messages.verify_layout(self.data[offset:], self._validity_buffers)
        elif compute_header_checksum(self.data[offset:], self.schema_checksum) != commit.header:
            raise ValueError("the checksum of its header or of the schema is wrong")
        batch, length = arrow_messages.decode_batch(self._buffer.slice(offset), self._stored_schema)
        return self._add_defaults(batch), offset + length

    def read_unverified_batch(self, offset: int) -> tuple[pa.RecordBatch, int]:
        """As `read_batch`, whatever the body holds. Validate an array before reading it."""
        arrow_messages.verify_layout(self.data[offset:], self._validity_buffers)
        data = self._buffer.slice(offset)
        batch, length = arrow_messages.decode_batch(data, self._stored_schema, verify=False)
        return self._add_defaults(batch), offset + length

    def repair_batch(self, offset: int) -> tuple[pa.RecordBatch, int]:
        """Return what `read_batch` would, for an intact body whose header has one flipped bit."""
        end = self.find_intact_batch(offset + 1) or len(self.data)
        message = memoryview(bytearray(self.data[offset:end]))
        buffer = pa.py_buffer(message)
        # The header holds 16 bytes for each array and for each of its two or three buffers.
        header_limit = min(len(message), 256 + 64 * len(self._validity_buffers))
        for bit_index in range(8 * header_limit):
            position, mask = bit_index // 8, 1 << bit_index % 8
            message[position] ^= mask
            with suppress(*DECODE_ERRORS):
                arrow_messages.verify_layout(message, self._validity_buffers)
                batch, length = arrow_messages.decode_batch(buffer, self._stored_schema)
                return self._add_defaults(batch), offset + length
            message[position] ^= mask
        raise ValueError("its header cannot be repaired")

    def find_intact_batch(self, start: int) -> int | None:
        """Return the first offset from `start` of a batch whose body matches its checksum."""
        return self._find_intact_batch(start, len(self.data))

    def is_torn_tail(self, offset: int) -> bool:
        """Return whether an interrupted append explains all bytes from `offset`.

        A kill leaves a prefix of one message. A power cut may also leave zeros after the prefix.
        """
        if self.find_intact_batch(offset + 1) is not None:
            return False
        tail = self.data[offset:]
        content_length = len(tail.tobytes().rstrip(b"\0"))
        if not MARKER.startswith(tail[: min(content_length, len(MARKER))]):
            return False
        if content_length < PREFIX_LENGTH:
            return True
        header_length = arrow_messages.read_header_length(tail)
        ends_in_header = content_length < header_length <= _MAX_HEADER_LENGTH
        try:
            layout = arrow_messages.read_layout(tail)
        except DECODE_ERRORS:
            return ends_in_header
        if layout.header_length != header_length:
            return ends_in_header and content_length < layout.header_length + PREFIX_LENGTH
        message_length = header_length + layout.body_length
        ends_in_body = content_length < message_length and len(tail) != message_length
        return ends_in_header or ends_in_body

    def _find_intact_batch(self, start: int, end: int) -> int | None:
        for offset in self._find_prefixes(start, end):
            with suppress(*DECODE_ERRORS):
                layout = arrow_messages.read_layout(self.data[offset:])
                body_start = offset + layout.header_length
                body = self.data[body_start : body_start + layout.body_length]
                header = self.data[offset:body_start].tobytes()
                if len(body) and arrow_messages.compute_body_checksum(body) in header:
                    return offset
        return None

    def _find_prefixes(self, start: int, end: int) -> Iterator[int]:
        """Yield each offset from `start` to before `end` at which a message may begin."""
        while match := _PREFIX_PATTERN.search(self.data, start, end + PREFIX_LENGTH - 1):
            yield match.start()
            start = match.start() + 1

    def _add_defaults(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return batch if self._is_current else columns.add_default_columns(batch, self._schema)
