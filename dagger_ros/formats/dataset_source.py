"""Imports a LeRobot, ALOHA or robomimic dataset through the shared pipeline."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import RAW_ENCODING, Spec
from dagger_ros.core.step import Step
from dagger_ros.data.originals.encoder import OriginalsEncoder
from dagger_ros.formats import dataset_features, dataset_spec
from dagger_ros.formats.dataset_images import ImageConverter
from dagger_ros.formats.datasets import DatasetReader, Episode, VectorFeature, resolve_file
from dagger_ros.formats.options import ImportOptions
from dagger_ros.formats.pipeline import FramePipeline, Ticks
from dagger_ros.formats.source import DeferredRow, create_demonstration_step

_HDF5_SUFFIXES = (".hdf5", ".h5")
_HASHED_FRAMES = 1024


def open_reader(path: Path, options: ImportOptions) -> DatasetReader | None:
    """Return the reader for `path`, or None if it is no dataset. The readers are slow to import."""
    if (path / "meta" / "info.json").exists():
        from dagger_ros.formats.lerobot.reader import LeRobotReader

        if options.mask:
            raise DaggerError(f"--mask is for robomimic files, and {path} is a LeRobot dataset")
        return LeRobotReader(path)
    if file_paths := _find_hdf5_files(path):
        from dagger_ros.formats.hdf5.reader import Hdf5Reader

        return Hdf5Reader(path, file_paths, options.mask)
    return None


def _find_hdf5_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.suffix.lower() in _HDF5_SUFFIXES else []
    return [
        resolve_file(path, child.name)
        for child in path.iterdir()
        if child.suffix.lower() in _HDF5_SUFFIXES and not child.name.startswith(".")
    ]


class FrameSource:
    """Implements `DatasetSource` for a dataset whose frames each hold every feature."""

    def __init__(
        self, reader: DatasetReader, config: Config, options: ImportOptions, spec: Spec | None
    ) -> None:
        """`spec` is the robot's or the run's, or None if the dataset is to give it."""
        self._reader, self._config, self._options = reader, config, options
        self._actions = dataset_features.select_actions(reader, options.action_keys)
        self._observations = dataset_features.select_observations(reader, config, options)
        self.stored_spec = reader.layout.stored_spec
        if spec and reader.layout.is_format_1_export:
            self.stored_spec = spec.with_encoding(RAW_ENCODING)
        self.skipped: Counter[str] = Counter()
        self.notes: list[str] = []
        self._segment_count = 0

    def close(self) -> None:
        """Do nothing: each file is closed once it has been read."""

    def create_spec(self) -> Spec:
        """Return the spec that the dataset's own features give, before `fit_limits`."""
        spec = dataset_spec.create_dataset_spec(
            self._reader, self._observations, self._actions, self._config.image_size
        )
        used_features = (*self._observations, *self._actions)
        other_vectors = self._reader.layout.other_vectors
        if keys := [feature.key for feature in other_vectors if feature not in used_features]:
            self.notes.append(f"These features were left out: {', '.join(keys):.400}.")
        return spec.replace(rate=self._config.rate or self._get_source_rate(0))

    def fit_limits(self, spec: Spec) -> Spec:
        """Return `spec` with the range of the converted actions as its limits."""
        pipeline = self._create_pipeline(dataset_spec.remove_limits(spec))
        episodes = self._convert_episodes(pipeline, [])
        return dataset_spec.fit_limits(spec, (ticks.actions for _, ticks, _ in episodes))

    def read_rows(self, spec: Spec) -> Iterator[DeferredRow]:
        """Yield one row for each tick of the run."""
        reader, pipeline = self._reader, self._create_pipeline(spec)
        image_features = dataset_features.match_cameras(reader, spec, self._options.names)
        image_keys = [feature.key for feature in image_features.values()]
        converter, encoder = ImageConverter(spec, image_features), OriginalsEncoder(spec)
        unlabelled_count = 0
        for episode, ticks, first_stamp in self._convert_episodes(pipeline, image_keys):
            steps = self._create_steps(episode, ticks, first_stamp)
            unlabelled_count += sum(step.label is None for step in steps)
            images = converter.convert_episode(episode, ticks.frames.tolist())
            for index, (pixels, readings) in enumerate(images):
                for name, values in ticks.unobserved.items():
                    readings[name] = values[index].astype(np.float32)
                encode = partial(encoder.encode_readings, readings)
                yield DeferredRow(ticks.observations[index], steps[index], pixels, encode)
        pipeline.finish()
        self.skipped += reader.skipped + pipeline.skipped
        self.notes += [*reader.notes, *pipeline.notes]
        if not (self._options.source_rate or reader.layout.rate) and spec.rate:
            self.notes.append(
                f"The dataset states no rate. Its format's usual {spec.rate:g} Hz was assumed; "
                "--source-rate gives another."
            )
        if unlabelled_count:
            self.notes.append(
                f"A policy drove {unlabelled_count} frames, which are stored without labels."
            )

    def _create_pipeline(self, spec: Spec) -> FramePipeline[VectorFeature]:
        return FramePipeline(
            spec,
            self._config,
            self._options,
            observations=self._observations,
            actions=self._actions,
            source_rate=self._get_source_rate(spec.rate),
            has_actions=bool(self.stored_spec),
        )

    def _convert_episodes(
        self, pipeline: FramePipeline[VectorFeature], image_keys: Sequence[str]
    ) -> Iterator[tuple[Episode, Ticks, int]]:
        """Yield each episode that has steps, with its steps' values and its first stamp."""
        vector_keys = [feature.key for feature in (*self._actions, *pipeline.observation_features)]
        action_order = dataset_features.find_export_order(self._actions, self.stored_spec)
        for episode in self._reader.read_episodes(list(dict.fromkeys([*vector_keys, *image_keys]))):
            observations = episode.concatenate_vectors(pipeline.observation_features)
            commands = episode.concatenate_vectors(self._actions)[:, action_order]
            times = None if self._reader.layout.stored_spec else episode.times
            ticks = pipeline.convert_episode(observations, commands, times)
            ticks = _remove_repeated_frames(ticks, episode)
            if len(ticks.frames):
                yield episode, ticks, _hash_episode(observations, commands)

    def _get_source_rate(self, run_rate: float) -> float:
        """Return the dataset's rate, or 0. A conventional rate is never used to resample."""
        layout = self._reader.layout
        # An export has one frame for each tick, whatever `--fps` it was given.
        exported_rate = layout.stored_spec.rate if layout.stored_spec else 0.0
        if rate := self._options.source_rate or exported_rate or layout.rate:
            return rate
        return layout.conventional_rate if run_rate in (0, layout.conventional_rate) else 0.0

    def _create_steps(self, episode: Episode, ticks: Ticks, first_stamp: int) -> list[Step]:
        stamps = first_stamp + np.round(ticks.times * 1e9).astype(np.int64)
        segments = self._segment_count + ticks.segments - ticks.segments[0]
        self._segment_count = int(segments[-1]) + 1
        columns = (stamps, segments, ticks.actions, ticks.frames)
        # JSON and HDF5 allow text that is not valid in UTF-8.
        tasks = {task: task.encode(errors="replace").decode() for task in set(episode.tasks)}
        steps = []
        for stamp, segment, action, frame in zip(*map(np.ndarray.tolist, columns), strict=True):
            steps.append(create_demonstration_step(stamp, segment, action))
            steps[-1].task = tasks[episode.tasks[frame]]
        _apply_annotations(steps, episode, ticks.frames)
        if episode.success is not None:
            steps[-1].success, steps[-1].ending = episode.success, "terminated"
        return steps


