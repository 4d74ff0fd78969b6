"""The random appearance of a scene: textures, lighting and camera mounting errors.

PyBullet renders each pixel's shade, depth and body. The textures are solid, so they are looked up
by world position afterwards, which needs no texture coordinates and no image files.
"""

import colorsys
import dataclasses
import math

import numpy as np
from numpy.typing import NDArray

from dagger_ros.sim.world import Array, Viewpoint, World, pybullet

# The body ID of a pixel that shows no body. Its texture lies on the far clipping plane.
BACKGROUND = -1

_TEXTURE_SIZE = 16  # Cells along each side of a texture's volume, which repeats.
_CELL_INDICES = np.indices((_TEXTURE_SIZE,) * 3)
_SQUARED_FREQUENCIES = (np.fft.fftfreq(_TEXTURE_SIZE)[_CELL_INDICES] ** 2).sum(axis=0)
_MAX_SURFACE_SATURATION, _MIN_SURFACE_VALUE = 0.6, 0.25
# The minimum distance between the mean RGB colours, from 0 to 1, of an obstacle and its floor.
_MIN_CONTRAST = 0.3
_MAX_LIGHT_TINT, _MAX_LIGHT_VARIATION = 0.15, 0.25
_MAX_CAMERA_DEGREES = 2.0


class Room:
    """Renders a world under one random lighting. Bodies keep their colours until they are textured.

    Args:
        rng: The source of every random choice.
        scale: The size of the scene in metres, to which textures and light patches are relative.
    """

    def __init__(self, world: World, rng: np.random.Generator, scale: float) -> None:
        self._world = world
        self._rng = rng
        self._scale = scale
        # One row for each body, and a last row for the background.
        row_count = world.getNumBodies() + 1
        self._texture_transforms = np.zeros((row_count, 3, 3))
        self._textures = np.ones((row_count, _TEXTURE_SIZE**3, 3), np.float32)
        azimuth, elevation = rng.uniform(0, 2 * math.pi), rng.uniform(0.5, 2.0)
        self._lighting = {
            "lightDirection": (math.cos(azimuth), math.sin(azimuth), elevation),
            "lightAmbientCoeff": rng.uniform(0.35, 0.6),
            "lightDiffuseCoeff": rng.uniform(0.2, 0.4),
            "lightSpecularCoeff": 0.0,
        }
        tint = 1 + rng.uniform(-_MAX_LIGHT_TINT, _MAX_LIGHT_TINT, 3)
        self._light_colour = rng.uniform(0.8, 1.4) * tint
        self._light_wave_vector = rng.normal(0, 3 / scale, 3)
        self._light_phase = rng.uniform(0, 2 * math.pi)
        self.apply_texture(BACKGROUND)

    def apply_texture(self, body: int) -> None:
        """Cover `body` with a random pattern of two related colours, of any hue."""
        rng = self._rng
        hue, saturation, value = rng.uniform(
            (0, 0, _MIN_SURFACE_VALUE), (1, _MAX_SURFACE_SATURATION, 1)
        )
        first_colour = np.array(colorsys.hsv_to_rgb(hue, saturation, value))
        second_colour = first_colour * rng.uniform(0.5, 1.0) + rng.uniform(-0.1, 0.1, 3)
        weights = _create_pattern(rng).reshape(-1, 1)
        self.apply_colours(body, first_colour + weights * (second_colour - first_colour))
        rotation, _ = np.linalg.qr(rng.normal(size=(3, 3)))
        cell_size = self._scale * rng.uniform(0.015, 0.06)
        self._texture_transforms[body] = rotation / cell_size

    def apply_contrasting_texture(self, body: int, other_body: int) -> None:
        """Give `body` a random texture that does not camouflage it against `other_body`."""
        other_colour = self._textures[other_body].mean(axis=0)
        self.apply_texture(body)
        while math.dist(self._textures[body].mean(axis=0), other_colour) < _MIN_CONTRAST:
            self.apply_texture(body)

    def apply_colours(self, body: int, colours: Array) -> None:
        """Give `body` one RGB colour from 0 to 1, (3,), or one for each cell of a texture."""
        if body != BACKGROUND:
            self._world.changeVisualShape(body, -1, rgbaColor=(1, 1, 1, 1))
        self._textures[body] = colours

    def render_image(self, camera: Viewpoint, width: int, height: int) -> NDArray[np.uint8]:
        """Render an RGB frame of shape (height, width, 3)."""
        view, projection = self._world.compute_camera_matrices(camera, width / height)
        _, _, rgba, depths, body_ids = self._world.getCameraImage(
            width, height, view, projection, renderer=pybullet.ER_TINY_RENDERER, **self._lighting
        )
        body_ids = np.ravel(body_ids)
        matrix = np.reshape(view, (4, 4)) @ np.reshape(projection, (4, 4))
        positions = _unproject_pixels(np.reshape(depths, (height, width)), matrix)
        cells = np.einsum("nij,nj->ni", self._texture_transforms[body_ids], positions)
        cell_indices = np.ravel_multi_index(
            tuple(np.floor(cells).astype(int).T), (_TEXTURE_SIZE,) * 3, mode="wrap"
        )
        light_wave = np.sin(positions @ self._light_wave_vector + self._light_phase)
        light = np.outer(1 + _MAX_LIGHT_VARIATION * light_wave, self._light_colour)
        shades = np.frombuffer(bytes(rgba), np.uint8).reshape(-1, 4)[:, :3]
        pixels = shades * light * self._textures[body_ids, cell_indices]
        return np.asarray(pixels.clip(0, 255), np.uint8).reshape(height, width, 3)


