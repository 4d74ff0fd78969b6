"""Worker pools. A call is retried if its worker process dies."""

import os
import re
import signal
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from dagger_ros.core.errors import DaggerError, require_extra

# One call runs while the next is queued at the worker, which hides the messaging latency.
CALLS_PER_WORKER = 2
# After this many worker crashes, the episode is assumed to be the cause.
_MAX_ATTEMPTS = 4
_WORKER_CRASH_MESSAGE = (
    f"a worker died {_MAX_ATTEMPTS} times in one episode; use workers=1 to see the error"
)
_CONNECT_TIMEOUT_SECONDS = 10
_PARENT_POLL_SECONDS = 0.5


class WorkerPool:
    """Runs calls on `size` workers. Each pending call blocks one thread."""

    def __init__(self, size: int) -> None:
        self._threads = ThreadPoolExecutor(CALLS_PER_WORKER * size)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Schedule `function(*arguments)` in a worker process."""
        return self._threads.submit(self._call_with_retries, function, *arguments)

    def close(self) -> None:
        """Cancel the queued calls, and stop the workers."""
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _call_with_retries(self, function: Callable[..., Any], *arguments: Any) -> Any:
        raise NotImplementedError


class ProcessPool(WorkerPool):
    """Uses one executor per process, since a crash fails every pending call of its executor."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._is_closed = False
        self._executors = [self._create_executor() for _ in range(size)]
        self._pending_call_counts = [0] * size
        self._lock = threading.Lock()

    def close(self) -> None:
        """Cancel the queued calls, and kill the worker processes."""
        self._is_closed = True
        super().close()
        for executor in self._executors:
            executor.shutdown(kill_workers=True)

    def _call_with_retries(self, function: Callable[..., Any], *arguments: Any) -> Any:
        from loky.process_executor import TerminatedWorkerError

        for _ in range(_MAX_ATTEMPTS):
            with self._lock:
                worker_index = self._pending_call_counts.index(min(self._pending_call_counts))
                executor = self._executors[worker_index]
                self._pending_call_counts[worker_index] += 1
            try:
                return executor.submit(function, *arguments).result()
            except TerminatedWorkerError:
                with self._lock:
                    if executor is self._executors[worker_index] and not self._is_closed:
                        self._executors[worker_index] = self._create_executor()
            finally:
                with self._lock:
                    self._pending_call_counts[worker_index] -= 1
        raise DaggerError(_WORKER_CRASH_MESSAGE)

    def _create_executor(self) -> Any:
        from loky import ProcessPoolExecutor

        return ProcessPoolExecutor(
            1, initializer=_initialize_worker, initargs=(os.getpid(),), env={"OMP_NUM_THREADS": "1"}
        )


class RayPool(WorkerPool):
    """Ray schedules each call, and retries it if its worker or its node is lost."""

    def __init__(self, size: int, address: str) -> None:
        super().__init__(size)
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        init_options: dict[str, Any] = {}
        if address == "local":
            init_options = {"num_cpus": size, "include_dashboard": False}
            # Ray's ports allow code execution, so bind a local cluster to loopback only.
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        else:
            _require_reachable(address)
        with require_extra("ray"):
            import ray
        self._ray: Any = ray
        self._owns_connection = not ray.is_initialized()
        try:
            if self._owns_connection:
                self._ray.init(address, logging_level="error", log_to_driver=False, **init_options)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise DaggerError(f"cannot join Ray at '{address}': {error}") from None
        self._remote = self._ray.remote(max_retries=_MAX_ATTEMPTS - 1)(_call_function)

    def close(self) -> None:
        """Cancel the queued calls, and disconnect unless the caller had initialised Ray."""
        super().close()
        if self._owns_connection:
            self._ray.shutdown()

    def _call_with_retries(self, function: Callable[..., Any], *arguments: Any) -> Any:
        errors = self._ray.exceptions
        try:
            return self._ray.get(self._remote.remote(function, *arguments))
        except errors.RayTaskError as error:
            raise DaggerError(f"on a Ray worker: {error.cause}") from None
        except errors.RayError as error:
            raise DaggerError(f"{_WORKER_CRASH_MESSAGE}. Ray's error: {error}") from None


def _require_reachable(address: str) -> None:
    """Raise if `address` is a host and port that refuses connections. Ray retries for minutes."""
    match = re.fullmatch(r"(.+):(\d+)", address.removeprefix("ray://"))
    if match is None:
        return
    host = match[1].strip("[]")
    try:
        socket.create_connection((host, int(match[2])), _CONNECT_TIMEOUT_SECONDS).close()
    except (OSError, OverflowError) as error:
        raise DaggerError(f"cannot connect to ray={address}: {error}") from None


def _call_function(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _initialize_worker(parent_pid: int) -> None:
    """Ignore SIGINT and SIGTERM, which the parent handles, and exit when the parent does."""

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_PARENT_POLL_SECONDS)
        os._exit(1)

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
