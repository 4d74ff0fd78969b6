"""Derives a spec from a dataset's own features, for an import without a config."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from dagger_ros.core.camera import Camera
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import ActionSpec, ObservationPart, Spec
from dagger_ros.formats.datasets import DatasetImage, DatasetReader, ImageFeature, VectorFeature

# The depth in metres that a policy sees as the largest. The originals keep larger ones.
_MAX_DEPTH = 10.0
# The limits of a value that never changes lie this far from it, relative to its magnitude or 1.
_CONSTANT_MARGIN = 1e-3
_MAX_FEATURE_SIZE = 100_000
_MAX_LIMIT = float(np.finfo(np.float32).max)


def create_dataset_spec(
    reader: DatasetReader,
    observations: Sequence[VectorFeature],
    actions: Sequence[VectorFeature],
    image_size: int,
) -> Spec:
    """Return a spec with every sensor of the dataset. `fit_limits` gives it its action limits."""
    for feature in (*observations, *actions):
        if not 0 < feature.size <= _MAX_FEATURE_SIZE:
            raise DaggerError(
                f"{reader.path}: {feature.key} has {feature.size:,} values; expected 1 to "
                f"{_MAX_FEATURE_SIZE:,}"
            )
    parts = [
        ObservationPart(
            path=(feature.name,),
            shape=(feature.size,),
            names=feature.value_names,
            units=("",) * len(feature.value_names),
        )
        for feature in observations
    ]
    cameras = _create_cameras(reader, actions[0].key, image_size)
    if not (parts or cameras):
        keys = ", ".join(feature.key for feature in reader.layout.other_vectors)
        raise DaggerError(f"{reader.path} has no observation; its other features are [{keys}]")
    sensor_counts = Counter([part.name for part in parts] + [camera.name for camera in cameras])
    name, count = sensor_counts.most_common(1)[0]
    if count > 1:
        raise DaggerError(f"{reader.path} has {count} observations that are named '{name}'")
    names = _list_action_names(actions)
    size = len(names)
    action = ActionSpec(names=names, shape=(size,), low=(-1,) * size, high=(1,) * size)
    return Spec(parts=tuple(parts), cameras=tuple(cameras), action=action, is_from_dataset=True)


def _list_action_names(actions: Sequence[VectorFeature]) -> tuple[str, ...]:
    """Return a distinct name for each value: the dataset's own, if they are distinct."""
    names = tuple(name for feature in actions for name in feature.value_names)
    if len(set(names)) == sum(feature.size for feature in actions):
        return names
    return tuple(f"{feature.name}[{index}]" for feature in actions for index in range(feature.size))


def remove_limits(spec: Spec) -> Spec:
    """Return `spec` with action limits that clip nothing."""
    size = spec.action.size
    return _replace_limits(spec, np.full(size, -_MAX_LIMIT), np.full(size, _MAX_LIMIT))


def fit_limits(spec: Spec, action_blocks: Iterable[NDArray[np.float64]]) -> Spec:
    """Return `spec` with the range of the actions, each block (steps, size), as its limits."""
    low, high = np.full(spec.action.size, np.inf), np.full(spec.action.size, -np.inf)
    for actions in action_blocks:
        low = np.minimum(low, actions.min(axis=0, initial=np.inf))
        high = np.maximum(high, actions.max(axis=0, initial=-np.inf))
    if not np.isfinite(low).all():  # There are no steps, which the importer reports.
        return spec
    margin = np.where(low == high, _CONSTANT_MARGIN * np.maximum(1, np.abs(low)), 0)
    return _replace_limits(spec, low - margin, high + margin)


def get_image_shape(image: DatasetImage) -> tuple[int, ...]:
    """Return the height, the width and the number of channels."""
    return image.shape if isinstance(image, np.ndarray) else (image.height, image.width, 3)


def _create_cameras(reader: DatasetReader, action_key: str, image_size: int) -> list[Camera]:
    """Take each resolution from an image, because the metadata's shapes vary in axis order."""
    features = reader.layout.images
    if not features:
        return []
    for episode in reader.read_episodes([action_key, *(feature.key for feature in features)]):
        if episode.frame_count:
            return [
                _create_camera(feature, next(episode.read_images(feature.key, [0])), image_size)
                for feature in features
            ]
    raise DaggerError(f"{reader.path} has no usable episode. {' '.join(reader.notes)}".strip())


def _create_camera(feature: ImageFeature, image: DatasetImage, image_size: int) -> Camera:
    depth = _MAX_DEPTH if feature.is_depth else 0.0
    return Camera.from_source((feature.name,), get_image_shape(image), image_size, depth=depth)


def _replace_limits(spec: Spec, low: NDArray[np.float64], high: NDArray[np.float64]) -> Spec:
    limits = {"low": tuple(low.tolist()), "high": tuple(high.tolist())}
    return spec.replace(action=spec.action.model_copy(update=limits))
