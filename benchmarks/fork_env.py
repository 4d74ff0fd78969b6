"""`drive` with pillars on the centre line. The expert passes each pillar on a random side."""

import numpy as np

from dagger_ros.sim.course import SPACING, Course
from dagger_ros.sim.drive import DriveEnv

# All in metres.
_PILLAR_RADIUS = 0.17
_SWERVE_OFFSET = 0.44
_SWERVE_LENGTH = 0.5


class ForkEnv(DriveEnv):
    """The observation does not reveal the expert's side, so the labels are bimodal."""

    def _sample_course(self) -> Course:
        random = self.np_random
        point_count = len(Course.create_random(random).centre)
        x = SPACING * np.arange(point_count) - 1
        pillar_x = np.array([2.5, 6.0, 9.5]) + random.uniform(-0.35, 0.35, 3)
        weights = np.exp(-0.5 * ((x[:, None] - pillar_x) / _SWERVE_LENGTH) ** 2)
        route_y = weights @ random.choice([-_SWERVE_OFFSET, _SWERVE_OFFSET], 3)
        pillars = np.column_stack([pillar_x, np.zeros(3), np.full(3, _PILLAR_RADIUS)])
        zeros = np.zeros(point_count)
        return Course(np.column_stack([x, zeros]), zeros, np.column_stack([x, route_y]), pillars)
