"""The messages that a page sends."""

from typing import Annotated, Literal, get_args

from pydantic import BaseModel, Field

RobotCommand = Literal["arm", "disarm", "home", "success", "failure", "discard", "undo"]
ModelCommand = Literal["pin", "unpin", "rollback", "restore"]
ROBOT_COMMANDS, MODEL_COMMANDS = get_args(RobotCommand), get_args(ModelCommand)


class PageRequest(BaseModel):
    """One WebSocket message.

    Attributes:
        kind: `command` goes to a robot, `edit` to a stored episode, `model` to a stored model, and
            `comparison` to the trainer. `frame_received` allows the server to send another image.
        id: Echoed by the result.
        robot: The robot that the page showed when the operator acted.
        target: An episode's number, a takeover's start index, or a model's version.
        takeover: For an edit of one takeover, the stamp of its first step.
        models: For a new comparison, the models.
        episodes: For a new comparison, the total number of episodes.
    """

    kind: Literal[
        "acquire",
        "release",
        "controls",
        "frame_received",
        "select",
        "command",
        "edit",
        "model",
        "comparison",
    ]
    id: str = Field("", max_length=100)
    name: str = Field("", max_length=100)
    robot: str = ""
    target: int | None = None
    takeover: int | None = None
    controls: dict[str, Annotated[float, Field(ge=-1, le=1)]] = {}
    models: list[int] = []
    episodes: int = 0
