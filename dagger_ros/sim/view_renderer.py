"""Renders a simulation's view in a forked snapshot of the process, so that no tick waits for it.

A snapshot is the simulation's exact state, whether or not the environment is deterministic.
"""

import os
import signal
import stat
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from dagger_ros.core.errors import DaggerError

FRAME_SECONDS = 0.09
_NICENESS = 10
_TIMEOUT_SECONDS = 10
_WARNING_FAILURE_COUNT = 3
# A frame that is rendered in the control process may take this share of a tick.
_TICK_SHARE = 0.5


class ViewRenderer:
    """Keeps at most one frame in progress, and always ends on the simulation's latest state.

    An environment whose renderer does not survive a fork (a GPU context, a thread or a socket) is
    rendered in the calling process instead, for as long as that fits between two ticks.

    Args:
        render: Returns the encoded image of the current state.
        publish: Takes an encoded image. May be called from another thread.
        warn: Logs why the view has stopped.
    """

    def __init__(
        self,
        render: Callable[[], bytes],
        publish: Callable[[bytes], None],
        warn: Callable[[str], None],
        tick_seconds: float,
    ) -> None:
        self._render = render
        self._publish = publish
        self._warn = warn
        self._tick_seconds = tick_seconds
        self._step_time = self._frame_time = 0.0
        self._is_stale = self._is_disabled = False
        self._fork_succeeded = False
        self._failure_count = self._overrun_count = 0
        self._child_pid: int | None = None
        self._reader: threading.Thread | None = None

    def on_step(self, *, is_watched: bool) -> None:
        """Mark the frame stale after a tick, and start rendering if a frame is due."""
        self._is_stale = True
        self._step_time = time.monotonic()
        if is_watched:
            self._start_frame()

    def poll(self, *, is_watched: bool) -> None:
        """Start rendering the last state, once the ticks have paused."""
        is_paused = time.monotonic() - self._step_time > 2 * self._tick_seconds
        if is_watched and is_paused and self._is_stale:
            self._start_frame()

    def close(self) -> None:
        """Kill the child that is rendering, if any."""
        if child_pid := self._child_pid:
            with suppress(ProcessLookupError):
                os.kill(child_pid, signal.SIGKILL)
        if self._reader:
            self._reader.join()

    def _start_frame(self) -> None:
        now = time.monotonic()
        if self._is_disabled or self._child_pid or now - self._frame_time < FRAME_SECONDS:
            return
        self._is_stale = False
        self._frame_time = now
        if self._failure_count and not self._fork_succeeded:
            self._render_in_process()
        else:
            self._fork_renderer()

    def _fork_renderer(self) -> None:
        read_end, write_end = os.pipe()
        try:
            # The child uses no lock of the other threads, and has a timeout in case render does.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                child_pid = os.fork()
        except OSError:
            os.close(read_end)
            self._count_failure()
        else:
            if child_pid == 0:
                self._run_child(write_end)
            self._child_pid = child_pid
            self._reader = threading.Thread(target=self._read_frame, args=(child_pid, read_end))
            self._reader.start()
        finally:
            os.close(write_end)

    def _run_child(self, write_end: int) -> NoReturn:
        exit_status = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_TIMEOUT_SECONDS)
            os.nice(_NICENESS)
            _detach_descriptors(kept_descriptor=write_end)
            with os.fdopen(write_end, "wb") as pipe:
                pipe.write(self._render())
            exit_status = 0
        finally:
            os._exit(exit_status)

    def _read_frame(self, child_pid: int, read_end: int) -> None:
        with os.fdopen(read_end, "rb") as pipe:
            image = pipe.read()
        _, wait_status = os.waitpid(child_pid, 0)
        if wait_status == 0:
            self._fork_succeeded = True
            self._failure_count = 0
            self._publish(image)
        else:
            self._count_failure()
        self._child_pid = None

    def _count_failure(self) -> None:
        self._is_stale = True
        self._failure_count += 1
        if self._failure_count == _WARNING_FAILURE_COUNT:
            self._warn("the console's view is out of date: render() fails or times out")

    def _render_in_process(self) -> None:
        start_time = time.monotonic()
        try:
            self._publish(self._render())
        except DaggerError as error:
            self._disable(str(error))
            return
        seconds = time.monotonic() - start_time
        is_overrun = seconds > _TICK_SHARE * self._tick_seconds
        # One overrun is tolerated, since a first frame may have to create a graphics context.
        self._overrun_count = self._overrun_count + 1 if is_overrun else 0
        if self._overrun_count > 1:
            self._disable(
                f"render() fails in a forked process, and takes {seconds:.3f} s of a "
                f"{self._tick_seconds:.3f} s tick in this one; lower `rate`, or use gui=true"
            )

    def _disable(self, cause: str) -> None:
        self._is_disabled = True
        self._warn(f"the console's view has stopped: {cause}")


def _detach_descriptors(*, kept_descriptor: int) -> None:
    """Point every inherited pipe, socket and device at /dev/null.

    The child must not write to a peer of its parent, nor keep the parent's sockets bound.
    """
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in [int(path.name) for path in Path("/proc/self/fd").iterdir()]:
        with suppress(OSError):
            if descriptor != kept_descriptor and not stat.S_ISREG(os.fstat(descriptor).st_mode):
                os.dup2(null, descriptor)
