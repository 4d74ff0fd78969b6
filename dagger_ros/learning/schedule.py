"""The learning-rate schedule of one round, which also decides when the round ends."""

import math

from dagger_ros.core.record import Record

# The final fraction of a round's updates, over which the learning rate decays to zero.
_DECAY_FRACTION = 0.7
# The loss is averaged up to this update, and then over intervals that double in length.
_FIRST_CHECK_UPDATE = 75
# The loss has converged if doubling the updates lowers it by less than either tolerance. Losses
# are normalised, so that a network that ignores its input scores about 0.8.
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 0.03, 0.003


class Schedule(Record):
    """A constant learning rate, then a linear decay, which starts early if the loss converges.

    Attributes:
        update_count: The round's total number of updates. Convergence lowers it.
        min_update_count: The lower bound of `update_count`.
        check_update: The update count at which `check_convergence` is next due.
        checked_loss: The mean training loss at the previous check.
    """

    update_count: int
    min_update_count: int
    check_update: int = _FIRST_CHECK_UPDATE
    checked_loss: float | None = None

    def get_rate_factor(self, update: int) -> float:
        """Return the multiplier of the peak learning rate for the zero-based `update`."""
        return min(1, (1 - update / self.update_count) / _DECAY_FRACTION)

    def check_convergence(self, loss: float) -> Schedule:
        """Return the schedule after `check_update`, given the mean `loss` since the last check."""
        update_count = self.update_count
        if self.checked_loss is not None:
            tolerance = max(_RELATIVE_TOLERANCE * abs(loss), _ABSOLUTE_TOLERANCE)
            if self.checked_loss - loss < tolerance:
                decay_end = math.ceil(self.check_update / (1 - _DECAY_FRACTION))
                update_count = min(update_count, max(decay_end, self.min_update_count))
        return Schedule(
            update_count=update_count,
            min_update_count=self.min_update_count,
            check_update=2 * self.check_update,
            checked_loss=loss if math.isfinite(loss) else None,
        )
