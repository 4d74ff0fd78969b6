"""The `comparison` section of the config."""

from pydantic import Field, model_validator

from dagger_ros.config.section import ConfigSection
from dagger_ros.core.comparison import DEFAULT_EPISODE_COUNT


class ComparisonConfig(ConfigSection):
    """A blind comparison or a deployment's tally. `compare` and `deploy --tally` set it."""

    directory: str = Field(
        "", description="With `model`: the directory that stores each episode's outcome."
    )
    models: list[int] = Field(
        [], description="Versions of that run's models to interleave. 0 is the base policy."
    )
    episodes: int = Field(
        DEFAULT_EPISODE_COUNT, description="Maximum number of episodes of all `models` together."
    )
    new: bool = Field(
        False, description="Whether to start again, instead of continuing the stored outcomes."
    )

    @model_validator(mode="after")
    def _check_directory(self) -> ComparisonConfig:
        if self.models and not self.directory:
            raise ValueError("'models' needs the run's 'directory'; use `dagger-ros compare`")
        return self
