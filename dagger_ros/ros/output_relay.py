"""Keeps a blocked terminal or a full pipe from blocking the process that writes to it.

rclpy writes log lines while it holds the GIL, so a thread cannot protect the caller. Instead,
stdout and stderr become pipes that a relay process always drains. The relay also outlives a crash,
so the last lines are not lost.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dagger_ros.core.descriptors import preserve_descriptors
from dagger_ros.ros import output_relay_process

_FLUSH_TIMEOUT_SECONDS = 1.0
_STDOUT, _STDERR = 1, 2


@contextmanager
def relay_output() -> Iterator[None]:
    """Route stdout and stderr through a relay process for the duration of the block."""
    # One pipe for a shared destination keeps the lines of both streams in order.
    is_shared = os.path.sameopenfile(_STDOUT, _STDERR)
    groups = [(_STDOUT, _STDERR)] if is_shared else [(_STDOUT,), (_STDERR,)]
    relays = []
    try:
        with preserve_descriptors():
            relays = [_start_relay(descriptors) for descriptors in groups]
            yield
    finally:
        for relay in relays:
            # After the timeout, the relay exits on its own once its destination accepts the rest.
            with suppress(subprocess.TimeoutExpired):
                relay.wait(_FLUSH_TIMEOUT_SECONDS / len(relays))


def _start_relay(descriptors: tuple[int, ...]) -> subprocess.Popen[bytes]:
    """Start a relay to the current destination of `descriptors`, and redirect them to it."""
    read_end, write_end = os.pipe()
    # The relay inherits this mask, so a signal to the process group cannot end it before the node.
    signals = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    try:
        relay = subprocess.Popen(
            [sys.executable, "-I", "-S", output_relay_process.__file__],
            stdin=read_end,
            stdout=descriptors[0],
            stderr=subprocess.DEVNULL,
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
    for descriptor in descriptors:
        os.dup2(write_end, descriptor)
    os.close(read_end)
    os.close(write_end)
    return relay
