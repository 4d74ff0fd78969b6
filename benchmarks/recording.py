"""Records two 640x480 cameras at 30 Hz, with control at 20 Hz and training running.

BENCH_RECORDING_SECONDS sets the duration, which is 600 by default.
"""

import os
import re
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa

from benchmarks import camera_robot
from benchmarks.camera_scene import create_frames
from benchmarks.common import (
    CLI,
    Sandbox,
    print_records,
    print_table,
    read_memory_kilobytes,
    wait_for_file,
)
from dagger_ros.core.spec import Spec
from dagger_ros.data import columns, layout
from dagger_ros.data.originals.reader import OriginalsReader
from dagger_ros.data.run import Run

CAMERA_COUNT = 2
# With `beta: always`, no episode waits for a model. The policy still proposes on every tick.
SETTINGS = camera_robot.create_settings(CAMERA_COUNT) | {"beta": "always"}
_SECONDS = float(os.environ.get("BENCH_RECORDING_SECONDS", "600"))
_MEMORY_SAMPLE_COUNT = 5


class ImageChecker:
    """Compares each stored original with the published frame that the step's `pixels` show."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._frames_by_pixels = {
            camera.preprocess(frame).tobytes(): frame
            for seed, camera in enumerate(spec.cameras)
            for frame in create_frames(seed)
        }

    def measure_psnr(self, steps: pa.Table) -> list[float]:
        """Return each step's lowest PSNR among its cameras, in dB; 0 if it lacks an image."""
        reader = OriginalsReader(steps, self._spec)
        all_pixels = (pixels for view in columns.iterate_pixel_views(steps) for pixels in view)
        results = []
        for row_index, pixels in enumerate(all_pixels):
            values = []
            small_images = self._spec.split_images(pixels)
            for camera, small_image in zip(self._spec.cameras, small_images, strict=True):
                original = reader.read_original(row_index, camera.name)
                source = self._frames_by_pixels.get(small_image.tobytes())
                if original is None or source is None:
                    values.append(0.0)
                else:
                    error = np.subtract(original, source, dtype=np.float32).ravel()
                    values.append(10 * np.log10(255**2 * error.size / (error @ error)))
            results.append(min(values))
        return results


def main() -> None:
    """Record, and then decode every stored image."""
    with Sandbox() as sandbox:
        config_path = sandbox.write_config(SETTINGS)
        log_path, run_directory = sandbox.directory / "log", sandbox.directory / "run"
        robot = sandbox.start_module(
            "benchmarks.camera_robot", "robot", "reliable", log_path, CAMERA_COUNT
        )
        wait_for_file(log_path, robot)
        launcher = sandbox.start_process(*CLI, "launch", config_path, "--run", run_directory)
        wait_for_file(layout.get_segment_path(run_directory, 0), launcher)
        usage = _sample_usage(psutil.Process(launcher.pid))
        end_stamp = time.time_ns()
        launcher.terminate()
        launcher.wait(60)
        robot.terminate()
        print_records("Recording", [_summarize_run(run_directory, end_stamp)])
    interval = _SECONDS / _MEMORY_SAMPLE_COUNT
    times = [f"{interval * (index + 1):.0f} s" for index in range(_MEMORY_SAMPLE_COUNT)]
    rows = [[role, *values] for role, values in sorted(usage.items())]
    title = "Resident memory in MB, anonymous + file-backed; and CPU use of one core"
    print_table(title, ["Node", *times, "CPU"], rows)


def _sample_usage(launcher: psutil.Process) -> dict[str, list[str]]:
    """Wait for the duration, and return each node's memory samples and then its CPU use."""
    nodes = {}
    for process in launcher.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if match := re.search(r"dagger_ros\.nodes\.(\w+)", " ".join(process.cmdline())):
                nodes[match[1]] = process
                process.cpu_percent()  # Starts the measurement.
    usage = defaultdict(list)
    for _ in range(_MEMORY_SAMPLE_COUNT):
        time.sleep(_SECONDS / _MEMORY_SAMPLE_COUNT)
        for role, process in nodes.items():
            sizes = [read_memory_kilobytes(process.pid, name) for name in ("RssAnon", "RssFile")]
            usage[role].append(" + ".join(f"{size / 1024:.0f}" for size in sizes))
    for role, process in nodes.items():
        usage[role].append(f"{process.cpu_percent():.0f}%")
    return usage


def _summarize_run(run_directory: Path, end_stamp: int) -> dict[str, object]:
    run = Run(run_directory)
    steps = run.read_steps()
    stamps = steps["stamp"].to_numpy()
    # The hold step at shutdown is recorded between two ticks.
    is_counted = (np.diff(steps["episode"].to_numpy()) == 0) & (stamps[1:] < end_stamp)
    periods = np.diff(stamps)[is_counted] / 1e9
    is_held = (steps["driver"].to_numpy() == "hold") & (stamps < end_stamp)
    psnr = np.array(ImageChecker(run.spec).measure_psnr(steps))
    byte_count = sum(path.stat().st_size for path in (run_directory / layout.DATASET).iterdir())
    camera_hours = CAMERA_COUNT * len(steps) / camera_robot.CONTROL_RATE / 3600
    return {
        "Steps": len(steps),
        "Late ticks (over 1.5 periods)": np.sum(periods > 1.5 / camera_robot.CONTROL_RATE),
        "Longest period": f"{1000 * periods.max():.0f} ms",
        "Held": is_held.sum(),
        "Steps without their images": np.sum(psnr == 0),
        "GB per camera-hour": f"{byte_count / camera_hours / 1e9:.2f}",
        "PSNR, median and minimum": f"{np.median(psnr):.1f}, {psnr.min():.1f} dB",
        "Models": len(run.read_rounds()),
    }
