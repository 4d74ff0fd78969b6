"""Conversion of format-1 checkpoints to the current `state_dict` layout."""

import re

import torch
from torch import Tensor

from dagger_ros.policies.policy import Design

# Format 1 stored every layer as `weight.N` (members, inputs, outputs) and `bias.N` (members, 1,
# outputs), with the prefix `eyeC.` in the encoder of camera C.
_ENSEMBLE_KEY = re.compile(r"(weight|bias)\.(\d+)")
_ENCODER_KEY = re.compile(r"eye(\d+)\.(weight|bias)\.(\d+)")
_RENAMED_PREFIXES = {
    "input.gain": "input_gain",
    "input.": "input_normaliser.",
    "output.": "output_normaliser.",
    "member.": "members.",
    "trunk.input_mean": "backbone.input_mean",
    "trunk.input_std": "backbone.input_std",
    "trunk.": "backbone.model.",
}
_IMAGE_KERNEL_SIZES, _BACKBONE_KERNEL_SIZES = (4, 3, 3), (1,)


def migrate_format_1(
    design: Design, tensors: dict[str, Tensor]
) -> tuple[Design, dict[str, Tensor]]:
    """Return the design, with the sizes that format 1 left implicit, and the `state_dict`."""
    state = dict(_migrate_tensor(design, key, tensor) for key, tensor in tensors.items())
    step_count = design.modes * design.chunk
    logit_count = design.modes if design.modes > 1 else 0
    for key, identity in (("output_normaliser.offset", 0.0), ("output_normaliser.scale", 1.0)):
        logit_statistics = torch.full((logit_count,), identity)
        state[key] = torch.cat([state[key].repeat(step_count), logit_statistics])
    layer_count = sum(key.startswith("weight.") for key in tensors)
    hidden = tuple(tensors[f"weight.{index}"].shape[-1] for index in range(layer_count - 1))
    features = len(tensors.get("phase", ()))
    return design.model_copy(update={"hidden": hidden, "features": features}), state


def _migrate_tensor(design: Design, key: str, tensor: Tensor) -> tuple[str, Tensor]:
    if match := _ENSEMBLE_KEY.fullmatch(key):
        parameter, index = match.groups()
        return f"layers.{index}.{parameter}", tensor
    if match := _ENCODER_KEY.fullmatch(key):
        camera, parameter, index = match.groups()
        layer, tensor = _migrate_encoder_tensor(design, int(index), parameter, tensor)
        return f"image_encoders.{camera}.{layer}.{parameter}", tensor
    for old_prefix, new_prefix in _RENAMED_PREFIXES.items():
        if key.startswith(old_prefix):
            return new_prefix + key.removeprefix(old_prefix), tensor
    return key, tensor


def _migrate_encoder_tensor(
    design: Design, index: int, parameter: str, tensor: Tensor
) -> tuple[str, Tensor]:
    """Return the layer's name, and the tensor in the layout of `nn.Conv2d` or `nn.Linear`."""
    kernel_sizes = _BACKBONE_KERNEL_SIZES if design.encoder else _IMAGE_KERNEL_SIZES
    is_convolution = index < len(kernel_sizes)
    layer = f"convolutions.{index}" if is_convolution else "projection"
    if parameter == "bias":
        return layer, tensor.flatten()
    matrix = tensor[0].T
    if is_convolution:
        return layer, matrix.unflatten(1, (-1, kernel_sizes[index], kernel_sizes[index]))
    return layer, matrix
