"""The chunked policy on image landmarks, which are pretrained on the first round's data."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from dagger_ros.config.learner import LearnerConfig
from dagger_ros.core.camera import Camera
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.policies.chunked import HISTORY, ChunkedPolicy
from dagger_ros.policies.image_encoder import FEATURE_COUNT
from dagger_ros.policies.normalisation import Normaliser, compute_statistics
from dagger_ros.policies.policy import Design
from dagger_ros.policies.trainable import BuildOptions, TrainingBatch

LANDMARK_COUNT = FEATURE_COUNT // 2
# The side of a heatmap's cell, in pixels.
CELL_SIZE = 8
# Pixel values are divided by this.
PIXEL_SCALE = 64
# Training perturbs a landmark by this fraction of its error, so that unreliable ones are ignored.
_LANDMARK_NOISE = 0.3
# It also translates a camera's landmarks by this fraction of the way to another sample's.
_TRANSLATION_NOISE = 0.035
# The smallest deviation by which an input is standardised, so that noise is not amplified.
_MIN_INPUT_SCALE = 0.02


def has_suitable_cameras(spec: Spec) -> bool:
    """Return whether `spec` has cameras, and each image contains at least one cell."""
    sides = [side for camera in spec.cameras for side in camera.shape[:2]]
    return min(sides, default=0) >= CELL_SIZE


def compute_cell_centres(camera: Camera, cell_size: int) -> tuple[Tensor, Tensor]:
    """Return the coordinates of the rows and of the columns of whole cells of `cell_size` pixels.

    Coordinates are 0 at the image's centre, and range from -1 to 1 along its longer side.
    """
    height, width, _ = camera.shape
    rows, columns = (
        ((torch.arange(side // cell_size) + 0.5) * cell_size * 2 - side) / max(height, width)
        for side in (height, width)
    )
    return rows, columns


class LandmarkEncoder(nn.Module):
    """A spatial softmax in which each cell also predicts an offset, for sub-pixel precision.

    Attributes:
        mean_colour: The mean of each channel in the training images.
        errors: Each landmark's mean distance from its position in a rotated copy of the image.
    """

    def __init__(self, camera: Camera) -> None:
        super().__init__()
        height, width, channel_count = camera.shape
        self.mean_colour = nn.Buffer(torch.zeros(channel_count, 1, 1))
        self.errors = nn.Buffer(torch.zeros(LANDMARK_COUNT))
        self.convolutions = nn.ModuleList(
            [
                nn.Conv2d(channel_count, 16, 4, 4),
                nn.Conv2d(16, 32, 4, 2, 1),
                nn.Conv2d(32, 32, 3, 1, 1),
            ]
        )
        self.output_layer = nn.Conv2d(32, 3 * LANDMARK_COUNT, 1)
        centres = torch.cartesian_prod(*compute_cell_centres(camera, CELL_SIZE))
        self._centres = nn.Buffer(centres, persistent=False)
        self._offset_scale = 2 * CELL_SIZE / max(height, width)

    def forward(self, images: Tensor) -> Tensor:
        """Map uint8 (frames, channels, height, width) to (frames, LANDMARK_COUNT, 2)."""
        maps = images.float().sub_(self.mean_colour).div_(PIXEL_SCALE)
        for convolution in self.convolutions:
            maps = convolution(maps).relu_()
        outputs = self.output_layer(maps).flatten(2).contiguous().unflatten(1, (3, -1))
        weights = outputs[:, 0].softmax(dim=-1)
        offsets = (weights[:, None] * outputs[:, 1:]).sum(dim=-1).transpose(1, 2)
        landmarks: Tensor = weights @ self._centres + self._offset_scale * offsets
        return landmarks


class LandmarkPolicy(ChunkedPolicy):
    """A `ChunkedPolicy` whose image features are the landmarks of frozen encoders.

    Attributes:
        translation_map: The regression of the origins on each camera's mean landmark.
    """

    def __init__(self, spec: Spec, design: Design, options: BuildOptions) -> None:
        super().__init__(spec, design, options)
        self.image_encoders.requires_grad_(False)
        camera_count = len(spec.cameras)
        self.landmark_normaliser = Normaliser(design.history * camera_count * FEATURE_COUNT)
        self.translation_map = nn.Buffer(torch.zeros(2 * camera_count, len(design.origins)))

    @classmethod
    def create_design(cls, spec: Spec, config: LearnerConfig) -> Design:
        """Use the history of a policy without cameras, since each frame is encoded only once."""
        if not has_suitable_cameras(spec):
            raise DaggerError(
                f"learner.kind landmarks needs cameras with sides of at least {CELL_SIZE} pixels; "
                "use chunked"
            )
        fields: dict[str, object] = {"kind": "landmarks", "spatial_softmax": False}
        if config.has_default("history"):
            fields["history"] = HISTORY
        return super().create_design(spec, config).model_copy(update=fields)

    def get_encoders(self) -> list[LandmarkEncoder]:
        """Return each camera's encoder."""
        return [encoder for encoder in self.image_encoders if isinstance(encoder, LandmarkEncoder)]

    def encode_images(self, pixels: Tensor) -> list[Tensor]:
        """Return each camera's landmarks, (frames, LANDMARK_COUNT, 2)."""
        pairs = zip(self.image_encoders, super().encode_images(pixels), strict=True)
        return [encoder(images) for encoder, images in pairs]

    def fit_landmark_statistics(self, batches: Iterable[TrainingBatch]) -> None:
        """Fit `landmark_normaliser` and `translation_map` to a sample of the data."""
        sample = list(batches)
        windows = torch.cat([self._stack_windows(batch.image_features) for batch in sample])
        mean, deviation = compute_statistics(_flatten_windows(windows))
        self.landmark_normaliser.set_statistics(mean, deviation.clamp(min=_MIN_INPUT_SCALE))
        if not self.design.origins:
            return
        origins = self._select_origins(torch.cat([batch.observations for batch in sample]))
        centroids = windows[:, -1].mean(dim=-2).flatten(1)
        inverse = torch.linalg.pinv(centroids - centroids.mean(dim=0))
        self.translation_map.copy_(inverse @ (origins - origins.mean(dim=0)))

    def _create_image_encoder(self, camera: Camera) -> nn.Module:
        return LandmarkEncoder(camera)

    def _compute_image_inputs(self, image_features: Sequence[Tensor]) -> list[Tensor]:
        inputs = _flatten_windows(self._stack_windows(image_features))
        return [self.landmark_normaliser.normalise(inputs)]

    def _augment_images(
        self, image_features: Sequence[Tensor], translation: Tensor
    ) -> tuple[Sequence[Tensor], Tensor]:
        """Perturb and translate the landmarks, and choose the translation that matches them."""
        windows = self._stack_windows(image_features)
        centroids = windows.detach()[:, -1:].mean(dim=-2, keepdim=True)
        shifts = _TRANSLATION_NOISE * (centroids.roll(1, dims=0) - centroids)
        errors = torch.stack([encoder.errors for encoder in self.get_encoders()])
        noise = torch.randn_like(windows[:, -1:]) * (_LANDMARK_NOISE * errors[..., None])
        windows = windows + (shifts + noise)
        matching_translation = shifts.flatten(2) @ self.translation_map
        return windows.flatten(0, 1).unbind(dim=1), matching_translation.float()

    def _stack_windows(self, image_features: Sequence[Tensor]) -> Tensor:
        """Return (batch, history, cameras, LANDMARK_COUNT, 2)."""
        landmarks = torch.stack(list(image_features), dim=1)
        return landmarks.reshape(-1, self.design.history, *landmarks.shape[1:])


def _flatten_windows(windows: Tensor) -> Tensor:
    """Return (batch, values): each past frame's difference from the latest, then the latest."""
    past, latest = windows[:, :-1], windows[:, -1:]
    return torch.cat([past - latest, latest], dim=1).flatten(1)
