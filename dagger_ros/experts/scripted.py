"""The adapter that makes any callable an expert."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Any

from dagger_ros.config import plugins
from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError, create_user_code_error
from dagger_ros.core.full_observation import restore_observation
from dagger_ros.core.spec import Spec, Vector
from dagger_ros.core.step import Tick
from dagger_ros.core.tasks import normalise_task


class ScriptedExpert:
    """Converts a query to the callable's input, and validates the action that it returns."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.is_privileged = getattr(function, "privileged", False) is True
        self._requires_task = has_required_task_parameter(function)

    @classmethod
    def from_config(cls, config: Config) -> ScriptedExpert:
        """Import the expert that a config names, or that its simulated operator imitates."""
        plugins.add_import_directories(config.code)
        name = config.operator.script if config.operator else config.expert
        if not isinstance(name, str):
            raise DaggerError(
                "a joystick or controller expert requires the ROS graph: use `dagger-ros launch`"
            )
        return cls(plugins.import_callable(name, key="expert"))

    def compute_label(self, query: Tick, spec: Spec) -> Vector:
        """Return the expert's action for all sensors' values and images, or a privileged state."""
        expert_input: Any = query.vector
        if not self.is_privileged:
            expert_input = restore_observation(spec, query.vector, query.readings)
        arguments = {"task": normalise_task(query.task)} if self._requires_task else {}
        try:
            action = self._function(expert_input, **arguments)
        except Exception as error:
            raise create_user_code_error("the expert", error) from error
        return spec.action.flatten(action)


def has_required_task_parameter(function: Callable[..., Any]) -> bool:
    """Return whether a parameter after the first is named `task`, and has no default."""
    try:
        parameters = list(
            inspect.signature(function, annotation_format=Format.STRING).parameters.values()
        )
    except TypeError, ValueError:  # A native function may have no signature.
        return False
    return any(
        parameter.name == "task" and parameter.default is parameter.empty
        for parameter in parameters[1:]
    )
