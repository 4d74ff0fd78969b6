"""The contract between the control loop and whatever supplies an operator's input."""

from typing import NamedTuple, Protocol

from dagger_ros.core.step import OperatorInput, Step, Tick


class TickContext(NamedTuple):
    """What a teleoperator may use to answer one tick.

    Attributes:
        query: The observation or privileged state. Its vector is empty between episodes.
        now: Seconds on the steady clock.
        asking: Whether the robot is requesting an intervention.
    """

    query: Tick
    now: float = 0.0
    asking: bool = False


class Teleoperator(Protocol):
    """A source of engagement and input: an input device or the simulated operator."""

    def read_input(self, context: TickContext) -> OperatorInput | None:
        """Return the engagement and deflections, or None if there is no usable input."""

    def send_feedback(self, step: Step) -> None:
        """Report the step that the robot took. The default ignores it."""
        return
