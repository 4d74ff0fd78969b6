"""Reads the episodes of a LeRobot dataset of version 2.0, 2.1 or 3.0, without LeRobot."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dagger_ros.core.errors import DaggerError
from dagger_ros.formats.blocks import find_episode_spans
from dagger_ros.formats.datasets import (
    DatasetImage,
    Episode,
    decode_image,
    report_damage,
    resolve_file,
)
from dagger_ros.formats.lerobot import metadata, video
from dagger_ros.formats.lerobot.metadata import FORMAT_NAME

_BATCH_FRAMES = 8192
_IMAGE_BATCH_FRAMES = 8
_READ_BUFFER_BYTES = 1 << 20
_MAX_NAMED_EPISODES = 5
# A video's duration, from which LeRobot's converter takes a span, may round up by one frame.
_SPAN_TOLERANCE_FRAMES = 1


class LeRobotReader:
    """Implements `DatasetReader`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.skipped: Counter[str] = Counter()
        self.notes: list[str] = []
        self._info = metadata.read_info(path)
        self._entries = metadata.read_episode_entries(path, self._info)
        self._tasks = metadata.read_tasks(path, self._info)
        layout = metadata.create_layout(path, self._info)
        self._absent_keys = [image.key for image in layout.images if self._is_absent(image.key)]
        images = [image for image in layout.images if image.key not in self._absent_keys]
        self.layout = layout._replace(images=images)
        self._problems: dict[str, list[str]] = {}

    def read_episodes(self, keys: Sequence[str]) -> Iterator[Episode]:
        """Yield each episode with the features `keys`."""
        self.skipped.clear()
        self._problems = {}
        features = self._info.features
        video_keys = [key for key in keys if features[key].dtype == "video"]
        vector_keys = [key for key in keys if features[key].dtype not in ("video", "image")]
        unread_entries = dict(self._entries)
        for path, episode_index in self._list_data_files():
            with report_damage(path, FORMAT_NAME):
                image_columns = {key: _ImageColumn(path, key) for key in keys}
                start_row = 0
                for index, table in self._read_tables(path, vector_keys, episode_index):
                    entry = self._take_entry(unread_entries, index, len(table))
                    if entry and (spans := self._find_spans(entry, table, video_keys)) is not None:
                        read_images = partial(self._read_images, spans, image_columns, start_row)
                        yield self._create_episode(entry, table, vector_keys, read_images)
                    start_row += len(table)
        if unread_entries:
            self._problems["are in the metadata, but have no frames"] = list(
                map(str, unread_entries)
            )
        self.notes = [f"{key} has no video files, and was left out." for key in self._absent_keys]
        self.notes += [_format_problem(*item) for item in self._problems.items()]

    def _is_absent(self, key: str) -> bool:
        if self._info.features[key].dtype != "video":
            return False
        template = (self._info.video_path or "").replace("{video_key}", key)
        return not template or not metadata.find_files(self.path, template)

    def _list_data_files(self) -> Iterator[tuple[Path, int | None]]:
        """Yield each data file, with its episode's index if it holds one episode."""
        if not self._info.has_episode_files:
            # As LeRobot does, ignore the metadata's file indices, which can be wrong.
            for relative_path in metadata.find_files(self.path, self._info.data_path):
                yield resolve_file(self.path, relative_path), None
            return
        for index in sorted(self._entries):
            with report_damage(self.path / metadata.INFO_FILE, FORMAT_NAME):
                name = self._format_episode_path(self._info.data_path, index)
            if (self.path / name).exists() or ".." in Path(name).parts:
                yield resolve_file(self.path, name), index

    def _format_episode_path(self, template: str, index: int, video_key: str = "") -> str:
        chunk_index = index // self._info.chunks_size
        return metadata.format_path(
            template, episode_chunk=chunk_index, episode_index=index, video_key=video_key
        )

    def _read_tables(
        self, path: Path, vector_keys: list[str], episode_index: int | None
    ) -> Iterator[tuple[int, pa.Table]]:
        """Yield the index and the numeric columns of each episode in a data file."""
        with _open_parquet(path) as file:
            stored_keys = file.schema_arrow.names
            for key in vector_keys:
                if key not in stored_keys:
                    raise DaggerError(f"{path} lacks the column {key}, which info.json lists")
            keys = vector_keys + [key for key in metadata.ANNOTATION_KEYS if key in stored_keys]
            if episode_index is not None:
                yield episode_index, file.read(keys, use_threads=False)
                return
            batches = file.iter_batches(
                _BATCH_FRAMES, columns=[*keys, "episode_index"], use_threads=False
            )
            slices = (
                batch.slice(start, end - start)
                for batch in batches
                for start, end in find_episode_spans(_to_matrix(batch, "episode_index")[:, 0])
            )
            for index, group in groupby(slices, key=_get_episode_index):
                yield index, pa.Table.from_batches(group)

    def _take_entry(
        self, unread_entries: dict[int, dict[str, Any]], index: int, frame_count: int
    ) -> dict[str, Any] | None:
        """Remove and return an episode's metadata, or return None to skip the episode."""
        if index not in self._entries:
            self.skipped["the episode is not in the metadata"] += frame_count
            return None
        if index not in unread_entries:
            raise DaggerError(
                f"{self.path} is damaged: the frames of episode {index} are not contiguous"
            )
        return unread_entries.pop(index) if frame_count else None

    def _find_spans(
        self, entry: dict[str, Any], table: pa.Table, video_keys: list[str]
    ) -> dict[str, tuple[Path, NDArray[np.float64]]] | None:
        """Return each video's file and the time of each frame in it, or None if one is short."""
        fps = self._info.fps
        spans = {}
        for key in video_keys:
            path, start_time, duration = self._locate_video(entry, key)
            span_frames = round(duration * fps)
            times = self._read_video_times(table)
            if span_frames == len(table):
                times = np.arange(len(table)) / fps
            spare_frames = span_frames - round(times[-1] * fps) - 1
            detail = (
                f"{entry['episode_index']} ({key} spans {span_frames} frames for {len(table)} rows)"
            )
            if spare_frames < 0:
                self._problems.setdefault("have too short a video", []).append(detail)
                self.skipped["the episode's video is too short"] += len(table)
                return None
            if spare_frames > _SPAN_TOLERANCE_FRAMES:
                problem = "have too long a video, whose frames were selected by timestamp"
                self._problems.setdefault(problem, []).append(detail)
            spans[key] = path, start_time + times
        return spans

    def _locate_video(self, entry: dict[str, Any], key: str) -> tuple[Path, float, float]:
        """Return the file, the start time and the duration of an episode's video."""
        template = self._info.video_path or ""
        if self._info.has_episode_files:
            name = self._format_episode_path(template, int(entry["episode_index"]), key)
            path = resolve_file(self.path, name)
            return path, *video.read_time_span(path)
        with report_damage(self.path / "meta" / "episodes", FORMAT_NAME):
            indices = {
                name: entry[f"videos/{key}/{name}"] for name in ("chunk_index", "file_index")
            }
            name = metadata.format_path(template, video_key=key, **indices)
            start_time = entry[f"videos/{key}/from_timestamp"]
            duration = entry[f"videos/{key}/to_timestamp"] - start_time
        return resolve_file(self.path, name), start_time, duration

    def _read_video_times(self, table: pa.Table) -> NDArray[np.float64]:
        """Return the `timestamp` column if it increases, and otherwise even times."""
        if "timestamp" in table.column_names:
            times = _to_matrix(table, "timestamp")[:, 0]
            if np.isfinite(times).all() and (np.diff(times) > 0).all():
                return times
        return np.arange(len(table)) / self._info.fps

    def _create_episode(
        self, entry: dict[str, Any], table: pa.Table, vector_keys: list[str], read_images: Any
    ) -> Episode:
        columns = {
            key: _to_matrix(table, key)[:, 0]
            for key in metadata.ANNOTATION_KEYS
            if key in table.column_names
        }
        listed_tasks = entry.get("tasks") or [""]
        default_task = listed_tasks if isinstance(listed_tasks, str) else str(listed_tasks[0])
        task_indices = columns.get("task_index", np.full(len(table), -1)).tolist()
        return Episode(
            name=f"episode {entry['episode_index']}",
            vectors={key: _to_matrix(table, key) for key in vector_keys},
            read_images=read_images,
            tasks=[self._tasks.get(index, default_task) for index in task_indices],
            times=columns.get("timestamp"),
            success=self._find_outcome(columns),
            annotations=_create_annotations(columns),
        )

    def _find_outcome(self, columns: dict[str, NDArray[np.float64]]) -> bool | None:
        if "next.success" not in columns:
            return None
        is_success = columns["next.success"] > 0
        if "labelled" not in columns:
            return bool(is_success.any())
        # An export of a run. An episode without an outcome is not done.
        is_done = "next.done" in columns and columns["next.done"][-1] > 0
        return bool(is_success[-1]) if is_success[-1] or is_done else None

    def _read_images(
        self,
        spans: dict[str, tuple[Path, NDArray[np.float64]]],
        image_columns: dict[str, _ImageColumn],
        start_row: int,
        key: str,
        frame_indices: Sequence[int],
    ) -> Iterator[DatasetImage]:
        feature = self._info.features[key]
        if key in spans:
            path, times = spans[key]
            for frame in video.read_frames(path, times[list(frame_indices)], self._info.fps):
                yield video.convert_depth(frame, feature.properties) if feature.is_depth else frame
            return
        column = image_columns[key]
        with report_damage(column.path, FORMAT_NAME):
            for index in frame_indices:
                cell = column.read_cell(start_row + index)
                data = cell["bytes"] or resolve_file(self.path, cell["path"]).read_bytes()
                image = decode_image(data, is_depth=feature.is_depth)
                yield _convert_depth_unit(image, feature) if feature.is_depth else image


