"""Latency from two 640x480 cameras' messages to the console's page, while an operator teaches."""

import re
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from playwright.sync_api import sync_playwright

from benchmarks import camera_robot
from benchmarks.camera_scene import FRAME_COUNT, create_frames
from benchmarks.common import CLI, ROOT, Sandbox, print_records
from dagger_ros.data.run import Run

sys.path.insert(0, str(ROOT / "test"))
from support import open_browser

SECONDS, CAMERA_COUNT, RATE = 40, 2, camera_robot.CONTROL_RATE
_START_TIMEOUT_SECONDS = 120
_PATCH_SIDE = 16
# Records a corner of each drawn image, which identifies it, with the time of the next repaint.
_RECORDING_SCRIPT = f"""() => {{
  window.paints = [];
  const drawImage = CanvasRenderingContext2D.prototype.drawImage;
  CanvasRenderingContext2D.prototype.drawImage = function (...parameters) {{
    drawImage.apply(this, parameters);
    const patch = [...this.getImageData(0, 0, {_PATCH_SIDE}, {_PATCH_SIDE}).data];
    const view = this.canvas.parentElement.dataset.view;
    requestAnimationFrame(() => paints.push({{ view, patch, time: Date.now() }}));
  }};
}}"""


def main() -> None:
    """Measure with a reliable and a best-effort camera driver."""
    records = [_measure_session(reliability) for reliability in camera_robot.QOS_PROFILES]
    print_records(f"From a camera's message to the page, at {RATE} Hz for {SECONDS} s", records)


def _measure_session(reliability: str) -> dict[str, object]:
    settings = camera_robot.create_settings(CAMERA_COUNT) | {"expert": "joystick"}
    with Sandbox() as sandbox:
        log_path, output_path = sandbox.directory / "log", sandbox.directory / "output"
        run_directory = sandbox.directory / "run"
        sandbox.start_module(
            "benchmarks.camera_robot", "robot", reliability, log_path, CAMERA_COUNT
        )
        command = [*CLI, "launch", sandbox.write_config(settings), "--run", run_directory]
        sandbox.start_process(*command, stdout=sandbox.enter_context(output_path.open("wb")))
        paints = _operate_console(_wait_for_url(output_path))
        events, stamps = np.fromfile(log_path, np.int64).reshape(-1, 2).T
        steps = Run(run_directory).read_steps().select(["stamp", "episode", "driver"]).to_pylist()
    latencies = _compute_latencies(paints, stamps[events == camera_robot.IMAGE_EVENT])
    steps = [step for step in steps if paints[0]["time"] < step["stamp"] / 1e6 < paints[-1]["time"]]
    is_late = np.diff([step["stamp"] for step in steps]) > 1.5e9 / RATE
    is_same_episode = np.diff([step["episode"] for step in steps]) == 0
    return {
        "Camera QoS": reliability,
        "Median (ms)": f"{np.median(latencies):.0f}",
        "99th percentile (ms)": f"{np.percentile(latencies, 99):.0f}",
        "Images a second, each camera": f"{len(paints) / CAMERA_COUNT / SECONDS:.1f}",
        "Ticks": len(steps),
        "Skipped or late": (is_late & is_same_episode).sum(),
        "Held": sum(step["driver"] == "hold" for step in steps),
    }


def _wait_for_url(output_path: Path) -> str:
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while not (match := re.search(r"http://\S+", output_path.read_text())):
        if time.monotonic() > deadline:
            raise TimeoutError(f"the graph printed no URL within {_START_TIMEOUT_SECONDS} s")
        time.sleep(0.1)
    return match[0]


def _operate_console(url: str) -> list[dict[str, Any]]:
    """Hold the take-over and forward keys for `SECONDS`, and return the page's paints."""
    with sync_playwright() as playwright:
        page = open_browser(playwright).new_page()
        page.set_default_timeout(1000 * _START_TIMEOUT_SECONDS)
        page.goto(url)
        page.click("#seat")
        page.get_by_text("Leave the controls").wait_for()
        for key in ("Space", "KeyW"):
            page.keyboard.down(key)
        page.get_by_text("The operator drives").wait_for()
        page.evaluate(_RECORDING_SCRIPT)
        time.sleep(SECONDS)
        paints: list[dict[str, Any]] = page.evaluate("paints")
    return paints


def _compute_latencies(
    paints: list[dict[str, Any]], image_stamps: NDArray[np.int64]
) -> list[float]:
    """Return the milliseconds from each painted image's publication to its paint."""
    patches = {
        f"camera:camera{index}": np.array(create_frames(index), float)[
            :, :_PATCH_SIDE, :_PATCH_SIDE
        ]
        for index in range(CAMERA_COUNT)
    }
    latencies = []
    for paint in paints:
        patch = np.reshape(paint["patch"], (_PATCH_SIDE, _PATCH_SIDE, 4))[..., :3]
        frame_index = np.abs(patches[paint["view"]] - patch).sum(axis=(1, 2, 3)).argmin()
        ages = paint["time"] - image_stamps[frame_index::FRAME_COUNT] / 1e6
        latencies.append(ages[ages > 0].min())
    return latencies
