"""The optimisers: Muon for the default architecture, and AdamW for any other."""

from typing import Protocol

import torch
from torch import Tensor

from dagger_ros.config.learner import LearnerConfig
from dagger_ros.learning.muon import orthogonalise
from dagger_ros.policies.mlp_ensemble import INPUT_RANGE, MlpEnsemble, view_as_matrices
from dagger_ros.policies.trainable import TrainablePolicy

_MOMENTUM, _GAIN_MOMENTUM = 0.95, 0.9
# Multipliers of `learner.learning_rate`.
_ENCODER_RATE_FACTOR, _ADAMW_RATE_FACTOR = 0.3, 0.04
# Bounded gains let a suppressed input recover, and keep any input from dominating.
_MIN_GAIN, _MAX_GAIN = INPUT_RANGE / 10, INPUT_RANGE * 10
_EPSILON = 1e-12


class Optimiser(Protocol):
    """Updates one network in place."""

    def step(self, loss: Tensor, learning_rate: float) -> None:
        """Differentiate `loss`, and apply one update."""


def create_optimiser(network: TrainablePolicy, config: LearnerConfig) -> Optimiser:
    """Return an optimiser with empty momentum buffers."""
    if isinstance(network, MlpEnsemble):
        return EnsembleMuon(network, config)
    return AdamW(network)


class AdamW:
    """`torch.optim.AdamW` over every parameter that requires a gradient."""

    def __init__(self, network: TrainablePolicy) -> None:
        parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._optimiser = torch.optim.AdamW(parameters)

    def step(self, loss: Tensor, learning_rate: float) -> None:
        """Differentiate `loss`, and apply one update."""
        self._optimiser.param_groups[0]["lr"] = _ADAMW_RATE_FACTOR * learning_rate
        loss.backward()
        self._optimiser.step()
        self._optimiser.zero_grad()


class EnsembleMuon:
    """Muon on batches of matrices, with multiplicative updates of the input gains.

    `torch.optim.Muon` takes one matrix at a time. With it, an update of the default ensemble takes
    8.9 ms of CPU time instead of 2.7 ms, and the first optimiser spends 2.1 s on imports
    (`python -m benchmarks layers`).
    """

    def __init__(self, network: MlpEnsemble, config: LearnerConfig) -> None:
        self._config = config
        ensemble_layers = network.get_ensemble_layers()
        encoder_layers = network.get_encoder_layers()
        self._rate_factors = [1.0] * len(ensemble_layers)
        self._rate_factors += [_ENCODER_RATE_FACTOR] * len(encoder_layers)
        self._parameters: list[Tensor] = []
        self._matrices: list[tuple[Tensor, Tensor]] = []
        for layer in (*ensemble_layers, *encoder_layers):
            weight, bias = layer.parameters()
            self._parameters += [weight, bias]
            self._matrices.append(view_as_matrices(weight.detach(), bias.detach()))
        # Each bias is orthogonalised as one more row of its weight matrix.
        self._momenta = [torch.zeros_like(torch.cat(pair, dim=1)) for pair in self._matrices]
        self._gain = network.input_gain
        self._gain_momentum = torch.zeros_like(self._gain)
        self._input_weights = ensemble_layers[0].weight.detach()[:, : len(self._gain)]

    def step(self, loss: Tensor, learning_rate: float) -> None:
        """Differentiate `loss`, and change each weight by about `learning_rate` / 5."""
        gradients = torch.autograd.grad(loss, self._parameters)
        with torch.inference_mode():  # Skips autograd's bookkeeping for the many small operations.
            self._apply_gradients(gradients, learning_rate)

    def _apply_gradients(self, gradients: tuple[Tensor, ...], learning_rate: float) -> None:
        self._update_gains(gradients[0], learning_rate * self._config.relevance)
        for index, (weight, bias) in enumerate(self._matrices):
            gradient = torch.cat(view_as_matrices(*gradients[2 * index : 2 * index + 2]), dim=1)
            momentum = self._momenta[index].lerp_(gradient, 1 - _MOMENTUM)
            nesterov_gradient = gradient.lerp_(momentum, _MOMENTUM)
            update = orthogonalise(nesterov_gradient, self._config.orthogonalise)
            step_size = 0.2 * learning_rate * max(update.shape[1:]) ** 0.5
            step_size *= self._rate_factors[index]
            weight.sub_(update[:, :-1], alpha=step_size)
            bias.sub_(update[:, -1:], alpha=step_size)
        self._prune_inputs(learning_rate * self._config.pruning)

    def _update_gains(self, first_layer_gradient: Tensor, learning_rate: float) -> None:
        """Take a normalised gradient step on the logarithm of each input's gain."""
        # Scaling an input is equivalent to scaling its weights.
        input_gradient = first_layer_gradient[:, : len(self._gain)]
        gradient = (input_gradient * self._input_weights).sum(dim=(0, 2))
        gradient -= gradient.mean()
        gradient *= len(gradient) ** 0.5 / (float(torch.linalg.vector_norm(gradient)) + _EPSILON)
        self._gain_momentum.lerp_(gradient, 1 - _GAIN_MOMENTUM)
        self._gain.mul_((-learning_rate * self._gain_momentum).exp_())
        self._gain.clamp_(_MIN_GAIN, _MAX_GAIN)

    def _prune_inputs(self, strength: float) -> None:
        """Apply a group-lasso step to each input's weights, so that unused inputs vanish."""
        weights = self._input_weights
        norms = torch.linalg.vector_norm(weights, dim=2, keepdim=True).add_(_EPSILON)
        threshold = strength * weights.shape[2] ** 0.5
        weights.mul_((1 - threshold / norms).relu_())