class _ImageColumn:
    """Streams one column of embedded images, which can be far larger than memory."""

    def __init__(self, path: Path, key: str) -> None:
        self.path = path
        self._cells = enumerate(self._iterate_cells(key))
        self._row_index = -1

    def read_cell(self, row_index: int) -> dict[str, Any]:
        """Return a row's `bytes` and `path`. `row_index` must not decrease."""
        while self._row_index < row_index:
            self._row_index, self._cell = next(self._cells)
        cell: dict[str, Any] = self._cell.as_py()
        return cell

    def _iterate_cells(self, key: str) -> Iterator[pa.Scalar]:
        with _open_parquet(self.path) as file:
            for batch in file.iter_batches(_IMAGE_BATCH_FRAMES, columns=[key], use_threads=False):
                yield from batch[key]


def _open_parquet(path: Path) -> pq.ParquetFile:
    return pq.ParquetFile(path, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False)


def _create_annotations(columns: dict[str, NDArray[np.float64]]) -> dict[str, NDArray[Any]]:
    flags = {key: values > 0 for key, values in columns.items()}
    is_labelled = flags.get("labelled", flags.get("intervention"))
    if flags.keys() >= {"labelled", "intervention", "relabelled"}:
        is_labelled = flags["labelled"] & (flags["intervention"] | flags["relabelled"])
    annotations = {
        "reward": columns.get("next.reward"),
        "chance": columns.get("chance"),
        "intervention": flags.get("intervention"),
        "labelled": is_labelled,
        "repeated": flags.get("repeated") if "labelled" in flags else None,
    }
    return {name: values for name, values in annotations.items() if values is not None}


