"""The topic on which the console pins and rolls back models, and starts or stops a comparison."""

from collections.abc import Callable

from pydantic import ValidationError
from std_msgs.msg import String

from dagger_ros.core.commands import CommandRequest, CommandResult
from dagger_ros.core.comparison import ComparisonRequest
from dagger_ros.core.errors import DaggerError
from dagger_ros.nodes.base import GraphNode
from dagger_ros.ros import codecs, topics

START_COMPARISON = "compare"
STOP_COMPARISON = "stop_comparison"

type CommandHandler = Callable[[CommandRequest, ComparisonRequest], str]


def serve_trainer_commands(node: GraphNode, execute: CommandHandler) -> None:
    """Publish the result of each request. `execute` acknowledges it, or raises a `DaggerError`."""
    result_publisher = node.advertise(topics.COMMAND_RESULT)

    def decode(message: String) -> tuple[CommandRequest, str]:
        return CommandRequest.parse(message.data), message.data

    def on_request(decoded: tuple[CommandRequest, str]) -> None:
        request, text = decoded
        try:
            message, is_accepted = execute(request, _parse_arguments(request, text)), True
        except DaggerError as error:
            message, is_accepted = str(error), False
        result = CommandResult(
            name=request.name, id=request.id, accepted=is_accepted, message=message
        )
        result_publisher.publish(codecs.encode_record(result))

    node.subscribe(topics.TRAINER_COMMAND, decode, on_request)


def _parse_arguments(request: CommandRequest, text: str) -> ComparisonRequest:
    if request.name != START_COMPARISON:
        return ComparisonRequest()
    try:
        return ComparisonRequest.model_validate_json(text)
    except ValidationError:
        raise DaggerError(
            f"'{START_COMPARISON}' takes `models`, a list of versions, and `episodes`, a number"
        ) from None
