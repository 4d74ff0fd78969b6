"""A convex policy class, for follow-the-regularised-leader (FTRL)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dagger_ros.config.learner import LearnerConfig
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.policies.policy import Design
from dagger_ros.policies.trainable import BuildOptions, TrainablePolicy


class LinearPolicy(TrainablePolicy):
    """Linear in fixed features: a constant, the inputs, and their random Fourier features.

    Attributes:
        weight: (features, outputs), initially zero.
    """

    supports_gpu = False

    def __init__(self, spec: Spec, design: Design, options: BuildOptions) -> None:
        super().__init__(spec, design, options)
        generator = torch.Generator().manual_seed(options.seed or 0)
        count = design.features
        self.frequency = nn.Buffer(torch.randn(self.input_size, count, generator=generator))
        self.phase = nn.Buffer(2 * torch.pi * torch.rand(count, generator=generator))
        self.weight = nn.Parameter(torch.zeros(1 + self.input_size + count, self.output_size))

    @classmethod
    def create_design(cls, spec: Spec, config: LearnerConfig) -> Design:
        """Use one member, since the optimum is unique, and reject cameras."""
        if spec.cameras:
            raise DaggerError("learner.kind ftrl takes no cameras")
        return super().create_design(spec, config).model_copy(update={"members": 1})

    def compute_features(self, inputs: Tensor) -> Tensor:
        """Map standardised inputs to (batch, features). Each of the three groups has norm ~1."""
        inputs = inputs / self.input_size**0.5
        amplitude = (2 / max(self.design.features, 1)) ** 0.5
        fourier_features = torch.addmm(self.phase, inputs, self.frequency).cos_().mul_(amplitude)
        return torch.cat([torch.ones_like(inputs[:, :1]), inputs, fourier_features], dim=1)

    def predict_normalised(self, inputs: Tensor, image_features: Sequence[Tensor]) -> Tensor:
        """Evaluate the single member."""
        return (self.compute_features(inputs) @ self.weight)[None]

    def _fit_normalisers(
        self, observations: Tensor, labels: Tensor, fallback_scale: Tensor
    ) -> None:
        """Fit only before the first solve: the policy class must be the same in every round."""
        if not self.weight.any():
            super()._fit_normalisers(observations, labels, fallback_scale)
