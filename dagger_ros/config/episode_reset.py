"""The `robot` settings for the time between episodes: homing, the scene's reset and success."""

from collections.abc import Mapping

from pydantic import Field

from dagger_ros.config.action import ActionConfig, NumberList
from dagger_ros.config.ros_names import OptionalRosName
from dagger_ros.config.section import ConfigSection


class EpisodeResetSettings(ConfigSection):
    """The part of `RobotConfig` that ends an episode and prepares the next."""

    home: dict[str, NumberList] = Field(
        {},
        description="The home pose: positions for each of some keys of `actions`. A switch takes "
        "its closed or its open value.",
    )
    home_speed: float = Field(
        0.125,
        gt=0,
        le=2,
        description="Homing speed, as a fraction of each joint's range per second. It never "
        "exceeds half the rate limit.",
    )
    reset_service: OptionalRosName = Field(
        "", description="A `std_srvs/srv/Trigger` service that resets the scene."
    )
    reset_timeout: float = Field(
        30.0, gt=0, description="Time in seconds within which `reset_service` must respond."
    )
    success_topic: OptionalRosName = Field(
        "", description="A `std_msgs/msg/Bool` topic. True ends the episode as a success."
    )
    unattended: bool = Field(
        False,
        description="Once armed, home, reset the scene and start the next episode after each "
        "episode, until a fault, a stop, or a takeover between episodes.",
    )

    def _check_home(self, actions: Mapping[str, ActionConfig]) -> None:
        for name, positions in self.home.items():
            if name not in actions:
                raise ValueError(f"`home` names '{name}'; the actions are {', '.join(actions)}")
            _check_home_positions(name, positions, actions[name])


def _check_home_positions(name: str, positions: list[float], action: ActionConfig) -> None:
    if action.mode == "velocity":
        raise ValueError(f"`home.{name}` needs an action with control position or relative")
    if len(positions) != len(action.names):
        raise ValueError(
            f"`home.{name}` has {len(positions)} numbers; expected one for each of "
            f"{', '.join(action.names)}"
        )
    if action.switch:
        if positions[0] not in action.switch:
            raise ValueError(
                f"`home.{name}` is {positions[0]:g}; expected a value of `switch`, "
                f"{list(action.switch)}"
            )
        return
    lows, highs = action.get_position_limits()
    for joint, position, low, high in zip(action.names, positions, lows, highs, strict=True):
        if not low <= position <= high:
            raise ValueError(
                f"`home.{name}` puts {joint} at {position:g}, outside its limits of {low:g} to "
                f"{high:g}"
            )
