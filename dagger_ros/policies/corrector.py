"""The corrector: a gate decides where to override a base policy, and a head decides how."""

from collections.abc import Sequence
from typing import override

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from dagger_ros.config.learner import LearnerConfig
from dagger_ros.core.base_policy import BASE_ACTION_PATH, list_gripper_indices, list_switch_indices
from dagger_ros.core.spec import Spec
from dagger_ros.policies.mlp_ensemble import EnsembleLinear, MlpEnsemble
from dagger_ros.policies.policy import Design
from dagger_ros.policies.trainable import BuildOptions, TrainingBatch

# A label corrects the base if a value differs by more than this many standard deviations.
TOLERANCE = 0.2
GATE_LOSS_WEIGHT = 0.1
_INITIAL_GATE_LOGIT = -1.0
# The probability that the loss assigns to the discrete choices that the base did not make.
_MIN_PROBABILITY = 0.01


class Corrector(MlpEnsemble):
    """An ensemble whose input is an observation and the base policy's action.

    Each switch or gripper has its own gate. The other values share one, so that a motion is never
    half replaced. `forward` and `predict_members` give the ensemble's decision, as a single member.

    Attributes:
        residual_mask: 1 for each value that is predicted as an offset from the base's.
        motion_mask: True for each value that is neither a switch nor a gripper.
        switch_intervals: For each value, the number of intervals between its states; 0 if it is
            continuous.
        label_range: The minimum and maximum of each value's labels, or the limits of a switch.
    """

    def __init__(self, spec: Spec, design: Design, options: BuildOptions) -> None:
        super().__init__(spec, design, options)
        size = spec.action.size
        base_index = [part.path for part in spec.parts].index(BASE_ACTION_PATH)
        start = sum(part.size for part in spec.parts[:base_index])
        self._base_slice = slice(start, start + size)
        self.residual_mask = nn.Buffer(torch.zeros(size))
        self.motion_mask = nn.Buffer(torch.ones(size, dtype=torch.bool))
        self.switch_intervals = nn.Buffer(torch.zeros(size))
        self.label_range = nn.Buffer(torch.zeros(2, size))
        self._low = nn.Buffer(torch.tensor(spec.action.low), persistent=False)
        self._high = nn.Buffer(torch.tensor(spec.action.high), persistent=False)
        # The last outputs are one gate logit for each value.
        action_layer = self.get_ensemble_layers()[-1]
        layer = EnsembleLinear(design.members, design.hidden[-1], self.output_size + size)
        with torch.no_grad():
            layer.weight[..., :-size] = action_layer.weight
            layer.bias[..., -size:] = _INITIAL_GATE_LOGIT
        self.layers[-1] = layer

    @classmethod
    @override
    def create_design(cls, spec: Spec, config: LearnerConfig) -> Design:
        return super().create_design(spec, config).model_copy(update={"outputs_uncertainty": True})

    @override
    def forward(self, observations: Tensor, image_features: Sequence[Tensor] = ()) -> Tensor:
        outputs, _ = self._decide(observations, image_features)
        return outputs.clamp(min=_MIN_PROBABILITY).log() if self.spec.action.choices else outputs

    @override
    def predict_members(self, observations: Tensor, image_features: Sequence[Tensor]) -> Tensor:
        return torch.cat(self._decide(observations, image_features), dim=-1)

    @override
    def compute_loss(self, batch: TrainingBatch) -> Tensor:
        """Fit the head to the targets, and the gates to whether the targets differ from the base.

        A step without a target is one that the base drove uncorrected, and trains only the gates.
        """
        base = batch.observations[..., self._base_slice]
        has_target = ~batch.targets[..., 0, 0].isnan()
        targets = torch.where(has_target[..., None], batch.targets[..., 0, :], base)
        outputs, gate_logits = self._predict_heads(batch.observations, batch.image_features)
        action_losses = batch.action_loss(outputs, targets.unsqueeze(-2))
        action_loss = (action_losses * has_target).mean() / has_target.float().mean().clamp(1e-6)
        gate_targets = self._find_corrections(base, targets).expand_as(gate_logits)
        gate_loss = functional.binary_cross_entropy_with_logits(gate_logits, gate_targets)
        return action_loss + GATE_LOSS_WEIGHT * gate_loss

    @override
    def fit_normalisation(
        self, observations: Tensor, targets: Tensor, label_range: NDArray[np.float32]
    ) -> None:
        self.label_range.copy_(torch.from_numpy(label_range))
        self._fit_switches(targets[:, 0])
        self.motion_mask.copy_(self.switch_intervals == 0)
        self.motion_mask[list_gripper_indices(self.spec)] = False
        self.residual_mask.copy_(self._select_residual_values() * self.motion_mask)
        super().fit_normalisation(observations, targets, label_range)
        # A constant label must not override the base while the gate is closed.
        self.constant_actions = {}

    @override
    def subtract_origins(self, observations: Tensor, targets: Tensor) -> Tensor:
        return targets - (observations[..., self._base_slice] * self.residual_mask).unsqueeze(-2)

    def _select_residual_values(self) -> Tensor:
        """Return the mask of the absolute targets, which are far larger than their corrections."""
        controls = self.spec.action.controls or [""] * self.spec.action.size
        is_position = [control == "position" for control in controls]
        return torch.tensor(is_position, dtype=torch.float32, device=self.device)

    def _fit_switches(self, labels: Tensor) -> None:
        """Treat a value as a switch if the spec says so, or if its labels have two states."""
        action = self.spec.action
        low, high = self.label_range
        intervals = (((labels == low) | (labels == high)).all(dim=0) & (low < high)).float()
        for index in list_switch_indices(self.spec):
            # A `switch` binding has a third state, in which the gripper keeps its last command.
            intervals[index] = 2 if action.controls else 1
            self.label_range[:, index] = labels.new_tensor([action.low[index], action.high[index]])
        self.switch_intervals.copy_(intervals)

    def _predict_heads(
        self, observations: Tensor, image_features: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Return each member's actions or logits, and its gate logit for each value."""
        outputs = self.predict_normalised(self.normalise_observations(observations), image_features)
        actions = self.output_normaliser.denormalise(outputs[..., : self.output_size])
        gate_logits = outputs[..., self.output_size :]
        if self.spec.action.choices:
            return actions, gate_logits
        motion_logit = (gate_logits * self.motion_mask).sum(dim=-1, keepdim=True)
        motion_logit = motion_logit / self.motion_mask.sum().clamp(min=1)
        origins = observations[..., self._base_slice] * self.residual_mask
        return actions + origins, torch.where(self.motion_mask, motion_logit, gate_logits)

    def _find_corrections(self, base: Tensor, targets: Tensor) -> Tensor:
        """Return each gate's target: 1 where `targets` differ from `base`, and otherwise 0."""
        if self.spec.action.choices:
            return (targets != base).float()
        differences = self._snap_switches(targets) - self._snap_switches(base)
        is_corrected = differences.abs() > TOLERANCE * self.label_scale
        is_motion_corrected = (is_corrected & self.motion_mask).any(dim=-1, keepdim=True)
        return torch.where(self.motion_mask, is_motion_corrected, is_corrected).float()

    def _decide(
        self, observations: Tensor, image_features: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Return the actions or probabilities, (1, batch, values), and the uncertainty.

        The uncertainty is the standard deviation of the members' expected actions.
        """
        outputs, gate_logits = self._predict_heads(observations, image_features)
        base = observations[..., self._base_slice]
        gates = gate_logits.sigmoid()
        if choices := self.spec.action.choices:
            outputs = self.split_logits(outputs).softmax(dim=-1).flatten(-2)
            choice_indices = torch.arange(choices, device=base.device)
            base = ((base - self._low)[..., None] == choice_indices).flatten(-2).float()
            gates = gates.repeat_interleave(choices, dim=-1)
            override_actions = outputs.mean(dim=0, keepdim=True)
        else:
            outputs = self._clip_actions(outputs)
            override_actions = self._snap_switches(outputs.mean(dim=0, keepdim=True))
        is_open = gates.mean(dim=0, keepdim=True) > 0.5
        deviations = gates * (outputs - base) / self.label_scale
        variances = (deviations - deviations.mean(dim=0)).square().mean(dim=0, keepdim=True)
        uncertainty = variances.mean(dim=-1, keepdim=True).sqrt()
        return torch.where(is_open, override_actions, base), uncertainty

    def _clip_actions(self, actions: Tensor) -> Tensor:
        """Limit a replaced value to the range of its labels, and an offset one to its limits."""
        is_residual = self.residual_mask > 0
        low = torch.where(is_residual, self._low, self.label_range[0])
        high = torch.where(is_residual, self._high, self.label_range[1])
        return torch.minimum(torch.maximum(actions, low), high)

    def _snap_switches(self, actions: Tensor) -> Tensor:
        """Move each switch to its nearest state. The states divide its range equally."""
        low, high = self.label_range[0], self.label_range[1]
        intervals = self.switch_intervals.clamp(min=1)
        fractions = (actions - low) / (high - low).clamp(min=1e-12)
        states = torch.minimum((fractions * (intervals + 1)).floor().clamp(min=0), intervals)
        weights = states / intervals
        return torch.where(self.switch_intervals > 0, (1 - weights) * low + weights * high, actions)
