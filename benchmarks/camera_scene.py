"""A synthetic scene for the camera benchmarks: textured, moving, and with sensor noise."""

import numpy as np
from PIL import Image

from dagger_ros.core.camera import Pixels

WIDTH, HEIGHT, FRAME_COUNT = 640, 480, 60
NOISE_DEVIATION = 4
_MARGIN = 80


def create_frames(seed: int) -> list[Pixels]:
    """Return one period of a camera that circles and rolls, while an object crosses its view."""
    generator = np.random.default_rng(seed)
    background = _create_texture(generator, WIDTH + 2 * _MARGIN, HEIGHT + 2 * _MARGIN)
    moving_object = _create_texture(generator, 160, 120)
    frames = []
    for phase in np.linspace(0, 2 * np.pi, FRAME_COUNT, endpoint=False).tolist():
        sine, cosine = np.sin(phase), np.cos(phase)
        view = background.rotate(
            3 * sine, Image.Resampling.BILINEAR, translate=(40 * cosine, 40 * sine)
        )
        view.paste(moving_object, (round(320 + 150 * sine), round(260 - 100 * cosine)))
        clean = np.asarray(view)[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        noise = NOISE_DEVIATION * generator.standard_normal(clean.shape, np.float32)
        frames.append((clean + noise).round().clip(0, 255).astype(np.uint8))
    return frames


def _create_texture(generator: np.random.Generator, width: int, height: int) -> Image.Image:
    """Return equal contrast in each octave, as in natural images, and sharp coloured edges."""
    texture = np.full((height, width, 3), 128.0)
    for cell_size in (2, 4, 8, 16, 32, 64):
        cells = generator.standard_normal((height // cell_size, width // cell_size), np.float32)
        octave = Image.fromarray(cells).resize((width, height), Image.Resampling.BICUBIC)
        texture += 12 * np.atleast_3d(octave)
    for _ in range(40):
        top, left = generator.integers(height), generator.integers(width)
        rows, columns = generator.integers(20, 200, 2)
        texture[top : top + rows, left : left + columns] += generator.normal(0, 25, 3)
    return Image.fromarray(texture.clip(0, 255).astype(np.uint8))
