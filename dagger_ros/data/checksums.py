"""CRC-32 checksums inside JSON objects, and the error for a file that fails verification."""

import json
import shlex
import zlib
from pathlib import Path

from dagger_ros.core.errors import DaggerError

CHECKSUM_KEY = "crc32"
_JSON_WHITESPACE = b" \t\r\n"
_SUFFIX = b', "crc32": "%08x"}'
_SUFFIX_LENGTH = len(_SUFFIX % 0)


class CorruptionError(DaggerError):
    """A file of a run is missing, or differs from what was written.

    Args:
        problem: Names the file and the defect.
        advice: A sentence that follows the recovery command.
    """

    def __init__(self, run_directory: Path, problem: str, advice: str = "") -> None:
        super().__init__(run_directory, problem, advice)
        self.problem = problem

    def __str__(self) -> str:
        run_directory, problem, advice = self.args
        command = f"dagger-ros recover {shlex.quote(str(run_directory))}"
        remedy = f"Run `{command}`, which recovers all intact data and erases nothing."
        return f"{problem}. {remedy} {advice}".rstrip()


def add_checksum(json_object: bytes) -> bytes:
    """Return a non-empty JSON object with a last key that holds the CRC-32 of all before it."""
    if has_valid_checksum(json_object):
        return json_object.rstrip(_JSON_WHITESPACE)
    content = json_object.rstrip(_JSON_WHITESPACE).removesuffix(b"}").rstrip()
    return content + _SUFFIX % zlib.crc32(content)


def has_valid_checksum(json_object: bytes) -> bool:
    """Return whether `json_object` is an unchanged result of `add_checksum`."""
    json_object = json_object.rstrip(_JSON_WHITESPACE)
    return json_object.endswith(_SUFFIX % zlib.crc32(json_object[:-_SUFFIX_LENGTH]))


def split_json_lines(data: bytes) -> list[bytes]:
    """Return the lines of a JSON Lines file, without a last line that a crash left incomplete.

    An unterminated line that no interrupted append can produce is returned, to fail verification.
    """
    *lines, tail = data.split(b"\n")
    return lines if _is_torn_line(tail) else [*lines, tail + b"?"]


def read_optional_file(path: Path, offset: int = 0) -> bytes:
    """Return the contents of `path` from `offset`, or no bytes if the file does not exist."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read()
    except FileNotFoundError:
        return b""


def _is_torn_line(tail: bytes) -> bool:
    """Return whether `tail` is a prefix of a JSON object, followed by any number of zeros."""
    text = tail.rstrip(b"\0").decode(errors="replace")
    if not text:
        return True
    try:
        _, end = json.JSONDecoder().raw_decode(text)
    except ValueError:
        return text.startswith("{") and text.isprintable() and "\ufffd" not in text[:-1]
    return end == len(text)
