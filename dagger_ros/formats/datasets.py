"""The interface that the readers of LeRobot, ALOHA and robomimic datasets implement."""

import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from dagger_ros.core.camera import MAX_SIDE
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec

if TYPE_CHECKING:
    from av import VideoFrame

# An array is (height, width, channels) of uint8, or depth as uint16 millimetres or float32 metres.
type DatasetImage = NDArray[Any] | VideoFrame

MAX_EPISODE_VALUES = 200_000_000
_DAMAGE_ERRORS = (
    pa.ArrowException,
    Image.DecompressionBombError,
    OSError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)
_LFS_POINTER_PREFIX = b"version https://git-lfs"


class VectorFeature(NamedTuple):
    """A numeric array in each frame.

    Attributes:
        key: Its name in the dataset, such as `observation.state`.
        name: The key without the format's prefix, such as `state`.
        value_names: The name of each value; empty if the dataset gives none.
    """

    key: str
    name: str
    size: int
    value_names: tuple[str, ...] = ()


class ImageFeature(NamedTuple):
    """An image in each frame. `key` and `name` are as for `VectorFeature`."""

    key: str
    name: str
    is_depth: bool = False


@dataclass
class Episode:
    """One episode. Every array has one row for each frame.

    Attributes:
        name: Identifies it in messages.
        vectors: The requested features by key, each of shape (frames, size).
        read_images: Yields a feature's images for non-decreasing frame indices.
        tasks: The task text of each frame.
        times: Seconds, or None if the frames are evenly spaced at the dataset's rate.
        success: The outcome, or None if the dataset states none.
        annotations: Any of `reward`, `chance`, `intervention`, `labelled` and
            `repeated`, which marks a frame that only fills a dropped tick.
    """

    name: str
    vectors: dict[str, NDArray[np.float64]]
    read_images: Callable[[str, Sequence[int]], Iterator[DatasetImage]]
    tasks: list[str]
    times: NDArray[np.float64] | None = None
    success: bool | None = None
    annotations: dict[str, NDArray[Any]] = field(default_factory=dict)

    @property
    def frame_count(self) -> int:
        """The number of frames."""
        return len(self.tasks)

    def concatenate_vectors(self, features: Sequence[VectorFeature]) -> NDArray[np.float64]:
        """Return the values of `features` side by side, as (frames, total size)."""
        for feature in features:
            size = self.vectors[feature.key].shape[1]
            if size != feature.size:
                raise DaggerError(
                    f"{self.name}: {feature.key} has {size} values; expected {feature.size}"
                )
        empty = np.empty((self.frame_count, 0))
        return np.hstack([empty, *(self.vectors[feature.key] for feature in features)])


class DatasetLayout(NamedTuple):
    """The features of a dataset.

    Attributes:
        actions: The features that, concatenated, are the action.
        other_vectors: Features that the format defines as neither observation nor action.
        rate: Frames per second, or 0 if the dataset does not state it.
        conventional_rate: The rate of the format's own recorder, if it has a fixed one.
        stored_spec: The spec of the run that the dataset was exported from.
        is_format_1_export: Whether it was exported from a run, without the spec.
    """

    observations: list[VectorFeature]
    actions: list[VectorFeature]
    images: list[ImageFeature]
    other_vectors: list[VectorFeature]
    rate: float
    conventional_rate: float = 0.0
    stored_spec: Spec | None = None
    is_format_1_export: bool = False


class DatasetReader(Protocol):
    """Reads one dataset. `skipped` and `notes` describe the latest `read_episodes`."""

    path: Path
    layout: DatasetLayout
    skipped: Counter[str]
    notes: list[str]

    def read_episodes(self, keys: Sequence[str]) -> Iterator[Episode]:
        """Yield each episode with the features `keys`. It is readable until the next one."""


@contextmanager
def report_damage(path: Path, format_name: str) -> Iterator[None]:
    """Convert the errors that malformed content causes in the block to a `DaggerError`."""
    try:
        yield
    except _DAMAGE_ERRORS as error:
        raise DaggerError(
            f"{path} is damaged, or is not {format_name}: {type(error).__name__}: {error!s:.300}"
        ) from None


def resolve_file(directory: Path, relative_path: str | Path) -> Path:
    """Return the path of a dataset's file, which must be within `directory` and have content."""
    root = directory.resolve()
    allowed_directories = [root]
    if root.parent.name == "snapshots":
        # The Hugging Face cache links each file of a snapshot to its repository's `blobs`.
        allowed_directories.append(root.parent.parent / "blobs")
    path = directory / relative_path
    if not any(map(path.resolve().is_relative_to, allowed_directories)):
        raise DaggerError(
            f"{directory} names a file outside the dataset: {relative_path}. If that is a "
            "symbolic link that you trust, import a copy made with `cp -rL`"
        )
    if not path.is_file():
        raise DaggerError(f"{path} is missing, or is not a regular file")
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER_PREFIX)) == _LFS_POINTER_PREFIX:
            raise DaggerError(f"{path} is a Git LFS pointer; run `git lfs pull` first")
    return path


def decode_image(data: bytes, *, is_depth: bool = False) -> NDArray[Any]:
    """Decode a PNG, JPEG or TIFF file, to (height, width, channels)."""
    image = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "TIFF"))
    require_image_size(image.height, image.width)
    if is_depth:
        return np.asarray(image).reshape(image.height, image.width, 1)
    return np.asarray(image.convert("RGB"))


def require_image_size(height: int, width: int) -> None:
    """Raise unless a camera can have this resolution."""
    if not 0 < min(height, width) <= max(height, width) <= MAX_SIDE:
        raise DaggerError(
            f"the dataset has an image of {width}x{height}; each side must be 1 to {MAX_SIDE}"
        )
