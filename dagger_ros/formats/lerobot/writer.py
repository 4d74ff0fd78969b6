"""Writes LeRobotDataset v3.0, without LeRobot."""

import json
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dagger_ros.core.lerobot_keys import STATE_KEY, get_image_key
from dagger_ros.data import columns
from dagger_ros.formats.blocks import find_episode_spans
from dagger_ros.formats.lerobot import names
from dagger_ros.formats.lerobot.camera_writers import (
    CameraWriter,
    DepthWriter,
    VideoWriter,
    to_image_column,
)
from dagger_ros.formats.lerobot.run_frames import RunFrames, extract_base_features, extract_features
from dagger_ros.formats.lerobot.statistics import ColumnStatistics
from dagger_ros.formats.lerobot.timeline import Timeline

# The run's spec, which LeRobot ignores.
SPEC_FILE = "meta/dagger_ros_spec.json"
_FILE_TEMPLATE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA_TEMPLATE = f"data/{_FILE_TEMPLATE}.parquet"
_VIDEO_TEMPLATE = f"videos/{{video_key}}/{_FILE_TEMPLATE}.mp4"
_FILES_PER_CHUNK = 1000
# A new file begins with the next episode after this many seconds. LeRobot adds times as float32,
# whose rounding error exceeds its timestamp tolerance beyond about 900 s.
_FILE_SECONDS = 600
# Image statistics use one frame in this many, and each episode's first.
_SAMPLED_FRAME_INTERVAL = 10
# The statistics of all features but the images are accumulated as one matrix, under this key.
_VECTORS_KEY = ""
# LeRobot reads tasks.parquet with pandas, and expects the task text as the index.
_TASKS_PANDAS_METADATA = {
    "index_columns": ["task"],
    "columns": [
        {
            "name": "task",
            "field_name": "task",
            "pandas_type": "unicode",
            "numpy_type": "object",
            "metadata": None,
        }
    ],
}


class DatasetInfo(NamedTuple):
    """The metadata of an export.

    Attributes:
        task: The task of every episode. If it is empty, each episode keeps its own.
        default_task: The task of an episode that has none.
    """

    fps: int
    robot_type: str
    task: str
    default_task: str


def write_dataset(
    path: Path, frames: RunFrames, timeline: Timeline, info: DatasetInfo
) -> list[str]:
    """Write the frames of `timeline`, and return notes for the user."""
    with closing(_DatasetWriter(path, frames, timeline, info)) as writer:
        for block in frames.iterate_blocks(timeline):
            writer.add_block(block)
        writer.finish()
    return [
        f"{camera_writer.resized_count} images of {key} were recorded at another size, and resized."
        for key, camera_writer in writer.camera_writers.items()
        if camera_writer.resized_count
    ]


