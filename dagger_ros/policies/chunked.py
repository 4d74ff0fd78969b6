"""The architecture for human demonstrations: one residual network with a mixture of chunks."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from dagger_ros.config.learner import LearnerConfig
from dagger_ros.core.camera import Camera
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.policies.image_encoder import FEATURE_COUNT, create_image_encoder
from dagger_ros.policies.mixture import MODE_WIDTH, split_outputs
from dagger_ros.policies.normalisation import Normaliser, compute_statistics, find_constant_actions
from dagger_ros.policies.offsets import list_point_indices
from dagger_ros.policies.policy import Design
from dagger_ros.policies.trainable import BuildOptions, TrainablePolicy, TrainingBatch

HISTORY = 2
_HIDDEN, _MODE_COUNT = (192,) * 4, 4
_CHUNK_SECONDS, _MIN_CHUNK, _MAX_CHUNK = 1.6, 4, 64
# The time in which a chunk's weight in temporal ensembling falls by a factor of e.
_BLEND_SECONDS = 0.3
# The rate that is assumed if the spec has none, in Hz.
_DEFAULT_RATE = 10.0
# The loss weights of a chunk's steps fall exponentially, to this fraction at its end.
_LAST_STEP_WEIGHT = 0.2
_DROPOUT = 0.1
# Training perturbs the observed positions by this fraction of the offsets' deviation, and keeps
# the targets. The policy thus learns to return to the demonstrated path.
_ORIGIN_NOISE = 0.1
# It also translates origins, points and targets together, by this fraction, so that the policy
# relies on relative positions rather than memorising absolute ones.
_TRANSLATION_NOISE = 0.15
# Added to the features' covariance, as a fraction of their mean variance.
_COVARIANCE_SHRINKAGE = 0.01
# New statistics perturb a trained network, so they need this many times the previous sample.
_MIN_SAMPLE_GROWTH = 1.25


class ResidualBlock(nn.Module):
    """A pre-normalised perceptron with one hidden layer, and a skip connection."""

    def __init__(self, width: int, hidden_width: int) -> None:
        super().__init__()
        self.input_layer = nn.Linear(width, hidden_width)
        self.output_layer = nn.Linear(hidden_width, width)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (batch, width) to (batch, width)."""
        hidden = self.input_layer(functional.layer_norm(inputs, inputs.shape[-1:])).relu_()
        hidden = functional.dropout(hidden, _DROPOUT, self.training)
        outputs: Tensor = inputs + self.output_layer(hidden)
        return outputs


