"""Throughput of one aggregator under many replayed robots at 50 Hz."""

import json
import subprocess

import numpy as np
import psutil

from benchmarks.common import Sandbox, print_records
from dagger_ros.data import columns
from dagger_ros.data.run import Run

RATE = 50
# Pairs of robot count and duration in seconds.
LOADS = ((16, 300), (64, 15), (100, 15), (128, 15), (192, 15))


def main() -> None:
    """Run 16 robots for five minutes, and then increase the count to find the saturation point."""
    print_records("One aggregator", [_measure_load(*load) for load in LOADS])


def _measure_load(robot_count: int, seconds: int) -> dict[str, object]:
    robot_names = [f"r{index}" for index in range(robot_count)]
    # The aggregator imports neither the environment nor the expert.
    settings = {"env": "e", "expert": "x", "rate": RATE, "labels": 10**8, "fleet": robot_names}
    with Sandbox() as sandbox:
        config_path = sandbox.write_config(settings)
        run_directory = sandbox.directory / "run"
        node = sandbox.start_node("aggregator", config_path, run_directory)
        aggregator = psutil.Process(node.pid)
        replay = sandbox.start_module(
            "benchmarks.replay_robots", config_path, seconds, *robot_names, stdout=subprocess.PIPE
        )
        output, _ = replay.communicate(timeout=4 * seconds + 120)
        cpu_times = aggregator.cpu_times()
        resident_bytes = aggregator.memory_info().rss
        steps = Run(run_directory).read_steps()
        stamps = steps["stamp"].to_numpy()
        robot_indices = columns.group_indices_by_robot(steps).values()
        unique_count = sum(len(np.unique(stamps[indices])) for indices in robot_indices)
    statistics = json.loads(output)
    sent_count = robot_count * statistics["steps_per_robot"]
    return {
        "Robots": robot_count,
        "Duration (s)": seconds,
        "Steps per second": f"{sent_count / statistics['seconds']:,.0f}",
        "Sent": f"{sent_count:,}",
        "Stored": f"{unique_count:,}",
        "Duplicated": len(steps) - unique_count,
        "Resent": statistics["resent_count"],
        "Maximum acknowledgement delay (s)": f"{statistics['max_unacknowledged_seconds']:.2f}",
        "Aggregator CPU": f"{(cpu_times.user + cpu_times.system) / statistics['seconds']:.0%}",
        "Memory (MB)": f"{resident_bytes / 2**20:.0f}",
    }
