"""Decides which messages on `robot.success_topic` end an episode."""

import math

# Messages that are at most this many seconds apart report one continuing state.
_REPEAT_SECONDS = 5.0


class SuccessSignal:
    """Accepts a publisher that repeats its state, and one that sends only each success.

    A true that continues from before the episode is the previous episode's, and is ignored.
    """

    def __init__(self) -> None:
        self._last_true_time = -math.inf
        self._is_left_over = self._has_succeeded = self._is_open = False

    def record_message(self, is_success: bool, now: float) -> None:
        """Record a message that arrived at `now`, in seconds."""
        is_repeated = is_success and now - self._last_true_time <= _REPEAT_SECONDS
        self._is_left_over &= is_repeated
        self._has_succeeded |= is_success and not self._is_left_over
        self._last_true_time = now if is_success else -math.inf

    def begin_episode(self) -> None:
        """Discard every earlier success."""
        self._is_left_over = self._is_open = True
        self._has_succeeded = False

    def pop_success(self) -> bool:
        """Return True once in an episode, after its success."""
        if not (self._is_open and self._has_succeeded):
            return False
        self._is_open = False
        self._last_true_time = -math.inf
        return True
