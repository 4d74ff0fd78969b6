"""edits.jsonl: the discards, restores and outcomes that were set after recording.

Edits are only added. Each line has a checksum, and the journal's copy is written first.
"""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.core.record import Record
from dagger_ros.data import checksums, durable, layout
from dagger_ros.data.checksums import CorruptionError

EditKind = Literal["discard", "restore", "success", "failure"]
EDITS = "edits.jsonl"


class Edit(Record):
    """One change to an episode, or to a range of its steps such as one correction.

    Attributes:
        number: Its zero-based line number.
        start: The dataset index of the first step that it applies to.
        end: The exclusive end index of a range. None selects the whole episode, including any
            steps that are recorded later.
        step_count: The dataset's length when it was made, which orders it among `hides` values.
        time: When it was made, in ISO 8601.
    """

    number: int
    kind: EditKind
    episode: int
    start: int
    end: int | None = None
    step_count: int
    time: str = ""


def list_copy_paths(run_directory: Path) -> tuple[Path, Path]:
    """Return the paths of the journal's copy and of the file, in the order of writing."""
    return run_directory / layout.JOURNAL / EDITS, run_directory / EDITS


def encode_edits(edits: Sequence[Edit]) -> bytes:
    """Return the lines of the file for `edits`."""
    return b"".join(
        checksums.add_checksum(edit.model_dump_json().encode()) + b"\n" for edit in edits
    )


def decode_edits(data: bytes) -> list[Edit]:
    """Return the edits in a file's contents, or raise ValueError."""
    edits = []
    for index, line in enumerate(data.splitlines()):
        if not checksums.has_valid_checksum(line):
            raise ValueError(f"line {index + 1} fails verification")
        edit = Edit.model_validate_json(line)
        if edit.number != index:
            raise ValueError(f"line {index + 1} holds edit {edit.number}, not {index}")
        edits.append(edit)
    return edits


def read_edits(run_directory: Path, rounds: Sequence[RoundMetrics]) -> list[Edit]:
    """Return every edit, or raise CorruptionError.

    Args:
        rounds: The run's metrics, read before this call. They prove a minimum number of edits.
    """
    journal_path, path = list_copy_paths(run_directory)
    data = checksums.read_optional_file(path)
    try:
        edits = decode_edits(data)
    except ValueError as error:
        raise CorruptionError(run_directory, f"{path} is damaged: {error}") from None
    journal_data = checksums.read_optional_file(journal_path)
    if journal_data != data:
        with suppress(ValueError):  # The next edit rewrites a damaged copy.
            edits = max(edits, decode_edits(journal_data), key=len)
    minimum_count = max((row.edits for row in rounds), default=0)
    if len(edits) < minimum_count:
        problem = f"{path} is damaged: it has {len(edits)} of at least {minimum_count} edits"
        raise CorruptionError(run_directory, problem)
    return edits


def get_file_sizes(run_directory: Path) -> list[int]:
    """Return the sizes of the copies that exist. They change with every edit."""
    return [path.stat().st_size for path in list_copy_paths(run_directory) if path.exists()]


def write_edits(run_directory: Path, edits: Sequence[Edit]) -> None:
    """Atomically make both copies hold `edits`. The caller must hold `lock_edits`."""
    durable.create_directory(run_directory / layout.JOURNAL)
    data = encode_edits(edits)
    for path in list_copy_paths(run_directory):
        if checksums.read_optional_file(path) != data:
            durable.replace_file(path, data)


@contextmanager
def lock_edits(run_directory: Path) -> Iterator[None]:
    """Wait for other editors and for a recovery. The writer and the trainer never take this."""
    descriptor = os.open(run_directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
