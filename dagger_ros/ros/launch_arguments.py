"""Converts the arguments of a launch file to a graph description, without importing `launch`."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from dagger_ros.config import loader
from dagger_ros.config.schema import iterate_fields
from dagger_ros.core.errors import DaggerError
from dagger_ros.ros import graph

LaunchFile = Literal["sim", "teleop", "robot", "deploy"]
_MIN_NAME_SIMILARITY = 0.8


def get_declared_arguments(launch_file: LaunchFile) -> dict[str, tuple[str | None, str | None]]:
    """Return each argument's default value, which is None if it is required, and description."""
    default_config = "drive" if launch_file in ("sim", "teleop") else None
    arguments: dict[str, tuple[str | None, str | None]] = {
        "config": (default_config, "A YAML file, or a bundled name."),
        "run": ("", "The run directory. An existing run is resumed."),
        "side": ("all", "The nodes to start on this host: `all`, `robot` or `workstation`."),
        "use_sim_time": ("false", "Tick by /clock."),
    }
    return arguments | {name: ("", field.description) for name, field in iterate_fields()}


def describe_launch(launch_file: LaunchFile, passed: Mapping[str, str]) -> graph.GraphDescription:
    """Return the graph for the arguments that were `passed` to a launch file."""
    declared = get_declared_arguments(launch_file)
    arguments = {name: default or "" for name, (default, _) in declared.items()}
    arguments |= {name: value for name, value in passed.items() if value}
    source = arguments["config"]
    overrides = _select_overrides(passed)
    if launch_file == "teleop" and not loader.load_config(source).mode.has_operator:
        overrides.insert(0, "expert=joystick")
    config = loader.load_config(source, loader.parse_overrides(overrides))
    if (launch_file == "deploy") != config.mode.is_deployment:
        raise DaggerError("deploy.launch.py needs model:=FILE, and no other launch file takes it")
    if launch_file == ("sim" if config.robot else "robot"):
        raise DaggerError("a real robot takes robot.launch.py, and a simulation sim.launch.py")
    return graph.describe_graph(
        source,
        Path(arguments["run"]) if arguments["run"] else None,
        overrides,
        side=arguments["side"],
        sim_time=arguments["use_sim_time"].lower() in ("true", "1"),
    )


def _select_overrides(passed: Mapping[str, str]) -> list[str]:
    """Return `key=value` overrides, including misspelt keys so that validation reports them.

    Other names, such as `launch-prefix`, configure `launch` itself.
    """
    sections = {name.split(".")[0] for name, _ in iterate_fields()}
    overrides = []
    for name, value in passed.items():
        section = name.split(".")[0]
        if not value or not difflib.get_close_matches(section, sections, 1, _MIN_NAME_SIMILARITY):
            continue
        is_model = name == "model"
        overrides.append(graph.format_model_override(value) if is_model else f"{name}={value}")
    return overrides
