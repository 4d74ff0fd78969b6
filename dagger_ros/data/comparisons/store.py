"""comparisons/NNNNNN.jsonl: the plan and the episodes of one comparison.

The first line is the plan. Each line has a checksum, and is written to the backup copy first. A
later line for the same attempt replaces the earlier one.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.record import Record
from dagger_ros.data import checksums, durable, layout

_BACKUP_DIRECTORY = "backup"


class Candidate(Record):
    """A model in a comparison.

    Attributes:
        model: Its version in the run, or None for a deployed file that is not one of the run's.
        digest: The SHA-256 of its file, or "" for a deployed base policy, which has none.
    """

    name: str
    model: int | None
    digest: str


class Plan(Record):
    """What a comparison runs.

    Attributes:
        planned_episodes: A multiple of the number of candidates, or None for no limit.
        seed: Determines the order within each block, and a simulation's scenes.
        started: In ISO 8601.
    """

    candidates: tuple[Candidate, ...]
    task: str
    planned_episodes: int | None
    seed: int
    started: str


class Attempt(Record):
    """One episode of a comparison.

    Attributes:
        attempt: Counts the comparison's episodes from 0, including the discarded ones.
        block: A block has one counted episode of each candidate.
        candidate: An index in `Plan.candidates`.
        success: None if the episode does not count, so that it is repeated.
    """

    attempt: int
    block: int
    candidate: int
    success: bool | None
    takeover: bool
    steps: int
    seconds: float


@dataclass
class StoredComparison:
    """The contents of one file. `attempts` is keyed by `Attempt.attempt`."""

    number: int
    plan: Plan
    attempts: dict[int, Attempt] = field(default_factory=dict)


def read_comparisons(directory: Path) -> list[StoredComparison]:
    """Return the comparisons of a run directory, oldest first."""
    comparison_directory = directory / layout.COMPARISONS
    numbers = {
        *layout.list_numbers(comparison_directory, ".jsonl"),
        *layout.list_numbers(comparison_directory / _BACKUP_DIRECTORY, ".jsonl"),
    }
    return [_read_comparison(directory, number) for number in sorted(numbers)]


def write_comparison(directory: Path, comparison: StoredComparison) -> None:
    """Replace both copies, which also repairs a damaged one."""
    lines = [_encode_line(record) for record in (comparison.plan, *comparison.attempts.values())]
    for path in _list_copy_paths(directory, comparison.number):
        durable.create_directory(path.parent)
        durable.replace_file(path, lines)


def append_attempt(directory: Path, number: int, attempt: Attempt) -> None:
    """Add an episode, or amend an earlier one, in a file that `write_comparison` wrote."""
    for path in _list_copy_paths(directory, number):
        durable.append_to_file(path, _encode_line(attempt))


def _list_copy_paths(directory: Path, number: int) -> tuple[Path, Path]:
    path = directory / layout.COMPARISONS / f"{number:06d}.jsonl"
    return path.parent / _BACKUP_DIRECTORY / path.name, path


def _encode_line(record: Record) -> bytes:
    return checksums.add_checksum(record.model_dump_json().encode()) + b"\n"


def _read_comparison(directory: Path, number: int) -> StoredComparison:
    paths = _list_copy_paths(directory, number)
    copies = []
    for path in paths:
        with suppress(ValueError):
            copies.append(_decode_lines(checksums.read_optional_file(path)))
    if not copies:
        raise DaggerError(
            f"{paths[1]} and its copy {paths[0]} are both damaged; move them out of the directory"
        )
    plan, attempts = max(copies, key=lambda copy: len(copy[1]))
    return StoredComparison(number, plan, {attempt.attempt: attempt for attempt in attempts})


def _decode_lines(data: bytes) -> tuple[Plan, list[Attempt]]:
    lines = checksums.split_json_lines(data)
    if not lines or not all(map(checksums.has_valid_checksum, lines)):
        raise ValueError("the file is empty, or a checksum is wrong")
    attempts = [Attempt.model_validate_json(line) for line in lines[1:]]
    return Plan.model_validate_json(lines[0]), attempts
