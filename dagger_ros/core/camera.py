"""The description of a camera, and the preprocessing of its images for a policy."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.observation_path import ObservationPath, format_path, get_value
from dagger_ros.core.record import Record

# The preprocessed images of all of a robot's cameras, flattened and concatenated.
Pixels = NDArray[np.uint8]
NO_PIXELS: Pixels = np.empty(0, np.uint8)
MAX_SIDE = 8192


class Camera(Record):
    """One image of an observation.

    Attributes:
        path: Its path in a nested observation; empty if it is the whole observation.
        source: The shape of one source frame, with a channel axis.
        shape: (height, width, channels) after preprocessing. There is one channel, or RGB.
        depth: For a depth camera, the metres that are stored as 255. No reading is stored as 0.
        first_channel: The index of its first channel in the source. A source with four channels,
            such as a stack of four grey frames, is two cameras: channels 0 to 2, and channel 3.
        array_shape: The shape of the observation's array, if that differs from `source`: it lacks
            the channel axis, or has a leading axis of frames.
        frame_index: Its frame in that array. Each frame of a stack is one camera.
    """

    path: ObservationPath = ()
    source: tuple[int, int, int]
    shape: tuple[int, int, int]
    channels_first: bool = False
    depth: float = 0.0
    first_channel: int = 0
    array_shape: tuple[int, ...] = ()
    frame_index: int = 0

    @classmethod
    def from_source(
        cls, path: ObservationPath, source: tuple[int, ...], max_side: int, **fields: Any
    ) -> Camera:
        """Return a camera whose images are downscaled until neither side exceeds `max_side`."""
        if fields.get("channels_first"):
            channels, height, width = source
        else:
            height, width, channels = source
        scale = min(1, max_side / max(height, width))
        shape = max(4, round(height * scale)), max(4, round(width * scale)), min(channels, 3)
        return cls.model_validate({"path": path, "source": source, "shape": shape} | fields)

    def create_fourth_channel(self) -> Camera | None:
        """Return the camera for the source's fourth channel, if it has one."""
        if self.source[0 if self.channels_first else 2] < 4:
            return None
        changes = {"shape": (*self.shape[:2], 1), "first_channel": 3}
        return Camera.model_validate(self.model_dump() | changes)

    @property
    def name(self) -> str:
        """The dotted path, with the frame and the channel if the source is several cameras."""
        name = format_path(self.path) or "camera"
        if math.prod(self.array_shape) > math.prod(self.source):
            name += f".frame{self.frame_index}"
        if self.first_channel:
            name += f".channel{self.first_channel}"
        return name

    @property
    def source_resolution(self) -> tuple[int, ...]:
        """The source's height and width."""
        return self.source[1:] if self.channels_first else self.source[:2]

    @cached_property
    def size(self) -> int:
        """The length of the flattened image."""
        return math.prod(self.shape)

    def flatten(self, observation: Any) -> Pixels:
        """Validate this camera's image in an environment's observation, and preprocess it."""
        return self.preprocess(self.extract_image(observation))

    def extract_image(self, observation: Any) -> NDArray[Any]:
        """Validate this camera's image in an observation, and return (height, width, channels)."""
        try:
            array = np.asarray(get_value(observation, self.path))
        except LookupError, TypeError, ValueError:
            raise DaggerError(f"the observation has no image '{self.name}'") from None
        expected_shape = self.array_shape or self.source
        if array.shape != expected_shape or not (self.depth or array.dtype == np.uint8):
            raise DaggerError(
                f"the image '{self.name}' is {array.dtype} of shape {array.shape}; expected "
                f"{'metres' if self.depth else 'uint8'} of shape {expected_shape}"
            )
        return self._select_channels(self._select_frame(array))

    def preprocess(self, image: NDArray[Any]) -> Pixels:
        """Resize and flatten this camera's image, which may be of any kind that a `Reading` is."""
        height, width, channels = self.shape
        if self.depth:
            # Averaging across an edge would give a depth at which there is no surface.
            metres = self.convert_units(_resize_nearest(image, height, width))
            levels = np.ceil(self._clip_depth(metres) * (255 / self.depth))
            return np.asarray(levels.clip(0, 255), np.uint8).ravel()
        image = _resize_area(self.convert_units(image[..., :3]), height, width)
        return np.broadcast_to(image, (height, width, channels)).flatten()

    def convert_units(self, image: NDArray[Any]) -> NDArray[Any]:
        """Convert 16-bit depth from millimetres to metres, and 16-bit intensity to 8 bits."""
        if image.dtype != np.uint16:
            return image
        if self.depth:
            return np.asarray(image * np.float32(0.001))
        return np.asarray(image >> 8, np.uint8)

    def restore_source(
        self, image: NDArray[Any], target: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        """Invert `extract_image`. Depth becomes metres up to `depth`, with 0 for no reading.

        Args:
            target: The result of an earlier camera of the same source, to write this image into.
        """
        image = self.convert_units(image)
        if self.depth:
            return self._clip_depth(image).astype(np.float32)
        if target is None:
            # A fourth channel that format 1 did not store is restored as opaque alpha.
            target = np.full(self.array_shape or self.source, 255, np.uint8)
        self._select_channels(self._select_frame(target))[:] = image
        return target

    def _clip_depth(self, metres: NDArray[Any]) -> NDArray[Any]:
        finite: NDArray[Any] = np.nan_to_num(metres, posinf=self.depth, neginf=0)
        return np.asarray(finite.clip(0, self.depth))

    def _select_frame(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return this camera's frame of a source array as (height, width, channels)."""
        if self.array_shape:
            array = array.reshape(-1, *self.source)[self.frame_index]
        return np.moveaxis(array, 0, -1) if self.channels_first else array

    def _select_channels(self, frame: NDArray[Any]) -> NDArray[Any]:
        return frame[..., self.first_channel : self.first_channel + 3]


def _resize_nearest(image: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    rows = _compute_nearest_indices(image.shape[0], height)
    columns = _compute_nearest_indices(image.shape[1], width)
    return np.asarray(image[rows[:, None], columns])


def _compute_nearest_indices(source_length: int, target_length: int) -> NDArray[np.int64]:
    centres = np.arange(target_length) + 0.5
    return (centres * source_length / target_length).astype(np.int64)


def _resize_area(image: Pixels, height: int, width: int) -> Pixels:
    if image.shape[:2] == (height, width):
        return image
    from PIL import Image  # Deferred, to shorten the start-up of commands without images.

    source = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
    resized = source.resize((width, height), Image.Resampling.BOX, reducing_gap=1)
    return np.asarray(resized).reshape(height, width, -1)
