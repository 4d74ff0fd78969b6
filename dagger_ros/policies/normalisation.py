"""Standardisation of inputs and outputs, and detection of constant action values."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

# A standard deviation within these tolerances is float32 rounding error.
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-7, 1e-12


class Normaliser(nn.Module):
    """An affine map between raw and standardised values, initially the identity."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.offset = nn.Buffer(torch.zeros(size))
        self.scale = nn.Buffer(torch.ones(size))

    def normalise(self, values: Tensor) -> Tensor:
        """Map raw values, (..., size), to standardised ones."""
        return (values - self.offset).div_(self.scale)

    def denormalise(self, values: Tensor) -> Tensor:
        """Map standardised values, (..., size), to raw ones."""
        return torch.addcmul(self.offset, values, self.scale)

    def set_statistics(self, offset: Tensor, scale: Tensor) -> None:
        """Overwrite the leading offsets and scales, and keep any others."""
        self.offset[: len(offset)] = offset
        self.scale[: len(scale)] = scale


def compute_statistics(
    values: Tensor, fallback_scale: Tensor | float = 1.0
) -> tuple[Tensor, Tensor]:
    """Return the mean and standard deviation of each column of `values`, (rows, columns).

    A column without variation gets `fallback_scale` as its standard deviation.
    """
    mean = values.double().mean(dim=0)
    deviation = (values - mean).square().mean(dim=0).sqrt()
    varies = deviation > _RELATIVE_TOLERANCE * mean.abs() + _ABSOLUTE_TOLERANCE
    return mean.float(), torch.where(varies, deviation, fallback_scale).float()


def find_constant_actions(label_range: NDArray[np.float32]) -> dict[int, float]:
    """Return the action values whose labels are all equal up to rounding error, by index.

    Args:
        label_range: The minimum and maximum over all labels, (2, action size).
    """
    minimum, maximum = label_range.astype(np.float64)
    midpoint = ((minimum + maximum) / 2).astype(np.float32)
    tolerance = _RELATIVE_TOLERANCE * np.abs(midpoint) + _ABSOLUTE_TOLERANCE
    indices = np.flatnonzero(maximum - minimum <= 2 * tolerance)
    return {index: float(midpoint[index]) for index in indices.tolist()}
