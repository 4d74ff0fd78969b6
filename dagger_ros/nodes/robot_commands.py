"""The robot node's commands: its topic and its services. Each command's result is published."""

from functools import partial
from typing import Protocol

from dagger_ros.core.commands import CommandRequest, CommandResult, HiddenSteps
from dagger_ros.core.errors import DaggerError
from dagger_ros.nodes.base import GraphNode
from dagger_ros.ros import codecs, topics
from dagger_ros.ros.service_names import ROBOT_SERVICES


class CommandExecutor(Protocol):
    """The part of the robot node that executes commands."""

    def execute_command(self, request: CommandRequest, *, is_from_button: bool) -> str:
        """Return the acknowledgement, or raise a `DaggerError` to refuse the command."""

    def get_last_hidden_steps(self) -> HiddenSteps | None:
        """Return the target of the latest discard or undo."""


class RobotCommands:
    """Passes commands to `executor`."""

    def __init__(self, node: GraphNode, executor: CommandExecutor) -> None:
        self._node = node
        self._executor = executor
        self._result_publisher = node.advertise(topics.COMMAND_RESULT)
        node.subscribe(
            topics.COMMAND, lambda message: CommandRequest.parse(message.data), self._on_request
        )
        for name in ROBOT_SERVICES:
            node.create_trigger_service(name, partial(self._on_service_call, name))

    def _on_request(self, request: CommandRequest) -> None:
        result = self._execute_request(request, is_from_button=True)
        if not result.accepted:
            self._node.get_logger().warning(result.message)

    def _on_service_call(self, name: str) -> str:
        result = self._execute_request(CommandRequest(name=name), is_from_button=False)
        if not result.accepted:
            raise DaggerError(result.message)
        return result.message

    def _execute_request(self, request: CommandRequest, *, is_from_button: bool) -> CommandResult:
        try:
            message = self._executor.execute_command(request, is_from_button=is_from_button)
            is_accepted = True
        except DaggerError as error:
            message, is_accepted = str(error), False
        hides_steps = is_accepted and request.name in ("discard", "undo")
        result = CommandResult(
            name=request.name,
            id=request.id,
            robot=self._node.robot_name,
            accepted=is_accepted,
            message=message,
            hidden=self._executor.get_last_hidden_steps() if hides_steps else None,
        )
        if request.name != "take_over":  # Its effect is the takeover itself.
            self._result_publisher.publish(codecs.encode_record(result))
        return result
