"""The trainable encoders of one camera."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from dagger_ros.core.camera import Camera
from dagger_ros.policies.backbone import FrozenBackbone
from dagger_ros.policies.edge_features import EDGE_CHANNEL_COUNT, compute_edge_features
from dagger_ros.policies.policy import Design

FEATURE_COUNT = 32
# The kernel size, stride and output channels of each convolution.
_IMAGE_CONVOLUTIONS = ((4, 4, 16), (3, 2, 32), (3, 2, 32))
_BACKBONE_CONVOLUTIONS = ((1, 1, 32),)
_KEYPOINT_CONVOLUTIONS = ((4, 4, 16), (3, 2, 32), (3, 1, 32))
# Keypoint coordinates range from minus to plus this value, across the image.
_COORDINATE_RANGE = 3.0


class ImageEncoder(nn.Module):
    """Convolutions, then a linear projection to `FEATURE_COUNT` normalised features.

    Args:
        input_shape: (channels, height, width).
        follows_backbone: Whether the input is a backbone's feature maps rather than uint8 images.
        uses_edges: Whether `compute_edge_features` maps the images to `input_shape`.
    """

    def __init__(
        self, input_shape: Sequence[int], *, follows_backbone: bool, uses_edges: bool = False
    ) -> None:
        super().__init__()
        self._follows_backbone = follows_backbone
        self._uses_edges = uses_edges
        stages = _BACKBONE_CONVOLUTIONS if follows_backbone else _IMAGE_CONVOLUTIONS
        self.convolutions, (channels, height, width) = _create_convolutions(input_shape, stages)
        self.projection = nn.Linear(channels * height * width, FEATURE_COUNT)

    def forward(self, maps: Tensor) -> Tensor:
        """Map (frames, channels, height, width) to (frames, FEATURE_COUNT)."""
        maps = _normalise_maps(maps, self._follows_backbone, self._uses_edges)
        for convolution in self.convolutions:
            maps = convolution(maps).relu_()
        return functional.layer_norm(self.projection(maps.flatten(1)), (FEATURE_COUNT,))


class KeypointEncoder(nn.Module):
    """Convolutions, then a spatial softmax: the expected position in each of several heatmaps.

    The arguments are those of `ImageEncoder`.
    """

    def __init__(
        self, input_shape: Sequence[int], *, follows_backbone: bool, uses_edges: bool = False
    ) -> None:
        super().__init__()
        self._follows_backbone = follows_backbone
        self._uses_edges = uses_edges
        stages = _BACKBONE_CONVOLUTIONS if follows_backbone else _KEYPOINT_CONVOLUTIONS
        self.convolutions, (channels, height, width) = _create_convolutions(input_shape, stages)
        self.heatmap_layer = nn.Conv2d(channels, FEATURE_COUNT // 2, 1)
        rows, columns = (torch.linspace(-1, 1, size) for size in (height, width))
        coordinates = _COORDINATE_RANGE * torch.cartesian_prod(rows, columns)
        self._coordinates = nn.Buffer(coordinates, persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        """Map (frames, channels, height, width) to (frames, FEATURE_COUNT)."""
        maps = _normalise_maps(maps, self._follows_backbone, self._uses_edges)
        for convolution in self.convolutions:
            maps = convolution(maps).relu_()
        heatmaps = self.heatmap_layer(maps).flatten(2).softmax(dim=-1)
        keypoints: Tensor = heatmaps @ self._coordinates
        return keypoints.flatten(1)


def create_image_encoder(
    camera: Camera, design: Design, backbone: FrozenBackbone | None
) -> nn.Module:
    """Return an encoder of the camera's images, or of the feature maps that `backbone` gives."""
    encoder_class = KeypointEncoder if design.spatial_softmax else ImageEncoder
    if backbone is not None:
        return encoder_class(backbone.compute_output_shape(camera), follows_backbone=True)
    height, width, channels = camera.shape
    if design.edges:
        channels += EDGE_CHANNEL_COUNT
    return encoder_class((channels, height, width), follows_backbone=False, uses_edges=design.edges)


def _create_convolutions(
    input_shape: Sequence[int], stages: Sequence[tuple[int, int, int]]
) -> tuple[nn.ModuleList, tuple[int, int, int]]:
    """Return a convolution for each stage, and the last one's (channels, height, width)."""
    convolutions = nn.ModuleList()
    channels, height, width = input_shape
    for kernel, stride, output_channels in stages:
        padding = (kernel - 1) // 2
        convolutions.append(nn.Conv2d(channels, output_channels, kernel, stride, padding))
        channels = output_channels
        height = (height + 2 * padding - kernel) // stride + 1
        width = (width + 2 * padding - kernel) // stride + 1
    return convolutions, (channels, height, width)


def _normalise_maps(maps: Tensor, follows_backbone: bool, uses_edges: bool) -> Tensor:
    if uses_edges:
        return compute_edge_features(maps)
    if follows_backbone:
        return functional.group_norm(maps, 1)
    # In place: allocating a batch of images costs as much as convolving it.
    return maps.float().sub_(128).div_(64)
