"""Converts a dataset's images to a step's `pixels` and originals."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from dagger_ros.core.camera import NO_PIXELS, Camera, Pixels
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.formats.dataset_spec import get_image_shape
from dagger_ros.formats.datasets import DatasetImage, Episode, ImageFeature

_PREFETCHED_FRAMES = 4


class ImageConverter:
    """Reads the feature of each camera.

    Args:
        features: By camera name. A camera that the policy does not see may lack one.
    """

    def __init__(self, spec: Spec, features: dict[str, ImageFeature]) -> None:
        self._cameras = [camera for camera in spec.all_cameras if camera.name in features]
        self._observed_names = {camera.name for camera in spec.cameras}
        self._features = features
        self._reformatters: dict[str, Any] = {}

    def convert_episode(
        self, episode: Episode, frame_indices: Sequence[int]
    ) -> Iterator[tuple[Pixels, dict[str, DatasetImage]]]:
        """Yield each frame's `pixels`, and its full-size images by camera name.

        A thread decodes and downscales the next frames while the caller encodes this one.
        """
        counts = Counter(frame_indices)
        frames = self._convert_frames(episode, list(counts))
        if self._cameras:
            frames = _prefetch_items(frames, len(counts))
        for count, (pixels, originals) in zip(counts.values(), frames, strict=True):
            for _ in range(count):
                yield pixels, dict(originals)

    def _convert_frames(
        self, episode: Episode, frame_indices: Sequence[int]
    ) -> Iterator[tuple[Pixels, dict[str, DatasetImage]]]:
        keys = list(dict.fromkeys(feature.key for feature in self._features.values()))
        streams = [episode.read_images(key, frame_indices) for key in keys]
        for _, *frame_images in zip(frame_indices, *streams, strict=True):
            images = dict(zip(keys, frame_images, strict=True))
            pixels, originals = [], {}
            for camera in self._cameras:
                image = images[self._features[camera.name].key]
                if self._is_original(image, camera, episode):
                    originals[camera.name] = self._select_channels(image, camera)
                if camera.name in self._observed_names:
                    pixels.append(self._preprocess(image, camera))
            yield np.concatenate(pixels) if pixels else NO_PIXELS, originals

    def _is_original(self, image: DatasetImage, camera: Camera, episode: Episode) -> bool:
        """Return whether `image` is as the camera gives it, or else as the policy sees it."""
        feature = self._features[camera.name]
        height, width, _ = get_image_shape(image)
        if (height, width) == camera.source_resolution and feature.is_depth == bool(camera.depth):
            return True
        if (height, width) == camera.shape[:2] and (camera.depth or not feature.is_depth):
            return False
        source_height, source_width = camera.source_resolution
        raise DaggerError(
            f"{episode.name}: {feature.key} has {_format_kind(feature.is_depth)} images of "
            f"{width}x{height}, and the camera '{camera.name}' has "
            f"{_format_kind(bool(camera.depth))} images of {source_width}x{source_height}. "
            "Set its `width`, `height` and `depth`, or import without --config"
        )

    def _select_channels(self, image: DatasetImage, camera: Camera) -> DatasetImage:
        """Return one channel for a grey camera, whose video has three."""
        if camera.shape[2] == 3:
            return image
        return self._to_array(image, camera)[..., :1]

    def _preprocess(self, image: DatasetImage, camera: Camera) -> Pixels:
        array = self._to_array(image, camera)[..., : camera.shape[2]]
        if camera.depth and array.dtype == np.uint8:  # A format-1 export holds `pixels` as grey.
            return array.flatten()
        return camera.preprocess(array)

    def _to_array(self, image: DatasetImage, camera: Camera) -> Pixels:
        if isinstance(image, np.ndarray):
            return image
        if camera.name not in self._reformatters:
            from av.video.reformatter import VideoReformatter  # PyAV is slow to import.

            self._reformatters[camera.name] = VideoReformatter()
        frame = self._reformatters[camera.name].reformat(image, format="rgb24", threads=1)
        return np.asarray(frame.to_ndarray(), np.uint8)


def _prefetch_items[ItemT](items: Iterator[ItemT], count: int) -> Iterator[ItemT]:
    """Yield the first `count` items, which one thread computes a bounded number ahead."""
    futures: deque[Future[ItemT]] = deque()
    with ThreadPoolExecutor(1) as executor:
        for _ in range(count):
            futures.append(executor.submit(items.__next__))
            if len(futures) > _PREFETCHED_FRAMES:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()


def _format_kind(is_depth: bool) -> str:
    return "depth" if is_depth else "colour"
