"""The `drive` task, observed through a camera on the base."""

import math
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from dagger_ros.sim.drive import DriveEnv
from dagger_ros.sim.world import Observation, Viewpoint, World, create_image_space

_IMAGE_WIDTH, _IMAGE_HEIGHT = 64, 32
_MOUNT_HEIGHT = 0.45  # m above the floor
_TILT_DEGREES = 32  # degrees down


class DriveCameraEnv(DriveEnv):
    """Observations are "camera" (64x32 RGB, facing forwards) and "speed". There is no lidar."""

    def __init__(self, render_mode: str | None = None, odometry: bool = True) -> None:
        """Create the task, with the arguments of `DriveEnv`."""
        super().__init__(render_mode, odometry)
        # A separate world, so that the images are identical in every render mode.
        self._camera_world = World(window=False)
        parts: list[tuple[str, gymnasium.Space[Any]]] = [
            ("camera", create_image_space(_IMAGE_WIDTH, _IMAGE_HEIGHT))
        ]
        if odometry:
            parts.append(("speed", self._speed_space))
        self.observation_space = gymnasium.spaces.Dict(parts)

    def close(self) -> None:
        """Release both PyBullet clients."""
        super().close()
        self._camera_world.close()

    def _reset_scene(self) -> None:
        super()._reset_scene()
        self._camera_world.resetSimulation()
        self._add_scenery(self._camera_world)

    def _read_exteroceptive_sensors(self) -> Observation:
        x, y = self._position
        target_distance = _MOUNT_HEIGHT / math.tan(math.radians(_TILT_DEGREES))
        camera = Viewpoint(
            (
                x + target_distance * math.cos(self._yaw),
                y + target_distance * math.sin(self._yaw),
                0.0,
            ),
            distance=math.hypot(target_distance, _MOUNT_HEIGHT),
            yaw=math.degrees(self._yaw) - 90,
            pitch=-_TILT_DEGREES,
            field_of_view=75,
            clip_range=(0.05, 4),
        )
        return {"camera": self._render_camera(camera, _IMAGE_WIDTH, _IMAGE_HEIGHT)}

    def _render_camera(self, camera: Viewpoint, width: int, height: int) -> NDArray[np.uint8]:
        return self._camera_world.render_image(camera, width, height)
