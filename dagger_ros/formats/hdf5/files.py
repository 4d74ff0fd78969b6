"""Finds HDF5 files, and reads their arrays and attributes."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from dagger_ros.core.errors import DaggerError
from dagger_ros.formats.datasets import (
    MAX_EPISODE_VALUES,
    ImageFeature,
    VectorFeature,
    decode_image,
    report_damage,
    require_image_size,
    resolve_file,
)

FORMAT_NAME = "an ALOHA or robomimic dataset"
_CHANNEL_COUNTS = (1, 3, 4)
# Smaller arrays, such as a 4x4 pose, are vectors.
_MIN_IMAGE_SIDE = 5
_IMAGE_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")


def get_natural_key(name: object) -> list[str | int]:
    """Return a sort key under which `demo_2` precedes `demo_10`."""
    pieces = re.split(r"(\d+)", str(name))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


@contextmanager
def open_file(path: Path) -> Iterator[h5py.File]:
    """Open a file for reading, unless it links to other files."""
    resolve_file(path.resolve().parent, path.resolve().name)
    with report_damage(path, FORMAT_NAME), h5py.File(path, "r", locking=False) as file:
        name = file.id.links.visit(_get_external_link_name, info=True)
        if name:
            raise DaggerError(f"{path} names a file outside the dataset: {name} is a link")
        yield file


def get_array(group: h5py.Group, key: str) -> h5py.Dataset:
    """Return the array `key`, which must have a frame axis and be stored in its own file."""
    array = group.get(key)
    if not isinstance(array, h5py.Dataset) or not array.shape:
        location = f"{group.file.filename}: {group.name.rstrip('/')}/{key}"
        raise DaggerError(f"{location} is missing, or is not an array")
    require_internal_storage(array)
    return array


def require_internal_storage(array: h5py.Dataset) -> None:
    """Raise if reading `array` would open another file."""
    if array.external or array.is_virtual:
        raise DaggerError(
            f"{array.file.filename}: {array.name} is stored in a file outside the dataset"
        )


def list_array_keys(group: h5py.Group) -> list[str]:
    """Return the relative path of every array in `group` that has a frame axis."""
    keys: list[str] = []
    group.visit(keys.append)
    return [key for key in keys if isinstance(group[key], h5py.Dataset) and group[key].shape]


def create_feature(group: h5py.Group, key: str, name: str) -> VectorFeature | ImageFeature | None:
    """Classify an array by its shape and content. Return None if it is not numeric."""
    array = get_array(group, key)
    is_depth = "depth" in key.lower()
    if _is_compressed(array):
        return ImageFeature(key, name, is_depth)
    if array.dtype.kind not in "biuf":
        return None
    sides = sorted(array.shape[1:])[-2:]
    if array.ndim in (3, 4) and min(sides) >= _MIN_IMAGE_SIDE:
        if array.dtype == np.uint8:
            return ImageFeature(key, name)
        if is_depth or array.ndim == 4:
            return ImageFeature(key, name, is_depth)
    return VectorFeature(key, name, math.prod(array.shape[1:]))


def read_vectors(group: h5py.Group, key: str) -> NDArray[np.float64]:
    """Return a numeric array as (frames, values)."""
    array = get_array(group, key)
    if array.size > MAX_EPISODE_VALUES:
        raise DaggerError(
            f"{group.file.filename}: {array.name} has {array.size:,} values; the limit for one "
            f"episode is {MAX_EPISODE_VALUES:,}"
        )
    return np.asarray(array, np.float64).reshape(len(array), math.prod(array.shape[1:]))


def read_images(
    group: h5py.Group, feature: ImageFeature, frame_indices: Sequence[int]
) -> Iterator[NDArray[Any]]:
    """Yield the images at `frame_indices`, one at a time."""
    with report_damage(Path(group.file.filename), FORMAT_NAME):
        array = get_array(group, feature.key)
        is_compressed = _is_compressed(array)
        if not is_compressed:
            require_image_size(*sorted(array.shape[1:])[-2:])
        for index in frame_indices:
            if is_compressed:
                image = decode_image(bytes(array[index]), is_depth=feature.is_depth)
                # ALOHA passes RGB to OpenCV's encoder, which takes it for BGR.
                image = image[..., ::-1]
            else:
                image = _move_channels_last(array[index])
            yield _convert_dtype(image, feature)


def read_text(value: Any) -> str:
    """Return the text of an attribute or of an array's element."""
    if isinstance(value, np.ndarray):
        value = value.flat[0]
    return value.decode() if isinstance(value, bytes) else str(value)


def read_json_attribute(group: h5py.Group, name: str) -> dict[str, Any]:
    """Return the JSON object in an attribute, or an empty one if there is no such attribute."""
    if name not in group.attrs:
        return {}
    return dict(json.loads(read_text(group.attrs[name])))


def _get_external_link_name(name: bytes, info: Any) -> str | None:
    is_internal = info.type in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT)
    return None if is_internal else name.decode(errors="replace")


def _is_compressed(array: h5py.Dataset) -> bool:
    """Return whether each row holds the bytes of an image file, possibly padded."""
    is_padded = array.ndim == 2 and array.dtype == np.uint8
    if not len(array) or not (is_padded or (array.ndim == 1 and array.dtype.kind in "OS")):
        return False
    head = array[0, :4] if is_padded else array[0]
    return bytes(head[:4]).startswith(_IMAGE_SIGNATURES)


def _move_channels_last(image: NDArray[Any]) -> NDArray[Any]:
    if image.ndim == 2:
        return image[..., None]
    if image.shape[2] in _CHANNEL_COUNTS:
        return image[..., :3]
    if image.shape[0] in _CHANNEL_COUNTS:
        return np.moveaxis(image[:3], 0, -1)
    raise ValueError(f"an image of shape {image.shape} has no axis of 1, 3 or 4 channels")


def _convert_dtype(image: NDArray[Any], feature: ImageFeature) -> NDArray[Any]:
    if feature.is_depth:
        return image.astype(np.float32 if image.dtype.kind == "f" else np.uint16)
    if image.dtype != np.uint8:
        raise DaggerError(f"{feature.key} has images of {image.dtype}; expected uint8")
    return np.ascontiguousarray(image)
