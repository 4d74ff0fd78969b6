"""The commit log: one line for each batch that has been synced to a dataset file.

It proves how long each file must be, extends the checksum to each batch's header, and keeps a
second copy of every `hides` value, so that losing a batch never makes a hidden step visible.
"""

import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pydantic import TypeAdapter

from dagger_ros.core.record import Record
from dagger_ros.data import arrow_messages, checksums, durable, layout
from dagger_ros.data.checksums import CorruptionError


class HiddenRange(NamedTuple):
    """The step at `step_index` hides the steps of `robot` from `start` to before `end`."""

    step_index: int
    start: int
    end: int
    robot: str


class Commit(Record):
    """The log entry of one batch.

    Attributes:
        offset: The byte offset of its message in the file numbered `segment`.
        header: The CRC-32 of the file's schema message followed by the batch's header.
        index: The index of its first step.
        labels: The label total at its last step.
    """

    segment: int
    offset: int
    header: int
    index: int
    rows: int
    labels: int
    hides: tuple[HiddenRange, ...] = ()


_COMMIT_LIST = TypeAdapter(list[Commit])


def compute_header_checksum(message: memoryview, schema_checksum: int) -> int:
    """Return the value of `Commit.header` for the batch at the start of `message`."""
    return zlib.crc32(message[: arrow_messages.read_header_length(message)], schema_checksum)


def create_commit(segment: int, offset: int, header: int, batch: pa.RecordBatch) -> Commit:
    """Return the commit of a batch."""
    return Commit(
        segment=segment,
        offset=offset,
        header=header,
        index=batch["index"][0].as_py(),
        rows=len(batch),
        labels=batch["labels"][-1].as_py(),
        hides=list_hidden_ranges(batch),
    )


def list_hidden_ranges(steps: pa.RecordBatch | pa.Table) -> tuple[HiddenRange, ...]:
    """Return the index ranges that `steps` hide."""
    if steps["hides"].null_count == len(steps):
        return ()
    rows = steps.select(["index", "hides", "robot"]).drop_null().to_pylist()
    return tuple(
        HiddenRange(row["index"], row["hides"][0], row["hides"][1], row["robot"]) for row in rows
    )


def encode_commits(commits: Iterable[Commit]) -> bytes:
    """Return the log's lines for `commits`."""
    objects = (commit.model_dump_json(exclude_defaults=True).encode() for commit in commits)
    return b"".join(checksums.add_checksum(json_object) + b"\n" for json_object in objects)


def decode_commits(data: bytes) -> tuple[list[Commit], bool]:
    """Return the commits on intact lines, and whether every line is intact."""
    lines = checksums.split_json_lines(data)
    intact_lines = [line for line in lines if checksums.has_valid_checksum(line)]
    commits = _COMMIT_LIST.validate_json(b"[%b]" % b",".join(intact_lines))
    return commits, len(intact_lines) == len(lines)


def read_commits(run_directory: Path, offset: int) -> tuple[list[Commit], int]:
    """Return the commits from byte `offset` of the log, and the offset after the last."""
    path = run_directory / layout.COMMIT_LOG
    data = checksums.read_optional_file(path, offset)
    commits, is_intact = decode_commits(data)
    if not is_intact:
        raise CorruptionError(run_directory, f"{path} is damaged: a line's checksum is wrong")
    return commits, offset + data.rfind(b"\n") + 1


def remove_torn_line(run_directory: Path) -> None:
    """Truncate the log after its last complete line, so that the next line can follow."""
    path = run_directory / layout.COMMIT_LOG
    data = checksums.read_optional_file(path)
    if data and not data.endswith(b"\n"):
        os.truncate(path, data.rfind(b"\n") + 1)


def append_commits(run_directory: Path, commits: Iterable[Commit], *, sync: bool = True) -> None:
    """Add batches that are already on disk to the log."""
    durable.append_to_file(run_directory / layout.COMMIT_LOG, encode_commits(commits), sync=sync)
