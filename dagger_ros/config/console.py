"""The `console` section of the config."""

from pydantic import Field

from dagger_ros.config.section import ConfigSection


class ConsoleConfig(ConfigSection):
    """The web console, which runs whenever the expert is an operator."""

    enabled: bool = Field(True, description="Whether to serve the web console.")
    host: str = Field(
        "127.0.0.1", description="Address that the console binds to. It serves unencrypted HTTP."
    )
    port: int = Field(
        0, ge=0, le=65_535, description="TCP port of the console. 0 selects a free port."
    )
