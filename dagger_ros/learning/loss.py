"""The loss between a network's outputs and the labels."""

import torch
from torch import Tensor
from torch.nn import functional

from dagger_ros.config.learner import LearnerConfig
from dagger_ros.policies.mixture import MODE_WIDTH, split_outputs
from dagger_ros.policies.trainable import TrainablePolicy

# The robust loss is quadratic for standardised errors below this value.
_SMOOTH_L1_BETA = 0.2


class ActionLoss:
    """Cross-entropy for discrete actions; otherwise the error divided by `network.label_scale`."""

    def __init__(self, network: TrainablePolicy, config: LearnerConfig) -> None:
        action = network.spec.action
        self._design = network.design
        self._is_discrete = bool(action.choices)
        self._split_logits = network.split_logits
        self._is_robust = config.loss == "robust" and config.kind != "ftrl"
        self._low, self._high = torch.tensor([action.low, action.high], device=network.device)
        self._scale = network.label_scale

    def __call__(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the loss of each sample, (members, batch).

        Args:
            outputs: (members, batch, outputs).
            targets: (batch, chunk, action) or (members, batch, chunk, action). NaN is ignored.
        """
        if self._design.modes == 1:
            return self._compute_chunk_losses(outputs, targets)
        chunks, log_probabilities = split_outputs(outputs, self._design.modes)
        mode_losses = self._compute_chunk_losses(chunks, targets.unsqueeze(-3))
        # The mixture's negative log likelihood, in the units of `mode_losses`.
        return -MODE_WIDTH * (log_probabilities - mode_losses / MODE_WIDTH).logsumexp(dim=-1)

    def _compute_chunk_losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        outputs = outputs.unflatten(-1, (self._design.chunk, -1))
        if self._design.chunk == 1:
            return self._compute_value_losses(outputs, targets).mean(dim=(-2, -1))
        has_target = ~targets[..., 0].isnan()
        finite_targets = torch.where(has_target[..., None], targets, self._low.clamp(min=-1e9))
        step_losses = self._compute_value_losses(outputs, finite_targets).mean(dim=-1)
        return (step_losses * has_target).sum(dim=-1) / has_target.sum(dim=-1)

    def _compute_value_losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        if self._is_discrete:
            log_probabilities = self._split_logits(outputs).log_softmax(dim=-1)
            choices = (labels - self._low).long().expand(log_probabilities.shape[:-1])
            return -log_probabilities.gather(-1, choices[..., None]).squeeze(-1)
        if not self._is_robust:
            return ((outputs - labels) / self._scale).square()
        # Actions are clipped to their limits, so overshooting a label at a limit is not an error.
        # A binary output, such as a gripper, can then switch as sharply as it needs to.
        with torch.no_grad():
            clipped_errors = outputs.clamp(self._low, self._high) - labels
            weights = clipped_errors.sign_().abs_() / self._scale
        errors = (outputs - labels) * weights
        return functional.smooth_l1_loss(
            errors, torch.zeros_like(errors), reduction="none", beta=_SMOOTH_L1_BETA
        )
