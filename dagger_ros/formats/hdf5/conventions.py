"""Where ALOHA's and robomimic's files keep their episodes, features and metadata."""

from collections.abc import Iterator
from typing import Any, Protocol

import h5py

from dagger_ros.core.errors import DaggerError
from dagger_ros.formats.hdf5 import files

_TASK_NAMES = ("task", "language_instruction", "language_raw", "instruction", "prompt")
_RATE_NAMES = ("fps", "frame_rate", "frequency")


class Convention(Protocol):
    """One layout of HDF5 files.

    Attributes:
        observation_group: The group of an episode that holds its observations.
        action_keys: The arrays of an episode that, where present, form its action.
        conventional_rate: See `DatasetLayout`.
    """

    observation_group: str
    action_keys: tuple[str, ...]
    conventional_rate: float

    def iterate_episodes(self, file: h5py.File, mask: str) -> Iterator[h5py.Group]:
        """Yield the group of each episode, or of those in the subset `mask`."""

    def read_rate(self, file: h5py.File) -> float:
        """Return the frames per second that the file states, or 0."""

    def read_task(self, episode: h5py.Group) -> str:
        """Return the task text, or ""."""

    def read_outcome(self, episode: h5py.Group) -> bool | None:
        """Return whether the episode succeeded, or None if the file does not say."""


class Aloha:
    """One episode in each file. Mobile ALOHA adds `base_action`."""

    observation_group = "observations"
    action_keys: tuple[str, ...] = ("action", "base_action")
    conventional_rate = 50.0

    def iterate_episodes(self, file: h5py.File, mask: str) -> Iterator[h5py.Group]:
        """Yield the file's root group."""
        if mask:
            raise DaggerError(f"{file.filename} is an ALOHA file, which has no mask '{mask}'")
        yield file

    def read_rate(self, file: h5py.File) -> float:
        """Return the rate attribute that some recorders add."""
        return next((float(file.attrs[name]) for name in _RATE_NAMES if name in file.attrs), 0.0)

    def read_task(self, episode: h5py.Group) -> str:
        """Return the task attribute or array that some recorders add."""
        return _find_task(episode)

    def read_outcome(self, episode: h5py.Group) -> bool | None:
        """Return the `success` attribute that some recorders add."""
        return _read_success_attribute(episode)


class Robomimic:
    """Episodes under `data`. LIBERO, RoboCasa and Isaac Lab add attributes to this layout."""

    observation_group = "obs"
    action_keys: tuple[str, ...] = ("actions",)
    conventional_rate = 0.0

    def iterate_episodes(self, file: h5py.File, mask: str) -> Iterator[h5py.Group]:
        """Yield the groups under `data` in numeric order."""
        names = list(file["data"])
        if mask:
            masks = list(file.get("mask", ()))
            if mask not in masks:
                raise DaggerError(
                    f"{file.filename} has no mask '{mask}'; its masks are [{', '.join(masks)}]"
                )
            names = list(map(files.read_text, files.get_array(file["mask"], mask)))
        for name in sorted(set(names), key=files.get_natural_key):
            yield file["data"][name]

    def read_rate(self, file: h5py.File) -> float:
        """Return robosuite's `control_freq`."""
        return float(_read_env_options(file).get("control_freq") or 0)

    def read_task(self, episode: h5py.Group) -> str:
        """Return the language instruction, or else the name of the environment."""
        data = episode.file["data"]
        candidates = (
            _find_task(episode),
            files.read_json_attribute(episode, "ep_meta").get("lang"),
            files.read_json_attribute(data, "problem_info").get("language_instruction"),
            files.read_json_attribute(data, "env_args").get("env_name"),
        )
        return next((str(candidate) for candidate in candidates if candidate), "")

    def read_outcome(self, episode: h5py.Group) -> bool | None:
        """Return the `success` attribute, or whether a sparse reward was earned.

        `dones` cannot tell: depending on an option that the file omits, it marks every last frame.
        """
        success = _read_success_attribute(episode)
        is_sparse = _read_env_options(episode.file).get("reward_shaping") is False
        if success is None and is_sparse and "rewards" in episode:
            return bool((files.read_vectors(episode, "rewards") > 0).any())
        return success


def detect_convention(file: h5py.File) -> Convention:
    """Return the convention that `file` follows."""
    if isinstance(file.get("data"), h5py.Group):
        return Robomimic()
    if isinstance(file.get("observations"), h5py.Group):
        return Aloha()
    raise DaggerError(
        f"{file.filename} has neither ALOHA's group `observations` nor robomimic's group `data`"
    )


def _read_env_options(file: h5py.File) -> dict[str, Any]:
    return dict(files.read_json_attribute(file["data"], "env_args").get("env_kwargs") or {})


def _find_task(episode: h5py.Group) -> str:
    for name in _TASK_NAMES:
        if name in episode.attrs:
            return files.read_text(episode.attrs[name])
        array = episode.get(name)
        if isinstance(array, h5py.Dataset) and array.dtype.kind in "OS":
            files.require_internal_storage(array)
            return files.read_text(array[0] if array.shape else array[()])
    return ""


def _read_success_attribute(episode: h5py.Group) -> bool | None:
    if "success" not in episode.attrs:
        return None
    return files.read_text(episode.attrs["success"]).lower() in ("true", "1", "1.0")
