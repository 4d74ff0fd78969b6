"""The graph as a ROS 2 launch description."""

import atexit
import shutil
import tempfile
import traceback
from functools import partial
from pathlib import Path
from typing import Any

from launch import LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    IncludeLaunchDescription,
    LogInfo,
    OpaqueFunction,
)
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions
from launch_ros.actions import Node

from dagger_ros.core.errors import DaggerError
from dagger_ros.ros import graph, stop_marker
from dagger_ros.ros.launch_arguments import LaunchFile, describe_launch, get_declared_arguments

# By ROS convention this argument has the same meaning in every launch file.
_INHERITED_ARGUMENT = "use_sim_time"


def create_launch_description(launch_file: LaunchFile) -> LaunchDescription:
    """Return one of the launch files, with an argument for each setting."""
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in get_declared_arguments(launch_file).items()
    ]
    start_nodes = OpaqueFunction(function=partial(_create_node_actions, launch_file))
    # The group's scope keeps these defaults from replacing those of an including file.
    return LaunchDescription([GroupAction([*declarations, start_nodes])])


def _create_node_actions(launch_file: LaunchFile, context: LaunchContext) -> list[Any]:
    description = describe_launch(launch_file, _get_passed_arguments(context))
    marker_directory = Path(tempfile.mkdtemp(prefix="dagger-ros-launch-"))
    atexit.register(shutil.rmtree, marker_directory, ignore_errors=True)
    atexit.register(description.domain_lock.close)  # The reference keeps the lock open until then.
    actions = [LogInfo(msg=description.banner)]
    for index, node in enumerate(description.nodes):
        marker = marker_directory / str(index)
        environment = description.environment | {stop_marker.MARKER_PATH_VARIABLE: str(marker)}
        actions.append(
            Node(
                package="dagger_ros",
                executable=f"dagger_{node.role}",
                namespace=node.namespace,
                arguments=description.arguments,
                additional_env=environment,
                output="screen",
                output_format="{line}",
                on_exit=partial(_on_node_exit, node, marker),
            )
        )
    return actions


def _get_passed_arguments(context: LaunchContext) -> dict[str, str]:
    """Return the arguments passed to this launch file, without those of an including file."""
    configurations = context.launch_configurations
    include = _find_include_action()
    if include is None:
        return dict(configurations)
    names = [
        perform_substitutions(context, normalize_to_list_of_substitutions(name))
        for name, _ in include.launch_arguments
    ]
    return {name: configurations[name] for name in (*names, _INHERITED_ARGUMENT)}


def _find_include_action() -> IncludeLaunchDescription | None:
    """Return the innermost include that is being executed. `ros2 launch` creates one too.

    `launch` merges every file's arguments into one dictionary, and has no API for their origin.
    It visits entities recursively, so the enclosing ones are on the call stack.
    """
    for frame, _ in traceback.walk_stack(None):
        for value in frame.f_locals.values():
            if isinstance(value, IncludeLaunchDescription):
                return value
    return None


def _on_node_exit(
    node: graph.NodeDescription, marker: Path, event: Any, context: LaunchContext
) -> None:
    status = event.returncode
    if status == 0 and marker.exists():
        status = graph.EXIT_STOPPED
    # Raising shuts the other nodes down, and makes `ros2 launch` itself fail.
    if status and not context.is_shutdown:
        raise DaggerError(graph.format_exit_message(node, status))
