"""An operator's commands, their results, and the episodes and takeovers that they can name."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from dagger_ros.core.record import Record

EndCause = Literal["operator", "task", "time_limit", "discard", "interruption"]


class CommandRequest(Record):
    """A command for the robot or the trainer.

    Attributes:
        id: Chosen by the sender, and echoed by the result.
        target: An episode's number, a takeover's `start_index`, or a model's version. None selects
            the default, as a gamepad's button does.
    """

    name: str = Field(max_length=100)
    id: str = Field("", max_length=100)
    target: int | None = None

    @classmethod
    def parse(cls, text: str) -> CommandRequest:
        """Parse a request's JSON or a command's bare name, or raise ValueError."""
        return cls.model_validate_json(text) if text.startswith("{") else cls(name=text)


class HiddenSteps(Record):
    """The steps that a discard or undo hides. Stamps identify them in a fleet's dataset too.

    Attributes:
        episode: The robot's own number of their episode.
        episode_stamp: The stamp of that episode's first step.
        takeover_stamp: For an undo, the stamp of the takeover's first step.
    """

    episode: int
    episode_stamp: int
    takeover_stamp: int | None = None


class CommandResult(Record):
    """The acknowledgement of a command: what it did, or why it was refused."""

    name: str
    id: str = ""
    robot: str = ""
    accepted: bool
    message: str
    hidden: HiddenSteps | None = None


@dataclass(slots=True)
class RecentEpisode:
    """An episode of the current session, in the robot's own numbers.

    Attributes:
        end_index: The exclusive end of its stored steps.
        stamp: The stamp of its first step, or 0 before that step.
        end_cause: None while it runs.
    """

    number: int
    start_index: int
    end_index: int
    stamp: int = 0
    step_count: int = 0
    label_count: int = 0
    takeover_count: int = 0
    success: bool | None = None
    end_cause: EndCause | None = None


@dataclass(slots=True)
class Takeover:
    """The stored steps of one press of the take-over button."""

    episode: int
    episode_stamp: int
    stamp: int
    start_index: int
    end_index: int
    label_count: int = 0


class EpisodeStatus(Record):
    """A robot's two latest episodes, and the targets of its buttons.

    Attributes:
        episodes: Oldest first.
        target: The episode that success, failure and discard refer to.
        takeover: The takeover that undo refers to.
    """

    episodes: tuple[RecentEpisode, ...] = ()
    target: int | None = None
    takeover: Takeover | None = None
