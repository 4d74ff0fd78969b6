"""The default architecture: an ensemble of small multilayer perceptrons."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from dagger_ros.config.learner import LearnerConfig
from dagger_ros.core.spec import Spec
from dagger_ros.policies.differences import MAX_OBSERVATION_SIZE, SCALES, PairDifferences
from dagger_ros.policies.image_encoder import FEATURE_COUNT, create_image_encoder
from dagger_ros.policies.policy import Design
from dagger_ros.policies.trainable import BuildOptions, TrainablePolicy

# Inputs are soft-clipped by tanh at this many standard deviations.
INPUT_RANGE = 4.0


class EnsembleLinear(nn.Module):
    """One linear layer for each member, evaluated in a single batched product.

    One inference of the default ensemble takes 27 µs of CPU time, against 140 µs with an
    `nn.Linear` for each member (`python -m benchmarks layers`).

    Attributes:
        weight: (members, inputs, outputs).
        bias: (members, 1, outputs).
    """

    def __init__(self, member_count: int, input_size: int, output_size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(member_count, input_size, output_size))
        self.bias = nn.Parameter(torch.zeros(member_count, 1, output_size))

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (members, batch, inputs) to (members, batch, outputs)."""
        return torch.baddbmm(self.bias, inputs, self.weight)


type Layer = EnsembleLinear | nn.Conv2d | nn.Linear


def view_as_matrices(weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Return views of a `Layer`'s parameters or gradients with the shapes of `EnsembleLinear`."""
    if bias.ndim > 1:
        return weight, bias
    return weight.flatten(1).T[None], bias[None, None]


class MlpEnsemble(TrainablePolicy):
    """Independent perceptrons that share one image encoder for each camera.

    Attributes:
        input_gain: A multiplier for each input, which the optimiser adapts to its relevance.
        differences: Computes the inputs that follow the window's, if the design has any.
    """

    def __init__(self, spec: Spec, design: Design, options: BuildOptions) -> None:
        super().__init__(spec, design, options)
        self.differences: PairDifferences | None = None
        if design.differences:
            self.differences = PairDifferences(spec.size, design.differences)
        input_count = self.input_size + len(SCALES) * design.differences
        self.input_gain = nn.Buffer(torch.full((input_count,), INPUT_RANGE))
        image_feature_count = design.history * len(spec.cameras) * FEATURE_COUNT
        widths = [input_count + image_feature_count, *design.hidden, self.output_size]
        self.layers = nn.ModuleList(
            EnsembleLinear(design.members, *sizes) for sizes in pairwise(widths)
        )
        self.image_encoders = nn.ModuleList(
            create_image_encoder(camera, design, self.backbone) for camera in spec.cameras
        )
        if options.seed is not None:
            self._initialise_weights(torch.Generator().manual_seed(options.seed))

    @classmethod
    def create_design(cls, spec: Spec, config: LearnerConfig) -> Design:
        """Choose the image encoder, or add as many of `config.differences` as there are pairs."""
        design = super().create_design(spec, config)
        if spec.cameras and not design.encoder and config.has_default("edges"):
            return design.model_copy(update={"edges": True})
        if spec.cameras or spec.size > MAX_OBSERVATION_SIZE:
            return design
        pair_count = min(config.differences, math.comb(spec.size, 2))
        return design.model_copy(update={"differences": pair_count})

    @torch.no_grad()
    def fit_differences(self, windows: Tensor) -> None:
        """Select the differences from windows of two observations, (rows, 2 * observation size)."""
        assert self.differences is not None
        previous_observations, observations = windows.chunk(2, dim=-1)
        changed_mask = self.differences.fit(observations, previous_observations)
        self.differences.normaliser.scale.mul_(INPUT_RANGE)
        changed_indices = self.input_size + changed_mask.nonzero().flatten()
        self.get_ensemble_layers()[0].weight[:, changed_indices] = 0
        self.input_gain[changed_indices] = INPUT_RANGE

    def normalise_observations(self, observations: Tensor) -> Tensor:
        """Append the differences within the latest observation to the standardised window."""
        inputs = super().normalise_observations(observations)
        if self.differences is None:
            return inputs
        differences = self.differences.forward(observations[..., -self.spec.size :])
        return torch.cat([inputs, differences], dim=-1)

    def get_ensemble_layers(self) -> list[EnsembleLinear]:
        """Return the perceptrons' layers, from input to output."""
        return [layer for layer in self.layers if isinstance(layer, EnsembleLinear)]

    def get_encoder_layers(self) -> list[nn.Conv2d | nn.Linear]:
        """Return the layers of every image encoder, each from input to output."""
        modules = self.image_encoders.modules()
        return [layer for layer in modules if isinstance(layer, nn.Conv2d | nn.Linear)]

    def predict_normalised(self, inputs: Tensor, image_features: Sequence[Tensor]) -> Tensor:
        """Evaluate every member."""
        # tanh keeps one outlier from dominating the other inputs. Unlike a hard clip, it still
        # separates rare readings, such as a near obstacle, that lie many deviations out.
        hidden = inputs.tanh_().mul_(self.input_gain)
        if image_features:
            width = self.design.history * FEATURE_COUNT
            pairs = zip(self.image_encoders, image_features, strict=True)
            encoded = [encoder(maps).reshape(-1, width) for encoder, maps in pairs]
            hidden = torch.cat([hidden, *encoded], dim=-1)
        hidden = hidden.expand(self.design.members, -1, -1)
        *hidden_layers, output_layer = self.layers
        # Calling `forward` skips the hook dispatch, which is measurable at this size.
        for layer in hidden_layers:
            hidden = functional.silu(layer.forward(hidden))
        outputs: Tensor = output_layer.forward(hidden)
        return outputs

    def _fit_normalisers(
        self, observations: Tensor, labels: Tensor, fallback_scale: Tensor
    ) -> None:
        super()._fit_normalisers(observations, labels, fallback_scale)
        self.input_normaliser.scale.mul_(INPUT_RANGE)

    @torch.no_grad()
    def _initialise_weights(self, generator: torch.Generator) -> None:
        layers = self.get_ensemble_layers()
        for layer in layers:
            _initialise_layer(layer, generator)
        # The members start in agreement, so that their spread comes from the data.
        layers[-1].weight.mul_(0.1)
        if self.design.modes > 1:  # Modes that start equal would all learn the mean.
            layers[-1].bias[..., : -self.design.modes].normal_(0, 0.5, generator=generator)
        for encoder_layer in self.get_encoder_layers():
            _initialise_layer(encoder_layer, generator)


def _initialise_layer(layer: Layer, generator: torch.Generator) -> None:
    """Apply LeCun normal initialisation."""
    assert layer.bias is not None
    weight, bias = view_as_matrices(layer.weight, layer.bias)
    input_size = weight.shape[1]
    weight.copy_(torch.randn(weight.shape, generator=generator) / input_size**0.5)
    bias.zero_()
