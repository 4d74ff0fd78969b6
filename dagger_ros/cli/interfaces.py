"""The command that adds interface packages to the `ros` extra."""

from pathlib import Path
from typing import Annotated

import typer

from dagger_ros.core.errors import DaggerError
from dagger_ros.ros import installation

_INTERFACES = typer.Argument(
    metavar="INTERFACE...",
    help="A package or one type, such as control_msgs/action/ParallelGripperCommand, from a ROS "
    "installation on this machine; or the path of a package or of a .msg, .srv or .action file.",
)
_TARGET = typer.Option(
    metavar="DIR",
    help="Install in DIR, which must then be on PYTHONPATH, instead of in this environment.",
)


def build_interfaces(
    interfaces: Annotated[list[str], _INTERFACES], target: Annotated[Path | None, _TARGET] = None
) -> None:
    """Build message, service and action types that the `ros` extra lacks."""
    if not installation.is_using_wheels():
        raise DaggerError(
            "this command builds for the `ros` extra, which is not in use; with a ROS "
            "installation, install the package or build it with colcon"
        )
    from dagger_ros.ros.interfaces import builder, sources

    source_packages = [sources.resolve_source(interface) for interface in interfaces]
    target_directory = target.expanduser() if target else installation.WHEEL_SITE_PACKAGES
    builder.build_interfaces(source_packages, target_directory, typer.echo)
