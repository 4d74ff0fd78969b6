"""Export of two 640x480 cameras to LeRobot, with PyAV alone on the same frames as a baseline."""

import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.common import CLI, measure_command, print_table
from dagger_ros.config import loader
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.core.step import Row
from dagger_ros.data.originals.encoder import OriginalsEncoder
from dagger_ros.data.originals.packets import split_packets
from dagger_ros.data.run import Run, open_dataset_writer
from dagger_ros.formats.lerobot.camera_writers import VIDEO_OPTIONS
from dagger_ros.formats.source import create_demonstration_step

_HEIGHT, _WIDTH, _RATE = 480, 640, 20
_CAMERAS = ("front", "wrist")
_JOINTS = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
_EPISODE_LENGTH = 200
_IMAGE = {"type": "sensor_msgs/msg/Image", "width": _WIDTH, "height": _HEIGHT}
_SETTINGS = {
    "rate": _RATE,
    "expert": "joystick",
    "task": "put the cube in the bowl",
    "robot.observations": {
        "joints": {"topic": "/joints", "type": "sensor_msgs/msg/JointState", "joints": _JOINTS},
        **{name: {"topic": f"/{name}", **_IMAGE} for name in _CAMERAS},
    },
    "robot.actions.arm": {
        "topic": "/arm",
        "type": "std_msgs/msg/Float64MultiArray",
        "joints": _JOINTS,
        "control": "position",
        "state": "joints",
        "low": -3,
        "high": 3,
        "max_change": 0.1,
    },
}
# Decodes the stored streams and encodes them as the export does, without any conversion.
_TRANSCODE_SCRIPT = f"""
import sys, av
from fractions import Fraction
for path in sys.argv[1:]:
    with av.open(path, format="h264") as source, av.open(path + ".mp4", "w") as output:
        frame_format = dict(height={_HEIGHT}, width={_WIDTH}, pix_fmt="yuv420p")
        stream = output.add_stream("libx264", {_RATE}, {VIDEO_OPTIONS}, **frame_format)
        for index, frame in enumerate(source.decode(video=0)):
            frame.pts, frame.time_base, frame.pict_type = index, Fraction(1, {_RATE}), 0
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
"""


def main(step_count: int = 2400, repeat_count: int = 3) -> None:
    """Time complete commands, including their start-up."""
    with tempfile.TemporaryDirectory() as directory:
        run_directory = Path(directory, "run")
        record_run(run_directory, step_count)
        transcode = [sys.executable, "-c", _TRANSCODE_SCRIPT, *_extract_streams(run_directory)]
        export = [*CLI, "export", run_directory, "--to", "lerobot"]
        baseline_costs, export_costs = [], []
        for index in range(repeat_count):
            baseline_costs.append(measure_command(*transcode))
            export_costs.append(measure_command(*export, Path(directory, f"export{index}")))
    baseline_seconds = statistics.median(cost.seconds for cost in baseline_costs)
    rows = []
    for name, costs in (("PyAV alone", baseline_costs), ("`export --to lerobot`", export_costs)):
        seconds = statistics.median(cost.seconds for cost in costs)
        megabytes = statistics.median(cost.peak_megabytes for cost in costs)
        rows.append(
            [name, f"{seconds:.1f}", f"{seconds / baseline_seconds:.2f}", f"{megabytes:.0f}"]
        )
    headers = ["Command", "Wall time (s)", "Ratio", "Anonymous memory (MB)"]
    print_table(f"Export of {step_count:,} steps with two 640x480 cameras", headers, rows)


def record_run(path: Path, step_count: int) -> None:
    """Store demonstrations whose cameras pan over a textured scene, with sensor noise."""
    config = loader.apply_overrides({}, _SETTINGS)
    spec = create_config_spec(config)
    encoder = OriginalsEncoder(spec)
    streams = {name: _generate_images(seed) for seed, name in enumerate(_CAMERAS)}
    with open_dataset_writer(path, config, spec) as dataset:
        for index in range(step_count):
            positions = np.sin(index / 30 + np.arange(len(_JOINTS)))
            episode = index // _EPISODE_LENGTH
            step = create_demonstration_step(index * 10**9 // _RATE, episode, positions.tolist())
            step.index, step.task = index, config.task
            images = {name: next(stream) for name, stream in streams.items()}
            pixels = [camera.preprocess(images[camera.name]) for camera in spec.cameras]
            originals = encoder.encode_readings(images, episode)
            dataset.append(Row(positions, step, np.concatenate(pixels), originals))


def _generate_images(seed: int) -> Iterator[NDArray[np.uint8]]:
    random = np.random.default_rng(seed)
    tiles = random.integers(20, 230, (_HEIGHT // 8, _WIDTH // 8, 3), np.uint8)
    scene = tiles.repeat(8, axis=0).repeat(8, axis=1)
    while True:
        scene = np.roll(scene, 3, axis=1)
        yield scene + random.integers(0, 12, scene.shape, np.uint8)


def _extract_streams(run_directory: Path) -> list[Path]:
    """Write each camera's stored H.264 packets as a file of its own."""
    paths = [run_directory.with_name(f"{name}.h264") for name in _CAMERAS]
    originals = Run(run_directory).read_steps()["originals"]
    for name, path in zip(_CAMERAS, paths, strict=True):
        with path.open("wb") as file:
            file.writelines(split_packets(value.as_py())[name].payload for value in originals)
    return paths