class _DatasetWriter:
    """Streams blocks of frames, with episodes numbered from 0, to Parquet and MP4 files."""

    def __init__(
        self, path: Path, frames: RunFrames, timeline: Timeline, info: DatasetInfo
    ) -> None:
        self._path = path
        self._spec = frames.spec
        self._has_base_actions = frames.has_base_actions
        self._info = info
        self._fps = info.fps
        start_indices = timeline.indices[np.diff(timeline.episodes, prepend=-1) != 0].tolist()
        self._video_writers = {
            get_image_key(camera): VideoWriter(frames.sensors, camera, start_indices, info.fps)
            for camera in self._spec.all_cameras
            if not camera.depth
        }
        self._depth_writers = {
            get_image_key(camera): DepthWriter(frames.sensors, camera, start_indices)
            for camera in self._spec.all_cameras
            if camera.depth
        }
        self.camera_writers: dict[str, CameraWriter] = {
            **self._video_writers,
            **self._depth_writers,
        }
        self._open_files = ExitStack()
        self._episodes: list[dict[str, Any]] = []
        self._task_indices: dict[str, int] = {}
        self._pending_tables: list[pa.Table] = []
        self._parquet_writer: Any = None
        self._file_number = -1
        self._file_start_frame = 0
        self._frame_count = 0
        self._vector_features: dict[str, dict[str, Any]] = {}
        self._dataset_statistics: dict[str, ColumnStatistics] = defaultdict(ColumnStatistics)
        self._episode_statistics: dict[str, ColumnStatistics] = defaultdict(ColumnStatistics)

    def add_block(self, block: pa.Table) -> None:
        episodes = columns.to_array(block["episode"])
        features = extract_features(block, self._spec)
        if self._has_base_actions:
            features |= extract_base_features(block, features["action"])
        if self._spec.all_parts:
            features = {STATE_KEY: columns.to_matrix(block, "observation")} | features
        step_indices = columns.to_array(block["index"])
        for start, end in find_episode_spans(episodes):
            if episodes[start] == len(self._episodes):
                recorded_task = block["task"][start].as_py()
                self._begin_episode(self._info.task or recorded_task or self._info.default_task)
            span_features = {name: values[start:end] for name, values in features.items()}
            self._add_frames(span_features, step_indices[start:end])
        self._flush_tables()

    def finish(self) -> None:
        """Close the data and video files, and write the metadata."""
        self._end_episode()
        self.close()
        meta_directory = self._path / "meta"
        episodes_path = meta_directory / "episodes" / "chunk-000" / "file-000.parquet"
        episodes_path.parent.mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist(self._episodes), episodes_path)
        tasks = {"task_index": list(self._task_indices.values()), "task": list(self._task_indices)}
        metadata = {"pandas": json.dumps(_TASKS_PANDAS_METADATA)}
        pq.write_table(pa.table(tasks, metadata=metadata), meta_directory / "tasks.parquet")
        statistics = self._summarize_statistics(self._dataset_statistics, self._frame_count)
        (meta_directory / "stats.json").write_text(json.dumps(statistics, indent=1))
        image_features = {
            key: writer.describe_feature() for key, writer in self.camera_writers.items()
        }
        info = {
            "codebase_version": "v3.0",
            "robot_type": self._info.robot_type,
            "total_episodes": len(self._episodes),
            "total_frames": self._frame_count,
            "total_tasks": len(self._task_indices),
            "chunks_size": _FILES_PER_CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "fps": self._fps,
            "splits": {"train": f"0:{len(self._episodes)}"},
            "data_path": _DATA_TEMPLATE,
            "video_path": _VIDEO_TEMPLATE if self._video_writers else None,
            "features": self._vector_features | image_features,
        }
        (meta_directory / "info.json").write_text(json.dumps(info, indent=1))
        (self._path / SPEC_FILE).write_text(self._spec.model_dump_json(indent=1), "utf-8")

    def close(self) -> None:
        self._open_files.close()

    def _add_frames(
        self, features: dict[str, NDArray[Any]], step_indices: NDArray[np.int64]
    ) -> None:
        """Append frames of the current episode."""
        episode = self._episodes[-1]
        indices = self._frame_count + np.arange(len(step_indices))
        frame_indices = indices - episode["dataset_from_index"]
        features |= {
            "timestamp": (frame_indices / self._fps).astype(np.float32),
            "frame_index": frame_indices,
            "episode_index": np.full_like(indices, episode["episode_index"]),
            "index": indices,
            "task_index": np.full_like(indices, self._task_indices[episode["tasks"][0]]),
        }
        self._vector_features = self._vector_features or self._describe_features(features)
        self._add_statistics(_VECTORS_KEY, np.column_stack(list(features.values())))
        table = {name: _to_column(values) for name, values in features.items()}
        table |= self._add_images(step_indices.tolist(), frame_indices.tolist())
        self._pending_tables.append(pa.table(table))
        self._frame_count += len(indices)

    def _add_images(self, step_indices: list[int], frame_indices: list[int]) -> dict[str, pa.Array]:
        """Append to the videos, and return the columns of the depth images."""
        if not self.camera_writers:
            return {}
        depth_files = defaultdict(list)
        for step_index, frame_index in zip(step_indices, frame_indices, strict=True):
            for video_writer in self._video_writers.values():
                video_writer.add_frame(step_index)
            for key, depth_writer in self._depth_writers.items():
                depth_files[key].append(depth_writer.encode_image(step_index))
            if frame_index % _SAMPLED_FRAME_INTERVAL == 0:
                for key, writer in self.camera_writers.items():
                    self._add_statistics(key, writer.sample_pixels(step_index))
        return {key: to_image_column(files) for key, files in depth_files.items()}

    def _add_statistics(self, key: str, rows: NDArray[Any]) -> None:
        self._episode_statistics[key].add_rows(rows)
        self._dataset_statistics[key].add_rows(rows)

    def _summarize_statistics(
        self, statistics: dict[str, ColumnStatistics], frame_count: int
    ) -> dict[str, dict[str, Any]]:
        """Return each feature's statistics in the layout of LeRobot's stats.json."""
        summaries = {}
        vector_summary = statistics[_VECTORS_KEY].summarize()
        end = 0
        for key, feature in self._vector_features.items():
            start, end = end, end + feature["shape"][0]
            summaries[key] = {name: row[start:end].tolist() for name, row in vector_summary.items()}
        for key in self.camera_writers:
            summary = statistics[key].summarize()
            summaries[key] = {name: row.reshape(-1, 1, 1).tolist() for name, row in summary.items()}
        return {key: summary | {"count": [frame_count]} for key, summary in summaries.items()}

    def _describe_features(self, features: dict[str, NDArray[Any]]) -> dict[str, dict[str, Any]]:
        value_names = {
            STATE_KEY: names.list_state_names(self._spec, self._spec.all_parts),
            "action": names.list_action_names(self._spec),
            "base_action": names.list_action_names(self._spec),
        }
        return {
            key: {
                "dtype": values.dtype.name,
                "shape": [values[0].size],
                "names": value_names.get(key),
            }
            for key, values in features.items()
        }

    def _begin_episode(self, task: str) -> None:
        self._end_episode()
        is_file_full = self._frame_count - self._file_start_frame > _FILE_SECONDS * self._fps
        if self._file_number < 0 or is_file_full:
            self._begin_file()
        episode: dict[str, Any] = {"episode_index": len(self._episodes), "tasks": [task]}
        self._task_indices.setdefault(task, len(self._task_indices))
        file_indices = self._get_file_indices()
        for prefix in ("data", *(f"videos/{key}" for key in self._video_writers)):
            episode |= {f"{prefix}/{name}": index for name, index in file_indices.items()}
        episode |= {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0}
        episode["dataset_from_index"] = self._frame_count
        self._episodes.append(episode)

    def _end_episode(self) -> None:
        if not self._episodes:
            return
        episode = self._episodes[-1]
        start_frame = episode["dataset_from_index"]
        episode["dataset_to_index"] = self._frame_count
        episode["length"] = self._frame_count - start_frame
        for key in self._video_writers:
            for bound, frame in (("from", start_frame), ("to", self._frame_count)):
                timestamp = (frame - self._file_start_frame) / self._fps
                episode[f"videos/{key}/{bound}_timestamp"] = timestamp
        summaries = self._summarize_statistics(self._episode_statistics, episode["length"])
        for feature, statistics in summaries.items():
            episode |= {f"stats/{feature}/{name}": value for name, value in statistics.items()}
        self._episode_statistics.clear()

    def _begin_file(self) -> None:
        self._flush_tables()
        self.close()
        self._file_number += 1
        self._file_start_frame = self._frame_count
        self._parquet_writer = None
        for key, video_writer in self._video_writers.items():
            video_writer.open_file(self._prepare_path(_VIDEO_TEMPLATE, video_key=key))
            self._open_files.callback(video_writer.close_file)

    def _flush_tables(self) -> None:
        if not self._pending_tables:
            return
        table = pa.concat_tables(self._pending_tables)
        self._pending_tables = []
        if self._parquet_writer is None:
            parquet_writer = pq.ParquetWriter(self._prepare_path(_DATA_TEMPLATE), table.schema)
            self._parquet_writer = self._open_files.enter_context(parquet_writer)
        self._parquet_writer.write_table(table)

    def _get_file_indices(self) -> dict[str, int]:
        chunk_index, file_index = divmod(self._file_number, _FILES_PER_CHUNK)
        return {"chunk_index": chunk_index, "file_index": file_index}

    def _prepare_path(self, template: str, video_key: str = "") -> Path:
        """Return the path of the current file of `template`, and create its directory."""
        path = self._path / template.format(**self._get_file_indices(), video_key=video_key)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _to_column(values: NDArray[Any]) -> pa.Array:
    """Return `values` as a column. LeRobot stores a feature of size 1 as a scalar."""
    if values.size > len(values):
        return columns.to_vector_column(values)
    return pa.array(values.ravel())
