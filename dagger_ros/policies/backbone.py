"""A frozen, pretrained image backbone from timm."""

import math
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from dagger_ros.core.camera import Camera
from dagger_ros.core.errors import DaggerError, find_closest_match, require_extra

# Feature maps are pooled to at most this height and width, which bounds the cache for each frame.
_MAX_MAP_SIZE = 4


class FrozenBackbone(nn.Module):
    """A timm model up to its penultimate stage, whose features still encode position.

    Args:
        name: A model that timm itself defines. A hub or path prefix is rejected.
        pretrained: Whether to load the weights from timm's hub or its cache.
    """

    def __init__(self, name: str, *, pretrained: bool) -> None:
        super().__init__()
        timm = _import_timm()
        if ":" in name or not timm.is_model(name):
            hint = find_closest_match(name, timm.list_pretrained())
            raise DaggerError(f"timm has no encoder '{name}' (did you mean '{hint}'?)")
        self._name = name
        try:
            self.model = timm.create_model(
                name, pretrained=pretrained, features_only=True, out_indices=(-2,)
            )
        except Exception as error:
            raise DaggerError(f"the encoder '{name}' cannot be loaded: {error}") from None
        preprocessing = self.model.pretrained_cfg
        self.input_mean = nn.Buffer(torch.tensor(preprocessing["mean"]).reshape(-1, 1, 1))
        self.input_std = nn.Buffer(torch.tensor(preprocessing["std"]).reshape(-1, 1, 1))
        self.eval().requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, so that batch normalisation statistics never change."""
        return super().train(False)

    def forward(self, images: Tensor) -> Tensor:
        """Map (frames, 1 or 3, height, width), from 0 to 255, to feature maps."""
        maps: Tensor = self.model((images / 255 - self.input_mean) / self.input_std)[0]
        if getattr(self.model, "output_fmt", "NCHW") == "NHWC":
            maps = maps.permute(0, 3, 1, 2)
        kernel = [math.ceil(size / _MAX_MAP_SIZE) for size in maps.shape[2:]]
        return functional.avg_pool2d(maps, kernel, ceil_mode=True)

    def compute_output_shape(self, camera: Camera) -> tuple[int, ...]:
        """Return the (channels, height, width) of a camera's feature maps."""
        height, width, _ = camera.shape
        try:
            return tuple(self(torch.zeros(1, 3, height, width)).shape[1:])
        except (AssertionError, RuntimeError) as error:
            raise DaggerError(
                f"the encoder '{self._name}' does not accept {width}x{height} images; "
                f"change image_size or learner.encoder. timm reports: {error}"
            ) from None


def _import_timm() -> Any:
    try:
        with require_extra("timm"):
            import timm
    except RuntimeError as error:
        raise DaggerError(
            f"timm cannot be imported ({error}); install the torchvision that matches this torch"
        ) from None
    return timm