def _apply_annotations(steps: Sequence[Step], episode: Episode, frames: NDArray[np.int64]) -> None:
    annotations = episode.annotations
    if "intervention" in annotations:
        for index in np.flatnonzero(~annotations["intervention"][frames]).tolist():
            steps[index].driver = "policy"
    if "labelled" in annotations:
        for index in np.flatnonzero(~annotations["labelled"][frames]).tolist():
            steps[index].label = None
    if "chance" in annotations:
        chances = np.nan_to_num(annotations["chance"][frames], nan=1).clip(0, 1)
        for step, chance in zip(steps, chances.tolist(), strict=True):
            step.chance = chance
    if "reward" in annotations:
        # A step earns the rewards of all frames until the next step, so the return is preserved.
        step_indices = np.searchsorted(frames, np.arange(episode.frame_count), "right") - 1
        frame_rewards = np.nan_to_num(annotations["reward"], posinf=0, neginf=0)
        rewards = np.bincount(step_indices.clip(0), frame_rewards, len(steps))
        for step, reward in zip(steps, rewards.tolist(), strict=True):
            step.reward = reward


def _remove_repeated_frames(ticks: Ticks, episode: Episode) -> Ticks:
    if "repeated" not in episode.annotations:
        return ticks
    keep_mask = ~episode.annotations["repeated"][ticks.frames]
    unobserved = {name: values[keep_mask] for name, values in ticks.unobserved.items()}
    return Ticks._make([*(values[keep_mask] for values in ticks[:-1]), unobserved])


def _hash_episode(observations: NDArray[np.float64], commands: NDArray[np.float64]) -> int:
    """Return an episode's first stamp. A dataset has no absolute time to detect a re-import by."""
    values = np.hstack([observations[:_HASHED_FRAMES], commands[:_HASHED_FRAMES]])
    return zlib.crc32(values.tobytes()) << 27
