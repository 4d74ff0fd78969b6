"""A marker that shows an operator which point of the table a hand is above."""

from dagger_ros.sim.world import Array, World, pybullet

_COLOUR = (0.1, 0.35, 0.85, 1)
_DISC_RADIUS = 0.012  # m
_DISC_HEIGHT = 0.002  # m
_LINE_HALF_EXTENTS = (0.0015, 0.0015, 0.13)  # m. The table conceals the part below its top.
_IDENTITY_QUATERNION = (0, 0, 0, 1)


class DepthCue:
    """A vertical line from the hand to a disc on the table. It has no collision shape."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._disc = world.add_cylinder((0, 0), _DISC_RADIUS, _DISC_HEIGHT, _COLOUR)
        self._line = world.add_scenery(pybullet.GEOM_BOX, _COLOUR, halfExtents=_LINE_HALF_EXTENTS)

    def move_below(self, hand_position: Array) -> None:
        """Move the marker below the position (x, y, z) in metres. The table's top is at z = 0."""
        x, y, z = hand_position
        positions = {self._disc: (x, y, 0), self._line: (x, y, z - _LINE_HALF_EXTENTS[2])}
        for body, position in positions.items():
            self._world.resetBasePositionAndOrientation(body, position, _IDENTITY_QUATERNION)
