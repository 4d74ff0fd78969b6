"""The in-process episode loop, for collection, evaluation and recoverability probes."""

from collections.abc import Callable, Iterator
from typing import Protocol

from dagger_ros.core.step import Ending, Tick


class TickResult(Protocol):
    """The result of acting on one tick."""

    @property
    def ending(self) -> Ending | None:
        """How the episode ended, or None if it continues."""


def iterate_episode[ResultT: TickResult](
    observe: Callable[[], Tick], act: Callable[[Tick], ResultT]
) -> Iterator[tuple[Tick, ResultT]]:
    """Alternate `observe` and `act` until the episode ends, yielding each tick and its result.

    The next tick is observed only when the caller requests it, so the caller can stop early.
    """
    while True:
        tick = observe()
        result = act(tick)
        yield tick, result
        if result.ending:
            return
