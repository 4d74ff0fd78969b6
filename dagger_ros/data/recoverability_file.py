"""recoverability.json: the result of `theory recover`, with a checksum."""

import json
from contextlib import suppress
from pathlib import Path

from dagger_ros.data import checksums, layout
from dagger_ros.data.checksums import CorruptionError


def read_recoverability(run_directory: Path, *, require_checksum: bool) -> bytes | None:
    """Return the file's verified contents, or None if it does not exist."""
    path = run_directory / layout.RECOVERABILITY
    if not path.exists():
        return None
    data = path.read_bytes()
    if checksums.has_valid_checksum(data):
        return data
    if not require_checksum:
        with suppress(ValueError, TypeError):
            if checksums.CHECKSUM_KEY not in json.loads(data):
                return data
    raise CorruptionError(run_directory, f"{path} is damaged")
