"""Latency of a 640x480, 30 Hz camera through a training 20 Hz graph, and through a bare echo."""

import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import camera_robot
from benchmarks.camera_scene import create_frames
from benchmarks.common import CLI, Sandbox, print_records, print_table, wait_for_file
from dagger_ros.config.observation import ObservationConfig
from dagger_ros.core.camera import Pixels
from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.data import layout
from dagger_ros.data.run import Run
from dagger_ros.ros.cameras import CameraSensor

type Nanoseconds = NDArray[np.int64]

SECONDS, RATE = 45, camera_robot.CONTROL_RATE
_CONFIG = camera_robot.create_settings(camera_count=1)


def main() -> None:
    """Measure each stage from image to command, with a reliable and a best-effort driver."""
    for reliability in camera_robot.QOS_PROFILES:
        echo_latencies, echoed_share = _measure_echo(reliability)
        steps, rounds, command_stamps = _run_graph(reliability)
        tick_stamps = np.array([step["stamp"] for step in steps])
        is_labelled = np.array([step["asked"] for step in steps])
        next_command_stamps = command_stamps[np.searchsorted(command_stamps, tick_stamps)]
        latencies = {
            "Bare echo: image to command": echo_latencies,
            "Graph: decoding and resizing (timed in isolation)": _measure_decoding(),
            "Graph: image age at the tick": [1e9 * step["ages"][0] for step in steps],
            "Graph: tick to command": (next_command_stamps - tick_stamps)[~is_labelled],
        }
        rows = [
            [stage, *(f"{value / 1e6:.1f}" for value in np.percentile(values, [50, 99]))]
            for stage, values in latencies.items()
        ]
        print_table(
            f"Latency (ms), {reliability}. The bare echo received {echoed_share:.1%} of the images",
            ["Stage", "Median", "99th percentile"],
            rows,
        )
        print_records(f"Ticks, {reliability}", [_summarize_ticks(steps, rounds)])


def _measure_echo(reliability: str) -> tuple[Nanoseconds, float]:
    """Return the latency from image to command, and the share of images that were echoed."""
    with Sandbox() as sandbox:
        log_path = sandbox.directory / "log"
        sandbox.start_module("benchmarks.baselines", "busy", sandbox.directory / "run")
        sandbox.start_module("benchmarks.camera_robot", "echo", reliability)
        time.sleep(4)
        robot = sandbox.start_module("benchmarks.camera_robot", "robot", reliability, log_path, 1)
        wait_for_file(log_path, robot)
        time.sleep(SECONDS / 3)
        image_stamps, command_stamps = _read_log(log_path)
    source_stamps = image_stamps[np.searchsorted(image_stamps, command_stamps) - 1]
    published_count = (image_stamps >= source_stamps[0]).sum()
    return command_stamps - source_stamps, len(command_stamps) / published_count


def _run_graph(reliability: str) -> tuple[list[dict[str, Any]], list[RoundMetrics], Nanoseconds]:
    """Return the steps from the first model on, the rounds, and the time of each command."""
    with Sandbox() as sandbox:
        config_path = sandbox.write_config(_CONFIG)
        log_path, run_directory = sandbox.directory / "log", sandbox.directory / "run"
        sandbox.start_module("benchmarks.camera_robot", "robot", reliability, log_path, 1)
        launcher = sandbox.start_process(*CLI, "launch", config_path, "--run", run_directory)
        wait_for_file(run_directory / layout.METRICS, launcher)
        time.sleep(SECONDS)
        _, command_stamps = _read_log(log_path)
        run = Run(run_directory)
        steps = run.read_steps().drop_columns(["pixels", "originals"]).to_pylist()
        rounds = run.read_rounds()
    model_indices = [
        step["index"] for step in steps if step["model"] and step["stamp"] < command_stamps[-1]
    ]
    return steps[model_indices[0] : model_indices[-1]], rounds, command_stamps


def _measure_decoding() -> NDArray[np.float64]:
    """Return the nanoseconds that each of 300 calls takes to decode and resize one image."""
    binding = ObservationConfig(**_CONFIG["robot"]["observations"]["camera0"])
    sensor = CameraSensor("camera", binding, 64)
    message = camera_robot.create_message(create_frames(seed=0)[0])

    def decode_image() -> Pixels:
        sensor.receive(message, 0)
        return sensor.pixels

    return 1e9 * np.array(timeit.repeat(decode_image, number=1, repeat=300))


def _summarize_ticks(steps: list[dict[str, Any]], rounds: list[RoundMetrics]) -> dict[str, object]:
    is_late = np.diff([step["stamp"] for step in steps]) > 1.5e9 / RATE
    is_same_episode = np.diff([step["episode"] for step in steps]) == 0
    ages = np.array([step["ages"][0] for step in steps])
    trainer_seconds = sum(metrics.train_seconds + metrics.judge_seconds for metrics in rounds[1:])
    return {
        "Ticks": len(steps),
        "Skipped or late": (is_late & is_same_episode).sum(),
        "Held": sum(step["driver"] == "hold" for step in steps),
        "Image age over 50 ms": f"{np.mean(ages > 0.05):.1%}, at most {1000 * ages.max():.0f} ms",
        "Models": len(rounds),
        "Trainer utilisation": f"{trainer_seconds / SECONDS:.0%}",
    }


def _read_log(log_path: Path) -> tuple[Nanoseconds, Nanoseconds]:
    """Return the times at which images were published and commands were received."""
    events, stamps = np.fromfile(log_path, np.int64).reshape(-1, 2).T
    return stamps[events == camera_robot.IMAGE_EVENT], stamps[events == camera_robot.COMMAND_EVENT]
