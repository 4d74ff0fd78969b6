"""An on-disk cache of a frozen backbone's feature maps."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dagger_ros.data.replay_buffer import Indices

_BLOCK_SIZE = 64


class FeatureCache:
    """Stores each frame's features on first use, in an unnamed temporary file in `directory`."""

    def __init__(self, directory: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        self._extents: dict[int, tuple[int, int]] = {}  # The byte count and offset of each frame.
        self._shapes: list[torch.Size] = []

    def __del__(self) -> None:
        self._file.close()

    def get_features(
        self, frame_indices: Indices, encode: Callable[[Indices], list[Tensor]]
    ) -> list[Tensor]:
        """Return each camera's feature maps for the frames, calling `encode` for uncached ones."""
        indices = frame_indices.tolist()
        missing = sorted({index for index in indices if index not in self._extents})
        for start in range(0, len(missing), _BLOCK_SIZE):
            block = missing[start : start + _BLOCK_SIZE]
            self._write_features(block, encode(np.array(block, np.int64)))
        descriptor = self._file.fileno()
        data = bytearray().join(os.pread(descriptor, *self._extents[index]) for index in indices)
        rows = torch.frombuffer(data, dtype=torch.float32).reshape(len(indices), -1)
        parts = rows.split([shape.numel() for shape in self._shapes], dim=1)
        return [part.reshape(-1, *shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def _write_features(self, frame_indices: list[int], features: list[Tensor]) -> None:
        self._shapes = [maps.shape[1:] for maps in features]
        rows = torch.cat([maps.flatten(1) for maps in features], dim=1).cpu().numpy()
        for index, row in zip(frame_indices, rows, strict=True):
            self._extents[index] = row.nbytes, self._file.tell()
            self._file.write(row)
        self._file.flush()
