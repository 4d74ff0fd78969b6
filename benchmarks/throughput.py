"""Lockstep throughput and peak memory of the graph, the in-process loop, and PyBullet alone."""

import re
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import closing, suppress
from itertools import product

import numpy as np
import psutil

from benchmarks.common import CLI, print_records, read_memory_kilobytes
from dagger_ros.config import loader
from dagger_ros.core.seeds import SeedStream, derive_seed
from dagger_ros.data import layout
from dagger_ros.data.run import Run
from dagger_ros.sim.simulation import GymnasiumRobot

TASKS = ("drive", "pick")
_REPEAT_COUNT = 3


def main() -> None:
    """Time the same runs under `train` and `launch`. Trials are off: both share their cost."""
    peak_megabytes: dict[str, float] = defaultdict(float)
    records = [_measure_task(task, peak_megabytes) for task in TASKS]
    print_records("Collection throughput, and the duration of a complete run", records)
    peak_megabytes["graph total"] = sum(peak_megabytes.values()) - peak_megabytes["train"]
    memory_record = {name: f"{peak:,.0f}" for name, peak in peak_megabytes.items()}
    print_records("Peak resident memory (MB)", [memory_record])


def _measure_task(task: str, peak_megabytes: dict[str, float]) -> dict[str, object]:
    step_rates, durations = defaultdict(list), defaultdict(list)
    for _, command in product(range(_REPEAT_COUNT), ("train", "launch")):
        with tempfile.TemporaryDirectory() as run_directory:
            _run_command([command, task, "judge=doubt", "--run", run_directory], peak_megabytes)
            run = Run(run_directory)
            step_rate, seconds = _compute_run_speed(run)
            step_rates[command].append(step_rate)
            durations[command].append(seconds)
            step_rates["pybullet"].append(_measure_replay_rate(task, run))
    train_seconds = statistics.median(durations["train"])
    launch_seconds = statistics.median(durations["launch"])
    return {
        "Task": task,
        "PyBullet alone (steps/s)": f"{statistics.median(step_rates['pybullet']):,.0f}",
        "In process (steps/s)": f"{statistics.median(step_rates['train']):,.0f}",
        "Graph (steps/s)": f"{statistics.median(step_rates['launch']):,.0f}",
        "Run in process (s)": f"{train_seconds:.2f}",
        "Run in graph (s)": f"{launch_seconds:.2f}",
        "Ratio": f"{launch_seconds / train_seconds:.2f}x",
    }


def _run_command(arguments: list[str], peak_megabytes: dict[str, float]) -> None:
    """Run `dagger-ros`, and update `peak_megabytes` for the command and for each node role."""
    parent = psutil.Popen([*CLI, *arguments], stdout=subprocess.DEVNULL)
    while parent.poll() is None:
        with suppress(psutil.Error, OSError):
            for process in (parent, *parent.children()):
                role_match = re.search(r"nodes\.(\w+)", " ".join(process.cmdline()))
                name = role_match[1] if role_match else arguments[0]
                megabytes = read_memory_kilobytes(process.pid, "VmHWM") / 1024
                peak_megabytes[name] = max(peak_megabytes[name], megabytes)
        time.sleep(0.25)
    if parent.returncode:
        raise RuntimeError(f"{arguments} exited with {parent.returncode}")


def _compute_run_speed(run: Run) -> tuple[float, float]:
    """Return steps per second within rounds, and seconds from the first step to the last model."""
    steps = run.read_steps()
    stamps = steps["stamp"].to_numpy()
    is_within_round = ~steps["ends_round"].to_numpy()[:-1]
    step_rate = 1e9 / statistics.fmean(np.diff(stamps)[is_within_round])
    end_stamp = (run.path / layout.METRICS).stat().st_mtime_ns
    return step_rate, (end_stamp - stamps[0]) / 1e9


def _measure_replay_rate(task: str, run: Run) -> float:
    """Return steps per second when the run's actions go directly to the environment."""
    rows = run.read_steps().select(["episode", "action"]).to_pylist()
    actions = np.array([row["action"] for row in rows], np.float32)
    with closing(GymnasiumRobot(loader.load_config(task))) as simulation:
        episode = None
        start_time = time.perf_counter()
        for row, action in zip(rows, actions, strict=True):
            if row["episode"] != episode:
                episode = row["episode"]
                simulation.env.reset(seed=derive_seed(0, SeedStream.EPISODE, episode))
            simulation.env.step(action)
        return len(rows) / (time.perf_counter() - start_time)
