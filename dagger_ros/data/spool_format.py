"""The spool's directories, segment files and checksummed records.

A segment is a sequence of records with consecutive step indices. A record is a fixed header, JSON
metadata, the observations as float64, the pixels and the originals. The header has its own
checksum, so that a corrupt length is distinguished from a write that was interrupted.
"""

import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dagger_ros.core.record import Record
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import Row, Step

_MAGIC = b"DGSPOOL1"
# Magic, step count, metadata size, payload size and payload checksum; then a checksum of those.
_FIELDS, _CHECKSUM = struct.Struct("<8sIIII"), struct.Struct("<I")
_HEADER_SIZE = _FIELDS.size + _CHECKSUM.size


class Origin(Record):
    """The run and robot of spooled steps. Only a segment's first record stores `spec`."""

    run_id: str
    run_directory: str
    robot: str
    spec: Spec | None = None


class StepContext(NamedTuple):
    """A step's references to other steps, by stamp, because indices change on renumbering.

    Attributes:
        previous_stamp: The stamp of the robot's preceding step.
        continues_episode: Whether that step belongs to the same episode.
        hidden_stamps: The stamps of the first and the last step that this step hides.
        unreadable_count: How many steps directly before this one are corrupt in the spool.
    """

    previous_stamp: int
    continues_episode: bool
    hidden_stamps: tuple[int, int] | None
    unreadable_count: int = 0


class SpooledStep(NamedTuple):
    """A row with the context that is needed to append it to its run later."""

    row: Row
    context: StepContext


class _Metadata(Record):
    origin: Origin
    observation_size: int
    originals_sizes: list[int]
    steps: list[Step]
    contexts: list[StepContext]


def get_spool_root() -> Path:
    """Return the directory of all spools, as the XDG Base Directory Specification locates it."""
    state_home = Path(os.environ.get("XDG_STATE_HOME", ""))
    if not state_home.is_absolute():
        state_home = Path.home() / ".local" / "state"
    return state_home / "dagger_ros" / "spool"


def get_spool_directory(root: Path, run_id: str, robot: str) -> Path:
    """Return the directory of one robot's spool for one run."""
    return root / (f"{run_id}.{robot}" if robot else run_id)


def format_segment_name(session_stamp: int, sequence_number: int, first_index: int) -> str:
    """Return a file name that sorts in the order of recording."""
    return f"{session_stamp:019d}-{sequence_number:09d}-{first_index}.spool"


def list_segments(directory: Path) -> list[Path]:
    """Return a spool's segment files, oldest first."""
    paths = directory.glob("*-*-*.spool")
    return sorted(path for path in paths if path.stem.replace("-", "").isdecimal())


def encode_record(origin: Origin, steps: Sequence[SpooledStep]) -> bytes:
    """Return one record that holds `steps`."""
    rows = [step.row for step in steps]
    metadata = _Metadata(
        origin=origin,
        observation_size=len(rows[0].observation),
        originals_sizes=[len(row.originals) for row in rows],
        steps=[row.step for row in rows],
        contexts=[step.context for step in steps],
    )
    text = metadata.model_dump_json().encode()
    observations = np.array([row.observation for row in rows], "<f8")
    pixels = [row.pixels.tobytes() for row in rows]
    payload = b"".join([text, observations.tobytes(), *pixels, *(row.originals for row in rows)])
    fields = _FIELDS.pack(_MAGIC, len(rows), len(text), len(payload), zlib.crc32(payload))
    return b"".join([fields, _CHECKSUM.pack(zlib.crc32(fields)), payload])


