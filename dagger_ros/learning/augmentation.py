"""Image augmentation for training, on the device that holds the images."""

import numpy as np
import torch
from torch import Tensor

from dagger_ros.core.spec import Spec


def shift_images(
    spec: Spec, pixels: Tensor, history: int, max_shift: int, rng: np.random.Generator
) -> Tensor:
    """Translate each camera's images by up to `max_shift` pixels, equally within each window.

    The cameras of one source, such as the frames of a stack, share their offsets. Otherwise the
    translation would be indistinguishable from motion.

    Args:
        pixels: (windows * history, pixel count).
    """
    offsets_by_path = {
        path: rng.integers(2 * max_shift + 1, size=(2, len(pixels) // history))
        for path in dict.fromkeys(camera.path for camera in spec.cameras)
    }
    shifted = []
    for camera, images in zip(spec.cameras, spec.split_images(pixels), strict=True):
        offsets = offsets_by_path[camera.path].repeat(history, axis=1) - max_shift
        rows, columns = torch.from_numpy(offsets).to(pixels.device, non_blocking=True)
        shifted.append(_translate_images(images, rows, columns).flatten(1))
    return torch.cat(shifted, dim=1)


def _translate_images(images: Tensor, row_offsets: Tensor, column_offsets: Tensor) -> Tensor:
    """Translate each frame by its offsets, and repeat the pixels at its edges.

    Args:
        images: (frames, height, width, channels).

    Returns:
        (frames, height, width * channels).
    """
    frame_count, height, width, channel_count = images.shape
    frames, rows, columns, channels = (
        torch.arange(size, device=images.device) for size in images.shape
    )
    rows = (rows + row_offsets[:, None]).clamp_(0, height - 1)
    columns = (columns + column_offsets[:, None]).clamp_(0, width - 1)
    line_indices = frames[:, None] * height + rows
    value_indices = columns[..., None] * channel_count + channels
    # Selecting whole lines first takes half the CPU time of indexing each pixel.
    lines = images.reshape(frame_count * height, -1).index_select(0, line_indices.flatten())
    lines = lines.view(frame_count, height, -1)
    return lines.gather(2, value_indices.view(frame_count, 1, -1).expand_as(lines))
