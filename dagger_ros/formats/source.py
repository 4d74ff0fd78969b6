"""The interface between the importer and a source of demonstrations."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from dagger_ros.core.camera import Pixels
from dagger_ros.core.spec import Spec, Vector
from dagger_ros.core.step import IMPORTED, Row, Step


class DeferredRow(NamedTuple):
    """A row whose originals are encoded only if it is stored: a video must not miss a frame.

    Attributes:
        encode_originals: Takes an episode number, which changes after each skipped row, and returns
            `Row.originals`. It is called before the source's next row is read.
    """

    observation: Vector | list[float]
    step: Step
    pixels: Pixels
    encode_originals: Callable[[int], bytes]


type SourceRow = Row | DeferredRow


class DatasetSource(Protocol):
    """A recording that can be imported.

    Attributes:
        stored_spec: The spec of a run, or of a run's export. None for other recordings.
        skipped: The number of commands or frames that were skipped, by reason.
        notes: Warnings for the user.
    """

    stored_spec: Spec | None
    skipped: Counter[str]
    notes: list[str]

    def read_rows(self, spec: Spec) -> Iterator[SourceRow]:
        """Yield the rows, each episode contiguous. The importer assigns indices and endings."""

    def close(self) -> None:
        """Close the source's files."""


def create_demonstration_step(
    stamp: int, episode: int, action: list[float], ages: list[float] | None = None
) -> Step:
    """Return a step that the expert drove and labelled."""
    # Positional arguments are twice as fast, and this runs for each command of a bag.
    return Step(
        0, stamp, 0, episode, ages, None, None, None, False, False, 1.0, action, 0, "expert",
        action, 0.0, None, None, None, 0, False, IMPORTED,
    )  # fmt: skip
