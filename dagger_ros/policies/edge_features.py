"""Fixed input channels that depend little on a scene's lighting and surface colours."""

import torch
from torch import Tensor
from torch.nn import functional

EDGE_CHANNEL_COUNT = 2

# Added to the pixel values before the logarithm, so that noise in dark areas is not amplified.
_DARK_OFFSET = 16
_MID_LOG_INTENSITY = 4.6
# An edge's channel is half saturated at this multiple of the image's mean edge strength.
_EDGE_SCALE, _MIN_MEAN_EDGE = 1.5, 0.02
_EDGE_LOW, _EDGE_HIGH = -1.2, 2.8
# These fractions of the image's mean colour and of each pixel's brightness are subtracted. They
# are below 1, so that a uniform colour, a grey level or a depth is still visible.
_MEAN_COLOUR_FRACTION, _BRIGHTNESS_FRACTION = 0.75, 0.7
_COLOUR_GAIN = 1.2


def compute_edge_features(images: Tensor) -> Tensor:
    """Return the horizontal and vertical edge strengths, followed by the log colours.

    In log intensities, a change of the light is an offset, which a difference cancels. An edge
    strength has no sign, so it is the same whichever surface is brighter.

    Args:
        images: (frames, channels, height, width), from 0 to 255.

    Returns:
        (frames, EDGE_CHANNEL_COUNT + channels, height, width), of about unit scale.
    """
    # Updates are in place, because allocating a batch of images costs more than the arithmetic.
    intensities = images.contiguous().to(torch.float32, copy=True).add_(_DARK_OFFSET).log_()
    horizontal = (intensities[..., 1:] - intensities[..., :-1]).abs_().sum(dim=1)
    vertical = (intensities[..., 1:, :] - intensities[..., :-1, :]).abs_().sum(dim=1)
    edges = torch.stack(
        [functional.pad(horizontal, (0, 1)), functional.pad(vertical, (0, 0, 0, 1))], dim=1
    )
    edge_scale = _EDGE_SCALE * (edges.mean(dim=(1, 2, 3), keepdim=True) + _MIN_MEAN_EDGE)
    edges.div_(edges + edge_scale).mul_(_EDGE_HIGH - _EDGE_LOW).add_(_EDGE_LOW)
    mean_colour = intensities.mean(dim=(2, 3), keepdim=True) - _MID_LOG_INTENSITY
    colours = intensities.sub_(_MID_LOG_INTENSITY + _MEAN_COLOUR_FRACTION * mean_colour)
    brightness = colours.sum(dim=1, keepdim=True).mul_(_BRIGHTNESS_FRACTION / images.shape[1])
    colours.sub_(brightness).mul_(_COLOUR_GAIN)
    # On a CPU, the next convolution is three times as fast in this layout.
    return torch.cat([edges, colours], dim=1).contiguous(memory_format=torch.channels_last)
