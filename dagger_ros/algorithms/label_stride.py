"""Estimates for how many consecutive steps one label remains valid."""

import numpy as np

from dagger_ros.core.spec import ActionSpec, Vector
from dagger_ros.core.step import Step

# Over one stride, no action value is expected to change by more than this fraction of its range.
_MAX_CHANGE_PER_STRIDE = 0.15
# The initial total change, in ranges. It keeps the stride at 1 until enough steps are recorded.
_PRIOR_CHANGE = 0.5
_MIN_STRIDES_PER_EPISODE = 12


class StrideEstimator:
    """Derives the stride from the mean change per step of the fastest action value.

    Short episodes shorten the stride. It is always 1 for discrete or unbounded actions.
    With a base policy, only the episodes' length limits it.
    """

    def __init__(self, action: ActionSpec, max_stride: int) -> None:
        self._action_spec = action
        self._ranges = np.subtract(action.high, action.low)
        is_supported = not action.choices and np.isfinite(self._ranges).all()
        self._max_stride = max_stride if is_supported else 1
        self._ranges = np.where(self._ranges > 0, self._ranges, 1)
        self._total_changes = np.zeros(action.size)
        self._previous_action: Vector | None = None
        self._step_count = 0
        self._finished_episode_count = 0

    def record_step(self, step: Step) -> None:
        """Add the change of the policy's action, or of the label if there is no policy yet."""
        if self._max_stride == 1:
            return
        self._step_count += 1
        self._finished_episode_count += step.ending is not None
        values = step.policy_action or step.label
        # A base policy may chatter, and a corrector's gate adds jumps that say nothing of the task.
        if values is None or step.base_action is not None:
            return
        action = self._action_spec.clip(np.array(values))
        if not np.isfinite(action).all():
            return
        if self._previous_action is not None:
            # Not in place: an array that Ray has deserialised is read-only.
            self._total_changes = self._total_changes + np.abs(action - self._previous_action)
        self._previous_action = action

    def compute_stride(self) -> int:
        """Return the number of steps that the next driver choice lasts."""
        if self._max_stride == 1:
            return 1
        total_change = _PRIOR_CHANGE + (self._total_changes / self._ranges).max()
        min_stride_count = max(
            total_change / _MAX_CHANGE_PER_STRIDE,
            _MIN_STRIDES_PER_EPISODE * self._finished_episode_count,
        )
        stride = int(self._step_count / min_stride_count)
        return min(max(stride, 1), self._max_stride)
