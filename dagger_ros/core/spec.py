"""The spec of observations and actions, and the conversion to and from their flat form.

Between the environment and the expert or network, an observation is one flat float64 vector and
one flat array of the cameras' pixels.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from dagger_ros.core.camera import NO_PIXELS, Camera, Pixels
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.observation_path import ObservationPath, format_path, get_value
from dagger_ros.core.record import Record
from dagger_ros.core.spec_differences import find_differences
from dagger_ros.core.spec_sensors import list_sensor_names, require_sensor_names, select_sensors

Vector = NDArray[np.float64]

_FLOAT32_MAX = float(np.finfo(np.float32).max)
# Up to this length, `math.hypot` has less call overhead than a NumPy reduction.
_MAX_HYPOT_LENGTH = 64
_MAX_MESSAGE_NAMES = 64
MIN_IMAGE_SIZE = 8

# Values of `Spec.encoding`. Format 1 always has the raw encoding.
RAW_ENCODING, CURRENT_ENCODING = 1, 2


def get_message_names(names: Sequence[str]) -> list[str]:
    """Return the names for a vector's message: none if they would dominate its size."""
    return list(names) if len(names) <= _MAX_MESSAGE_NAMES else []


def _is_finite_in_float32(flat: Vector) -> bool:
    """Return whether every value stays finite in float32, in which steps are stored."""
    if flat.size <= _MAX_HYPOT_LENGTH and math.hypot(*flat.tolist()) <= _FLOAT32_MAX:
        return True
    return bool(np.abs(flat).max() <= _FLOAT32_MAX)


def _resize_camera(camera: Camera, image_size: int) -> Camera:
    resized = Camera.from_source(
        camera.path, camera.source, image_size, channels_first=camera.channels_first
    )
    shape = (*resized.shape[:2], camera.shape[2])
    return Camera.model_validate(camera.model_dump() | {"shape": shape})


class ObservationPart(Record):
    """One array of an observation.

    Attributes:
        path: Its path in a nested observation; empty if it is the whole observation.
        choices: For a discrete part, the number of values from `start`. It flattens to one-hot.
        names: The joint or field of each value; empty if unknown.
        units: The unit of each named value, or "" where it is unknown.
        max_range: For a scan, the configured maximum range in metres; otherwise 0.
        frames: For a relative pose, its frames, such as "tool0 in base_link"; otherwise "".
    """

    path: ObservationPath = ()
    shape: tuple[int, ...]
    dtype: str = "float32"
    choices: int = 0
    start: int = 0
    names: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    max_range: float = 0.0
    frames: str = ""

    @property
    def name(self) -> str:
        """The dotted path."""
        return format_path(self.path) or "observation"

    @property
    def is_scan(self) -> bool:
        """Whether its values are the sectors of a laser scan."""
        return self.names[:1] == ("sector[0]",)

    @cached_property
    def size(self) -> int:
        """The length of the flat form."""
        return self.choices or math.prod(self.shape)

    def resize_scan(self, sector_count: int) -> ObservationPart:
        """Return the part of this sensor as a scan of `sector_count` sectors."""
        return ObservationPart(
            path=self.path,
            shape=(sector_count,),
            names=tuple(f"sector[{index}]" for index in range(sector_count)),
            units=("m",) * sector_count,
            max_range=self.max_range,
        )

    def flatten(self, observation: Any) -> Vector:
        """Validate this part of an environment's observation, and return it as a vector."""
        try:
            flat = np.array(get_value(observation, self.path), dtype=np.float64).ravel()
            if self.choices:
                return np.array(np.arange(self.choices) + self.start == flat.item(), np.float64)
        except LookupError, TypeError, ValueError:
            raise DaggerError(f"the observation has no numeric part '{self.name}'") from None
        if flat.size != self.size:
            raise DaggerError(f"'{self.name}' has {flat.size} values; expected {self.size}")
        if not _is_finite_in_float32(flat):
            raise DaggerError(f"'{self.name}' holds a value that is not finite")
        return flat

    def unflatten(self, flat: Vector) -> Any:
        """Invert `flatten`."""
        if self.choices:
            return self.start + flat.argmax()
        return flat.reshape(self.shape).astype(self.dtype)


