"""Conversion of Gymnasium spaces to a spec."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from dagger_ros.core.camera import Camera
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.observation_path import ObservationPath, format_path
from dagger_ros.core.spec import CURRENT_ENCODING, RAW_ENCODING, ActionSpec, ObservationPart, Spec

MAX_OBSERVATION_SIZE = 100_000
MAX_ACTION_SIZE = 4096
# Actions are stored in float32, which represents every integer up to this magnitude.
_MAX_DISCRETE_VALUE = 2**24
_MAX_FRAME_COUNT = 16
_MIN_IMAGE_SIDE = 8
# An array without a channel axis that is smaller than this is more likely a grid than an image.
_MIN_GREY_SIDE = 16


def create_env_spec(
    env: gym.Env[Any, Any], image_size: int, encoding: int = CURRENT_ENCODING
) -> Spec:
    """Describe an environment's observations and actions, or raise if they are unsupported.

    Args:
        image_size: The maximum side of a preprocessed image, in pixels.
        encoding: With `RAW_ENCODING`, 2-D images and frame stacks are vectors, provided that they
            fit in `MAX_OBSERVATION_SIZE`.
    """
    action = _create_action_spec(env)
    nodes = dict(_walk_space(getattr(env, "observation_space", None), ()))
    spec = _create_spec(nodes, action, image_size, encoding)
    if spec.size > MAX_OBSERVATION_SIZE and encoding == RAW_ENCODING:
        return create_env_spec(env, image_size)
    if not (spec.size or spec.cameras) or spec.size > MAX_OBSERVATION_SIZE:
        raise DaggerError(
            f"an observation has {spec.size:,} values; the limits are 1 and "
            f"{MAX_OBSERVATION_SIZE:,}. Images do not count, if they are uint8 from 0 to 255."
        )
    return spec


def _create_spec(
    nodes: dict[ObservationPath, Any], action: ActionSpec, image_size: int, encoding: int
) -> Spec:
    parts, cameras, tuple_paths = [], [], []
    for path, space in nodes.items():
        if isinstance(space, spaces.Tuple):
            tuple_paths.append(path)
        elif space_cameras := _create_cameras(space, path, image_size, encoding):
            cameras += space_cameras
        else:
            parts.append(_create_part(space, path))
    # Last, so that a format-1 model or dataset, which lacks them, takes a prefix of the pixels.
    cameras += list(filter(None, map(Camera.create_fourth_channel, cameras)))
    needs_current_encoding = any(camera.first_channel or camera.array_shape for camera in cameras)
    return Spec(
        parts=tuple(parts),
        cameras=tuple(cameras),
        tuple_paths=tuple(tuple_paths),
        action=action,
        encoding=CURRENT_ENCODING if needs_current_encoding else RAW_ENCODING,
    )


def _walk_space(space: Any, path: ObservationPath) -> Iterator[tuple[ObservationPath, Any]]:
    """Yield each `Tuple` and each leaf space with its path, depth first."""
    if isinstance(space, spaces.Dict):
        for key, child in zip(_validate_keys(space, path), space.values(), strict=True):
            yield from _walk_space(child, (*path, key))
    elif isinstance(space, spaces.Tuple):
        yield path, space
        child_nodes = [
            list(_walk_space(child, (*path, index))) for index, child in enumerate(space.spaces)
        ]
        if not (child_nodes and all(child_nodes)):
            raise DaggerError(f"{_describe_path(path)} is an empty Tuple, or holds an empty Dict")
        for nodes in child_nodes:
            yield from nodes
    else:
        yield path, space


def _validate_keys(space: spaces.Dict, path: ObservationPath) -> list[str | int]:
    """Return the keys of `space` as plain strings and integers."""
    given_keys: list[object] = list(space.keys())
    keys: list[str | int] = []
    for key in given_keys:
        if not isinstance(key, str | Integral):
            raise DaggerError(
                f"{_describe_path(path)} has the key {key!r}; expected a string or an integer"
            )
        keys.append(key if isinstance(key, str) else int(key))
    if len(set(map(str, keys))) < len(keys):
        raise DaggerError(f"{_describe_path(path)} has keys that are equal as strings: {keys}")
    return keys


def _create_cameras(
    space: Any, path: ObservationPath, image_size: int, encoding: int
) -> list[Camera]:
    """Return one camera for each frame of `space`, or none if it is not an image."""
    is_bytes = isinstance(space, spaces.Box) and space.dtype == np.uint8
    if not is_bytes or space.high.max(initial=0) != 255:
        return []
    shape = space.shape
    if layout := _find_frame_layout(shape):
        return [Camera.from_source(path, shape, image_size, channels_first=layout == "CHW")]
    if encoding == RAW_ENCODING:
        return []
    if len(shape) in (2, 3) and min(shape[-2:]) >= _MIN_GREY_SIDE:
        source = (*shape[-2:], 1)
    else:
        source = shape[1:]
    layout = _find_frame_layout(source)
    frame_count = shape[0] if len(shape) > 2 else 1
    if not layout or frame_count > _MAX_FRAME_COUNT:
        return []
    fields = {"channels_first": layout == "CHW", "array_shape": shape}
    return [
        Camera.from_source(path, source, image_size, frame_index=index, **fields)
        for index in range(frame_count)
    ]


def _find_frame_layout(shape: Sequence[int]) -> str | None:
    """Return "HWC" or "CHW" if `shape` is that of an image with 1, 3 or 4 channels."""
    if len(shape) != 3:
        return None
    if shape[2] in (1, 3, 4) and min(shape[:2]) >= _MIN_IMAGE_SIDE:
        return "HWC"
    if shape[0] in (1, 3, 4) and min(shape[1:]) >= _MIN_IMAGE_SIDE:
        return "CHW"
    return None


def _create_part(space: Any, path: ObservationPath) -> ObservationPart:
    if isinstance(space, spaces.Discrete):
        return ObservationPart(
            path=path, shape=(), dtype="int64", choices=int(space.n), start=int(space.start)
        )
    if isinstance(space, spaces.Box | spaces.MultiBinary | spaces.MultiDiscrete):
        return ObservationPart(path=path, shape=space.shape, dtype=str(space.dtype))
    raise DaggerError(
        f"{_describe_path(path)} has the type {type(space).__name__}, which is not supported: use "
        "Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of them. "
        "gymnasium.wrappers.TransformObservation can convert it."
    )


def _describe_path(path: ObservationPath) -> str:
    return f"the observation space '{format_path(path)}'" if path else "the observation space"


def _create_action_spec(env: gym.Env[Any, Any]) -> ActionSpec:
    space: Any = getattr(env, "action_space", None)
    if isinstance(space, spaces.Discrete):
        return _create_discrete_spec(space, ("action",), space.start, space.n)
    if isinstance(space, spaces.MultiDiscrete):
        names = _create_action_names(env, space.nvec.size)
        return _create_discrete_spec(space, names, space.start, space.nvec)
    if isinstance(space, spaces.MultiBinary):
        counts = np.full(space.shape, 2)
        return _create_discrete_spec(space, _create_action_names(env, counts.size), 0, counts)
    if isinstance(space, spaces.Box) and np.issubdtype(space.low.dtype, np.floating):
        _check_output_count(space, space.low.size)
        return ActionSpec(
            names=_create_action_names(env, space.low.size),
            shape=space.shape,
            dtype=str(space.dtype),
            low=space.low.ravel().tolist(),
            high=space.high.ravel().tolist(),
        )
    raise DaggerError(
        f"the action space {space!s:.200} is not supported: use a Box of floats, Discrete, "
        "MultiDiscrete or MultiBinary. gymnasium.wrappers.TransformAction can convert it."
    )


def _create_discrete_spec(
    space: gym.Space[Any], names: tuple[str, ...], starts: Any, counts: Any
) -> ActionSpec:
    """Describe an action whose values each have `counts` choices, beginning at `starts`."""
    counts = np.ravel(counts).astype(np.float64)
    max_count = int(counts.max(initial=0))
    _check_output_count(space, counts.size * max_count)
    low = np.ravel(starts) + np.zeros_like(counts)
    high = low + counts - 1
    if np.abs([low, high]).max() > _MAX_DISCRETE_VALUE:
        raise DaggerError(
            f"the action space {space!s:.200} is not supported: "
            f"its values must lie within ±{_MAX_DISCRETE_VALUE:,}"
        )
    return ActionSpec(
        names=names,
        shape=space.shape or (),
        dtype=str(space.dtype) if space.shape else "int64",
        low=low.tolist(),
        high=high.tolist(),
        choices=max_count,
    )


def _check_output_count(space: gym.Space[Any], output_count: int) -> None:
    if not 0 < output_count <= MAX_ACTION_SIZE:
        raise DaggerError(
            f"the action space {space!s:.200} is not supported: it needs {output_count:,} network "
            f"outputs, and the limits are 1 and {MAX_ACTION_SIZE}"
        )


def _create_action_names(env: gym.Env[Any, Any], size: int) -> tuple[str, ...]:
    names = tuple(getattr(env.unwrapped, "action_names", ()))
    return names if len(names) == size else tuple(f"action[{index}]" for index in range(size))
