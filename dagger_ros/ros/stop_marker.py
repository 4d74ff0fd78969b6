"""Reports a stop by signal to `ros2 launch` through a marker file.

`ros2 launch` logs "process has died" for every nonzero exit status. A node that it started thus
exits with status 0 on a signal, and the marker distinguishes that from a finished run.
"""

import os
import signal
from contextlib import suppress
from pathlib import Path

MARKER_PATH_VARIABLE = "DAGGER_ROS_STOP_MARKER"
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def install_startup_handlers() -> None:
    """Under `ros2 launch`, exit cleanly on a signal that precedes the node's own handlers."""
    if MARKER_PATH_VARIABLE in os.environ:
        for signal_number in _STOP_SIGNALS:
            signal.signal(signal_number, _exit_during_startup)


def report_stop() -> bool:
    """Create the marker file if the launcher requested one, and return whether it did."""
    path = os.environ.get(MARKER_PATH_VARIABLE)
    if path is None:
        return False
    # Python restores the default handlers during finalisation, where a second signal would kill it.
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)
    with suppress(FileNotFoundError):  # The launcher has exited and removed the directory.
        Path(path).touch()
    return True


def _exit_during_startup(*_: object) -> None:
    report_stop()
    # An extension module that is being imported would turn SystemExit into a traceback.
    os._exit(0)
