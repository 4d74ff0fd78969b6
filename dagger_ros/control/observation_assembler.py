"""Joins an observation's vector and images, which arrive on separate topics."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dagger_ros.core.spec import Spec
from dagger_ros.core.step import Row, Tick

# The oldest incomplete tick beyond this count is dropped. The robot resends it if it is needed.
_MAX_INCOMPLETE_TICKS = 4096
_MAX_INCOMPLETE_FULL_SIZE_TICKS = 16


class ObservationAssembler[ItemT: (Tick, Row)]:
    """Matches parts by exact stamp, in any order, and calls `handle` with each complete item."""

    _max_incomplete_ticks = _MAX_INCOMPLETE_TICKS

    def __init__(self, spec: Spec, handle: Callable[[ItemT], None]) -> None:
        self._camera_count = len(spec.cameras)
        self._handle: Callable[[ItemT], None] = handle
        self._parts_by_stamp: dict[int, tuple[list[ItemT], dict[int, NDArray[Any]]]] = {}

    def add_vector(self, item: ItemT) -> None:
        """Add a tick or a row without its images."""
        items, _ = self._parts_by_stamp.setdefault(item.stamp, ([], {}))
        items.append(item)
        self._emit_if_complete(item.stamp)

    def add_image(self, camera_index: int, stamped_image: tuple[int, NDArray[Any]]) -> None:
        """Add one camera's stamp (ns) and image."""
        stamp, pixels = stamped_image
        _, images = self._parts_by_stamp.setdefault(stamp, ([], {}))
        images[camera_index] = pixels
        self._emit_if_complete(stamp)

    def _emit_if_complete(self, stamp: int) -> None:
        items, images = self._parts_by_stamp[stamp]
        if items and len(images) == self._camera_count:
            del self._parts_by_stamp[stamp]
            self._handle(self._attach_images(items[0], [images[index] for index in sorted(images)]))
        elif len(self._parts_by_stamp) > self._max_incomplete_ticks:
            oldest_stamp = next(iter(self._parts_by_stamp))
            del self._parts_by_stamp[oldest_stamp]

    def _attach_images(self, item: ItemT, images: list[NDArray[Any]]) -> ItemT:
        return item._replace(pixels=np.concatenate(images))


class FullSizeAssembler(ObservationAssembler[Tick]):
    """Completes ticks with the full-size images of all cameras, as their `readings`."""

    _max_incomplete_ticks = _MAX_INCOMPLETE_FULL_SIZE_TICKS

    def __init__(self, spec: Spec, handle: Callable[[Tick], None]) -> None:
        super().__init__(spec, handle)
        self._names = [camera.name for camera in spec.all_cameras]
        self._camera_count = len(self._names)

    def _attach_images(self, item: Tick, images: list[NDArray[Any]]) -> Tick:
        return item._replace(readings=dict(zip(self._names, images, strict=True)))
