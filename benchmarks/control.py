"""Late ticks and the policy node's CPU use at 100 Hz while training, and a bare rclpy timer."""

import json
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from numpy.typing import NDArray

from benchmarks.baselines import RATE
from benchmarks.common import CLI, ROOT, Sandbox, print_table, wait_for_file
from dagger_ros.data import layout
from dagger_ros.data.run import Run

SECONDS, REPEAT_COUNT = 10, 6
_SETTLE_SECONDS = 1
_BARE_TIMER = "Bare timer"
# Rounds close faster than they can be trained on, so the trainer is never idle.
_GRAPH_CONFIG = {
    "env": "benchmarks.null_env:NullEnv",
    "expert": "benchmarks.null_env:compute_expert_action",
    "code": [str(ROOT)],
    "rate": RATE,
    "labels": 1_000_000,
    "label_share": 0.05,
    "round_labels": 2,
    "round_growth": 0,
}
_CASES: dict[str, dict[str, Any]] = {
    "Graph": {"learner": {"updates": 2000}},
    "Graph, 20 MB model": {"learner": {"updates": 2, "hidden": [1110, 1110]}},
}


class Measurement(NamedTuple):
    """One repeat: whether each tick was late, and the policy node's share of one core."""

    is_late: NDArray[np.bool_]
    policy_cpu_share: float = 0.0
    swap_count: int = 0


def main() -> None:
    """Measure the cases in turn, `REPEAT_COUNT` times, so that they share the machine's noise."""
    measurements = defaultdict(list)
    for _ in range(REPEAT_COUNT):
        measurements[_BARE_TIMER].append(_measure_bare_timer())
        for name, settings in _CASES.items():
            measurements[name].append(_measure_graph(settings))
    is_late = {
        name: np.concatenate([repeat.is_late for repeat in repeats])
        for name, repeats in measurements.items()
    }
    bare_late_share = is_late[_BARE_TIMER].mean()
    rows = [[_BARE_TIMER, len(is_late[_BARE_TIMER]), f"{bare_late_share:.2%}", "-", "-", "-"]]
    for name in _CASES:
        late_share = is_late[name].mean()
        excess_points = 100 * (late_share - bare_late_share)
        cpu_share = np.mean([repeat.policy_cpu_share for repeat in measurements[name]])
        swap_count = sum(repeat.swap_count for repeat in measurements[name])
        cells = [f"{late_share:.2%}", f"{excess_points:+.2f}", f"{cpu_share:.1%}"]
        rows.append([name, len(is_late[name]), *cells, swap_count])
    headers = [
        "Case",
        "Ticks",
        "Late ticks",
        "Above the bare timer (points)",
        "Policy node (share of a core)",
        "Model swaps",
    ]
    print_table(f"Control at {RATE} Hz, with the trainer busy", headers, rows)


def _find_late_starts(stamps: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Return, for each tick after the first, whether it began over half a period late."""
    return np.diff(stamps) > 1.5e9 / RATE


def _measure_bare_timer() -> Measurement:
    with Sandbox() as sandbox:
        log_path, run_directory = sandbox.directory / "log", sandbox.directory / "run"
        trainer = sandbox.start_module("benchmarks.baselines", "busy", run_directory)
        wait_for_file(run_directory / layout.MANIFEST, trainer)
        timer_seconds = SECONDS + _SETTLE_SECONDS
        timer = sandbox.start_module("benchmarks.baselines", "timer", log_path, timer_seconds)
        timer.wait()
        stamps = np.fromfile(log_path, np.int64)
    return Measurement(_find_late_starts(stamps[_SETTLE_SECONDS * RATE :]))


def _measure_graph(settings: dict[str, Any]) -> Measurement:
    """Run the graph. A tick also counts as late if it held the robot or took a period to act."""
    with tempfile.TemporaryDirectory() as directory:
        config_path, log_path = Path(directory, "config.yaml"), Path(directory, "log")
        run_directory = Path(directory, "run")
        config = _GRAPH_CONFIG | settings | {"env_args": {"log_path": str(log_path)}}
        config_path.write_text(json.dumps(config))
        command = [*CLI, "launch", str(config_path), "--run", str(run_directory)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as launcher:
            try:
                wait_for_file(run_directory / layout.METRICS, launcher)
                time.sleep(_SETTLE_SECONDS)
                policy_process = _find_policy_process(launcher.pid)
                start_stamp = time.time_ns()
                policy_cpu_share = policy_process.cpu_percent(SECONDS) / 100
                end_stamp = time.time_ns()
            finally:
                launcher.terminate()
        steps = Run(run_directory).read_steps().select(["stamp", "driver", "model"]).to_pydict()
        action_stamps = np.fromfile(log_path, np.int64)
    stamps = np.array(steps["stamp"])
    action_indices = np.searchsorted(action_stamps, stamps).clip(max=len(action_stamps) - 1)
    action_latencies = action_stamps[action_indices] - stamps
    is_late = (np.array(steps["driver"]) == "hold") | (action_latencies > 1e9 / RATE)
    is_late[1:] |= _find_late_starts(stamps)
    first_index, end_index = np.searchsorted(stamps, (start_stamp, end_stamp))
    swap_count = len(set(steps["model"][first_index:end_index]) - {None}) - 1
    return Measurement(is_late[first_index:end_index], policy_cpu_share, swap_count)


def _find_policy_process(launcher_id: int) -> psutil.Process:
    children = psutil.Process(launcher_id).children()
    return next(child for child in children if "nodes.policy" in " ".join(child.cmdline()))
