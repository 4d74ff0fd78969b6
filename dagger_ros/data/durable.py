"""File operations that are safe against SIGKILL and power loss."""

import os
from collections.abc import Buffer, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dagger_ros.core.errors import DaggerError

PARTIAL_SUFFIX = ".partial"


def replace_file(path: Path, data: Buffer | Iterable[Buffer]) -> None:
    """Atomically replace the contents of `path` with `data`."""
    partial_path = path.with_name(path.name + PARTIAL_SUFFIX)
    with _report_write_errors(path):
        try:
            _write_file(partial_path, data, "wb")
            partial_path.replace(path)
        finally:
            partial_path.unlink(missing_ok=True)
        _sync_directory(path.parent)


def append_to_file(path: Path, data: Buffer, *, sync: bool = True) -> None:
    """Append `data` to `path`. A failure leaves at worst a torn tail, which readers ignore.

    Args:
        sync: If false, `data` survives SIGKILL but not necessarily a power loss.
    """
    with _report_write_errors(path):
        is_new = not path.exists()
        _write_file(path, data, "ab", sync=sync)
        if is_new:
            _sync_directory(path.parent)


def create_directory(path: Path) -> None:
    """Create a directory and its parents, unless it exists."""
    if path.is_dir():
        return
    create_directory(path.parent)
    with _report_write_errors(path):
        path.mkdir(exist_ok=True)
        _sync_directory(path.parent)


def move_file(source: Path, destination: Path) -> None:
    """Rename a file within one file system, creating the destination's directory."""
    create_directory(destination.parent)
    with _report_write_errors(destination):
        source.replace(destination)
        _sync_directory(destination.parent)
        _sync_directory(source.parent)


def _write_file(
    path: Path, data: Buffer | Iterable[Buffer], mode: str, *, sync: bool = True
) -> None:
    with path.open(mode) as file:
        file.writelines([data] if isinstance(data, Buffer) else data)
        file.flush()
        if sync:
            os.fsync(file.fileno())


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _report_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DaggerError(
            f"cannot write {path}: {error.strerror}. What was saved is intact; "
            "fix the cause, and the same command resumes the run."
        ) from error
