"""The top-level settings that name the robot, its task and its expert."""

from typing import Annotated

from pydantic import Discriminator, Field, JsonValue, Tag

from dagger_ros.config.action import NameList
from dagger_ros.config.base_policy import BasePolicySetting
from dagger_ros.config.expert import ExpertConfig
from dagger_ros.config.robot import RobotConfig
from dagger_ros.config.section import ConfigSection
from dagger_ros.config.validation_errors import NAME_TAG, SECTION_TAG
from dagger_ros.core.spec import MIN_IMAGE_SIZE


class TaskSettings(ConfigSection):
    """The part of `Config` that says what is taught, and by whom."""

    env: str = Field(
        "",
        description="A Gymnasium id, or `module:name` of a callable that returns the environment.",
    )
    env_args: dict[str, JsonValue] = Field({}, description="Keyword arguments for `env`.")
    robot: RobotConfig | None = Field(
        None, description="Topic bindings of a real robot. Excludes `env`."
    )
    spec_from_dataset: bool = Field(
        False,
        description="Set by an import without a config. The run then needs no `env`, `robot` or "
        "`expert`.",
    )
    task: str = Field(
        "",
        max_length=1000,
        coerce_numbers_to_str=True,
        description="What the robot is asked to do, in words. It is stored with each episode.",
    )
    image_size: int = Field(
        64,
        ge=MIN_IMAGE_SIZE,
        le=512,
        description="Maximum side, in pixels, of the images that the policy sees.",
    )
    observations: NameList = Field(
        [],
        description="Names of the sensors that the policy sees. The default is all of them. The "
        "others are still recorded.",
    )
    fleet: list[Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*$")]] = Field(
        [],
        max_length=1000,
        description="Graph only: names of the robots to start. They share one dataset and one "
        "policy.",
    )
    expert: Annotated[
        Annotated[str, Tag(NAME_TAG)] | Annotated[ExpertConfig, Tag(SECTION_TAG)],
        Discriminator(lambda value: NAME_TAG if isinstance(value, str) else SECTION_TAG),
    ] = Field(
        "",
        description="`module:name` of a callable from observation to action; or `joystick`, "
        "`leader`, `spacemouse`, `operator` or `controller`, as a name or as a section.",
    )
    base_policy: BasePolicySetting = Field(
        "",
        description="A frozen policy that drives, and that the run learns to correct: "
        "`module:name` of a callable, a model file, a `ws://` address, or a section.",
    )
    model: str = Field("", description="Model file to deploy. Nothing is recorded or trained.")
    code: list[str] = Field(
        [],
        description="Directories to import `env` and `expert` from, relative to the config file. "
        "The default is the file's directory and the working directory.",
    )
