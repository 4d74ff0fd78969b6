"""Inference with torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dagger_ros.policies.policy import Frame, Policy
from dagger_ros.policies.threads import use_single_thread
from dagger_ros.policies.trainable import TrainablePolicy


class TorchPolicy(Policy):
    """Runs a `TrainablePolicy` on one observation window at a time, on one thread."""

    def __init__(self, network: TrainablePolicy, version: int) -> None:
        scale = network.label_scale.cpu().numpy()
        super().__init__(
            network.robot_spec, version, network.design, scale, network.constant_actions
        )
        self.network = network
        self._gpu = None if network.device.type == "cpu" else network.device

    def _predict_members(self, window: Sequence[Frame]) -> NDArray[np.float32]:
        if torch.get_num_threads() == 1:  # Avoids the context manager's overhead in a node.
            return self._run_network(window)
        with use_single_thread():
            return self._run_network(window)

    def _run_network(self, window: Sequence[Frame]) -> NDArray[np.float32]:
        with self.network.disable_autograd():
            observations = self._to_batch(_flatten_window(window))
            image_features = self._encode_window(window) if self.spec.cameras else ()
            members = self.network.predict_members(observations, image_features)
        return members.numpy(force=self._gpu is not None)[:, 0]

    def _encode_window(self, window: Sequence[Frame]) -> list[Tensor]:
        """Return each camera's features for the window. Each frame is encoded only once."""
        for frame in window:
            if frame.features is None:
                frame.features = self.network.encode_images(self._to_batch(frame.pixels.copy()))
        if len(window) == 1:
            return list(window[0].features)
        features_by_camera = zip(*(frame.features for frame in window), strict=True)
        return [torch.cat(features) for features in features_by_camera]

    def _to_batch(self, array: NDArray[Any]) -> Tensor:
        """Return a flat, writable array as a batch of one row on the network's device."""
        tensor = torch.from_numpy(array[None])
        return tensor if self._gpu is None else tensor.to(self._gpu)


def _flatten_window(window: Sequence[Frame]) -> NDArray[np.float32]:
    if len(window) == 1:
        return window[0].vector
    return np.concatenate([frame.vector for frame in window])