class ChunkedPolicy(TrainablePolicy):
    """Predicts several candidate chunks, and acts on the most probable one.

    Its uncertainty is the Mahalanobis distance of its last layer's features from those of the
    training data, scaled to about 1 on that data.
    """

    def __init__(self, spec: Spec, design: Design, options: BuildOptions) -> None:
        super().__init__(spec, design, options)
        point_indices, origin_indices = list_point_indices(spec, design.origins)
        self._point_indices = nn.Buffer(torch.tensor(point_indices).long(), persistent=False)
        self._point_origins = nn.Buffer(torch.tensor(origin_indices).long(), persistent=False)
        self.point_normaliser = Normaliser(len(point_indices))
        self.normalised_row_count = nn.Buffer(torch.tensor(0))
        self.image_encoders = nn.ModuleList(map(self._create_image_encoder, spec.cameras))
        image_feature_count = design.history * len(spec.cameras) * FEATURE_COUNT
        input_count = self.input_size + len(point_indices) + image_feature_count
        width = design.hidden[0]
        self.input_layer = nn.Linear(input_count, width)
        self.blocks = nn.Sequential(*(ResidualBlock(width, size) for size in design.hidden))
        self.output_layer = nn.Linear(width, self.output_size)
        self.feature_mean = nn.Buffer(torch.zeros(width))
        self.feature_whitening = nn.Buffer(torch.eye(width))
        step_weights = _LAST_STEP_WEIGHT ** torch.linspace(0, 1, design.chunk)
        self._step_weights = nn.Buffer(step_weights / step_weights.sum(), persistent=False)

    @classmethod
    def create_design(cls, spec: Spec, config: LearnerConfig) -> Design:
        """Choose each setting that `config` leaves at its default, from the rate of `spec`."""
        if spec.action.choices:
            raise DaggerError("learner.kind chunked needs continuous actions; use network")
        rate = spec.rate or _DEFAULT_RATE
        choices = {
            "hidden": _HIDDEN,
            "history": 1 if spec.cameras else HISTORY,
            "chunk": min(max(round(_CHUNK_SECONDS * rate), _MIN_CHUNK), _MAX_CHUNK),
            "recency": round(1 / (_BLEND_SECONDS * rate), 3),
            "modes": _MODE_COUNT,
            "spatial_softmax": bool(spec.cameras),
        }
        fields = {key: value for key, value in choices.items() if config.has_default(key)}
        fields |= {"kind": "chunked", "members": 1, "outputs_uncertainty": True}
        return super().create_design(spec, config).model_copy(update=fields)

    def get_hidden_weights(self) -> list[Tensor]:
        """Return the weights that Muon trains. AdamW trains all other parameters."""
        return [weight for weight in self.blocks.parameters() if weight.ndim == 2]

    def normalise_observations(self, observations: Tensor) -> Tensor:
        """Append the observed points, relative to the origins, to the standardised window."""
        inputs = super().normalise_observations(observations)
        if not len(self._point_indices):
            return inputs
        points = self.point_normaliser.normalise(self._compute_relative_points(observations))
        return torch.cat([inputs, points], dim=-1)

    def predict_normalised(self, inputs: Tensor, image_features: Sequence[Tensor]) -> Tensor:
        """Evaluate the single member."""
        outputs: Tensor = self.output_layer(self._compute_features(inputs, image_features))
        return outputs[None]

    def predict_members(self, observations: Tensor, image_features: Sequence[Tensor]) -> Tensor:
        """Return the most probable chunk and its uncertainty, (1, batch, chunk * values + 1)."""
        features = self._compute_features(self.normalise_observations(observations), image_features)
        chunk = self.denormalise_outputs(self.output_layer(features), observations)
        if self.design.modes > 1:
            chunks, log_probabilities = split_outputs(chunk, self.design.modes)
            best_mode = log_probabilities.argmax(dim=-1)[:, None, None]
            chunk = chunks.gather(1, best_mode.expand(-1, 1, chunks.shape[-1]))[:, 0]
        whitened_features = (features - self.feature_mean) @ self.feature_whitening
        uncertainty = whitened_features.square().mean(dim=-1, keepdim=True).sqrt()
        return torch.cat([chunk, uncertainty], dim=-1)[None]

    def compute_loss(self, batch: TrainingBatch) -> Tensor:
        """Return the negative log likelihood under a mixture of Laplace distributions."""
        design = self.design
        observations, image_features, offsets = self._augment(batch)
        inputs = self.normalise_observations(observations)
        outputs = self.predict_normalised(inputs, image_features)[0].float()
        chunks, log_probabilities = outputs[:, None], outputs.new_zeros(1)
        if design.modes > 1:
            chunks, log_probabilities = split_outputs(outputs, design.modes)
        has_target = ~batch.targets[..., 0].isnan()
        targets = offsets.nan_to_num().flatten(1)
        width = targets.shape[1]
        normaliser = self.output_normaliser
        targets = (targets - normaliser.offset[:width]) / normaliser.scale[:width]
        errors = (chunks - targets[:, None]).abs().unflatten(-1, (design.chunk, -1))
        step_weights = has_target * self._step_weights
        mode_losses = (errors.mean(dim=-1) * step_weights[:, None]).sum(dim=-1)
        log_likelihoods: Tensor = (log_probabilities - mode_losses / MODE_WIDTH).logsumexp(dim=-1)
        return -MODE_WIDTH * log_likelihoods.mean()

    def fit_normalisation(
        self, observations: Tensor, targets: Tensor, label_range: NDArray[np.float32]
    ) -> None:
        """Also standardise the relative points, and each step of a chunk separately."""
        if len(observations) < _MIN_SAMPLE_GROWTH * self.normalised_row_count:
            self.constant_actions = find_constant_actions(label_range)
            return
        self.normalised_row_count.fill_(len(observations))
        super().fit_normalisation(observations, targets, label_range)
        points = self._compute_relative_points(observations)
        self.point_normaliser.set_statistics(*compute_statistics(points))
        offsets = self.subtract_origins(observations, targets).clone()
        # Offsets grow along a chunk. A step without a target takes the previous step's value.
        for step in range(1, self.design.chunk):
            is_missing = offsets[:, step].isnan()
            offsets[:, step] = torch.where(is_missing, offsets[:, step - 1], offsets[:, step])
        fallback_scale = self.label_scale.repeat(self.design.chunk)
        mean, deviation = compute_statistics(offsets.flatten(1), fallback_scale)
        mode_count = self.design.modes
        self.output_normaliser.set_statistics(mean.repeat(mode_count), deviation.repeat(mode_count))

    @torch.no_grad()
    def fit_uncertainty(self, batches: Iterable[TrainingBatch]) -> None:
        """Fit the distribution of the last layer's features."""
        feature_batches = [
            self._compute_features(self.normalise_observations(observations), image_features)
            for observations, image_features, _, _ in batches
        ]
        features = torch.cat(feature_batches).double()
        if not features.isfinite().all():  # Model selection rejects a diverged network.
            return
        covariance = torch.cov(features.T, correction=0)
        variances, directions = torch.linalg.eigh(covariance)
        variances = variances + _COVARIANCE_SHRINKAGE * variances.mean().clamp(min=1e-6)
        self.feature_mean.copy_(features.mean(dim=0))
        self.feature_whitening.copy_(directions * variances.rsqrt())

    def _create_image_encoder(self, camera: Camera) -> nn.Module:
        return create_image_encoder(camera, self.design, self.backbone)

    def _compute_image_inputs(self, image_features: Sequence[Tensor]) -> list[Tensor]:
        width = self.design.history * FEATURE_COUNT
        pairs = zip(self.image_encoders, image_features, strict=True)
        return [encoder(maps).reshape(-1, width) for encoder, maps in pairs]

    def _compute_features(self, inputs: Tensor, image_features: Sequence[Tensor]) -> Tensor:
        image_inputs = self._compute_image_inputs(image_features)
        hidden = self.blocks(self.input_layer(torch.cat([inputs, *image_inputs], dim=-1)))
        return functional.layer_norm(hidden, hidden.shape[-1:])

    def _compute_relative_points(self, observations: Tensor) -> Tensor:
        latest = observations[..., self.input_size - self.spec.size :]
        points = latest.index_select(-1, self._point_indices)
        return points - latest.index_select(-1, self._point_origins)

    def _augment(self, batch: TrainingBatch) -> tuple[Tensor, Sequence[Tensor], Tensor]:
        """Return perturbed windows and image features, and the targets as offsets.

        A window's frames move together.
        """
        design = self.design
        observations, image_features, targets, _ = batch
        if not design.origins:
            return observations, image_features, targets
        noise_shape = (2, len(observations), 1, len(design.origins))
        noise = torch.randn(noise_shape, device=self.device) * self.label_scale * self._origin_mask
        origin_noise, translation = _ORIGIN_NOISE * noise[0], _TRANSLATION_NOISE * noise[1]
        image_features, translation = self._augment_images(image_features, translation)
        shifts = observations.new_zeros(len(observations), 1, self.spec.size)
        shifts.index_add_(2, self._origin_indices, translation)
        shifts[..., self._point_indices] = shifts[..., self._point_origins]
        shifts.index_add_(2, self._origin_indices, origin_noise)
        offsets = self.subtract_origins(observations, targets) - origin_noise
        observations = observations + shifts.repeat(1, design.history, 1).flatten(1)
        return observations, image_features, offsets

    def _augment_images(
        self, image_features: Sequence[Tensor], translation: Tensor
    ) -> tuple[Sequence[Tensor], Tensor]:
        """Return the image features and the origins' translation, (batch, 1, origins), to use."""
        return image_features, translation
