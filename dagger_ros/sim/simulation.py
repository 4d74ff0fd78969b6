"""The `Robot` interface for any Gymnasium environment."""

import math
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from numbers import Integral
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from dagger_ros.config import plugins
from dagger_ros.config.schema import Config
from dagger_ros.control.action_adapters import HAND_BACK_SECONDS, DirectAdapter
from dagger_ros.control.command_filter import Channel, Command, CommandFilter
from dagger_ros.control.robot import Robot, StepResult
from dagger_ros.core.camera import Pixels
from dagger_ros.core.errors import DaggerError, create_user_code_error
from dagger_ros.core.full_observation import extract_readings, flatten_all_parts
from dagger_ros.core.readings import Readings
from dagger_ros.core.spec import CURRENT_ENCODING, RAW_ENCODING, Spec, Vector
from dagger_ros.core.spec_differences import find_differences
from dagger_ros.core.step import Ending
from dagger_ros.core.tasks import MAX_TASK_LENGTH, normalise_task
from dagger_ros.sim.model_view import create_model_view
from dagger_ros.sim.spaces import create_env_spec

EnvSource = str | Callable[..., gym.Env[Any, Any]] | gym.Env[Any, Any]


class GymnasiumRobot(Robot):
    """Steps one environment, and flattens and validates its observations.

    Args:
        config: Supplies `env_args`, `episode_steps`, `image_size`, `observations` and `task`.
        source: Overrides `config.env`. An environment instance is not closed by `close`.
        render_mode: Passed to the environment, if given.
    """

    def __init__(
        self, config: Config, source: EnvSource | None = None, *, render_mode: str | None = None
    ) -> None:
        self._owns_env = not isinstance(source, gym.Env)
        if not isinstance(source, gym.Env):
            source = _create_env(config, source, render_mode)
        self.env = source
        self.requested_task = config.task
        self._reported_task = ""
        self._image_size = config.image_size
        # A dataset's names are not the environment's; `adopt_view` matches them.
        self._observations = [] if config.spec_from_dataset else config.observations
        self._adopted_spec: Spec | None = None
        # A linear policy takes no cameras, so it reads 2-D images and frame stacks as vectors.
        self._encoding = RAW_ENCODING if config.learner.kind == "ftrl" else CURRENT_ENCODING
        self.spec = self._create_spec()
        self._max_episode_steps = config.episode_steps
        action = self.spec.action
        channel = Channel(DirectAdapter(action.low, action.high), slice(None))
        self.command_filter = CommandFilter(
            action, [channel], config.seconds_to_ticks(HAND_BACK_SECONDS)
        )

    def set_encoding(self, encoding: int) -> None:
        """Adopt the `Spec.encoding` of a stored run or a model, between episodes. 0 is ignored."""
        if encoding and encoding != self._encoding:
            self._encoding, self._adopted_spec = encoding, None
            self.spec = self._create_spec()

    def adopt_view(self, model_spec: Spec, source_name: str) -> None:
        """Supply the observations of a model or a run, between episodes, or raise if it cannot."""
        if model_spec is self._adopted_spec:
            return
        if self.spec.has_same_observations(model_spec) and not find_differences(
            self.spec, model_spec
        ):
            self._adopted_spec = model_spec
            return
        self._encoding = model_spec.encoding
        env_spec = create_env_spec(
            self.env, model_spec.image_size or self._image_size, self._encoding
        )
        self.spec = create_model_view(env_spec, model_spec, source_name)
        self._adopted_spec = model_spec

    def reset(self, seed: int) -> None:
        """Begin an episode. Only an environment that reports tasks receives `requested_task`."""
        task = normalise_task(self.requested_task)
        if not (task and self._reported_task):
            self._reset_env(seed=seed)
        if task and self._reported_task:
            self._reset_env(seed=seed, options={"task": task})
            if self._reported_task != task:
                raise DaggerError(
                    f"task is {task!r}, but the environment began {self._reported_task!r}; "
                    'remove task, or make reset() follow options["task"]'
                )
        self.episode_step_count = 0

    def get_task(self) -> str:
        """Return `info["task"]` of the environment's last reset, or else `requested_task`."""
        return self._reported_task or self.requested_task

    def observe(self) -> Vector:
        """Return the current observation."""
        return self._observation

    def get_pixels(self) -> Pixels:
        """Return the current preprocessed images."""
        return self._pixels

    def get_readings(self) -> Readings:
        """Return copies of the current images at full size, and of the unobserved vectors."""
        return extract_readings(self.spec, self._source_observation)

    def observe_all_parts(self) -> Vector:
        """Return the current values of every vector, whether or not the policy sees it."""
        return flatten_all_parts(self.spec, self._source_observation)

    def apply(self, command: Command) -> StepResult:
        """Step the environment with the command's action."""
        return self.step(command.action)

    def step(self, action: Vector) -> StepResult:
        """Apply a flat action."""
        try:
            observation, reward, terminated, truncated, info = self.env.step(
                self.spec.action.unflatten(action)
            )
            reward = float(np.asarray(reward).item())
            success = info.get("is_success", info.get("success"))
        except Exception as error:
            raise create_user_code_error("the environment's step", error) from error
        if not math.isfinite(reward):
            raise DaggerError(f"the environment gave a reward of {reward}")
        self._set_observation(observation)
        self.episode_step_count += 1
        ending: Ending | None = None
        if terminated:
            ending = "terminated"
        elif truncated or self.episode_step_count >= self._max_episode_steps:
            ending = "truncated"
        return StepResult(reward, None if success is None else bool(success), ending)

    def get_privileged_state(self) -> Vector:
        """Return the state that only a privileged expert receives."""
        try:
            state = self.env.get_wrapper_attr("privileged_state")()
            return np.array(state, dtype=np.float64).ravel()
        except Exception as error:
            raise create_user_code_error("the environment's privileged_state()", error) from error

    def render(self) -> NDArray[np.uint8]:
        """Return an image of shape (height, width, 3), under the render mode `rgb_array`."""
        try:
            return np.array(self.env.render(), dtype=np.uint8)[:, :, :3]
        except Exception as error:
            raise create_user_code_error("the environment's render", error) from error

    def close(self) -> None:
        """Close the environment, unless the caller created it."""
        if self._owns_env:
            self.env.close()

    def _create_spec(self) -> Spec:
        spec = create_env_spec(self.env, self._image_size, self._encoding)
        return spec.select_observations(self._observations)

    def _reset_env(self, **arguments: Any) -> None:
        try:
            observation, info = self.env.reset(**arguments)
        except Exception as error:
            raise create_user_code_error("the environment's reset", error) from error
        self._set_observation(observation)
        task = info.get("task") if isinstance(info, Mapping) else None
        self._reported_task = normalise_task(str(task)) if isinstance(task, str | Integral) else ""
        if len(self._reported_task) > MAX_TASK_LENGTH:
            raise DaggerError(f'info["task"] has more than {MAX_TASK_LENGTH} characters')

    def _set_observation(self, observation: Any) -> None:
        self._observation = self.spec.flatten(observation)
        self._pixels = self.spec.extract_pixels(observation)
        self._source_observation = observation


