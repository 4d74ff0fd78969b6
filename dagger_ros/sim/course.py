"""The geometry of a random winding course, in metres and radians.

A station is an arc length along the centre line, measured from the start.
"""

import dataclasses

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

LENGTH = 11.0  # From the start to the finish line, along the centre line.
HALF_WIDTH = 0.7
SPACING = 0.05

# The walls extend beyond the finish, so that the lidar cannot detect the end of the course.
_STATIONS = np.arange(-1.0, LENGTH + 3.0 + SPACING / 2, SPACING)
_PILLAR_STATIONS = np.array([2.2, 4.6, 7.0, 9.4])
_SWERVE_LENGTH = 0.7
_STATIONS_PER_WALL_PANEL = 5


@dataclasses.dataclass(frozen=True)
class Course:
    """A walled corridor with round pillars, sampled at N stations along its centre line.

    Attributes:
        centre: Points of the centre line, shape (N, 2).
        heading: Direction of the centre line, shape (N,).
        route: A path through the middle of the gaps beside the pillars, shape (N, 2).
        pillars: The x, y and radius of each pillar, shape (P, 3).
    """

    centre: Array
    heading: Array
    route: Array
    pillars: Array

    @classmethod
    def create_random(cls, rng: np.random.Generator) -> Course:
        """Sample a course that is traversable from start to finish."""
        # These ranges keep the heading within 90 degrees of the x axis and every bend wider
        # than the corridor, so the walls never cross.
        amplitude = rng.uniform([0.5, 0.1], [0.8, 0.2])
        wavelength = rng.uniform([6.0, 3.0], [9.0, 4.5])
        phase = rng.uniform(0, 2 * np.pi, 2)
        heading = (amplitude * np.sin(2 * np.pi * _STATIONS[:, None] / wavelength + phase)).sum(1)
        centre = SPACING * np.cumsum(_compute_unit_vector(heading), axis=0)
        left = _compute_unit_vector(heading + np.pi / 2)

        # Each pillar is too close to one wall to pass on that side, so the labels are unimodal.
        pillar_count = len(_PILLAR_STATIONS)
        station = _PILLAR_STATIONS + rng.uniform(-0.35, 0.35, pillar_count)
        side = rng.choice([-1.0, 1.0], pillar_count)
        radius = rng.uniform(0.2, 0.27, pillar_count)
        wall_gap = rng.uniform(0.04, 0.12, pillar_count)
        index = np.searchsorted(_STATIONS, station)
        position = centre[index] + (side * (HALF_WIDTH - wall_gap - radius))[:, None] * left[index]

        swerve_weights = np.exp(-0.5 * ((_STATIONS[:, None] - station) / _SWERVE_LENGTH) ** 2)
        swerve = (swerve_weights * -side * (radius + wall_gap / 2)).sum(1)
        route = centre + swerve[:, None] * left
        return cls(centre, heading, route, np.column_stack([position, radius]))

    def get_station(self, position: Array) -> float:
        """Return the station of the projection of `position`, shape (2,), on the centre line."""
        offsets = position - self.centre
        nearest_index = int((offsets * offsets).sum(1).argmin())
        x, y = offsets[nearest_index]
        heading = self.heading[nearest_index]
        return float(_STATIONS[nearest_index] + x * np.cos(heading) + y * np.sin(heading))

    def get_pose(self, station: float, offset: float = 0.0) -> tuple[Array, float]:
        """Return the point `offset` to the left of a station, and the course's heading there."""
        heading = np.interp(station, _STATIONS, self.heading)
        point = _interpolate_polyline(self.centre, station) + offset * _compute_unit_vector(
            heading + np.pi / 2
        )
        return point, float(heading)

    def get_waypoint(self, station: float) -> Array:
        """Return the point of the route at a station, shape (2,)."""
        return _interpolate_polyline(self.route, station)

    def compute_edge(self, offset: float) -> Array:
        """Return the polyline `offset` to the left of the centre line, shape (M, 2)."""
        vertex_slice = slice(None, None, _STATIONS_PER_WALL_PANEL)
        return self.centre[vertex_slice] + offset * _compute_unit_vector(
            self.heading[vertex_slice] + np.pi / 2
        )

    def compute_outline(self, margin: float = 0.0) -> Array:
        """Return the closed, anticlockwise polyline `margin` outside the walls, shape (M, 2)."""
        right = self.compute_edge(-HALF_WIDTH - margin)
        left = self.compute_edge(HALF_WIDTH + margin)
        for side in (right, left):
            side[0] -= margin * _compute_unit_vector(self.heading[0])
            side[-1] += margin * _compute_unit_vector(self.heading[-1])
        return np.concatenate([right, left[::-1], right[:1]])


def _compute_unit_vector(angle: Array | np.float64) -> Array:
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)


def _interpolate_polyline(polyline: Array, station: float) -> Array:
    return np.array([np.interp(station, _STATIONS, coordinate) for coordinate in polyline.T])
