"""Reads the `meta` directory of a LeRobot dataset of version 2.0, 2.1 or 3.0."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from pydantic import BaseModel, Field, ValidationError

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.formats.datasets import (
    DatasetLayout,
    ImageFeature,
    VectorFeature,
    report_damage,
    resolve_file,
)
from dagger_ros.formats.lerobot.writer import SPEC_FILE

INFO_FILE = "meta/info.json"
FORMAT_NAME = "part of a LeRobot dataset"
ANNOTATION_KEYS = (
    "timestamp",
    "task_index",
    "intervention",
    "labelled",
    "relabelled",
    "repeated",
    "chance",
    "next.reward",
    "next.success",
    "next.done",
)
_INDEX_KEYS = ("index", "frame_index", "episode_index")
_VERSIONS = ("v2.0", "v2.1", "v3.0")
_NUMERIC_DTYPE = re.compile(r"bool|u?int\d*|float\d*|double")
_OBSERVATION_KEY = re.compile(r"(observations?|states?)([._/].+)?")
_KEY_PREFIX = re.compile(r"^observations?[./](images[./])?")
_TEMPLATE_FIELD = re.compile(r"\{(\w+)(?::0(\d)d)?\}")


class Feature(BaseModel):
    """One entry of `features` in info.json. Version 2.0 has `video_info` in place of `info`."""

    dtype: str
    shape: list[int] = [1]
    names: Any = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None

    @property
    def properties(self) -> dict[str, Any]:
        """The entries of `info` and `video_info`, without the prefix `video.`."""
        entries = (self.video_info or {}) | (self.info or {})
        return {key.removeprefix("video."): value for key, value in entries.items()}

    @property
    def is_depth(self) -> bool:
        """Whether its images are depth maps."""
        return bool(self.properties.get("is_depth_map"))


class DatasetInfo(BaseModel):
    """The fields of info.json that an import needs."""

    codebase_version: str
    fps: float = Field(gt=0, le=10_000)
    chunks_size: int = Field(1000, gt=0)
    data_path: str
    video_path: str | None = None
    features: dict[str, Feature]

    @property
    def has_episode_files(self) -> bool:
        """Whether each episode has its own data and video files, as before version 3.0."""
        return self.codebase_version.startswith("v2.")


def read_info(directory: Path) -> DatasetInfo:
    """Return the content of info.json."""
    path = resolve_file(directory, INFO_FILE)
    with report_damage(path, FORMAT_NAME):
        values = json.loads(path.read_bytes())
        version = values["codebase_version"]
    if version not in _VERSIONS:
        raise DaggerError(
            f"{path} has codebase_version {version!r:.40}; expected {', '.join(_VERSIONS)}"
        )
    try:
        return DatasetInfo.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        location = ".".join(map(str, problem["loc"]))
        raise DaggerError(f"{path} is damaged: {location}: {problem['msg']}") from None


def create_layout(directory: Path, info: DatasetInfo) -> DatasetLayout:
    """Classify the features as observations, actions, images and others."""
    vectors = [
        _create_vector_feature(key, feature)
        for key, feature in info.features.items()
        if _NUMERIC_DTYPE.fullmatch(feature.dtype) and key not in (*ANNOTATION_KEYS, *_INDEX_KEYS)
    ]
    images = [
        ImageFeature(key, _KEY_PREFIX.sub("", key), feature.is_depth)
        for key, feature in info.features.items()
        if feature.dtype in ("video", "image")
    ]
    observations = [vector for vector in vectors if _OBSERVATION_KEY.fullmatch(vector.key)]
    observations.sort(key=lambda vector: vector.name != "state")
    actions = [vector for vector in vectors if vector.key in ("action", "actions")]
    if not actions:
        actions = [vector for vector in vectors if vector.key.startswith(("action.", "actions."))]
    stored_spec = None
    if (directory / SPEC_FILE).exists():
        with report_damage(directory / SPEC_FILE, "a spec"):
            values = json.loads(resolve_file(directory, SPEC_FILE).read_bytes())
            stored_spec = Spec.model_validate(values)
    return DatasetLayout(
        observations=observations,
        actions=actions,
        images=images,
        other_vectors=[vector for vector in vectors if vector not in (*observations, *actions)],
        rate=info.fps,
        stored_spec=stored_spec,
        is_format_1_export=not stored_spec and {"labelled", "chance"} <= info.features.keys(),
    )


def read_episode_entries(directory: Path, info: DatasetInfo) -> dict[int, dict[str, Any]]:
    """Return the metadata of each episode, without its statistics, by episode index."""
    if info.has_episode_files:
        entries = _read_json_lines(directory, "meta/episodes.jsonl", "episode_index")
    else:
        entries = _read_episode_tables(directory)
    if not entries:
        raise DaggerError(f"{directory} lists no episodes in its `meta` directory")
    return entries


def _read_episode_tables(directory: Path) -> dict[int, dict[str, Any]]:
    entries: dict[int, dict[str, Any]] = {}
    template = "meta/episodes/chunk-{chunk_index}/file-{file_index}.parquet"
    for relative_path in find_files(directory, template):
        path = resolve_file(directory, relative_path)
        with report_damage(path, FORMAT_NAME), pq.ParquetFile(path) as file:
            names = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
            entries |= {entry["episode_index"]: entry for entry in file.read(names).to_pylist()}
    return entries


def read_tasks(directory: Path, info: DatasetInfo) -> dict[int, str]:
    """Return the text of each task index. It is empty if the dataset has no file of tasks."""
    relative_path = "meta/tasks.jsonl" if info.has_episode_files else "meta/tasks.parquet"
    if not (directory / relative_path).exists():
        return {}
    with report_damage(directory / relative_path, FORMAT_NAME):
        if info.has_episode_files:
            entries = _read_json_lines(directory, relative_path, "task_index")
            return {index: str(entry["task"]) for index, entry in entries.items()}
        with pq.ParquetFile(resolve_file(directory, relative_path)) as file:
            columns = file.read().to_pydict()
        # The text is the index of a pandas frame, which older versions leave unnamed.
        texts = columns.get("task") or columns.get("__index_level_0__", [])
        return dict(zip(columns["task_index"], map(str, texts), strict=False))


def format_path(template: str, **fields: int | str) -> str:
    """Fill a path template. Unlike `str.format`, it evaluates no attributes and bounds padding."""
    return _TEMPLATE_FIELD.sub(
        lambda match: str(fields[match[1]]).zfill(int(match[2] or 0)), template
    )


def find_files(directory: Path, template: str) -> list[Path]:
    """Return the relative paths that match a template whose fields are indices, in their order."""
    if Path(template).is_absolute() or ".." in Path(template).parts:
        raise DaggerError(f"{directory} names a file outside the dataset: {template}")
    literals = _TEMPLATE_FIELD.split(str(Path(template)))[::3]
    pattern = re.compile(r"(\d+)".join(map(re.escape, literals)))
    indices = {}
    for path in directory.glob("*".join(literals)):
        relative_path = path.relative_to(directory)
        if match := pattern.fullmatch(str(relative_path)):
            indices[relative_path] = list(map(int, match.groups()))
    return sorted(indices, key=indices.__getitem__)


def _read_json_lines(directory: Path, relative_path: str, key: str) -> dict[int, dict[str, Any]]:
    """Return each line's object under the value of its field `key`."""
    path = resolve_file(directory, relative_path)
    entries = {}
    for line_number, line in enumerate(path.read_bytes().splitlines(), 1):
        if line.strip():
            with report_damage(Path(f"{path}:{line_number}"), FORMAT_NAME):
                entry = json.loads(line)
                entries[int(entry[key])] = entry
    return entries


def _create_vector_feature(key: str, feature: Feature) -> VectorFeature:
    size = math.prod(feature.shape)
    names = tuple(_flatten_names(feature.names))
    # Some datasets name the axes, as in ["state"], and not the values.
    value_names = names if len(set(names)) == len(names) == size else ()
    return VectorFeature(key, _KEY_PREFIX.sub("", key), size, value_names)


def _flatten_names(names: Any) -> Iterator[str]:
    """Yield the names in a list, in a dict of lists, or in a dict from name to index."""
    if isinstance(names, dict) and all(isinstance(value, int) for value in names.values()):
        yield from sorted(names, key=names.__getitem__)
    elif isinstance(names, dict):
        yield from _flatten_names(list(names.values()))
    elif isinstance(names, list):
        for item in names:
            yield from _flatten_names(item)
    elif names is not None:
        yield str(names)
