"""The exact solver of follow-the-regularised-leader (FTRL) for `LinearPolicy`."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dagger_ros.core.spec import Vector
from dagger_ros.data.replay_buffer import Indices, ReplayBuffer
from dagger_ros.policies.linear import LinearPolicy

_BLOCK_SIZE = 8192


class _Block(NamedTuple):
    features: Tensor
    sample_weights: Tensor
    labels: Tensor


@torch.no_grad()
def solve_ftrl(
    policy: LinearPolicy, replay_buffer: ReplayBuffer, indices: Indices, regularisation: float
) -> None:
    """Set the weight that minimises the rounds' summed risks + `regularisation` * |weight|² / 2."""
    blocks = _iterate_blocks(policy, replay_buffer, indices)
    solve = _solve_softmax if policy.spec.action.choices else _solve_least_squares
    policy.weight.copy_(solve(policy, blocks, regularisation))


def _iterate_blocks(
    policy: LinearPolicy, replay_buffer: ReplayBuffer, indices: Indices
) -> Iterator[_Block]:
    sample_weights = replay_buffer.compute_importance_weights(indices)
    block_count = math.ceil(len(indices) / _BLOCK_SIZE)
    for rows in np.array_split(np.arange(len(indices)), block_count):
        observations, _, targets = replay_buffer.get_batch(
            indices[rows], policy.design.history, tasks=policy.design.tasks
        )
        windows = torch.from_numpy(observations)
        inputs = policy.normalise_observations(windows)
        yield _Block(
            policy.compute_features(inputs),
            torch.from_numpy(sample_weights[rows]),
            policy.subtract_origins(windows, torch.from_numpy(targets))[:, 0],
        )


def _solve_least_squares(
    policy: LinearPolicy, blocks: Iterable[_Block], regularisation: float
) -> Tensor:
    feature_count, output_count = policy.weight.shape
    gram = regularisation * output_count / 2 * torch.eye(feature_count, dtype=torch.float64)
    moment = torch.zeros(feature_count, output_count, dtype=torch.float64)
    for features, sample_weights, labels in blocks:
        weighted_features = features.T * sample_weights
        gram += weighted_features @ features.double()
        moment += weighted_features @ policy.output_normaliser.normalise(labels).double()
    solution: Tensor = torch.linalg.solve(gram, moment)
    return solution


def _solve_softmax(policy: LinearPolicy, blocks: Iterable[_Block], regularisation: float) -> Tensor:
    from dagger_ros.theory.online import solve_leader  # Deferred, since it imports SciPy.

    blocks = list(blocks)
    first_choices = torch.tensor(policy.spec.action.low)

    @torch.enable_grad()
    def compute_risk_and_gradient(values: Vector) -> tuple[float, Vector]:
        weight = torch.tensor(values, requires_grad=True)
        total_risk = 0.0
        for features, sample_weights, labels in blocks:
            choices = (labels - first_choices).long()
            logits = policy.split_logits(features.double() @ weight)
            losses = functional.cross_entropy(
                logits.flatten(0, 1), choices.flatten(), reduction="none"
            )
            risk = sample_weights @ losses.view_as(choices).mean(dim=1)
            risk.backward()
            total_risk += risk.item()
        assert weight.grad is not None
        return total_risk, weight.grad.numpy()

    initial_weight = policy.weight.double().numpy()
    return torch.from_numpy(solve_leader(compute_risk_and_gradient, initial_weight, regularisation))
