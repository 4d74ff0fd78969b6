"""The cost of a training round as stored camera frames grow, and of deriving another view."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from itertools import batched
from pathlib import Path

import av
import gymnasium
import numpy as np

from benchmarks import camera_scene
from benchmarks.common import CLI, measure_command, print_records
from benchmarks.null_env import ACTION_SIZE, NullEnv
from dagger_ros.config import loader
from dagger_ros.config.schema import Config
from dagger_ros.core.camera import Pixels
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import Row
from dagger_ros.data import dataset, layout
from dagger_ros.data.originals.encoder import OriginalsEncoder
from dagger_ros.data.originals.packets import split_packets
from dagger_ros.data.run import Run, initialize_run, lock_for_writing
from dagger_ros.data.step_sequencer import StepSequencer
from dagger_ros.formats.source import create_demonstration_step
from dagger_ros.sim.simulation import GymnasiumRobot

STEP_COUNTS = (2_000, 20_000)
_CAMERA_NAMES = ("front", "wrist")
_IMAGE_SIZE, _OTHER_IMAGE_SIZE = 64, 32
# For each way of storing images: the recorded `image_size`, and whether originals are kept.
_STORAGE_KINDS = {
    "Pre-shrunk": (_IMAGE_SIZE, False),
    "640x480": (_IMAGE_SIZE, True),
    "640x480, refitted": (_OTHER_IMAGE_SIZE, True),
}
_ROUND_STEP_COUNT = 200
_ROUND_COUNT = 5
_BATCH_STEP_COUNT = 5  # The steps between two disk syncs, at 20 Hz.


class CameraSpecEnv(NullEnv):
    """Supplies the spec of a robot with two cameras. It is never stepped."""

    observation_space = gymnasium.spaces.Dict(
        {
            name: gymnasium.spaces.Box(
                0, 255, (camera_scene.HEIGHT, camera_scene.WIDTH, 3), np.uint8
            )
            for name in _CAMERA_NAMES
        }
    )


def compute_expert_action(observation: dict[str, Pixels]) -> list[float]:
    """Return a learnable function of the first camera's image."""
    bands = np.array_split(observation[_CAMERA_NAMES[0]], ACTION_SIZE)
    return [float(band.mean() / 255) for band in bands]


def main() -> None:
    """Store the frames as one round, and then train on a few rounds of the usual size."""
    records = [_measure_trainer(kind, count) for count in STEP_COUNTS for kind in _STORAGE_KINDS]
    print_records("Trainer cost", records)
    print_records("Deriving a view", [_measure_derivation(STEP_COUNTS[0])])


def _measure_trainer(kind: str, step_count: int) -> dict[str, object]:
    config = _create_config(step_count)
    with tempfile.TemporaryDirectory() as directory:
        run_directory = Path(directory)
        _append_rounds(run_directory, config, kind, [step_count])
        first_cost = measure_command(*CLI, "fit", run_directory)
        _append_rounds(run_directory, config, kind, [_ROUND_STEP_COUNT] * _ROUND_COUNT)
        cost = measure_command(*CLI, "fit", run_directory, f"round_labels={_ROUND_STEP_COUNT}")
        rounds = Run(run_directory).read_rounds()[1:]
        dataset_files = (run_directory / layout.DATASET).iterdir()
        dataset_bytes = sum(path.stat().st_size for path in dataset_files)
    seconds = statistics.median(metrics.train_seconds + metrics.judge_seconds for metrics in rounds)
    return {
        "Images": kind,
        "Stored steps": f"{step_count:,}",
        "Dataset (MB)": f"{dataset_bytes / 1e6:,.0f}",
        "One round (s)": f"{seconds:.2f}",
        "Anonymous memory (MB)": f"{max(first_cost.peak_megabytes, cost.peak_megabytes):,.0f}",
    }


def _measure_derivation(step_count: int) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as directory:
        _append_rounds(
            Path(directory), _create_config(step_count), "640x480, refitted", [step_count]
        )
        run = Run(directory)
        originals = run.read_steps()["originals"].to_pylist()
        seconds = {
            "PyAV alone, to YUV": _time_decoding(originals, to_rgb=False),
            "PyAV alone, to RGB": _time_decoding(originals, to_rgb=True),
        }
        for name in ("Derivation", "From the cache"):
            start_time = time.process_time()
            run.read_view_steps()
            seconds[name] = time.process_time() - start_time
    image_count = step_count * len(_CAMERA_NAMES)
    return {
        f"{name} (CPU ms per image)": f"{1000 * total / image_count:.2f}"
        for name, total in seconds.items()
    }


def _time_decoding(originals: list[bytes], *, to_rgb: bool) -> float:
    """Return the CPU seconds in which PyAV decodes every image on one thread."""
    seconds = 0.0
    for name in _CAMERA_NAMES:
        payloads = [bytes(split_packets(memoryview(row))[name].payload) for row in originals]
        decoder = av.CodecContext.create("h264", "r")
        decoder.thread_count = 1
        reformatter = av.video.reformatter.VideoReformatter()
        start_time = time.process_time()
        for payload in payloads:
            (frame,) = decoder.decode(av.Packet(payload))
            if to_rgb:
                reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()
        seconds += time.process_time() - start_time
    return seconds


def _create_config(step_count: int) -> Config:
    code = {
        "env": "benchmarks.frames:CameraSpecEnv",
        "expert": "benchmarks.frames:compute_expert_action",
    }
    settings = {"labels": 10**6, "round_labels": step_count, "trials": 2, "image_size": _IMAGE_SIZE}
    return loader.apply_overrides(code, settings)


def _append_rounds(run_directory: Path, config: Config, kind: str, step_counts: list[int]) -> None:
    spec = GymnasiumRobot(config).spec
    image_size, has_originals = _STORAGE_KINDS[kind]
    recorded_spec = spec.resize_images(image_size)
    with lock_for_writing(run_directory, config, spec) as progress:
        initialize_run(run_directory, config, spec)
        episode = _encode_episode(recorded_spec)
        if not has_originals:
            episode = [(label, pixels, b"") for label, pixels, _ in episode]
        rows = _generate_rows(StepSequencer(progress), episode, step_counts)
        batches = batched(rows, _BATCH_STEP_COUNT, strict=False)
        dataset.append_atomically(run_directory / layout.DATASET, recorded_spec, batches)


@cache
def _encode_episode(spec: Spec) -> list[tuple[list[float], Pixels, bytes]]:
    """Return the label, pixels and originals of each step of the episode that a run repeats."""
    encoder = OriginalsEncoder(spec)
    episode = []
    for images in zip(*map(camera_scene.create_frames, range(len(_CAMERA_NAMES))), strict=True):
        observation = dict(zip(_CAMERA_NAMES, images, strict=True))
        originals = encoder.encode_readings(observation, 0)
        episode.append(
            (compute_expert_action(observation), spec.extract_pixels(observation), originals)
        )
    return episode


def _generate_rows(
    sequencer: StepSequencer,
    episode: list[tuple[list[float], Pixels, bytes]],
    step_counts: list[int],
) -> Iterator[Row]:
    """Yield one round of labelled steps for each of `step_counts`."""
    for step_count in step_counts:
        for round_step_index in range(step_count):
            index = sequencer.step_count
            episode_index, episode_step_index = divmod(index, len(episode))
            label, pixels, originals = episode[episode_step_index]
            step = create_demonstration_step(index, episode_index, label)
            step.robot = ""
            step.asked = True
            sequencer.renumber_step(step)
            if round_step_index == step_count - 1:
                sequencer.close_round(step)
            yield Row(np.empty(0), step, pixels, originals)
