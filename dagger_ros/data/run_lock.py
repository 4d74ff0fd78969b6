"""The locks that admit one writer and one trainer to a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dagger_ros.core.errors import DaggerError
from dagger_ros.data import layout

# Long enough for the nodes of a launcher that was just killed to notice and exit.
_LOCK_TIMEOUT_SECONDS = 2.0


@contextmanager
def lock_run(path: Path, role: str) -> Iterator[None]:
    """Hold the lock of the run's `writer` or `trainer`. A refusal leaves no new lock file."""
    import filelock  # Slow to import, and read-only commands take no lock.

    lock_path = path / f".{role}.lock"
    had_lock_file = lock_path.exists()
    lock = filelock.FileLock(lock_path, thread_local=False)
    try:
        lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS)
    except filelock.Timeout:
        raise DaggerError(
            f"{path} is in use by another {role}; stop it, or choose another run directory"
        ) from None
    try:
        yield
    except DaggerError:
        # Without run.json, the lock file marks the directory as an incomplete run.
        if not had_lock_file and (path / layout.MANIFEST).exists():
            lock_path.unlink(missing_ok=True)
        raise
    finally:
        lock.release()
