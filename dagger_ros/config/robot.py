"""The settings that bind a real robot's topics."""

from typing import Any

from pydantic import Field, model_validator

from dagger_ros.config.action import ActionConfig
from dagger_ros.config.episode_reset import EpisodeResetSettings
from dagger_ros.config.observation import ObservationConfig


class RobotConfig(EpisodeResetSettings):
    """The topic bindings of a real robot."""

    observations: dict[str, ObservationConfig] = Field(
        min_length=1, description="Sensor bindings, each under an arbitrary name."
    )
    actions: dict[str, ActionConfig] = Field(
        min_length=1, description="Command bindings, each under an arbitrary name."
    )
    estop: str = Field(
        "", description="Emergency-stop topic, of type `std_msgs/msg/Bool`. True stops the robot."
    )
    buffer_steps: int = Field(
        20_000,
        ge=100,
        le=1_000_000,
        description="Maximum number of undelivered steps in memory. All steps are also spooled to "
        "the robot's disk.",
    )

    @model_validator(mode="before")
    @classmethod
    def _convert_names_to_strings(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        converted = dict(values)
        for key, bindings in values.items():
            if isinstance(bindings, dict):
                converted[key] = {str(name): binding for name, binding in bindings.items()}
        return converted

    @model_validator(mode="after")
    def _check_actions(self) -> RobotConfig:
        self._check_home(self.actions)
        return self
