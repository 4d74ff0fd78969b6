"""Process control, result files and table formatting for the benchmarks."""

import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from tabulate import tabulate

from dagger_ros.ros import isolation

ROOT = Path(__file__).parents[1]
OUTPUT_DIRECTORY = ROOT / "runs" / "bench"
# The defaults were chosen on seeds below 50.
SEEDS = range(100, 105)
CLI = (sys.executable, "-m", "dagger_ros")
# The ROS wheels set these variables for this virtual environment. They would break another one.
_VENV_VARIABLES = ("LD_LIBRARY_PATH", "_ROS_WHEELS_BOOTSTRAP_COMPLETE", "PYTHONPATH")
_STOP_TIMEOUT_SECONDS = 30


class CommandCost(NamedTuple):
    """A command's wall time, and its peak anonymous (not file-backed) resident memory."""

    seconds: float
    peak_megabytes: float


def run_cli(*arguments: object) -> dict[str, Any]:
    """Run `dagger-ros` with `--json`, and return the parsed output."""
    command = [*CLI, *map(str, arguments), "--json"]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"{command} exited with {process.returncode}:\n{process.stderr}")
    return json.loads(process.stdout)


def measure_command(*command: object, env: dict[str, str] | None = None) -> CommandCost:
    """Run a command to completion, and raise if its exit status is not 0."""
    start_time = time.perf_counter()
    peak_kilobytes = 0
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, cwd=ROOT, env=env
    )
    while process.poll() is None:
        peak_kilobytes = max(peak_kilobytes, read_memory_kilobytes(process.pid, "RssAnon"))
        time.sleep(0.01)
    if process.returncode:
        raise RuntimeError(f"{command} exited with {process.returncode}")
    return CommandCost(time.perf_counter() - start_time, peak_kilobytes / 1024)


def read_memory_kilobytes(process_id: int, field: str) -> int:
    """Return a memory field of /proc/PID/status, or 0 for a zombie process."""
    match = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process_id}/status").read_text())
    return int(match[1]) if match else 0


def wait_for_file(path: Path, writer: subprocess.Popen[bytes], timeout: float = 300) -> None:
    """Block until `path` is not empty. Raise if `writer` exits, or `timeout` seconds pass."""
    deadline = time.monotonic() + timeout
    while not (path.exists() and path.stat().st_size):
        if writer.poll() is not None:
            raise RuntimeError(f"{writer.args!r} exited before it wrote {path}")
        if time.monotonic() > deadline:
            raise TimeoutError(f"{writer.args!r} did not write {path} within {timeout} s")
        time.sleep(0.1)


def create_clean_environment() -> dict[str, str]:
    """Return the environment variables for a process in another virtual environment."""
    return {key: value for key, value in os.environ.items() if key not in _VENV_VARIABLES}


class Sandbox(ExitStack):
    """A temporary directory and a loopback-only ROS domain. Its processes end when it exits.

    Attributes:
        environment: The environment variables that select the domain.
    """

    def __enter__(self) -> Sandbox:
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        domain_id, domain_lock = isolation.claim_domain([])
        self.enter_context(domain_lock)
        self.environment = os.environ | {
            "ROS_DOMAIN_ID": str(domain_id),
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
            "OMP_NUM_THREADS": "1",
        }
        return self

    def write_config(self, settings: dict[str, Any]) -> Path:
        """Write `settings` as a config file in the directory, and return its path."""
        config_path = self.directory / "config.yaml"
        config_path.write_text(json.dumps(settings))
        return config_path

    def start_process(self, *command: object, **options: Any) -> subprocess.Popen[bytes]:
        """Start a process in the domain. `options` are those of `subprocess.Popen`."""
        options = {"stdout": subprocess.DEVNULL, "cwd": ROOT, "env": self.environment} | options
        process = subprocess.Popen(list(map(str, command)), **options)
        self.callback(_stop_process, process)
        return process

    def start_module(self, *arguments: object, **options: Any) -> subprocess.Popen[bytes]:
        """Start `python -m` with `arguments`."""
        return self.start_process(sys.executable, "-m", *arguments, **options)

    def start_node(
        self, role: str, config_path: Path, run_directory: Path
    ) -> subprocess.Popen[bytes]:
        """Start one node of a graph, without a launcher."""
        code = f"from dagger_ros.nodes.{role} import main; main()"
        parameters = ["-p", f"config:={config_path}", "-p", f"run:={run_directory}"]
        return self.start_process(sys.executable, "-c", code, "--ros-args", *parameters)


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(_STOP_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        print(f"{process.args!r} ignored SIGTERM, and is killed", file=sys.stderr)
        process.kill()
        process.wait()


def save_results(part: str, results: object) -> None:
    """Write a part's raw results as JSON in `OUTPUT_DIRECTORY`."""
    (OUTPUT_DIRECTORY / f"{part}.json").write_text(json.dumps(results, indent=1))


def print_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table."""
    print(f"\n{title}\n\n{tabulate(rows, headers, 'github', disable_numparse=True)}", flush=True)


def print_records(title: str, records: Sequence[dict[str, object]]) -> None:
    """Print a Markdown table with one row for each record. The keys are the headers."""
    print_table(title, list(records[0]), [list(record.values()) for record in records])


def format_range(values: Iterable[float], format_spec: str) -> str:
    """Return "median (minimum to maximum)". An infinite value is printed as "never"."""
    sorted_values = sorted(values)
    median, minimum, maximum = (
        format(value, format_spec) if math.isfinite(value) else "never"
        for value in (statistics.median(sorted_values), sorted_values[0], sorted_values[-1])
    )
    return median if minimum == maximum else f"{median} ({minimum} to {maximum})"
