"""An environment with everything that the console can show of a simulation."""

import numpy as np

from toy_envs import EndlessReach


class RenderedReach(EndlessReach):
    """Its image's red value follows the point, and its green value is drawn for each episode."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    goal_text = "Reach the <b>goal</b>"
    action_directions = (("north", "south"), ("west", "east"))

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        colour = 128 + 100 * np.tanh([self.point[0], self.goal[0], 0])
        return np.full((24, 32, 3), colour, np.uint8)