class ActionSpec(Record):
    """A vector of continuous values, or of integers, each from its `low` to its `high`.

    The attributes after `choices` are empty for a simulation, and for a format-1 model outside
    its run.

    Attributes:
        choices: For a discrete action, the largest of `choice_counts`; otherwise 0.
        controls: The control mode of each value: velocity, position, relative or switch.
        units: The unit of each value, or "" where it is unknown.
        frames: The coordinate frame of each value, or "" where none is set.
        switches: For each value that is a switch, the commands for closed and open.
        constants: The fixed fields of the commands, each as `action.path=value`.
    """

    names: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: str = "float32"
    low: tuple[float, ...]
    high: tuple[float, ...]
    choices: int = 0
    controls: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    frames: tuple[str, ...] = ()
    switches: tuple[tuple[float, float] | None, ...] = ()
    constants: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check_lengths(self) -> ActionSpec:
        meaning_lengths = set(map(len, (self.controls, self.units, self.frames, self.switches)))
        limit_lengths = {len(self.low), len(self.high)}
        if limit_lengths != {self.size} or meaning_lengths not in ({0}, {self.size}):
            raise ValueError(f"each property of the action needs {self.size} entries")
        return self

    @property
    def size(self) -> int:
        """The length of the flat form."""
        return len(self.names)

    @property
    def choice_counts(self) -> list[int]:
        """The number of choices for each value of a discrete action."""
        return [round(high - low) + 1 for low, high in zip(self.low, self.high, strict=True)]

    @property
    def output_size(self) -> int:
        """A network's outputs for one step: each value, or `choices` logits for each value."""
        return self.size * (self.choices or 1)

    def clip(self, flat: Vector) -> Vector:
        """Return the nearest action within the limits."""
        return np.minimum(np.maximum(flat, self.low), self.high)

    def is_valid(self, flat: Vector | None) -> bool:
        """Return whether `flat` is present, finite and of the expected length."""
        return flat is not None and flat.size == self.size and _is_finite_in_float32(flat)

    def flatten(self, action: Any) -> Vector:
        """Validate an expert's action, and return it as a vector clipped to the limits."""
        try:
            flat = np.array(action, dtype=np.float64).ravel()
        except TypeError, ValueError, RuntimeError:
            flat = np.empty(0)
        if not self.is_valid(flat):
            raise DaggerError(
                f"the expert returned {action!r:.200}; expected {self.size} finite number(s)"
            )
        clipped = self.clip(flat)
        if self.choices:
            for index, value in enumerate(clipped.tolist()):
                if flat[index] != round(value):
                    raise DaggerError(
                        f"the expert returned {action!r:.200}; expected an integer from "
                        f"{self.low[index]:.0f} to {self.high[index]:.0f} for {self.names[index]}"
                    )
        return clipped

    def unflatten(self, flat: Vector) -> Any:
        """Return a flat action with the type and shape that the environment expects."""
        if self.choices and not self.shape:
            return int(flat[0])
        return flat.reshape(self.shape).astype(self.dtype)


