"""Exposes the settings as ROS parameters."""

import json
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from dagger_ros.config import loader
from dagger_ros.config.schema import Config, iterate_fields
from dagger_ros.core.errors import DaggerError
from dagger_ros.ros.task_parameter import TASK_PARAMETER

_SOURCE_DESCRIPTIONS = {
    "config": "A YAML file, or a bundled name.",
    "run": "The run directory, for the aggregator and the trainer.",
}
_BUILTIN_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides")


def read_parameters(node: Node) -> tuple[Config, Path | None]:
    """Return the config and run directory from a node's parameters, and declare each setting.

    The node must have declared its parameters from their overrides.
    """
    parameters = {
        name: parameter.value
        for name, parameter in node.get_parameters_by_prefix("").items()
        if not name.startswith(_BUILTIN_PARAMETERS)
    }
    for name in parameters:
        node.undeclare_parameter(name)
    sources = {name: str(parameters.pop(name, "")) for name in _SOURCE_DESCRIPTIONS}
    has_task = "env" in parameters or any(name.startswith("robot.") for name in parameters)
    if not sources["config"] and not has_task:
        raise DaggerError("the parameter 'config' is missing; add --ros-args -p config:=drive")
    assignments = parameters.pop("overrides", [])
    if isinstance(assignments, str):
        assignments = [assignments]
    overrides = loader.parse_overrides(assignments)
    if sources["config"]:
        config = loader.load_config(sources["config"], overrides | parameters)
    else:  # Every setting came from a parameter file.
        config = loader.apply_overrides({"code": [str(Path.cwd())]} | parameters, overrides)

    values = config.flatten() | sources
    descriptions = {
        name: field.description for name, field in iterate_fields()
    } | _SOURCE_DESCRIPTIONS
    for name, description in descriptions.items():
        is_writable = name == TASK_PARAMETER and node.get_name() == "robot"
        descriptor = ParameterDescriptor(description=description, read_only=not is_writable)
        node.declare_parameter(
            name, _to_parameter_value(values[name]), descriptor, ignore_override=True
        )
    run_directory = Path(sources["run"]).expanduser() if sources["run"] else None
    return config, run_directory


def _to_parameter_value(value: Any) -> Any:
    """ROS has no mappings, no empty lists and no None, so those appear as JSON."""
    return json.dumps(value) if isinstance(value, dict) or value in (None, []) else value
