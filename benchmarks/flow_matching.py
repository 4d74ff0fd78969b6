"""A flow-matching architecture, as the alternative to a mixture in the `modes` benchmark."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from dagger_ros.core.spec import Spec
from dagger_ros.policies.policy import Design
from dagger_ros.policies.trainable import BuildOptions, TrainablePolicy, TrainingBatch

_EULER_STEP_COUNT = 5


class FlowMatching(TrainablePolicy):
    """A velocity field that transports Gaussian noise to an action chunk.

    It supports vector observations and continuous actions, with one member and one mode.
    """

    def __init__(self, spec: Spec, design: Design, options: BuildOptions) -> None:
        super().__init__(spec, design, options)
        widths = [self.input_size + self.output_size + 1, *design.hidden]
        self.velocity_field = nn.Sequential()
        for sizes in pairwise(widths):
            self.velocity_field.extend([nn.Linear(*sizes), nn.SiLU()])
        self.velocity_field.append(nn.Linear(widths[-1], self.output_size))

    def predict_normalised(self, inputs: Tensor, image_features: Sequence[Tensor]) -> Tensor:
        """Sample noise, and integrate the field from time 0 to time 1."""
        actions = torch.randn(inputs.shape[0], self.output_size, device=inputs.device)
        for step in range(_EULER_STEP_COUNT):
            times = torch.full_like(actions[:, :1], step / _EULER_STEP_COUNT)
            actions = actions + self._predict_velocity(inputs, actions, times) / _EULER_STEP_COUNT
        return actions[None]

    def compute_loss(self, batch: TrainingBatch) -> Tensor:
        """Regress the field on the straight path from noise to the target."""
        inputs = self.normalise_observations(batch.observations)
        targets = self.output_normaliser.normalise(batch.targets.flatten(-2))
        has_target = ~targets.isnan()
        targets = targets.nan_to_num()
        noise = torch.randn_like(targets)
        times = torch.rand_like(targets[..., :1])
        velocities = self._predict_velocity(inputs, noise.lerp(targets, times), times)
        errors = velocities - (targets - noise)
        return errors[has_target].square().mean()

    def _predict_velocity(self, inputs: Tensor, actions: Tensor, times: Tensor) -> Tensor:
        return self.velocity_field(torch.cat([inputs, actions, times], dim=-1))