def _convert_depth_unit(image: NDArray[Any], feature: metadata.Feature) -> NDArray[Any]:
    """Return uint16 millimetres or float32 metres. As in LeRobot, the dtype implies the unit."""
    is_float = image.dtype.kind == "f"
    unit = feature.properties.get("depth_unit") or ("m" if is_float else "mm")
    if unit == "mm" and not is_float:
        return image.astype(np.uint16)
    return np.asarray(image / {"m": 1, "mm": 1000}[unit], np.float32)


def _format_problem(problem: str, episodes: list[str]) -> str:
    named = ", ".join(episodes[:_MAX_NAMED_EPISODES])
    suffix = ", ..." if len(episodes) > _MAX_NAMED_EPISODES else "."
    return f"{len(episodes)} episodes {problem}: {named}{suffix}"


def _get_episode_index(batch: pa.RecordBatch) -> int:
    return int(_to_matrix(batch.slice(0, 1), "episode_index")[0, 0])


def _to_matrix(table: pa.Table | pa.RecordBatch, key: str) -> NDArray[np.float64]:
    """Return a numeric column of any nesting as (rows, values)."""
    values = table[key]
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    values = getattr(values, "storage", values)
    while hasattr(values.type, "value_type"):
        lengths = values.value_lengths().to_numpy(zero_copy_only=False)
        if values.null_count or lengths.min() != lengths.max():
            raise ValueError(f"the rows of {key} have different lengths")
        values = values.flatten()
    return np.asarray(values.to_numpy(zero_copy_only=False), np.float64).reshape(len(table), -1)
