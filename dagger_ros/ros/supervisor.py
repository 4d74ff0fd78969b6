"""Starts and supervises the nodes for `dagger-ros launch`.

The nodes are forked, so they share the time and memory of the launcher's imports. The launcher
must therefore start no thread, and never initialise rclpy.
"""

import gc
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
from setproctitle import getproctitle, setproctitle

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.interrupts import defer_interrupt
from dagger_ros.ros.graph import GraphDescription, NodeDescription, format_exit_message

_EXIT_TIMEOUT_SECONDS = 5.0
_POLL_SECONDS = 0.05
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
# These start last, so that no other node maps torch.
_TORCH_ROLES = ("policy", "trainer")


class _NodeProcess:
    """A forked child process."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._status: int | None = None

    def poll(self, *, should_block: bool = False) -> int | None:
        """Return the exit status, which is negative for a signal, or None while it runs."""
        if self._status is None:
            pid, wait_status = os.waitpid(self._pid, 0 if should_block else os.WNOHANG)
            if pid:
                self._status = os.waitstatus_to_exitcode(wait_status)
        return self._status

    def send_signal(self, signal_number: int) -> None:
        """Signal the process, unless it has exited."""
        if self.poll() is None:
            os.kill(self._pid, signal_number)


def run_graph(graph: GraphDescription) -> None:
    """Run the nodes until all have finished or one has failed, then terminate the rest.

    Each node's process leaves this function by `SystemExit`. Unlike a `multiprocessing` child, it
    finalises the interpreter, which flushes any file that the user's code has left open.
    """
    print(graph.banner, flush=True)
    # setproctitle locates the arguments through the environment, so it must precede any change.
    os.environ["SPT_NOENV"] = "1"
    with suppress(UnicodeDecodeError):  # The unused result may end inside a character.
        getproctitle()
    os.environ.update(graph.environment)
    if forked_node := _supervise_nodes(graph):
        _run_node(forked_node, graph)


def _supervise_nodes(graph: GraphDescription) -> NodeDescription | None:
    """Fork and supervise the nodes. Returns at once in each child, with the node to run."""
    processes: dict[NodeDescription, _NodeProcess] = {}
    shares_torch = sum(node.role in _TORCH_ROLES for node in graph.nodes) > 1
    with graph.domain_lock, defer_interrupt() as interrupted:
        try:
            _import_for_children("dagger_ros.nodes.entry_point")
            for node in sorted(graph.nodes, key=lambda node: node.role in _TORCH_ROLES):
                if shares_torch and node.role in _TORCH_ROLES:
                    _import_for_children("dagger_ros.policies.checkpoint")
                if interrupted.is_set():
                    return None
                if pid := _fork_with_signals_blocked():
                    processes[node] = _NodeProcess(pid)
                else:
                    processes.clear()
                    return node
            _wait_for_exit(processes, interrupted.wait)
            return None
        finally:
            _stop_processes(list(processes.values()))


def _import_for_children(module_name: str) -> None:
    """Import a module, and exempt its objects from collection, which would copy their pages."""
    gc.disable()
    try:
        import_module(module_name)
    finally:
        gc.freeze()
        gc.enable()


def _fork_with_signals_blocked() -> int:
    """Fork. The child's stop signals stay blocked, so that it never runs a launcher's handler."""
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    pid = None
    try:
        pid = os.fork()
    finally:
        if pid != 0:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
    return pid


def _run_node(node: NodeDescription, graph: GraphDescription) -> None:
    """Turn this forked process into `node`, and exit with its status."""
    # Until a node has its own handler, Ctrl-C would only print a traceback from an import.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    with Path(os.devnull).open() as null:
        os.dup2(null.fileno(), 0)
    np.random.seed()  # Otherwise a fleet's simulations could share the global generator's state.
    module_name = f"dagger_ros.nodes.{node.role}"
    namespace_arguments = ["-r", f"__ns:={node.namespace}"]
    setproctitle(" ".join([module_name, *namespace_arguments]))
    sys.argv = [module_name, *graph.arguments, *namespace_arguments]
    import_module(module_name).main()


def _wait_for_exit(
    processes: dict[NodeDescription, _NodeProcess], wait_for_interrupt: Callable[[float], bool]
) -> None:
    """Return on an interrupt or when every node has finished, and raise if one fails."""
    while not wait_for_interrupt(_POLL_SECONDS):
        statuses = {node: process.poll() for node, process in processes.items()}
        for node, status in statuses.items():
            if status and not wait_for_interrupt(0):
                raise DaggerError(format_exit_message(node, status))
        if None not in statuses.values():
            return


def _stop_processes(processes: list[_NodeProcess]) -> None:
    for process in processes:
        process.send_signal(signal.SIGTERM)
    deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
    try:
        for process in processes:
            while process.poll() is None and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
    finally:
        for process in processes:
            process.send_signal(signal.SIGKILL)
            process.poll(should_block=True)
