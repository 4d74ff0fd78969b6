"""Reads what the sensors gave at each step of a run, under whichever spec it was recorded."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dagger_ros.core.camera import Camera
from dagger_ros.core.spec import Spec
from dagger_ros.core.spec_sensors import find_recorded_camera
from dagger_ros.data import columns
from dagger_ros.data.originals.lossless import encode_lossless
from dagger_ros.data.originals.packets import Packet, join_packets
from dagger_ros.data.originals.reader import OriginalsReader
from dagger_ros.data.view_steps import RecordedSteps

if TYPE_CHECKING:
    from av import VideoFrame


class _Group(NamedTuple):
    spec: Spec
    steps: pa.Table
    reader: OriginalsReader


class RecordedSensors:
    """Addresses the originals by dataset index. A camera may be that of any compatible spec."""

    def __init__(self, recorded_steps: Sequence[RecordedSteps]) -> None:
        self._groups = [
            _Group(spec, steps, OriginalsReader(steps, spec)) for spec, steps in recorded_steps
        ]
        self._start_indices = [0, *accumulate(len(steps) for _, steps in recorded_steps)]
        self._find_camera = cache(self._find_recorded_camera)

    def get_shape(self, index: int, camera: Camera) -> tuple[int, ...]:
        """Return the (height, width, channels) of a step's image, without decoding it."""
        reader, row_index, name = self._locate_image(index, camera)
        return reader.get_shapes(row_index)[name]

    def read_image(self, index: int, camera: Camera) -> NDArray[Any]:
        """Return a step's image at the largest size that is stored."""
        reader, row_index, name = self._locate_image(index, camera)
        return reader.read_image(row_index, name)

    def read_video_frame(self, index: int, camera: Camera) -> VideoFrame | None:
        """Return the decoded frame, padded to even sides, if a step's image is stored as video."""
        reader, row_index, name = self._locate_image(index, camera)
        return reader.read_video_frame(row_index, name)

    def copy_originals(self, index: int, view: Spec) -> bytes:
        """Return the originals of a step that is copied in the columns of `view`."""
        group_index, row_index = self._locate_row(index)
        group = self._groups[group_index]
        originals = group.reader.copy_originals(row_index)
        if group.spec is view or group.spec.has_same_observations(view):
            return originals
        return join_packets(_encode_observed_sensors(group, row_index)) + originals

    def _locate_row(self, index: int) -> tuple[int, int]:
        group_index = bisect_right(self._start_indices, index) - 1
        return group_index, index - self._start_indices[group_index]

    def _locate_image(self, index: int, camera: Camera) -> tuple[OriginalsReader, int, str]:
        group_index, row_index = self._locate_row(index)
        name = self._find_camera(group_index, camera).name
        return self._groups[group_index].reader, row_index, name

    def _find_recorded_camera(self, group_index: int, camera: Camera) -> Camera:
        recorded_camera = find_recorded_camera(self._groups[group_index].spec, camera)
        assert recorded_camera
        return recorded_camera


def _encode_observed_sensors(group: _Group, row_index: int) -> Iterator[Packet]:
    """Yield the readings that only the recorded `observation` and `pixels` hold in full."""
    spec, row = group.spec, group.steps.slice(row_index, 1)
    observation = columns.to_matrix(row, "observation")[0]
    for part, values in zip(spec.parts, spec.split_parts(observation), strict=True):
        if not part.is_scan:
            yield encode_lossless(part.name, values)
    for camera in spec.cameras:
        if camera.shape[:2] == camera.source_resolution and not camera.depth:
            image = group.reader.read_image(row_index, camera.name)
            yield encode_lossless(camera.name, np.asarray(image))
