"""The `pick` task, observed through a camera above the table and one on the wrist."""

import gymnasium
import numpy as np
from numpy.typing import NDArray

from dagger_ros.sim.pick import CUBE_SIZE, GOAL_RADIUS, PickEnv
from dagger_ros.sim.world import Colour, Observation, Viewpoint, World, create_image_space, pybullet

_IMAGE_SIZE = 48
_OVERHEAD_VIEWPOINT = Viewpoint(
    (0.5, 0.0, 0.0), distance=0.75, yaw=90, pitch=-62, field_of_view=42, clip_range=(0.1, 2)
)
_HAND_COLOUR = (0.9, 0.9, 0.92, 1)
_FINGER_COLOUR = (0.15, 0.17, 0.25, 1)
_IDENTITY_QUATERNION = (0, 0, 0, 1)


class PickCameraEnv(PickEnv):
    """Observations are "above" and "wrist" (48x48 RGB), "hand" and "gripper", with no cube pose.

    The cameras render the hand and fingers as boxes and omit the rest of the arm, whose meshes
    would slow the software renderer severalfold.
    """

    def __init__(self, render_mode: str | None = None) -> None:
        """Create the task, with the arguments of `PickEnv`."""
        super().__init__(render_mode)
        vector_spaces = {name: self._observation_spaces[name] for name in ("hand", "gripper")}
        self._observation_spaces = vector_spaces
        image_spaces = [
            (name, create_image_space(_IMAGE_SIZE, _IMAGE_SIZE)) for name in ("above", "wrist")
        ]
        self.observation_space = gymnasium.spaces.Dict([*image_spaces, *vector_spaces.items()])
        world = World(window=False)
        self._camera_world = world

        def add_box(colour: Colour, half_extents: tuple[float, ...]) -> int:
            return world.add_scenery(pybullet.GEOM_BOX, colour, halfExtents=half_extents)

        table = self._table_visual = add_box((0.87, 0.76, 0.6, 1), (0.17, 0.27, 0.01))
        world.resetBasePositionAndOrientation(table, (0.5, 0, -0.01), _IDENTITY_QUATERNION)
        self._goal_visual = world.add_cylinder((0, 0), GOAL_RADIUS, 0.001, (0.2, 0.75, 0.4, 1))
        # The goal marker, the hand and the two fingers.
        self._upright_visuals = (
            self._goal_visual,
            add_box(_HAND_COLOUR, (0.02, 0.06, 0.02)),
            add_box(_FINGER_COLOUR, (0.009, 0.005, 0.025)),
            add_box(_FINGER_COLOUR, (0.009, 0.005, 0.025)),
        )
        self._cube_visual = add_box((0.9, 0.25, 0.15, 1), (CUBE_SIZE / 2,) * 3)

    def close(self) -> None:
        """Release both PyBullet clients."""
        super().close()
        self._camera_world.close()

    def _observe(self) -> Observation:
        self._update_camera_world()
        # Beside the hand, aimed down at the point between the fingertips.
        wrist_target = self._hand - (0, 0, 0.02)
        wrist_viewpoint = Viewpoint(
            wrist_target, distance=0.13, yaw=90, pitch=-58, field_of_view=90, clip_range=(0.02, 2)
        )
        viewpoints = {"above": _OVERHEAD_VIEWPOINT, "wrist": wrist_viewpoint}
        images = {
            name: self._render_camera(name, viewpoint, _IMAGE_SIZE)
            for name, viewpoint in viewpoints.items()
        }
        return images | super()._observe()

    def _render_camera(self, name: str, camera: Viewpoint, size: int) -> NDArray[np.uint8]:
        return self._camera_world.render_image(camera, size, size)

    def _update_camera_world(self) -> None:
        """Copy the poses from the physics world."""
        finger_y = self._opening / 2 + 0.005
        offsets = np.array([(0, 0, 0.065), (0, finger_y, 0.018), (0, -finger_y, 0.018)])
        positions = [(*self._goal[:2], 0), *(self._hand + offsets)]
        for body, position in zip(self._upright_visuals, positions, strict=True):
            self._camera_world.resetBasePositionAndOrientation(body, position, _IDENTITY_QUATERNION)
        cube_pose = self.world.getBasePositionAndOrientation(self._cube)
        self._camera_world.resetBasePositionAndOrientation(self._cube_visual, *cube_pose)