def decode_record(data: bytes, offset: int = 0) -> tuple[Origin, list[SpooledStep], int]:
    """Return the origin, the steps and the end offset of the record at `offset`.

    Raises:
        TruncatedRecordError: If `data` ends before the record does.
        ValueError: If the record is corrupt.
    """
    step_count, text_size, payload_size, checksum = _decode_header(data, offset)
    start = offset + _HEADER_SIZE
    payload = data[start : start + payload_size]
    if len(payload) < payload_size:
        raise TruncatedRecordError("the record's payload is incomplete")
    if zlib.crc32(payload) != checksum:
        raise ValueError("the record's payload checksum is wrong")
    metadata = _Metadata.model_validate_json(payload[:text_size])
    values = np.frombuffer(payload, "<f8", step_count * metadata.observation_size, text_size)
    pixels_end = payload_size - sum(metadata.originals_sizes)
    pixels = np.frombuffer(payload, np.uint8)[text_size + values.nbytes : pixels_end]
    offsets = accumulate(metadata.originals_sizes, initial=pixels_end)
    originals = [payload[start:end] for start, end in pairwise(offsets)]
    observations = values.reshape(step_count, metadata.observation_size)
    images = pixels.reshape(step_count, pixels.size // step_count)
    rows = map(Row, observations, metadata.steps, images, originals, strict=True)
    steps = list(map(SpooledStep, rows, metadata.contexts, strict=True))
    return metadata.origin, steps, start + payload_size


class TruncatedRecordError(ValueError):
    """A record's write was interrupted by a kill, a power cut or a full disk."""


def _decode_header(data: bytes, offset: int) -> tuple[int, int, int, int]:
    header = data[offset : offset + _HEADER_SIZE]
    if len(header) < _HEADER_SIZE:
        raise TruncatedRecordError("the record's header is incomplete")
    magic, step_count, text_size, payload_size, checksum = _FIELDS.unpack_from(header)
    (header_checksum,) = _CHECKSUM.unpack_from(header, _FIELDS.size)
    if magic != _MAGIC or not step_count or zlib.crc32(header[: _FIELDS.size]) != header_checksum:
        raise ValueError("the record's header is corrupt")
    return step_count, text_size, payload_size, checksum


def summarize_spool(directory: Path) -> tuple[int, str]:
    """Return a spool's step count and its run's directory. Most payloads are not read."""
    step_count, run_directory = 0, "unknown"
    for segment_number, path in enumerate(list_segments(directory)):
        with path.open("rb") as file:
            file_size = path.stat().st_size
            try:
                while header := file.read(_HEADER_SIZE):
                    count, _, payload_size, _ = _decode_header(header, 0)
                    if segment_number == step_count == 0:
                        origin, _, _ = decode_record(header + file.read(payload_size))
                        run_directory = origin.run_directory
                    elif file.seek(payload_size, os.SEEK_CUR) > file_size:
                        break
                    step_count += count
            except ValueError:
                continue
    return step_count, run_directory


class SegmentReader:
    """Iterates over a segment's intact steps, and skips corrupt records.

    Attributes:
        origin: That of the first intact record, once a step has been yielded.
        is_corrupt: Whether anything but an interrupted last write was skipped.
    """

    def __init__(self, path: Path) -> None:
        self._data = path.read_bytes()
        self._first_index = int(path.stem.rpartition("-")[2])
        self.origin: Origin | None = None
        self.is_corrupt = False

    def __iter__(self) -> Iterator[SpooledStep]:
        expected_index = self._first_index
        for steps in self._read_records():
            first_row, context = steps[0]
            unreadable_count = first_row.step.index - expected_index
            expected_index = steps[-1].row.step.index + 1
            yield SpooledStep(first_row, context._replace(unreadable_count=unreadable_count))
            yield from steps[1:]

    def _read_records(self) -> Iterator[list[SpooledStep]]:
        offset = 0
        while 0 <= offset < len(self._data):
            try:
                origin, steps, offset = decode_record(self._data, offset)
            except TruncatedRecordError:
                return
            except ValueError:
                # A power cut can leave zeros after the last complete record.
                self.is_corrupt |= bool(self._data[offset:].strip(b"\0"))
                offset = self._data.find(_MAGIC, offset + 1)
            else:
                self.origin = self.origin or origin
                yield steps
