"""Starts a Python command from a fork server, which saves about six CPU-seconds of imports."""

import multiprocessing
import os
import subprocess
import time
from contextlib import suppress

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["fork_server"])


def _run_command(*arguments):
    import fork_server  # Its imports belong in the server only.

    fork_server.run_command(*arguments)


class ForkedProcess:
    """Has the part of `subprocess.Popen`'s interface that `Job` needs."""

    def __init__(self, command, log_path, environment):
        self._command = command
        arguments = (command[1:], log_path, environment)
        self._process = _CONTEXT.Process(target=_run_command, args=arguments)
        self._process.start()
        self.pid = self._process.pid
        with suppress(ProcessLookupError):
            while os.getpgid(self.pid) != self.pid:
                time.sleep(0.005)

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self._command, timeout)
        return self.returncode
