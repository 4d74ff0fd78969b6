"""Reads the episodes of ALOHA or robomimic files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py

from dagger_ros.core.errors import DaggerError
from dagger_ros.formats.datasets import DatasetLayout, Episode, ImageFeature, VectorFeature
from dagger_ros.formats.hdf5 import files
from dagger_ros.formats.hdf5.conventions import detect_convention

_REWARD_KEY = "rewards"
_BOOKKEEPING_KEYS = (_REWARD_KEY, "dones", "states", "compress_len")


class Hdf5Reader:
    """Implements `DatasetReader`. The first episode gives the layout.

    Args:
        path: The file, or the directory of `file_paths`.
        mask: The name of a robomimic filter key, or "" for all episodes.
    """

    def __init__(self, path: Path, file_paths: Sequence[Path], mask: str) -> None:
        self.path = path
        self.skipped: Counter[str] = Counter()
        self.notes: list[str] = []
        self._file_paths = sorted(file_paths, key=files.get_natural_key)
        self._mask = mask
        with files.open_file(self._file_paths[0]) as file:
            self._convention = detect_convention(file)
            episode = next(self._convention.iterate_episodes(file, mask), None)
            if episode is None:
                raise DaggerError(f"{file.filename} has no episodes")
            self.layout = self._create_layout(episode)

    def read_episodes(self, keys: Sequence[str]) -> Iterator[Episode]:
        """Yield each episode with the features `keys`."""
        for path in self._file_paths:
            with files.open_file(path) as file:
                self._require_same_format(file)
                for group in self._convention.iterate_episodes(file, self._mask):
                    yield self._read_episode(group, keys)

    def _create_layout(self, episode: h5py.Group) -> DatasetLayout:
        convention = self._convention
        prefix = convention.observation_group
        if not isinstance(episode.get(prefix), h5py.Group):
            raise DaggerError(
                f"{episode.file.filename}: {episode.name} has no group `{prefix}`; extract the "
                "observations with robomimic's dataset_states_to_obs.py"
            )
        observations = [
            files.create_feature(episode, f"{prefix}/{key}", _get_sensor_name(key))
            for key in files.list_array_keys(episode[prefix])
        ]
        others = {
            key: files.create_feature(episode, key, key)
            for key, child in episode.items()
            if isinstance(child, h5py.Dataset) and child.shape and key not in _BOOKKEEPING_KEYS
        }
        actions = [others.pop(key, None) for key in convention.action_keys]
        vectors = _select_vectors(observations)
        vectors.sort(key=lambda vector: vector.name != "qpos")
        return DatasetLayout(
            observations=vectors,
            actions=_select_vectors(actions),
            images=[feature for feature in observations if isinstance(feature, ImageFeature)],
            other_vectors=_select_vectors(list(others.values())),
            rate=convention.read_rate(episode.file),
            conventional_rate=convention.conventional_rate,
        )

    def _require_same_format(self, file: h5py.File) -> None:
        is_same_convention = type(detect_convention(file)) is type(self._convention)
        if not is_same_convention or self._convention.read_rate(file) != self.layout.rate:
            raise DaggerError(
                f"{file.filename} differs from {self._file_paths[0]} in its format or its rate; "
                "import them separately"
            )

    def _read_episode(self, group: h5py.Group, keys: Sequence[str]) -> Episode:
        name = f"{group.file.filename}: {group.name}".removesuffix(": /")
        images = {image.key: image for image in self.layout.images}
        reward_keys = [_REWARD_KEY] if _REWARD_KEY in group else []
        lengths = {key: len(files.get_array(group, key)) for key in (*keys, *reward_keys)}
        if len(set(lengths.values())) > 1:
            counts = ", ".join(f"{key} has {length}" for key, length in lengths.items())
            raise DaggerError(f"{name} has arrays with different numbers of frames: {counts}")
        annotations = {}
        if reward_keys:
            annotations["reward"] = files.read_vectors(group, _REWARD_KEY)[:, 0]
        return Episode(
            name=name,
            vectors={key: files.read_vectors(group, key) for key in keys if key not in images},
            read_images=lambda key, indices: files.read_images(group, images[key], indices),
            tasks=[self._convention.read_task(group)] * lengths[keys[0]],
            success=self._convention.read_outcome(group),
            annotations=annotations,
        )


def _get_sensor_name(key: str) -> str:
    return key.removeprefix("images/").replace("/", "_")


def _select_vectors(features: Sequence[VectorFeature | ImageFeature | None]) -> list[VectorFeature]:
    return [feature for feature in features if isinstance(feature, VectorFeature)]
