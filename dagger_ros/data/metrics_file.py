"""metrics.jsonl: one row for each round, each with a checksum.

Every change is written to the journal's copy first. After a crash, metrics.jsonl therefore lacks
at most the last row or the last amendment, and the copy supplies it.
"""

import fcntl
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.data import checksums, durable, layout
from dagger_ros.data.checksums import CorruptionError


def encode_rounds(rounds: Sequence[RoundMetrics]) -> bytes:
    """Return the lines of the file for `rounds`."""
    return b"".join(
        checksums.add_checksum(row.model_dump_json().encode()) + b"\n" for row in rounds
    )


def decode_round(line: bytes, *, require_checksum: bool) -> RoundMetrics:
    """Return the row on one line, or raise ValueError."""
    if not checksums.has_valid_checksum(line):
        if require_checksum:
            raise ValueError("its checksum is wrong")
        values = json.loads(line)
        if not isinstance(values, dict) or not values.keys() <= RoundMetrics.model_fields.keys():
            raise ValueError("it has an unknown key or a wrong checksum")
    return RoundMetrics.model_validate_json(line)


def is_consistent_format1_row(row: RoundMetrics, earlier_rows: Sequence[RoundMetrics]) -> bool:
    """Return whether format 1, whose rows have no checksum, can have written `row` next."""
    previous_best = earlier_rows[-1].best if earlier_rows else 0
    if row.model != row.round + 1 or not all(0 < model <= row.model for model in row.trials):
        return False
    if row.rolled_back:
        accepted = (earlier.model for earlier in reversed(earlier_rows) if earlier.accepted)
        return not row.accepted and row.driving == row.best == next(accepted, 0)
    if row.accepted:
        return row.driving == row.model and row.best in (row.model, previous_best)
    return row.driving == row.best == previous_best


def read_rounds(run_directory: Path, *, require_checksums: bool) -> list[RoundMetrics]:
    """Return every stored row, or raise CorruptionError."""
    path = run_directory / layout.METRICS
    # In the order of writing, so that a live run never appears to lack rows.
    newest_model = max(layout.list_model_versions(run_directory), default=0)
    journal_data = checksums.read_optional_file(run_directory / layout.JOURNAL / layout.METRICS)
    data = checksums.read_optional_file(path)
    try:
        rounds = _decode_rounds(data, require_checksums)
    except ValueError as error:
        raise CorruptionError(run_directory, f"{path} is damaged: {error}") from None
    journal_rounds = rounds if journal_data == data else _decode_journal(journal_data)
    expected_count = len(journal_rounds) or newest_model
    if len(rounds) < expected_count - 1:
        problem = f"{path} is damaged: it has {len(rounds)} rows for {expected_count} rounds"
        raise CorruptionError(run_directory, problem)
    return journal_rounds if len(journal_rounds) >= len(rounds) else rounds


def append_round(run_directory: Path, row: RoundMetrics) -> None:
    """Add a row to both copies."""
    line = encode_rounds([row])
    for path in _prepare_paths(run_directory):
        durable.append_to_file(path, line)


def write_rounds(run_directory: Path, rounds: Sequence[RoundMetrics]) -> None:
    """Make both copies hold exactly `rounds`. A copy that already does is not written."""
    data = encode_rounds(rounds)
    for path in _prepare_paths(run_directory):
        if checksums.read_optional_file(path) != data:
            durable.replace_file(path, data)


@contextmanager
def lock_metrics(run_directory: Path) -> Iterator[None]:
    """Serialise changes to the metrics: the trainer's, and a pin or rollback by another process."""
    durable.create_directory(run_directory / layout.MODELS)
    descriptor = os.open(run_directory / layout.MODELS, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def get_file_signature(run_directory: Path) -> list[tuple[int, int, int]]:
    """Return a value that changes whenever either copy is written."""
    paths = (run_directory / layout.JOURNAL / layout.METRICS, run_directory / layout.METRICS)
    statuses = [path.stat() for path in paths if path.exists()]
    return [(status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses]


def _prepare_paths(run_directory: Path) -> tuple[Path, Path]:
    durable.create_directory(run_directory / layout.JOURNAL)
    return run_directory / layout.JOURNAL / layout.METRICS, run_directory / layout.METRICS


def _decode_rounds(data: bytes, require_checksums: bool) -> list[RoundMetrics]:
    rounds: list[RoundMetrics] = []
    for index, line in enumerate(checksums.split_json_lines(data)):
        try:
            row = decode_round(line, require_checksum=require_checksums)
        except ValueError:
            raise ValueError(f"line {index + 1} fails verification") from None
        if row.round != index:
            raise ValueError(f"line {index + 1} holds round {row.round}, not {index}")
        if not checksums.has_valid_checksum(line) and not is_consistent_format1_row(row, rounds):
            raise ValueError(f"line {index + 1} contradicts the lines before it")
        rounds.append(row)
    return rounds


def _decode_journal(data: bytes) -> list[RoundMetrics]:
    """Return no rows for a damaged copy: the next trainer rewrites it."""
    try:
        return _decode_rounds(data, require_checksums=True)
    except ValueError:
        return []
