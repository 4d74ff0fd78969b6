"""The script of the output relay's process. It imports only the standard library."""

import os
import select
import threading
from collections import deque

MAX_BUFFER_BYTES = 1_000_000
_READ_BYTES = 65_536
_STDOUT = 1


class _OutputBuffer:
    """A byte queue that drops its oldest chunks beyond `MAX_BUFFER_BYTES`."""

    def __init__(self) -> None:
        self._chunks: deque[bytes] = deque()
        self._byte_count = self._dropped_byte_count = 0
        self._changed = threading.Condition()

    def put(self, chunk: bytes) -> None:
        """Append `chunk` without blocking. An empty one marks the end of the input."""
        with self._changed:
            self._chunks.append(chunk)
            self._byte_count += len(chunk)
            while self._byte_count > MAX_BUFFER_BYTES:
                dropped = self._chunks.popleft()
                self._byte_count -= len(dropped)
                self._dropped_byte_count += len(dropped)
            self._changed.notify()

    def get(self) -> bytes:
        """Wait for the next chunk. Dropped chunks are replaced by a notice."""
        with self._changed:
            self._changed.wait_for(lambda: self._chunks)
            if dropped := self._dropped_byte_count:
                self._dropped_byte_count = 0
                return f"\n[{dropped} bytes dropped while the output was blocked]\n".encode()
            chunk = self._chunks.popleft()
            self._byte_count -= len(chunk)
            return chunk


def _read_input(buffer: _OutputBuffer) -> None:
    while chunk := os.read(0, _READ_BYTES):
        buffer.put(chunk)
    buffer.put(b"")


def _write_output(chunk: bytes) -> None:
    while chunk:
        try:
            written = os.write(_STDOUT, chunk)
        except BlockingIOError:
            select.select([], [_STDOUT], [])
        except OSError:
            return  # The destination is closed or full; the input must still be drained.
        else:
            chunk = chunk[written:]


def _run_relay() -> None:
    buffer = _OutputBuffer()
    threading.Thread(target=_read_input, args=(buffer,), daemon=True).start()
    while chunk := buffer.get():
        _write_output(chunk)


if __name__ == "__main__":
    _run_relay()
