"""Orders the rows of one robot, which may arrive late, twice or out of order."""

from collections import Counter

from dagger_ros.core.spec import Spec
from dagger_ros.core.step import RobotTotals, Row

# Rows further ahead of a gap are dropped to bound memory. The robot resends them.
MAX_PENDING_STEPS = 4096


def matches_spec(row: Row, spec: Spec) -> bool:
    """Whether the observation, the pixels and each action of `row` have the sizes in `spec`."""
    if len(row.observation) != spec.size or row.pixels.size != spec.pixel_count:
        return False
    actions = (row.step.action, row.step.label, row.step.policy_action, row.step.base_action)
    return all(action is None or len(action) == spec.action.size for action in actions)


class ReorderBuffer:
    """Releases each row once, in the order of its step's index.

    Args:
        counts: Incremented for each `duplicate` or `misshapen` row that is dropped.
    """

    def __init__(self, spec: Spec, stored: RobotTotals, counts: Counter[str]) -> None:
        self._spec, self._counts = spec, counts
        self._next_index, self._last_stamp = stored.steps, stored.stamp
        self._pending: dict[int, Row] = {}

    def add_row(self, row: Row) -> list[Row]:
        """Buffer `row`, and return the rows that are now next in order."""
        if not matches_spec(row, self._spec):
            self._counts["misshapen"] += 1
        elif self._is_duplicate(row):
            self._counts["duplicate"] += 1
        elif row.step.index < self._next_index + MAX_PENDING_STEPS:
            self._pending[row.step.index] = row

        ready = []
        while next_row := self._pending.pop(self._next_index, None):
            if next_row.stamp > self._last_stamp:  # Otherwise it predates a restart of the robot.
                self._next_index += 1
                self._last_stamp = next_row.stamp
                ready.append(next_row)
        return ready

    def _is_duplicate(self, row: Row) -> bool:
        if row.stamp <= self._last_stamp or row.step.index < self._next_index:
            return True
        # A later stamp under the same index comes from a robot that was restarted.
        pending = self._pending.get(row.step.index)
        return pending is not None and pending.stamp >= row.stamp
