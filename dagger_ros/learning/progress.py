"""The progress of a long training round. This module does not import torch."""

from collections.abc import Callable
from typing import NamedTuple

from dagger_ros.core.spec import Spec
from dagger_ros.policies.policy import Design


class TrainingProgress(NamedTuple):
    """Reported at the start of a long round, about once a second, and at its end.

    Attributes:
        update: The number of completed updates. It starts above 0 in a resumed round.
        update_count: The round's total, which falls if the loss converges.
        loss: The mean training loss since the previous report, or None in the first report.
        remaining_seconds: An estimate, or None in the first report.
        is_pretraining: Whether the updates train the image landmarks. The policy's follow.
    """

    spec: Spec
    design: Design
    update: int
    update_count: int
    loss: float | None = None
    remaining_seconds: float | None = None
    is_pretraining: bool = False


type ProgressCallback = Callable[[TrainingProgress], None]
