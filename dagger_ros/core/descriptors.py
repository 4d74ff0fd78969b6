"""Restores stdout and stderr after a temporary redirection of their file descriptors."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def preserve_descriptors() -> Iterator[None]:
    """Restore descriptors 1 and 2 after the block. Buffered output precedes each change."""
    _flush_streams()
    originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        yield
    finally:
        _flush_streams()
        for descriptor, original in originals.items():
            os.dup2(original, descriptor)
            os.close(original)


def _flush_streams() -> None:
    """Flush the buffers of Python and of the C library."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    ctypes.CDLL(None).fflush(None)
