"""Reads a bag, or a directory of bags, as demonstrations at the run's rate."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np

from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.readings import NO_READINGS, Reading, Readings, Scan
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import Row
from dagger_ros.data.originals.encoder import OriginalsEncoder
from dagger_ros.formats.conversion import StepConverter
from dagger_ros.formats.options import CONVERSION_OPTIONS, DATASET_OPTIONS, ImportOptions
from dagger_ros.formats.rosbag import run_bag
from dagger_ros.formats.rosbag.reader import BagReader
from dagger_ros.formats.rosbag.recordings import find_recordings
from dagger_ros.formats.rosbag.replay import BagReplay, Sample, rename_joints
from dagger_ros.formats.source import DeferredRow, SourceRow, create_demonstration_step

# The number of steps that are converted at once. Each holds its cameras' full-size images.
_BLOCK_STEPS = 256
_CAMERA_BLOCK_STEPS = 4


class _CachingEncoder:
    """Encodes the originals once for consecutive steps that have only the same scans."""

    def __init__(self, spec: Spec) -> None:
        self._encoder = OriginalsEncoder(spec)
        self._readings, self._originals = NO_READINGS, b""

    def encode_readings(self, readings: Readings, episode: int) -> bytes:
        is_repeat = readings.keys() == self._readings.keys() and all(
            _is_same_scan(reading, self._readings[name]) for name, reading in readings.items()
        )
        if not is_repeat:
            self._readings = readings
            self._originals = self._encoder.encode_readings(readings, episode)
        return self._originals


class BagSource:
    """The recordings under a path. Each begins a new episode."""

    def __init__(self, path: Path, config: Config, options: ImportOptions) -> None:
        self._config, self._options = config, options
        self.skipped: Counter[str] = Counter()
        self.notes: list[str] = []
        self._episode = 0
        self._recordings = find_recordings(path, self.notes)
        with ExitStack() as stack:
            self._bag = stack.enter_context(closing(BagReader(self._recordings[0], self.notes)))
            self.stored_spec = run_bag.read_spec(self._bag)
            if not self.stored_spec:
                options.reject_options(DATASET_OPTIONS, "a bag")
            elif len(self._recordings) > 1:
                raise DaggerError(f"{path} has several bags; import exported ones one at a time")
            else:
                options.reject_options(CONVERSION_OPTIONS, "a bag that `export` wrote")
            stack.pop_all()

    def read_rows(self, spec: Spec) -> Iterator[SourceRow]:
        """Yield the steps of a robot's recordings, or of a bag that `export` wrote."""
        if self.stored_spec:
            return run_bag.read_run_bag(self._bag, spec)
        return self._convert_recordings(spec)

    def close(self) -> None:
        """Close the bag that is being read."""
        self._bag.close()

    def _convert_recordings(self, spec: Spec) -> Iterator[SourceRow]:
        if not self._config.robot:
            raise DaggerError("a bag needs a config with a 'robot' section, to name its topics")
        converter = StepConverter(spec, self._config, self._options)
        encoder = _CachingEncoder(spec)
        block_size = _CAMERA_BLOCK_STEPS if spec.all_cameras else _BLOCK_STEPS
        robot = rename_joints(self._config.robot, self._options.names)
        for replay in self._open_replays(self._config.model_copy(update={"robot": robot}), spec):
            for samples in batched(replay.read_samples(self.skipped), block_size, strict=False):
                yield from self._convert_samples(samples, converter, encoder, replay.command_rate)
        self.notes[:] = dict.fromkeys([*self.notes, *converter.finish()])
        if not self._episode and any(sensor.joints for sensor in robot.observations.values()):
            self.notes.append("If the bag's joints have other names, pass --map JOINT=BAG_JOINT.")

    def _open_replays(self, config: Config, spec: Spec) -> Iterator[BagReplay]:
        """Yield each recording that has the bound topics, and raise if none has."""
        errors = []
        for index, files in enumerate(self._recordings):
            if index:
                self._bag.close()
                self._bag = BagReader(files, self.notes)
            try:
                replay = BagReplay(self._bag, config, self._options, spec.encoding)
            except DaggerError as error:
                errors.append(error)
                self.notes.append(f"{self._bag.path} was not imported: {error}")
                continue
            yield replay
        if len(errors) == len(self._recordings):
            raise errors[0]

    def _convert_samples(
        self,
        samples: Sequence[Sample],
        converter: StepConverter,
        encoder: _CachingEncoder,
        command_rate: float,
    ) -> Iterator[SourceRow]:
        steps = converter.convert_steps(
            np.array([sample.values for sample in samples]),
            np.array([sample.commands for sample in samples]),
            np.array([sample.positions for sample in samples]),
            command_rate,
        )
        for index, (sample, action) in enumerate(zip(samples, steps.actions.tolist(), strict=True)):
            self._episode += sample.starts_episode
            step = create_demonstration_step(sample.stamp, self._episode, action, sample.ages)
            if not sample.readings:
                yield Row(steps.observations[index], step, sample.pixels)
                continue
            readings = dict(sample.readings)
            for name, values in steps.unobserved.items():
                if isinstance(readings.get(name), np.ndarray):  # A scan keeps all its beams.
                    readings[name] = values[index].astype(np.float32)
            encode_originals = partial(encoder.encode_readings, readings)
            yield DeferredRow(steps.observations[index], step, sample.pixels, encode_originals)


def _is_same_scan(first: Reading, second: Reading) -> bool:
    return isinstance(first, Scan) and isinstance(second, Scan) and first.ranges is second.ranges
