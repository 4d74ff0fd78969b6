"""The corrector designs that the default, a gated replacement, is compared with."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dagger_ros.policies.corrector import Corrector

_OPEN_GATE_LOGIT = 20.0


class GatedResidual(Corrector):
    """Adds an offset to the base's motion where the gate is open."""

    def _select_residual_values(self) -> Tensor:
        return torch.ones_like(self.residual_mask)


class PlainResidual(GatedResidual):
    """Always adds its offset."""

    def _predict_heads(
        self, observations: Tensor, image_features: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        actions, gate_logits = super()._predict_heads(observations, image_features)
        return actions, torch.full_like(gate_logits, _OPEN_GATE_LOGIT)
