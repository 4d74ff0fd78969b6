"""A run on two Ray nodes in network namespaces, in which a worker and then a node are killed."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil

from benchmarks.common import CLI, ROOT, Sandbox, print_records, run_cli
from dagger_ros.data.run import Run

_SETTINGS = ("pick", "labels=10000", "workers=2", "judge=doubt")
# The addresses of the two namespaces that `create_two_hosts` creates.
_HEAD_IP, _WORKER_IP = "10.77.0.1", "10.77.0.2"
_HEAD_ADDRESS = f"{_HEAD_IP}:6379"
# For each process name prefix, the stored step count after which that process is killed.
_KILL_STEP_COUNTS = {"ray::": 1500, "raylet": 14_000}


def main() -> None:
    """Compare the dataset with one from two uninterrupted local workers. Requires root."""
    sys.path.insert(0, str(ROOT / "test"))
    from support import count_stored_steps, create_two_hosts, read_step_rows, wait_until

    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    with create_two_hosts() as (head_host, worker_host), Sandbox() as sandbox:
        run_directory, local_directory = sandbox.directory / "run", sandbox.directory / "local"
        head_options = ["--head", "--include-dashboard=false"]
        head_options.append(f"--temp-dir={sandbox.directory / 'ray'}")
        head_node = _start_ray_node(sandbox, head_host, _HEAD_IP, head_options)
        worker_options = [f"--address={_HEAD_ADDRESS}"]
        worker_node = _start_ray_node(sandbox, worker_host, _WORKER_IP, worker_options)
        for node in (head_node, worker_node):
            wait_until(partial(_find_active_descendants, node, "raylet"))

        start_time = time.perf_counter()
        training = sandbox.start_process(
            *head_host, *CLI, "train", *_SETTINGS, f"ray={_HEAD_ADDRESS}", "--run", run_directory
        )
        killed_at = {}
        for prefix, step_count in _KILL_STEP_COUNTS.items():
            wait_until(lambda count=step_count: count_stored_steps(run_directory) > count, 300)
            processes = wait_until(partial(_find_active_descendants, worker_node, prefix))
            processes[0].kill()
            killed_at[prefix] = count_stored_steps(run_directory)
        exit_status = training.wait()
        seconds = time.perf_counter() - start_time

        run_cli("train", *_SETTINGS, "--run", local_directory)
        record = {
            "Exit status": exit_status,
            "Wall time (s)": f"{seconds:.0f}",
            "Steps": count_stored_steps(run_directory),
            "Worker killed at step": killed_at["ray::"],
            "Node killed at step": killed_at["raylet"],
            "Labels": Run(run_directory).summarize()["labels"],
            "Identical dataset": read_step_rows(run_directory) == read_step_rows(local_directory),
        }
    print_records("Two Ray nodes", [record])


def _start_ray_node(
    sandbox: Sandbox, host_prefix: list[str], ip_address: str, options: list[str]
) -> subprocess.Popen[bytes]:
    command = [Path(sys.executable).with_name("ray"), "start", "--block", "--disable-usage-stats"]
    command += [f"--node-ip-address={ip_address}", "--num-cpus=1", *options]
    return sandbox.start_process(*host_prefix, *command, stderr=subprocess.DEVNULL)


def _find_active_descendants(parent: subprocess.Popen[bytes], prefix: str) -> list[psutil.Process]:
    """Return the descendants of `parent` whose name starts with `prefix`, except idle workers."""
    descendants = psutil.Process(parent.pid).children(recursive=True)
    return [
        process
        for process in descendants
        if process.name().startswith(prefix) and _is_active(process)
    ]


def _is_active(process: psutil.Process) -> bool:
    """Return whether a process is a raylet, or a worker that has loaded PyBullet."""
    if "raylet" in process.name():
        return True
    return any("pybullet" in memory_map.path for memory_map in process.memory_maps())
