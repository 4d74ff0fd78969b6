"""Muon's orthogonalised update (Jordan et al., 2024), and the optimiser of `ChunkedPolicy`."""

from collections import defaultdict

import torch
from torch import Tensor

from dagger_ros.policies.chunked import ChunkedPolicy

# The Newton-Schulz polynomial, which moves each singular value towards 1.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315
_EPSILON = 1e-12
_MOMENTUM, _ITERATION_COUNT, _WEIGHT_DECAY = 0.95, 3, 0.1
_ADAM_BETAS = (0.9, 0.99)
# Each round, resumed or not, raises its learning rate from zero over this many updates.
_WARMUP_UPDATE_COUNT = 30


def orthogonalise(matrices: Tensor, iteration_count: int) -> Tensor:
    """Move the singular values of each of `matrices`, (count, rows, columns), towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, iteration_count).mT
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).add_(_EPSILON)
    for _ in range(iteration_count):
        gram = torch.bmm(matrices, matrices.mT)
        factor = torch.baddbmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        matrices = torch.baddbmm(matrices, factor, matrices, beta=_LINEAR)
    return matrices


class ResidualMuon:
    """Muon for the network's hidden weights, and AdamW for every other parameter.

    `torch.optim.Muon` computes in bfloat16, which most CPUs emulate slowly.
    """

    def __init__(self, network: ChunkedPolicy) -> None:
        self._network = network
        matrices = network.get_hidden_weights()
        groups_by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for weight in matrices:
            groups_by_shape[weight.shape].append(weight)
        self._groups = list(groups_by_shape.values())
        self._momenta = [group[0].new_zeros(len(group), *group[0].shape) for group in self._groups]
        matrix_ids = set(map(id, matrices))
        others = [weight for weight in network.parameters() if id(weight) not in matrix_ids]
        self._adamw = torch.optim.AdamW(
            others, betas=_ADAM_BETAS, weight_decay=_WEIGHT_DECAY, fused=True
        )
        self._update_count = 0

    def step(self, loss: Tensor, learning_rate: float) -> None:
        """Differentiate `loss`, and apply one update."""
        self._update_count += 1
        learning_rate *= min(1, self._update_count / _WARMUP_UPDATE_COUNT)
        loss.backward()
        self._adamw.param_groups[0]["lr"] = learning_rate
        self._adamw.step()
        for group, momentum in zip(self._groups, self._momenta, strict=True):
            _update_matrices(group, momentum, learning_rate)
        self._network.zero_grad()


@torch.no_grad()
def _update_matrices(weights: list[Tensor], momentum: Tensor, learning_rate: float) -> None:
    gradients = torch.stack([weight.grad for weight in weights if weight.grad is not None])
    momentum.lerp_(gradients, 1 - _MOMENTUM)
    updates = orthogonalise(gradients.lerp_(momentum, _MOMENTUM).flatten(2), _ITERATION_COUNT)
    # This gives the update about the magnitude of AdamW's.
    step_size = 0.2 * learning_rate * max(updates.shape[1:]) ** 0.5
    for weight, update in zip(weights, updates, strict=True):
        weight.mul_(1 - learning_rate * _WEIGHT_DECAY).sub_(
            update.reshape_as(weight), alpha=step_size
        )
