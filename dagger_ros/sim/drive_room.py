"""`drive-camera` in a different room in each episode."""

import numpy as np
from numpy.typing import NDArray

from dagger_ros.sim.course import HALF_WIDTH, LENGTH
from dagger_ros.sim.drive_camera import DriveCameraEnv
from dagger_ros.sim.room import MountingError, Room, RoomSchedule
from dagger_ros.sim.world import Observation, Viewpoint, pybullet

_SCENE_SCALE = 3.0  # m
_MAX_CAMERA_OFFSET = 0.02  # m
# `_add_scenery` adds the ground, then the floor, then the walls, pillars and finish line.
_FLOOR_BODY = 1
_MAT_COUNT, _FURNITURE_COUNT = 5, 6


class DriveRoomEnv(DriveCameraEnv):
    """Each reset samples the textures, the lighting, the distractors and the camera's pose error.

    The distractors are mats on the floor, which the base drives over, and boxes beyond the walls.
    A seed gives the same course and physics as in `DriveCameraEnv`.
    """

    def __init__(
        self, render_mode: str | None = None, odometry: bool = True, room_steps: int = 0
    ) -> None:
        """Create the task, with the arguments of `DriveEnv`.

        Args:
            room_steps: If positive, the appearance also changes at this interval, in steps.
        """
        self._schedule = RoomSchedule(room_steps)
        super().__init__(render_mode, odometry)

    def _reset_scene(self) -> None:
        super()._reset_scene()
        rng = self.np_random
        self._course_body_count = self._camera_world.getNumBodies()
        for _ in range(_MAT_COUNT):
            half_extents = (*rng.uniform(0.05, 0.2, 2), 0.002)
            self._add_distractor(rng.uniform(-0.4, 0.4), half_extents)
        for _ in range(_FURNITURE_COUNT):
            half_extents = (*rng.uniform(0.1, 0.25, 2), rng.uniform(0.3, 0.8))
            self._add_distractor(rng.choice([-1, 1]) * (HALF_WIDTH + 0.5), half_extents)

    def _observe(self) -> Observation:
        if self._schedule.is_due(self._step_count):
            self._sample_room()
        return super()._observe()

    def _sample_room(self) -> None:
        rng = self.np_random
        self._room = Room(self._camera_world, rng, _SCENE_SCALE)
        for body in range(self._camera_world.getNumBodies()):
            if _FLOOR_BODY < body < self._course_body_count:
                self._room.apply_contrasting_texture(body, _FLOOR_BODY)
            else:
                self._room.apply_texture(body)
        self._mounting_error = MountingError.create_random(rng, _MAX_CAMERA_OFFSET)

    def _add_distractor(self, offset: float, half_extents: tuple[float, ...]) -> None:
        """Add a box at a random station, `offset` metres to the left of the centre line."""
        position, _ = self.course.get_pose(self.np_random.uniform(0, LENGTH), offset)
        orientation = pybullet.getQuaternionFromEuler((0, 0, self.np_random.uniform(0, np.pi)))
        self._camera_world.add_scenery(
            pybullet.GEOM_BOX,
            (1, 1, 1, 1),
            (*position, 0),
            halfExtents=half_extents,
            visualFrameOrientation=orientation,
        )

    def _render_camera(self, camera: Viewpoint, width: int, height: int) -> NDArray[np.uint8]:
        camera = self._mounting_error.perturb_viewpoint(camera)
        return self._room.render_image(camera, width, height)