@dataclasses.dataclass(frozen=True)
class RoomSchedule:
    """A new room in each episode, and also after every `room_steps` steps unless that is 0."""

    room_steps: int

    def __post_init__(self) -> None:
        if type(self.room_steps) is not int or self.room_steps < 0:
            raise ValueError(
                f"room_steps must be an integer of at least 0; got {self.room_steps!r}"
            )

    def is_due(self, step_count: int | None) -> bool:
        """Return whether the observation after `step_count` steps shows a new room."""
        return not step_count or (self.room_steps > 0 and step_count % self.room_steps == 0)


@dataclasses.dataclass(frozen=True)
class MountingError:
    """A camera's deviation from its nominal pose, which is constant in one room.

    Attributes:
        offset: Along the camera's right, its horizontal forward direction, and up, in metres.
        angles: Of the yaw, the pitch and the field of view, in degrees.
    """

    offset: Array
    angles: Array

    @classmethod
    def create_random(cls, rng: np.random.Generator, max_offset: float) -> MountingError:
        """Sample an error of up to `max_offset` metres along each axis."""
        offset = rng.uniform(-max_offset, max_offset, 3)
        return cls(offset, rng.uniform(-_MAX_CAMERA_DEGREES, _MAX_CAMERA_DEGREES, 3))

    def perturb_viewpoint(self, camera: Viewpoint) -> Viewpoint:
        """Return `camera` translated by `offset`, and rotated about its own position."""
        yaw, pitch, field_of_view = np.add(
            self.angles, (camera.yaw, camera.pitch, camera.field_of_view)
        )
        axes = [
            _compute_direction(camera.yaw - 90, 0),
            _compute_direction(camera.yaw, 0),
            _compute_direction(0, 90),
        ]
        rotation_shift = _compute_direction(yaw, pitch) - _compute_direction(
            camera.yaw, camera.pitch
        )
        target = camera.target + self.offset @ np.array(axes) + camera.distance * rotation_shift
        return dataclasses.replace(
            camera, target=target, yaw=yaw, pitch=pitch, field_of_view=field_of_view
        )


def _compute_direction(yaw_degrees: float, pitch_degrees: float) -> Array:
    """Return the unit vector along which a `Viewpoint` with these angles looks."""
    yaw, pitch = math.radians(yaw_degrees), math.radians(pitch_degrees)
    return np.array(
        [-math.sin(yaw) * math.cos(pitch), math.cos(yaw) * math.cos(pitch), math.sin(pitch)]
    )


def _create_pattern(rng: np.random.Generator) -> Array:
    """Return a periodic volume of weights from 0 to 1: stripes, checks, speckles or blotches."""
    match rng.integers(4):
        case 0:
            return np.asarray(_CELL_INDICES[0] // 2 % 2, float)
        case 1:
            return np.asarray((_CELL_INDICES // 4).sum(axis=0) % 2, float)
        case 2:
            return rng.uniform(size=_SQUARED_FREQUENCIES.shape)
    spectrum = np.fft.fftn(rng.normal(size=_SQUARED_FREQUENCIES.shape))
    blotches = np.fft.ifftn(spectrum * np.exp(-40 * _SQUARED_FREQUENCIES)).real
    return np.asarray((blotches - blotches.min()) / np.ptp(blotches))


def _unproject_pixels(depths: Array, view_projection: Array) -> Array:
    """Return each pixel's world position, (pixels, 3), from a depth buffer, (height, width).

    Args:
        view_projection: Maps homogeneous row vectors from the world to clip space.
    """
    height, width = depths.shape
    points = np.ones((height, width, 4))
    points[..., 0] = 2 * np.arange(width) / width - 1
    points[..., 1] = 1 - 2 * np.arange(1, height + 1)[:, None] / height
    points[..., 2] = 2 * depths - 1
    positions = points.reshape(-1, 4) @ np.linalg.inv(view_projection)
    return np.asarray(positions[:, :3] / positions[:, 3:])