class Spec(Record):
    """The contract between a robot, its dataset and its models.

    Attributes:
        parts: The vectors that the policy sees.
        cameras: The images that the policy sees.
        available_parts: If the policy sees only some sensors, every vector. Otherwise empty.
        available_cameras: Likewise, every image.
        tuple_paths: The paths of the observation's tuples. Its other containers are dicts.
        rate: A real robot's ticks per second. It is 0 for a simulation, whose steps mean the same
            at any tick rate, and where it is unknown.
        encoding: How sensor data becomes observations. `CURRENT_ENCODING` gives q and -q the same
            values, maps a scan's missing returns to its maximum range, keeps an image's fourth
            channel, and reads 2-D images and frame stacks as cameras. A spec that none of this
            affects has `RAW_ENCODING`. A robot adopts the encoding of the run that it resumes, or
            of the model that it deploys.
        is_from_dataset: Whether its names and limits are an imported dataset's, not a robot's.
    """

    parts: tuple[ObservationPart, ...]
    cameras: tuple[Camera, ...] = ()
    available_parts: tuple[ObservationPart, ...] = ()
    available_cameras: tuple[Camera, ...] = ()
    tuple_paths: tuple[ObservationPath, ...] = ()
    action: ActionSpec
    rate: float = 0.0
    encoding: int = RAW_ENCODING
    is_from_dataset: bool = False

    @cached_property
    def size(self) -> int:
        """The length of a flat observation."""
        return sum(part.size for part in self.parts)

    @cached_property
    def pixel_count(self) -> int:
        """The total length of the cameras' flattened images."""
        return sum(camera.size for camera in self.cameras)

    @property
    def names(self) -> list[str]:
        """A name for each value of a flat observation."""
        return [f"{part.name}[{index}]" for part in self.parts for index in range(part.size)]

    @property
    def all_parts(self) -> tuple[ObservationPart, ...]:
        """The vectors that are recorded, whether or not the policy sees them."""
        return self.available_parts or self.parts

    @property
    def all_cameras(self) -> tuple[Camera, ...]:
        """The images that are recorded, whether or not the policy sees them."""
        return self.available_cameras or self.cameras

    @cached_property
    def unobserved_parts(self) -> tuple[ObservationPart, ...]:
        """The vectors that are recorded, but that the policy does not see."""
        return tuple(part for part in self.available_parts if part not in self.parts)

    @cached_property
    def unobserved_cameras(self) -> tuple[Camera, ...]:
        """The images that are recorded, but that the policy does not see."""
        return tuple(camera for camera in self.available_cameras if camera not in self.cameras)

    @property
    def observation_names(self) -> list[str]:
        """The names of the sensors that the policy sees: its `observations` setting."""
        return list_sensor_names([*self.parts, *self.cameras])

    @property
    def image_size(self) -> int:
        """An `image_size` setting that gives the shapes of `cameras`, or 0 if there are none."""
        return max((max(MIN_IMAGE_SIZE, *camera.shape[:2]) for camera in self.cameras), default=0)

    def replace(self, **changes: Any) -> Spec:
        """Return a copy with `changes`. Unlike `model_copy`, it keeps no cached sizes."""
        fields = {name: getattr(self, name) for name in Spec.model_fields}
        return Spec.model_validate(fields | changes)

    def select_observations(self, names: Sequence[str]) -> Spec:
        """Return the spec whose policy sees only the sensors `names`, or all if it is empty."""
        all_parts, all_cameras = self.all_parts, self.all_cameras
        require_sensor_names(names, [*all_parts, *all_cameras])
        parts, cameras = select_sensors(all_parts, names), select_sensors(all_cameras, names)
        is_subset = (parts, cameras) != (all_parts, all_cameras)
        return self.replace(
            parts=parts,
            cameras=cameras,
            available_parts=all_parts if is_subset else (),
            available_cameras=all_cameras if is_subset else (),
        )

    def resize_images(self, image_size: int) -> Spec:
        """Return the spec of the same cameras under another `image_size` setting."""
        cameras, available_cameras = (
            [_resize_camera(camera, image_size) for camera in group]
            for group in (self.cameras, self.available_cameras)
        )
        return self.replace(cameras=cameras, available_cameras=available_cameras)

    def has_same_observations(self, other: Spec) -> bool:
        """Return whether steps of both specs have the same `observation` and `pixels` layout."""
        parts, other_parts = (
            [(part.path, part.size) for part in spec.parts] for spec in (self, other)
        )
        return parts == other_parts and self.cameras == other.cameras

    def flatten(self, observation: Any) -> Vector:
        """Validate an environment's observation, and return it as a vector."""
        return np.concatenate([np.empty(0), *(part.flatten(observation) for part in self.parts)])

    def extract_pixels(self, observation: Any) -> Pixels:
        """Validate the images of an environment's observation, and return them preprocessed."""
        if not self.cameras:
            return NO_PIXELS
        return np.concatenate([camera.flatten(observation) for camera in self.cameras])

    def split_parts(self, observations: NDArray[Any]) -> list[NDArray[Any]]:
        """Split (..., size) into a view of shape (..., part size) for each part."""
        ends = np.cumsum([part.size for part in self.parts], dtype=np.int64)
        return np.split(observations, ends, axis=-1)[:-1]

    def split_images[ArrayOrTensor](self, pixels: ArrayOrTensor) -> list[ArrayOrTensor]:
        """Split (..., pixel count) into (..., height, width, channels) for each camera."""
        images = []
        start = 0
        for camera in self.cameras:
            flat = pixels[..., start : start + camera.size]  # type: ignore[index]
            images.append(flat.reshape(*flat.shape[:-1], *camera.shape))
            start += camera.size
        return images

    def with_encoding(self, encoding: int) -> Spec:
        """Return the spec of the same robot under `encoding`, which is its own or an older one.

        The pixels of the result are a prefix of this spec's pixels. 2-D images and frame stacks
        remain cameras: only `GymnasiumRobot.set_encoding` can turn them into vectors.
        """
        if encoding >= self.encoding:
            return self
        cameras, available_cameras = (
            [camera for camera in group if not camera.first_channel]
            for group in (self.cameras, self.available_cameras)
        )
        return self.replace(cameras=cameras, available_cameras=available_cameras, encoding=encoding)

    def require_compatible(
        self, other: Spec, *, source_name: str, check_limits: bool = True
    ) -> None:
        """Raise unless `other`, the spec of `source_name`, fits this robot.

        The robot's action limits may be tighter than those of `other`, but no wider, so that a
        model never commands beyond its own limits.

        Args:
            check_limits: If false, any limits fit: the caller clips the actions.
        """
        if differences := find_differences(self, other, check_limits=check_limits):
            raise DaggerError(f"{source_name} does not fit this robot: {'; '.join(differences)}")
