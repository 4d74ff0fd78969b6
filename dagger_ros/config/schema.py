"""The config schema. Validation, ROS parameters and the settings reference derive from it."""

import json
import math
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any

from pydantic import (
    BaseModel,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    model_validator,
)

from dagger_ros.config import presets
from dagger_ros.config.base_policy import apply_base_defaults, check_base_policy
from dagger_ros.config.comparison import ComparisonConfig
from dagger_ros.config.console import ConsoleConfig
from dagger_ros.config.expert import (
    ControllerConfig,
    JoystickConfig,
    OperatorConfig,
    SpaceMouseConfig,
)
from dagger_ros.config.leader import LeaderConfig, resolve_leader_joints
from dagger_ros.config.learner import LearnerConfig
from dagger_ros.config.method_settings import MethodSettings
from dagger_ros.config.task_settings import TaskSettings
from dagger_ros.config.validation_errors import format_validation_error
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.run_mode import RunMode

ROBOT_PLACEHOLDER = "$robot"


class Config(MethodSettings, TaskSettings):
    """The settings of a run."""

    workers: int = Field(
        1, ge=1, le=1024, description="Number of rollout processes for `train` and `eval`."
    )
    ray: str = Field(
        "", description="Runs the workers on Ray: `local`, or a cluster address as `HOST:PORT`."
    )
    learner: LearnerConfig = LearnerConfig()
    console: ConsoleConfig = ConsoleConfig()
    comparison: ComparisonConfig = ComparisonConfig()
    gui: bool = Field(False, description="Whether to show the simulator window.")
    rate: float = Field(
        0.0,
        ge=0,
        le=10_000,
        description="Graph only: control rate in Hz. 0 runs in lockstep, as fast as possible. For "
        "a simulation with an operator or a deployed model, the default is 10.",
    )
    reply_timeout: float = Field(
        0.2,
        gt=0,
        le=10,
        description="A tick with a late reply holds the robot. Late replies for this many seconds "
        "disarm a real robot, or a simulation with an operator.",
    )
    timeout: float = Field(
        10.0,
        ge=2,
        description="Graph only: heartbeat timeout in seconds, after which a node is considered "
        "dead.",
    )

    @property
    def joystick(self) -> JoystickConfig | None:
        """The gamepad settings, if the expert is a real or simulated operator."""
        return None if isinstance(self.expert, str) else self.expert.joystick

    @property
    def leader(self) -> LeaderConfig | None:
        """The leader arm or arms, if the operator has any."""
        return None if isinstance(self.expert, str) else self.expert.leader

    @property
    def spacemouse(self) -> SpaceMouseConfig | None:
        """The SpaceMouse, if the operator has one."""
        return None if isinstance(self.expert, str) else self.expert.spacemouse

    @property
    def operator(self) -> OperatorConfig | None:
        """The simulated operator, if there is one."""
        return None if isinstance(self.expert, str) else self.expert.operator

    @property
    def controller(self) -> ControllerConfig | None:
        """The controller, if that is the expert."""
        return None if isinstance(self.expert, str) else self.expert.controller

    @property
    def mode(self) -> RunMode:
        """The run mode. Nothing else derives one from `model`, `expert` or `method`."""
        if self.model and self.comparison.models:
            return RunMode.SUPERVISED_COMPARE if self.joystick else RunMode.COMPARE
        if self.model:
            return RunMode.SUPERVISED_DEPLOY if self.joystick else RunMode.DEPLOY
        if self.joystick:
            return RunMode.TELEOPERATE
        return RunMode.SHADOW if self.method == "shadow" else RunMode.TRAIN

    @property
    def has_free_episodes(self) -> bool:
        """Whether episodes need no operator or hardware, so can be truncated or run as trials."""
        return not self.mode.has_operator and bool(self.env)

    @property
    def is_parallel(self) -> bool:
        """Whether rollouts run in worker processes."""
        return self.workers > 1 or bool(self.ray)

    @property
    def horizon(self) -> int:
        """The number of steps after which the discount is below 0.001."""
        return math.ceil(math.log(1e-3) / math.log(self.gamma)) if self.gamma else 1

    def bind_to_robot(self, robot: str) -> Config:
        """Return the config of one robot of a fleet, with `$robot` replaced by its name."""
        if not robot or not self.robot:
            return self
        template = self.model_dump_json(include={"base_policy", "robot", "expert"})
        values = json.loads(template.replace(ROBOT_PLACEHOLDER, robot))
        return validate_config(self.model_dump() | values | {"fleet": []})

    def seconds_to_ticks(self, seconds: float) -> int:
        """Return the number of ticks, at least 1, in a duration of robot time."""
        rate = self.rate or presets.OPERATOR_RATE
        if self.operator:
            rate = 1 / self.operator.period
        return max(1, round(seconds * rate))

    def flatten(self) -> dict[str, Any]:
        """Return every setting under its dotted name."""
        values = self.model_dump(mode="json")
        return {name: reduce(getitem, name.split("."), values) for name, _ in iterate_fields()}

    @model_validator(mode="wrap")
    @classmethod
    def _apply_presets(
        cls, values: dict[str, Any], validate: ModelWrapValidatorHandler[Config]
    ) -> Config:
        config = validate(apply_base_defaults(presets.apply_presets(values)))
        config.model_fields_set.intersection_update(values)  # A preset's keys are not stated.
        return config

    @model_validator(mode="after")
    def _check_base_policy(self) -> Config:
        check_base_policy(self.base_policy, self.learner, has_robot=self.robot is not None)
        return self

    @model_validator(mode="after")
    def _check_method(self) -> Config:
        for key, value in presets.METHOD_PRESETS[self.method].items():
            if getattr(self, key) != value:
                raise ValueError(f"method {self.method} fixes {key} at {value}; remove {key}")
        has_operator = self.mode.has_operator
        valid_methods = presets.OPERATOR_METHODS if has_operator else presets.SCRIPTED_METHODS
        if self.method not in valid_methods:
            expert_description = (
                "an operator" if has_operator else "a scripted expert or a controller"
            )
            raise ValueError(
                f"for {expert_description}, the methods are {', '.join(valid_methods)}; "
                f"got {self.method}"
            )
        return self

    @model_validator(mode="after")
    def _check_robot(self) -> Config:
        if not (self.env or self.robot or self.spec_from_dataset):
            raise ValueError("the key 'env' is missing, or 'robot' for a real one")
        if self.env and self.robot:
            raise ValueError("give 'env' for a simulation or 'robot' for a real one, not both")
        if not (self.expert or self.mode.is_deployment or self.spec_from_dataset):
            raise ValueError("the key 'expert' is missing")
        if not self.rate and (self.robot or self.mode.has_operator or self.mode.is_deployment):
            raise ValueError(
                "give 'rate' in Hz: a robot, operator or deployment has no lockstep mode"
            )
        if self.mode is RunMode.SHADOW and not self.controller:
            raise ValueError("method shadow needs a controller: give expert=controller")
        if self.comparison.directory and not self.model:
            raise ValueError("'comparison' is for `dagger-ros compare` and `deploy --tally`")
        if self.controller and not self.robot:
            raise ValueError("a controller can only be the expert of a real 'robot'")
        if self.operator and self.robot:
            raise ValueError("the simulated operator only drives simulations")
        if self.leader:
            if not self.robot:
                raise ValueError("a leader can only drive a real 'robot'")
            resolve_leader_joints(self.leader, self.robot, self.rate)
        if self.mode is RunMode.SHADOW and self.robot and self.robot.unattended:
            raise ValueError("method shadow never moves the robot: set robot.unattended=false")
        return self

    @model_validator(mode="after")
    def _check_fleet_and_workers(self) -> Config:
        if len(set(self.fleet)) < len(self.fleet):
            raise ValueError("'fleet' contains a duplicate name")
        if self.fleet and (self.operator or self.mode.is_deployment):
            raise ValueError("a fleet takes no simulated operator, and no model to deploy")
        if self.robot and not self.fleet and ROBOT_PLACEHOLDER in self.robot.model_dump_json():
            raise ValueError(
                f"{ROBOT_PLACEHOLDER} is a placeholder for a name in 'fleet', which is empty"
            )
        fleet_actions = self.robot.actions if self.robot and self.fleet else {}
        for name, action in fleet_actions.items():
            topics = [action.topic, action.state] if action.is_positional else [action.topic]
            if not all(ROBOT_PLACEHOLDER in topic for topic in topics):
                raise ValueError(
                    f"each robot of a fleet needs its own topic and state for the action '{name}': "
                    f"put {ROBOT_PLACEHOLDER} in them, as in /{ROBOT_PLACEHOLDER}/cmd_vel"
                )
        if self.is_parallel and (not self.has_free_episodes or self.gui):
            raise ValueError("workers and ray need a simulation, a scripted expert and no gui")
        if self.labelling == "discounted" and not self.has_free_episodes:
            raise ValueError("discounted labelling needs a simulation and a scripted expert")
        return self


def iterate_fields(
    section: type[BaseModel] = Config, prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    """Yield the dotted name and pydantic field of every setting."""
    for name, field in section.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from iterate_fields(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


def validate_config(values: Mapping[str, Any]) -> Config:
    """Return the config that `values` describe.

    Raises:
        DaggerError: With one message for each invalid key.
    """
    try:
        return Config.model_validate(dict(values))
    except ValidationError as error:
        raise DaggerError(format_validation_error(error, Config)) from None