def get_window_render_mode(config: Config) -> str | None:
    """Return the render mode of the robot's own simulation."""
    if config.gui and sys.platform == "linux" and not os.environ.get("DISPLAY"):
        raise DaggerError("gui is true, but there is no screen: DISPLAY is not set")
    return "human" if config.gui else None


def get_image_render_mode(config: Config) -> str | None:
    """Return the render mode that gives images, if the environment has it."""
    with closing(GymnasiumRobot(config)) as simulation:
        modes = simulation.env.metadata.get("render_modes", ())
    return "rgb_array" if "rgb_array" in modes else None


def _create_env(
    config: Config, source: str | Callable[..., Any] | None, render_mode: str | None
) -> gym.Env[Any, Any]:
    if config.robot:
        raise DaggerError("this needs a simulation, and the config binds a real robot")
    if not config.env:
        raise DaggerError("the run was imported without an environment; name one with env=ID")
    plugins.add_import_directories(config.code)
    source = config.env if source is None else source
    if isinstance(source, str):
        # `module:Name-v0` is Gymnasium's own form for an id that a module registers.
        is_id = "<" not in source and (":" not in source or "-" in source.partition(":")[2])
        source = partial(gym.make, source) if is_id else plugins.import_callable(source, key="env")
    arguments: dict[str, Any] = dict(config.env_args)
    if render_mode:
        arguments["render_mode"] = render_mode
    try:
        env = source(**arguments)
    except Exception as error:
        raise create_user_code_error(f"making the environment '{config.env}'", error) from error
    if not isinstance(env, gym.Env):
        raise DaggerError(f"'{config.env}' made a {type(env).__name__}, not a gymnasium.Env")
    return env
