"""Turns step indices into batches on a network's device."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dagger_ros.data.replay_buffer import Indices, ReplayBuffer
from dagger_ros.learning.augmentation import shift_images
from dagger_ros.learning.feature_cache import FeatureCache
from dagger_ros.learning.loss import ActionLoss
from dagger_ros.policies.trainable import TrainablePolicy, TrainingBatch

_PREFETCH_THREAD_COUNT, _PREFETCH_BATCH_COUNT = 2, 4


class _HostBatch(NamedTuple):
    """A batch in main memory. `pixels` is None without cameras, or if features are cached."""

    observations: Tensor
    targets: Tensor
    frame_indices: Indices
    pixels: Tensor | None


class BatchLoader:
    """Loads the windows and chunks that `network` needs.

    Args:
        cache: The results of `network.encode_images`, if its encoders are frozen.
    """

    def __init__(
        self,
        replay_buffer: ReplayBuffer,
        network: TrainablePolicy,
        action_loss: ActionLoss,
        cache: FeatureCache | None,
    ) -> None:
        self._replay_buffer = replay_buffer
        self._network = network
        self._action_loss = action_loss
        self._cache = cache
        self._device = network.device
        self._uses_gpu = self._device.type == "cuda"

    def load_batch(self, indices: Indices) -> TrainingBatch:
        """Return the steps at `indices`, without augmentation."""
        return self._transfer_batch(self._read_batch(indices))

    def iterate_batches(
        self, index_batches: Iterator[Indices], max_shift: int, rng: np.random.Generator
    ) -> Generator[TrainingBatch]:
        """Yield training batches. Images are shifted, unless their features are cached.

        While a GPU computes, other threads read the next batches. Close the generator to end them.
        """
        with ThreadPoolExecutor(_PREFETCH_THREAD_COUNT) as threads:
            batches: Iterator[_HostBatch] = map(self._read_batch, index_batches)
            if self._uses_gpu:
                batches = threads.map(
                    self._read_batch, index_batches, buffersize=_PREFETCH_BATCH_COUNT
                )
            for batch in batches:
                yield self._transfer_batch(batch, max_shift, rng)

    def _read_batch(self, indices: Indices) -> _HostBatch:
        design = self._network.design
        batch = self._replay_buffer.get_batch(indices, design.history, design.chunk, design.tasks)
        frame_indices = batch.frames.ravel()
        pixels = None
        if self._network.spec.cameras and not self._cache:
            pixels = self._to_host_tensor(self._replay_buffer.get_pixels(frame_indices))
        observations = self._to_host_tensor(batch.observations)
        return _HostBatch(observations, self._to_host_tensor(batch.targets), frame_indices, pixels)

    def _transfer_batch(
        self, batch: _HostBatch, max_shift: int = 0, rng: np.random.Generator | None = None
    ) -> TrainingBatch:
        network = self._network
        image_features = []
        if self._cache:
            cached = self._cache.get_features(batch.frame_indices, self._encode_frames)
            image_features = [self._to_device(maps) for maps in cached]
        elif batch.pixels is not None:
            pixels = self._to_device(batch.pixels)
            if rng and max_shift:
                pixels = shift_images(network.spec, pixels, network.design.history, max_shift, rng)
            image_features = network.encode_images(pixels)
        observations = self._to_device(batch.observations)
        targets = self._to_device(batch.targets)
        return TrainingBatch(observations, image_features, targets, self._action_loss)

    def _encode_frames(self, frame_indices: Indices) -> list[Tensor]:
        pixels = torch.from_numpy(self._replay_buffer.get_pixels(frame_indices))
        return self._network.encode_images(self._to_device(pixels))

    def _to_host_tensor(self, array: np.ndarray) -> Tensor:
        """Pin the memory for a GPU, so that the copy to it does not block."""
        tensor = torch.from_numpy(array)
        return tensor.pin_memory() if self._uses_gpu else tensor

    def _to_device(self, tensor: Tensor) -> Tensor:
        return tensor.to(self._device, non_blocking=True) if self._uses_gpu else tensor
