"""The interface that every policy architecture implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from dagger_ros.config.learner import LearnerConfig
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import ActionSpec, Spec
from dagger_ros.policies import mixture, offsets
from dagger_ros.policies.backbone import FrozenBackbone
from dagger_ros.policies.normalisation import Normaliser, compute_statistics, find_constant_actions
from dagger_ros.policies.policy import Design

ModuleFactory = Callable[..., nn.Module]


class BuildOptions(NamedTuple):
    """Constructor arguments that a checkpoint does not store.

    Attributes:
        seed: Seeds the initial weights. None if a checkpoint's weights will replace them.
        module_factory: The callable that `learner.module` names.
    """

    seed: int | None = None
    module_factory: ModuleFactory | None = None


class TrainingBatch(NamedTuple):
    """The input of `TrainablePolicy.compute_loss`.

    Without cameras each member has its own samples, so `...` is (members, batch). With cameras,
    or for `ChunkedPolicy`, `...` is (batch,).

    Attributes:
        observations: Raw observation windows, (..., history * observation size).
        image_features: The result of `encode_images` for each camera, with batch * history rows.
        targets: Raw action chunks, (..., chunk, action size). NaN marks a step without a target.
        action_loss: The configured loss, from outputs and `targets` to (members, batch).
    """

    observations: Tensor
    image_features: Sequence[Tensor]
    targets: Tensor
    action_loss: Callable[[Tensor, Tensor], Tensor]


class TrainablePolicy(nn.Module, ABC):
    """Maps a window of raw observations to a chunk of actions, or of logits for discrete actions.

    A subclass creates its layers in `__init__`, implements `predict_normalised`, and has an entry
    in `ARCHITECTURES`. It overrides `compute_loss` if its objective is not the action loss. Its
    `state_dict` is the checkpoint, and by default AdamW trains its parameters.

    Attributes:
        spec: The layout of the inputs, which ends with any base action and one-hot task.
        robot_spec: `spec` without those parts.
        input_size: The length of a flat observation window.
        output_size: The length of the output: (modes, chunk, values) flattened, followed by one
            logit for each mode if there are several. A discrete value has `choices` logits.
        constant_actions: The action values whose labels are all equal, by index. `forward` does
            not apply them, so their outputs keep training and are ready once the labels vary.
    """

    supports_gpu: ClassVar[bool] = True

    def __init__(self, spec: Spec, design: Design, options: BuildOptions) -> None:
        super().__init__()
        self.spec = self.robot_spec = spec
        self.design = design
        self.constant_actions: dict[int, float] = {}
        self._value_count = spec.action.output_size
        logit_count = design.modes if design.modes > 1 else 0
        self.input_size = design.history * spec.size
        self.output_size = design.modes * design.chunk * self._value_count + logit_count
        self.input_normaliser = Normaliser(self.input_size)
        self.output_normaliser = Normaliser(self.output_size)
        self._padding_mask: Tensor | None
        self.register_buffer("_padding_mask", _create_padding_mask(spec.action), persistent=False)
        origin_indices = torch.tensor([origin or 0 for origin in design.origins], dtype=torch.long)
        origin_mask = torch.tensor([origin is not None for origin in design.origins])
        self._origin_indices = nn.Buffer(origin_indices, persistent=False)
        self._origin_mask = nn.Buffer(origin_mask, persistent=False)
        self.backbone: FrozenBackbone | None = None
        if design.encoder:
            self.backbone = FrozenBackbone(design.encoder, pretrained=options.seed is not None)

    @classmethod
    def create_design(cls, spec: Spec, config: LearnerConfig) -> Design:
        """Return the hyperparameters for `config`, or raise if they do not suit `spec`."""
        if config.modes > 1 and spec.action.choices:
            raise DaggerError(
                f"learner.modes is {config.modes}, but discrete actions are multimodal already; "
                "remove learner.modes"
            )
        if config.encoder != "conv" and not spec.cameras:
            raise DaggerError(f"learner.encoder is {config.encoder}, but the robot has no camera")
        if config.offsets:
            offsets.require_positions(spec)
        return Design(
            kind=config.architecture,
            members=config.members,
            history=config.history,
            chunk=config.chunk,
            recency=config.recency,
            modes=config.modes,
            encoder="" if config.encoder == "conv" else config.encoder,
            spatial_softmax=bool(config.spatial_softmax and spec.cameras),
            edges=bool(config.edges and spec.cameras),
            hidden=tuple(config.hidden),
            features=config.features,
        )

    @classmethod
    def is_compute_heavy(cls, spec: Spec) -> bool:
        """Return whether `learner.camera_effort` applies, and `device: auto` selects a GPU."""
        return bool(spec.cameras)

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return self.output_normaliser.scale.device

    @property
    def label_scale(self) -> Tensor:
        """The standard deviation of each action value's labels or offsets; 1 if constant."""
        return self.output_normaliser.scale[: self._value_count]

    @abstractmethod
    def predict_normalised(self, inputs: Tensor, image_features: Sequence[Tensor]) -> Tensor:
        """Map standardised inputs to standardised outputs, (members, batch, output_size).

        Args:
            inputs: (batch, input_size) or (members, batch, input_size). May be modified in place.
            image_features: As in `TrainingBatch`.
        """

    def compute_loss(self, batch: TrainingBatch) -> Tensor:
        """Return the scalar that training minimises."""
        outputs = self.forward(batch.observations, batch.image_features)
        return batch.action_loss(outputs, batch.targets).mean()

    def forward(self, observations: Tensor, image_features: Sequence[Tensor] = ()) -> Tensor:
        """Return (members, batch, output_size) in action units, for inputs as in a batch."""
        outputs = self.predict_normalised(self.normalise_observations(observations), image_features)
        return self.denormalise_outputs(outputs, observations)

    def denormalise_outputs(self, outputs: Tensor, observations: Tensor) -> Tensor:
        """Map standardised outputs to action units, and add the origins of any offsets."""
        outputs = self.output_normaliser.denormalise(outputs)
        if not self.design.origins:
            return outputs
        step_origins = self._select_origins(observations)
        origins = torch.cat([step_origins] * (self.design.modes * self.design.chunk), dim=-1)
        return outputs + functional.pad(origins, (0, self.output_size - origins.shape[-1]))

    def subtract_origins(self, observations: Tensor, targets: Tensor) -> Tensor:
        """Convert chunks of actions, (..., chunk, action size), to offsets where they apply."""
        if not self.design.origins:
            return targets
        return targets - self._select_origins(observations).unsqueeze(-2)

    def predict_members(self, observations: Tensor, image_features: Sequence[Tensor]) -> Tensor:
        """Return each member's actions or probabilities, (members, batch, chunk * values)."""
        outputs = self.forward(observations, image_features)
        if self.spec.action.choices:
            logits = self.split_logits(outputs.unflatten(-1, (self.design.chunk, -1)))
            return logits.softmax(dim=-1).flatten(-3)
        if self.design.modes > 1:
            return mixture.select_mode(outputs, self.design.modes, self.output_normaliser.scale)
        return outputs

    def split_logits(self, outputs: Tensor) -> Tensor:
        """Reshape one step's discrete outputs to (..., action size, choices).

        The surplus logits of a value with fewer choices are -inf.
        """
        logits: Tensor = outputs.unflatten(-1, (-1, self.spec.action.choices))
        if self._padding_mask is None:
            return logits
        return logits.masked_fill(self._padding_mask, -torch.inf)

    def disable_autograd(self) -> AbstractContextManager[object]:
        """Return the context in which inference runs."""
        return torch.inference_mode()

    def encode_images(self, pixels: Tensor) -> list[Tensor]:
        """Apply the untrained stages to flat uint8 `pixels`, (frames, pixel count).

        Returns:
            For each camera, (frames, channels, height, width): the images from 0 to 255, or the
            backbone's feature maps. Callers may cache them across rounds.
        """
        images = [image.permute(0, 3, 1, 2) for image in self.spec.split_images(pixels)]
        if self.backbone is None:
            return images
        return [self.backbone(image) for image in images]

    def normalise_observations(self, observations: Tensor) -> Tensor:
        """Map raw observation windows to the inputs of `predict_normalised`."""
        return self.input_normaliser.normalise(self._transform_window(observations))

    def fit_normalisation(
        self, observations: Tensor, targets: Tensor, label_range: NDArray[np.float32]
    ) -> None:
        """Update both normalisers and `constant_actions`.

        Args:
            observations: A sample of the windows, (rows, input_size).
            targets: Their chunks of labels, (rows, chunk, action size).
            label_range: The minimum and maximum over all labels, (2, action size).
        """
        self.constant_actions = find_constant_actions(label_range)
        # A value that varies too rarely to do so in the sample is scaled by its range.
        fallback_scale = label_range[1] - label_range[0]
        fallback_scale[list(self.constant_actions)] = 1
        labels = self.subtract_origins(observations, targets)[:, 0]
        self._fit_normalisers(observations, labels, labels.new_tensor(fallback_scale))

    def fit_uncertainty(self, batches: Iterable[TrainingBatch]) -> None:
        """Calibrate the uncertainty after a round, on a sample. An ensemble needs no such step."""

    def apply_constant_actions(self, outputs: Tensor) -> Tensor:
        """Insert the constants into a result of `forward` or `predict_members`.

        The logits or probabilities of a discrete action are returned unchanged.
        """
        if not self.constant_actions or self.spec.action.choices:
            return outputs
        step = [self.constant_actions.get(index) for index in range(self._value_count)]
        step_count = self.design.modes * self.design.chunk
        step_count = min(step_count, outputs.shape[-1] // len(step))
        constants = step * step_count
        # Mode logits or an uncertainty may follow the actions.
        constants += [None] * (outputs.shape[-1] - len(constants))
        mask = torch.tensor([value is not None for value in constants], device=outputs.device)
        values = outputs.new_tensor([value or 0.0 for value in constants])
        return torch.where(mask, values, outputs)

    def _fit_normalisers(
        self, observations: Tensor, labels: Tensor, fallback_scale: Tensor
    ) -> None:
        inputs = self._transform_window(observations)
        self.input_normaliser.set_statistics(*compute_statistics(inputs))
        if not self.spec.action.choices:
            mean, deviation = compute_statistics(labels, fallback_scale)
            step_count = self.design.modes * self.design.chunk
            self.output_normaliser.set_statistics(
                mean.repeat(step_count), deviation.repeat(step_count)
            )

    def _select_origins(self, observations: Tensor) -> Tensor:
        """Return each action value's origin in the latest observation, or 0 if it has none."""
        origins = observations[..., -self.spec.size :].index_select(-1, self._origin_indices)
        return origins * self._origin_mask

    def _transform_window(self, observations: Tensor) -> Tensor:
        """Replace each past observation with its difference from the latest one."""
        history = self.design.history
        if history == 1 or not self.input_size:
            return observations
        size = self.spec.size
        past, latest = observations[..., :-size], observations[..., -size:]
        differences = past - torch.cat([latest] * (history - 1), dim=-1)
        return torch.cat([differences, latest], dim=-1)


def _create_padding_mask(action: ActionSpec) -> Tensor | None:
    """Return the mask, (action size, choices), of the logits that have no choice, if any exist."""
    if not action.choices or min(action.choice_counts) == action.choices:
        return None
    return torch.arange(action.choices) >= torch.tensor(action.choice_counts)[:, None]
