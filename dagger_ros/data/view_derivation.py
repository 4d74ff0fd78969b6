"""Computes a view's observations and pixels from steps that were recorded under another view."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dagger_ros.core.camera import Camera, Pixels
from dagger_ros.core.readings import Scan
from dagger_ros.core.scans import reduce_scan
from dagger_ros.core.spec import ObservationPart, Spec
from dagger_ros.core.spec_sensors import find_recorded_camera, find_recorded_part
from dagger_ros.data import view_steps
from dagger_ros.data.originals.reader import OriginalsReader


class ViewDerivation:
    """Derives `view` from `steps`, whose spec `recorded` has every sensor that it observes."""

    def __init__(self, steps: pa.Table, recorded: Spec, view: Spec) -> None:
        self._steps, self._recorded, self._view = steps, recorded, view
        self._originals = OriginalsReader(steps, recorded)
        self._sources = [find_recorded_camera(recorded, camera) for camera in view.cameras]

    def encode_block(self, start: int, step_count: int) -> Iterator[bytes]:
        """Yield each row's pixels, then the observations, then the pixels' validity bitmap."""
        valid_mask = np.ones(step_count, np.bool_)
        for offset in range(step_count):
            for camera, source in zip(self._view.cameras, self._sources, strict=True):
                assert source
                pixels = self._derive_pixels(start + offset, camera, source)
                valid_mask[offset] &= pixels is not None
                yield bytes(camera.size) if pixels is None else pixels.tobytes()
        yield self.derive_observations(start, step_count).tobytes()
        yield np.packbits(valid_mask, bitorder="little").tobytes()

    def _derive_pixels(self, row_index: int, camera: Camera, source: Camera) -> Pixels | None:
        """Return None if only a smaller image is stored: upscaling would not restore its detail."""
        is_observed = source in self._recorded.cameras
        if is_observed and source.shape == camera.shape:
            return self._read_stored_image(row_index, source).ravel()
        original = self._originals.read_original(row_index, source.name)
        if isinstance(original, np.ndarray):
            return camera.preprocess(original)
        if not is_observed or camera.size > source.size:
            return None
        image = self._read_stored_image(row_index, source)
        if camera.depth:
            # The middle of each level, so that quantising it again gives the same level.
            metres = np.where(image, image - 0.5, 0) * (camera.depth / 255)
            return camera.preprocess(metres)
        return camera.preprocess(image)

    def _read_stored_image(self, row_index: int, source: Camera) -> Pixels:
        pixels = np.frombuffer(self._steps["pixels"][row_index].as_buffer(), np.uint8)
        return self._recorded.split_images(pixels)[self._recorded.cameras.index(source)]

    def derive_observations(self, start: int, step_count: int) -> NDArray[np.float32]:
        """Return the view's observations of these rows, with NaN where an original is lost."""
        view = self._view
        block = self._steps.slice(start, step_count)
        observations = view_steps.copy_observations(block, self._recorded, view)
        for part, values in zip(view.parts, view.split_parts(observations), strict=True):
            for offset in np.flatnonzero(np.isnan(values[:, :1])).tolist():
                self._read_values(start + offset, part, values[offset])
        return observations

    def _read_values(self, row_index: int, part: ObservationPart, out: NDArray[np.float32]) -> None:
        """Write the part's values to `out`, if the row has an original of it."""
        source = find_recorded_part(self._recorded, part)
        assert source
        original = self._originals.read_original(row_index, source.name)
        if isinstance(original, Scan):
            out[:] = reduce_scan(original, part.size, part.max_range, self._view.encoding)
        elif original is not None and original.size == part.size:
            out[:] = original.ravel()
