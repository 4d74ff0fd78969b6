"""Trains the encoders of a `LandmarkPolicy`, before the rest of its first round."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from dagger_ros.config.learner import LearnerConfig
from dagger_ros.core.spec import Spec
from dagger_ros.data.replay_buffer import ReplayBuffer
from dagger_ros.learning.batch_loader import BatchLoader
from dagger_ros.learning.landmark_loss import LandmarkLoss
from dagger_ros.learning.loss import ActionLoss
from dagger_ros.learning.muon import ResidualMuon
from dagger_ros.learning.progress import ProgressCallback, TrainingProgress
from dagger_ros.learning.schedule import Schedule
from dagger_ros.learning.snapshot import Snapshot
from dagger_ros.learning.update_loop import UpdateLoop
from dagger_ros.policies.landmarks import LandmarkPolicy
from dagger_ros.policies.policy import Design
from dagger_ros.policies.seeding import seeded_torch_rng
from dagger_ros.policies.trainable import BuildOptions, TrainablePolicy, TrainingBatch

FILE_NAME = "unfinished-landmarks.safetensors"
_UPDATES_PER_EPOCH, _BATCH_SIZE, _LEARNING_RATE = 30, 32, 0.01
# The action loss draws landmarks to what matters for the task, even if it covers few pixels.
_ACTION_LOSS_WEIGHT, _HIDDEN = 0.25, (64,)
_ACTION_SAMPLE_COUNT, _IMAGE_SAMPLE_COUNT = 2048, 256


class _PretrainingNetwork(LandmarkPolicy):
    """Trainable encoders, their losses, and a small policy that is discarded afterwards."""

    def __init__(self, spec: Spec, design: Design, update_count: int) -> None:
        super().__init__(spec, design, BuildOptions())
        self.image_encoders.requires_grad_(True)
        self._losses = [LandmarkLoss(camera) for camera in spec.cameras]
        self.loss_modules = nn.ModuleList(self._losses)
        self._update_count = update_count
        self.completed_update_count = nn.Buffer(torch.tensor(0))

    def encode_images(self, pixels: Tensor) -> list[Tensor]:
        return TrainablePolicy.encode_images(self, pixels)

    def get_hidden_weights(self) -> list[Tensor]:
        layers = [layer for encoder in self.get_encoders() for layer in encoder.convolutions]
        return super().get_hidden_weights() + [layer.get_parameter("weight") for layer in layers]

    def compute_loss(self, batch: TrainingBatch) -> Tensor:
        progress = int(self.completed_update_count.add_(1)) / self._update_count
        cameras = zip(self._losses, self.get_encoders(), batch.image_features, strict=True)
        # bfloat16 cannot represent positions to a fraction of a pixel.
        with torch.autocast(self.device.type, enabled=False):
            results = [loss(encoder, images, progress) for loss, encoder, images in cameras]
        landmarks, image_losses = zip(*results, strict=True)
        action_loss = super().compute_loss(batch._replace(image_features=landmarks))
        return torch.stack(image_losses).sum() + _ACTION_LOSS_WEIGHT * action_loss

    def fit_statistics(self, replay_buffer: ReplayBuffer) -> None:
        design = self.design
        indices = replay_buffer.sample_indices(_ACTION_SAMPLE_COUNT)
        observations, _, targets = replay_buffer.get_batch(indices, 1, design.chunk, design.tasks)
        self.fit_normalisation(
            torch.from_numpy(observations), torch.from_numpy(targets), replay_buffer.label_range
        )
        pixels = replay_buffer.get_pixels(replay_buffer.sample_indices(_IMAGE_SAMPLE_COUNT))
        samples = self.encode_images(torch.from_numpy(pixels))
        for loss, encoder, images in zip(self._losses, self.get_encoders(), samples, strict=True):
            loss.fit_statistics(encoder, images)


@contextmanager
def pretrain_landmarks(
    policy: LandmarkPolicy,
    replay_buffer: ReplayBuffer,
    config: LearnerConfig,
    seed: int,
    directory: Path,
    on_progress: ProgressCallback,
) -> Iterator[None]:
    """Train the encoders of `policy`, and keep them in `directory` until the block completes."""
    update_count = _UPDATES_PER_EPOCH * config.epochs
    # The loss rises as the rotations grow, so it cannot end the training early.
    schedule = Schedule(update_count=update_count, min_update_count=update_count)
    design = policy.design.model_copy(update={"history": 1, "hidden": _HIDDEN})

    def report_progress(progress: TrainingProgress) -> None:
        on_progress(progress._replace(is_pretraining=True))

    with seeded_torch_rng(seed, policy.device), torch.enable_grad():
        network = _PretrainingNetwork(policy.spec, design, update_count)
        network.fit_statistics(replay_buffer)
        network.to(policy.device)
        round_key = repr((seed, len(replay_buffer), config, policy.spec))
        snapshot = Snapshot(directory, network, round_key, FILE_NAME)
        rng = np.random.default_rng(seed)
        index_batches = (rows[0] for rows in replay_buffer.iterate_batches(rng, (1, _BATCH_SIZE)))
        loader = BatchLoader(replay_buffer, network, ActionLoss(network, config), None)
        with closing(loader.iterate_batches(index_batches, 0, rng)) as batches:
            loop = UpdateLoop(network, ResidualMuon(network), batches, _LEARNING_RATE)
            loop.run_until_converged(schedule, snapshot, report_progress)
    snapshot.save(update_count, schedule)
    policy.image_encoders.load_state_dict(network.image_encoders.state_dict())
    yield
    snapshot.remove()
