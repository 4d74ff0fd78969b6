"""Import of a LeRobot dataset with video, beside PyAV alone on the same frames.

The import decodes in one thread and encodes in another.

The baseline, in one Python thread, decodes every frame and encodes it with a run's codec settings,
into one file. It does not downscale, checksum or sync anything, and reads no Parquet.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import CLI, measure_command, print_table

_BASELINE_SCRIPT = """
import fractions, pathlib, sys, av
with open(sys.argv[2], "wb") as output:
    for path in sorted(pathlib.Path(sys.argv[1]).glob("videos/*/*/*.mp4")):
        with av.open(path) as container:
            stream = container.streams.video[0]
            encoder = av.CodecContext.create("libx264", "w")
            encoder.width, encoder.height = stream.cctx.width, stream.cctx.height
            encoder.pix_fmt = "yuv420p"
            encoder.time_base, encoder.framerate = fractions.Fraction(1, 20), 20
            encoder.gop_size, encoder.thread_count = 20, 1
            encoder.options = {"preset": "superfast", "tune": "zerolatency", "crf": "18",
                               "maxrate": "2560000", "bufsize": "2560000"}
            for index, frame in enumerate(container.decode(stream)):
                frame.pts, frame.time_base, frame.pict_type = index, encoder.time_base, 0
                for packet in encoder.encode(frame):
                    output.write(packet)
"""
_DECODE_SCRIPT = """
import pathlib, sys, av
for path in sorted(pathlib.Path(sys.argv[1]).glob("videos/*/*/*.mp4")):
    with av.open(path) as container:
        for frame in container.decode(video=0):
            frame.to_ndarray(format="rgb24")
"""
_CAMERA_KEYS = ("observation.images.front", "observation.images.wrist")
_HEIGHT, _WIDTH, _FPS, _EPISODE_FRAMES = 480, 640, 30, 300
# LeRobot's default codec and settings, and H.264, which is its cheapest to decode.
_CODECS = {
    "AV1": ("libsvtav1", {"g": "2", "crf": "30", "preset": "12"}),
    "H.264": ("libx264", {"g": "2", "crf": "23", "preset": "veryfast"}),
}
# For each number of episodes, the number of repeats.
_REPEAT_COUNTS = {1: 3, 10: 1}


def main() -> None:
    """Time complete commands, including their start-up."""
    rows = []
    for codec_name in _CODECS:
        with tempfile.TemporaryDirectory() as directory:
            video_path = Path(directory, "episode.mp4")
            write_video(video_path, codec_name)
            for episode_count, repeat_count in _REPEAT_COUNTS.items():
                dataset_path = Path(directory, f"dataset_{episode_count}")
                write_dataset(dataset_path, video_path, episode_count)
                image_count = episode_count * _EPISODE_FRAMES * len(_CAMERA_KEYS)
                cells = measure_import(dataset_path, repeat_count)
                rows.append([codec_name, f"{image_count:,}", *cells])
    headers = ["Codec", "Images", "PyAV, decoding (s)", "PyAV, transcoding (s)", "`import` (s)"]
    headers += ["Ratio to transcoding", "Anonymous memory (MB)"]
    print_table("Import with video", headers, rows)


def measure_import(dataset_path: Path, repeat_count: int) -> list[str]:
    """Return the table cells for one dataset, as medians of interleaved repeats."""
    costs = []
    for _ in range(repeat_count):
        with tempfile.TemporaryDirectory(dir=dataset_path.parent) as directory:
            commands = (
                [sys.executable, "-c", _DECODE_SCRIPT, dataset_path],
                [sys.executable, "-c", _BASELINE_SCRIPT, dataset_path, Path(directory, "h264")],
                [*CLI, "import", dataset_path, "--run", Path(directory, "run")],
            )
            costs.append([measure_command(*command) for command in commands])
    columns = zip(*costs, strict=True)
    seconds = [statistics.median(cost.seconds for cost in column) for column in columns]
    megabytes = max(repeat[-1].peak_megabytes for repeat in costs)
    ratio = seconds[2] / seconds[1]
    return [*(f"{value:.1f}" for value in seconds), f"{ratio:.2f}", f"{megabytes:.0f}"]


def write_video(path: Path, codec_name: str) -> None:
    """Write one episode of a textured scene that pans, with sensor noise."""
    random = np.random.default_rng(0)
    texture = np.zeros((_HEIGHT, 2 * _WIDTH, 3), np.int16)
    for cell_size in (4, 16, 80):
        cells = random.integers(5, 80, (_HEIGHT // cell_size, 2 * _WIDTH // cell_size, 3))
        texture += cells.repeat(cell_size, axis=0).repeat(cell_size, axis=1)
    codec, options = _CODECS[codec_name]
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, _FPS, options, width=_WIDTH, height=_HEIGHT)
        for index in range(_EPISODE_FRAMES):
            noise = random.integers(-6, 7, (_HEIGHT, _WIDTH, 3), np.int16)
            image = texture[:, 2 * index : 2 * index + _WIDTH] + noise
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image.astype(np.uint8))))
        container.mux(stream.encode())


def write_dataset(path: Path, video_path: Path, episode_count: int) -> None:
    """Write a dataset of version 2.1, in which every episode and camera has the same video."""
    random = np.random.default_rng(0)
    vector_keys = ("observation.state", "action")
    features = {key: {"dtype": "float32", "shape": [6]} for key in vector_keys}
    features |= {key: {"dtype": "video", "shape": [_HEIGHT, _WIDTH, 3]} for key in _CAMERA_KEYS}
    info = {
        "codebase_version": "v2.1",
        "fps": _FPS,
        "data_path": "data/episode_{episode_index}.parquet",
        "video_path": "videos/chunk-000/{video_key}/episode_{episode_index}.mp4",
        "features": features,
    }
    for name in ("meta", "data", *(f"videos/chunk-000/{key}" for key in _CAMERA_KEYS)):
        (path / name).mkdir(parents=True)
    (path / "meta" / "info.json").write_text(json.dumps(info))
    lines = [json.dumps({"episode_index": index}) for index in range(episode_count)]
    (path / "meta" / "episodes.jsonl").write_text("\n".join(lines))
    for index in range(episode_count):
        table = pa.table({key: random.random((_EPISODE_FRAMES, 6)).tolist() for key in vector_keys})
        pq.write_table(table, path / "data" / f"episode_{index}.parquet")
        for key in _CAMERA_KEYS:
            (path / "videos" / "chunk-000" / key / f"episode_{index}.mp4").hardlink_to(video_path)
