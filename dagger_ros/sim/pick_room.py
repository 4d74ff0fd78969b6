"""`pick-camera` in a different room in each episode."""

import colorsys
import math

import numpy as np
from numpy.typing import NDArray

from dagger_ros.sim.pick_camera import PickCameraEnv
from dagger_ros.sim.room import MountingError, Room, RoomSchedule
from dagger_ros.sim.world import Array, Observation, Viewpoint, pybullet

_SCENE_SCALE = 0.6  # m
_MAX_CAMERA_OFFSETS = {"above": 0.015, "wrist": 0.003}  # m
# The half extents (m) of the distractors. The first has the cube's.
_DISTRACTOR_SHAPES = ((0.02, 0.02, 0.02), (0.045, 0.01, 0.008), (0.03, 0.025, 0.005))
_DISTRACTOR_LOW, _DISTRACTOR_HIGH = (0.36, -0.24), (0.64, 0.24)
_DISTRACTOR_CLEARANCE = 0.09  # m from the centres of the cube and the goal
# The bounds of hue, saturation and value. The hue alone identifies the cube and the goal.
_CUBE_COLOURS = ((-0.03, 0.7, 0.7), (0.05, 0.95, 1.0))
_GOAL_COLOURS = ((0.3, 0.65, 0.55), (0.42, 0.9, 0.9))
_DISTRACTOR_COLOURS = (((0.12, 0.0, 0.2), (0.19, 1.0, 1.0)), ((0.52, 0.0, 0.2), (0.85, 1.0, 1.0)))


class PickRoomEnv(PickCameraEnv):
    """Each reset samples the textures, the lighting, the distractors and the cameras' pose errors.

    The cube is a shade of red and the goal one of green. The distractors are boxes of other hues,
    without collisions. A seed gives the same layout and physics as in `PickCameraEnv`.
    """

    def __init__(self, render_mode: str | None = None, room_steps: int = 0) -> None:
        """Create the task, with the arguments of `PickEnv`.

        Args:
            room_steps: If positive, the appearance also changes at this interval, in steps.
        """
        self._schedule = RoomSchedule(room_steps)
        super().__init__(render_mode)
        self._distractors = [
            self._camera_world.add_scenery(pybullet.GEOM_BOX, (1, 1, 1, 1), halfExtents=shape)
            for shape in _DISTRACTOR_SHAPES
        ]

    def _observe(self) -> Observation:
        if self._schedule.is_due(self._step_count):
            self._sample_room()
        return super()._observe()

    def _sample_room(self) -> None:
        rng = self.np_random
        room = self._room = Room(self._camera_world, rng, _SCENE_SCALE)
        room.apply_texture(self._table_visual)
        room.apply_colours(self._cube_visual, self._sample_colour(_CUBE_COLOURS))
        room.apply_colours(self._goal_visual, self._sample_colour(_GOAL_COLOURS))
        for body, (_, _, half_height) in zip(self._distractors, _DISTRACTOR_SHAPES, strict=True):
            position = (*self._sample_free_position(), half_height)
            orientation = pybullet.getQuaternionFromEuler((0, 0, rng.uniform(0, math.pi)))
            self._camera_world.resetBasePositionAndOrientation(body, position, orientation)
            colour_bounds = _DISTRACTOR_COLOURS[rng.integers(len(_DISTRACTOR_COLOURS))]
            room.apply_colours(body, self._sample_colour(colour_bounds))
        self._mounting_errors = {
            name: MountingError.create_random(rng, max_offset)
            for name, max_offset in _MAX_CAMERA_OFFSETS.items()
        }

    def _sample_colour(self, bounds: tuple[tuple[float, ...], tuple[float, ...]]) -> Array:
        hue, saturation, value = self.np_random.uniform(*bounds)
        return np.array(colorsys.hsv_to_rgb(hue % 1, saturation, value))

    def _sample_free_position(self) -> Array:
        """Return a point of the table, (2,), that is clear of the cube and the goal."""
        occupied_positions = np.array([self._cube_position[:2], self._goal[:2]])
        while True:
            position = self.np_random.uniform(_DISTRACTOR_LOW, _DISTRACTOR_HIGH)
            if np.linalg.norm(occupied_positions - position, axis=1).min() > _DISTRACTOR_CLEARANCE:
                return position

    def _render_camera(self, name: str, camera: Viewpoint, size: int) -> NDArray[np.uint8]:
        camera = self._mounting_errors[name].perturb_viewpoint(camera)
        return self._room.render_image(camera, size, size)
