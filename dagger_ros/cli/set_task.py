"""The command that changes the task of a running graph."""

from typing import Annotated

import typer

from dagger_ros.cli.common import JsonOption, report_results
from dagger_ros.core.errors import DaggerError
from dagger_ros.ros import installation
from dagger_ros.ros.service_names import get_server_node, resolve_service

_TIMEOUT = typer.Option(min=0.1, max=600, help="Seconds to wait for the robot and its response.")


def set_task(
    task: Annotated[str, typer.Argument(help="What the robot is asked to do, in words.")],
    robot: Annotated[str, typer.Option(help="The robot's name, in a fleet.")] = "",
    timeout: Annotated[float, _TIMEOUT] = 5.0,
    as_json: JsonOption = False,
) -> None:
    """Set the task of a running robot's next episodes. The robot must not be armed."""
    robot_node = get_server_node(resolve_service(f"{robot}/arm" if robot else "arm"))
    installation.require_ros()
    with report_results(as_json) as results:
        from dagger_ros.core.tasks import normalise_task
        from dagger_ros.ros.service_client import send_task

        task = normalise_task(task)
        result = send_task(robot_node, task, timeout)
        if as_json:
            results |= result._asdict()
    if not result.success:
        raise DaggerError(f"{robot_node} refused: {result.message}")
    if not as_json:
        print(f"{robot_node}: the task is {task!r}")
