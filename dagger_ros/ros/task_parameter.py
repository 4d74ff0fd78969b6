"""The robot node's `task` parameter, the one setting that can change while a graph runs."""

from collections.abc import Callable

from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.tasks import MAX_TASK_LENGTH

TASK_PARAMETER = "task"


def accept_task_changes(node: Node, set_task: Callable[[str], None]) -> None:
    """Call `set_task` for each new value of the parameter. A `DaggerError` rejects the value."""

    def on_parameters(parameters: list[Parameter]) -> SetParametersResult:
        for parameter in parameters:
            if parameter.name != TASK_PARAMETER:
                continue
            if not isinstance(parameter.value, str):
                return SetParametersResult(successful=False, reason="task must be a string")
            if len(parameter.value) > MAX_TASK_LENGTH:
                reason = f"task has more than {MAX_TASK_LENGTH} characters"
                return SetParametersResult(successful=False, reason=reason)
            try:
                set_task(parameter.value)
            except DaggerError as error:
                return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(on_parameters)
