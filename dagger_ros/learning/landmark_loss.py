"""The objective that discovers landmarks in images, without annotations (Zhang et al., 2018)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from dagger_ros.core.camera import Camera
from dagger_ros.policies.landmarks import (
    LANDMARK_COUNT,
    PIXEL_SCALE,
    LandmarkEncoder,
    compute_cell_centres,
)

# Images are reconstructed with at most this height and width.
_MAX_RECONSTRUCTION_SIZE = 32
# In the units of `compute_cell_centres`.
_INITIAL_BLOB_RADIUS, _MAX_SHIFT = 0.04, 0.15
# The weight of a blob's colour at its centre, relative to the background's.
_BLOB_WEIGHT = 4.0
# The range of rotations grows over this fraction of the updates. If it starts at a full turn, all
# landmarks of an object collapse onto its centre.
_CURRICULUM_FRACTION = 0.6
_INITIAL_EQUIVARIANCE_WEIGHT, _FINAL_EQUIVARIANCE_WEIGHT = 3.0, 9.0
# The fraction of the equivariance gradient that the unrotated image's landmarks receive.
_UNROTATED_GRADIENT_FRACTION = 0.3
_ERROR_MOMENTUM = 0.99
_MIN_VARIANCE = 1e-4


class LandmarkLoss(nn.Module):
    """Reconstructs one camera's images from their landmarks, which must also rotate with them.

    The reconstruction draws a blob of a learnt colour and radius at each landmark, on a learnt
    background.
    """

    def __init__(self, camera: Camera) -> None:
        super().__init__()
        height, width, channel_count = camera.shape
        pool_size = math.ceil(max(height, width) / _MAX_RECONSTRUCTION_SIZE)
        self._pool_size = min(pool_size, height, width)
        rows, columns = compute_cell_centres(camera, self._pool_size)
        self._rows = nn.Buffer(rows, persistent=False)
        self._columns = nn.Buffer(columns, persistent=False)
        pixel_centres = torch.cartesian_prod(*compute_cell_centres(camera, 1))
        self._pixel_centres = nn.Buffer(pixel_centres.T.contiguous(), persistent=False)
        self._size = nn.Buffer(torch.tensor([height, width]).float(), persistent=False)
        self._pixels_per_unit = max(height, width) / 2
        self.background = nn.Parameter(torch.zeros(channel_count, len(rows), len(columns)))
        self.colours = nn.Parameter(torch.zeros(LANDMARK_COUNT, channel_count))
        self.log_radii = nn.Parameter(torch.zeros(LANDMARK_COUNT))
        self.variance = nn.Buffer(torch.ones(()))

    @torch.no_grad()
    def fit_statistics(self, encoder: LandmarkEncoder, images: Tensor) -> None:
        """Initialise the background, and the mean colour of `encoder`, from a sample of images."""
        encoder.mean_colour.copy_(images.float().mean(dim=(0, 2, 3))[:, None, None])
        variances, mean = torch.var_mean(self._create_targets(images), dim=0)
        self.background.copy_(mean)
        self.variance.copy_(variances.mean().clamp(min=_MIN_VARIANCE))

    def forward(
        self, encoder: LandmarkEncoder, images: Tensor, progress: float
    ) -> tuple[Tensor, Tensor]:
        """Return the landmarks of `images` and the loss, and update `encoder.errors`.

        Args:
            progress: The completed fraction of the updates.
        """
        max_angle = math.pi * min(1, progress / _CURRICULUM_FRACTION) ** 2
        rotations, shifts = _draw_transforms(len(images), max_angle, images.device)
        rotated_images = self._transform_images(images, rotations, shifts)
        landmarks, rotated_landmarks = encoder(torch.cat([images, rotated_images])).chunk(2)

        references = landmarks.detach().lerp(landmarks, _UNROTATED_GRADIENT_FRACTION)
        expected_landmarks = (references - shifts[:, None]) @ rotations
        is_visible = (expected_landmarks.abs() * self._pixels_per_unit < self._size / 2).all(dim=-1)
        errors = ((rotated_landmarks - expected_landmarks).norm(dim=-1) * is_visible).mean(dim=0)
        encoder.errors.lerp_(errors.detach(), 1 - _ERROR_MOMENTUM)
        weight_increase = (_FINAL_EQUIVARIANCE_WEIGHT - _INITIAL_EQUIVARIANCE_WEIGHT) * progress**2
        equivariance_loss = (_INITIAL_EQUIVARIANCE_WEIGHT + weight_increase) * errors.mean()

        squared_error = functional.mse_loss(self._draw(landmarks), self._create_targets(images))
        return landmarks, squared_error / self.variance + equivariance_loss

    def _create_targets(self, images: Tensor) -> Tensor:
        return functional.avg_pool2d(images.float(), self._pool_size).sub_(128).div_(PIXEL_SCALE)

    def _draw(self, landmarks: Tensor) -> Tensor:
        """Map (frames, LANDMARK_COUNT, 2) to images in the form of `_create_targets`."""
        radii = _INITIAL_BLOB_RADIUS * self.log_radii.exp()[:, None]
        # A Gaussian blob is the outer product of a vertical and a horizontal profile.
        vertical = _compute_gaussian((landmarks[..., :1] - self._rows) / radii)
        horizontal = _compute_gaussian((landmarks[..., 1:] - self._columns) / radii)
        # The additional channel sums the weights.
        colours = _BLOB_WEIGHT * functional.pad(self.colours, (0, 1), value=1)
        coloured_vertical = (colours[..., None] * vertical[:, :, None]).flatten(2)
        sums = (coloured_vertical.mT @ horizontal).unflatten(1, (colours.shape[1], -1))
        images: Tensor = (self.background + sums[:, :-1]) / (1 + sums[:, -1:])
        return images

    def _transform_images(self, images: Tensor, rotations: Tensor, shifts: Tensor) -> Tensor:
        """Give each position p the nearest pixel to rotation @ p + shift.

        `grid_sample` takes three times as long, since it needs floating-point images.
        """
        frame_count, channel_count, height, width = images.shape
        sources = (rotations * self._pixels_per_unit) @ self._pixel_centres
        sources += (shifts * self._pixels_per_unit + self._size / 2)[..., None]
        rows = sources[:, 0].int().clamp_(0, height - 1)
        columns = sources[:, 1].int().clamp_(0, width - 1)
        frames = torch.arange(frame_count, dtype=torch.int32, device=images.device)[:, None]
        indices = (frames * height + rows) * width + columns
        pixels = images.permute(0, 2, 3, 1).reshape(-1, channel_count)
        selected_pixels = pixels.index_select(0, indices.flatten())
        return selected_pixels.view(frame_count, height, width, -1).permute(0, 3, 1, 2)


def _draw_transforms(count: int, max_angle: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return random rotation matrices, (count, 2, 2), and shifts, (count, 2)."""
    angles = torch.empty(count, device=device).uniform_(-max_angle, max_angle)
    cosines, sines = angles.cos(), angles.sin()
    rotations = torch.stack([cosines, -sines, sines, cosines], dim=-1).view(count, 2, 2)
    return rotations, torch.empty(count, 2, device=device).uniform_(-_MAX_SHIFT, _MAX_SHIFT)


def _compute_gaussian(distances: Tensor) -> Tensor:
    # The limit avoids denormal numbers, which are slow on a CPU.
    return (-0.5 * distances.square()).clamp(min=-20).exp()
