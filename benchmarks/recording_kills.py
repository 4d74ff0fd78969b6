"""SIGKILL at random moments while two cameras are recorded. Every synced step must decode.

BENCH_KILL_COUNT sets the number of kills, which is 50 by default.
"""

import os
import random
import subprocess
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.common import Sandbox, print_records, wait_for_file
from benchmarks.recording import CAMERA_COUNT, SETTINGS, ImageChecker
from dagger_ros.data import commit_log, layout
from dagger_ros.data.run import Run

_KILL_COUNT = int(os.environ.get("BENCH_KILL_COUNT", "50"))
_ROLES = ("robot", "aggregator", "trainer", "policy", "expert")
_VICTIMS = (("robot",), ("aggregator",), ("aggregator", "robot"))
_RESUME_TIMEOUT_SECONDS = 25
# Below this, a step may be of another frame of the scene.
_MIN_PSNR = 25


def main() -> None:
    """Kill the robot node, the aggregator or both, and restart them on the same run."""
    generator = random.Random(0)
    kill_counts: Counter[str] = Counter()
    with Sandbox() as sandbox:
        sandbox.environment["XDG_STATE_HOME"] = str(sandbox.directory / "state")
        config_path = sandbox.write_config(SETTINGS)
        log_path, run_directory = sandbox.directory / "log", sandbox.directory / "run"
        sandbox.start_module("benchmarks.camera_robot", "robot", "reliable", log_path, CAMERA_COUNT)
        nodes = {role: sandbox.start_node(role, config_path, run_directory) for role in _ROLES}
        wait_for_file(run_directory / layout.COMMIT_LOG, nodes["aggregator"])
        synced_count = restart_count = 0

        def wait_until_recording() -> None:
            nonlocal restart_count
            try:
                _wait_for_new_steps(run_directory, nodes)
            except TimeoutError:
                # After a kill, Fast DDS occasionally leaves the new process without any peer.
                restart_count += 1
                for node in nodes.values():
                    node.terminate()
                for node in nodes.values():
                    node.wait()
                for role in _ROLES:
                    nodes[role] = sandbox.start_node(role, config_path, run_directory)
                _wait_for_new_steps(run_directory, nodes)

        for victims in islice(cycle(_VICTIMS), _KILL_COUNT):
            wait_until_recording()
            time.sleep(generator.uniform(0, 3))
            kill_counts[" and ".join(victims)] += 1
            for role in victims:
                nodes[role].kill()
                nodes[role].wait()
                time.sleep(generator.uniform(0, 1))  # Without its aggregator, the robot spools.
            synced_count = _count_synced_steps(run_directory)
            for role in victims:
                nodes[role] = sandbox.start_node(role, config_path, run_directory)
        wait_until_recording()
        for node in nodes.values():
            node.kill()
        run = Run(run_directory)
        steps = run.read_steps()
        psnr = np.array(ImageChecker(run.spec).measure_psnr(steps))
    if len(steps) < synced_count:
        raise RuntimeError(f"{synced_count} steps were synced, and only {len(steps)} are stored")
    results = {
        **{f"Kills: {victims}": count for victims, count in sorted(kill_counts.items())},
        "Kills after which the whole graph had to be restarted": restart_count,
        "Steps": len(steps),
        "Steps without their images": np.sum(psnr < _MIN_PSNR),
        "Minimum PSNR": f"{psnr.min():.1f} dB",
    }
    print_records("SIGKILL while recording", [results])


def _count_synced_steps(run_directory: Path) -> int:
    commits, _ = commit_log.read_commits(run_directory, 0)
    return commits[-1].index + commits[-1].rows


def _wait_for_new_steps(run_directory: Path, nodes: dict[str, subprocess.Popen[bytes]]) -> None:
    """Return once a step that was taken after this call has been synced."""
    start_stamp, deadline = time.time_ns(), time.monotonic() + _RESUME_TIMEOUT_SECONDS
    reader = Run(run_directory).create_reader()
    while not (reader.read()["stamp"].to_numpy() > start_stamp).any():
        if exited_roles := [role for role, node in nodes.items() if node.poll() is not None]:
            raise RuntimeError(f"these nodes exited: {', '.join(exited_roles)}")
        if time.monotonic() > deadline:
            raise TimeoutError(f"no step was stored within {_RESUME_TIMEOUT_SECONDS} s")
        time.sleep(0.2)
