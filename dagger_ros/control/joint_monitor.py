"""Detects joint readings that jump, and joints that do not follow their commands."""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from dagger_ros.config.action import ActionConfig
from dagger_ros.core.spec import Vector

# How long a fault stays reported, and so refuses arming.
_FAULT_SECONDS = 1.0
# A second jump within this time indicates two publishers that disagree. That fault lasts longer,
# to cover the interval between the messages of a slow publisher.
_REPEAT_WINDOW_SECONDS = 0.25
_REPEATED_JUMP_FAULT_SECONDS = 2.5
# A reading may change at this multiple of the highest speed that the limits allow.
_SPEED_MARGIN = 2
# As fractions of the largest step per tick: the smallest motion that is not noise, and the
# requests that a joint must follow if its target has advanced, and in any case.
_MIN_MOTION, _SMALL_REQUEST, _LARGE_REQUEST = 0.05, 0.25, 0.5


class JointMonitor:
    """Follows the measured positions of one action's joints or pose. Grippers never fault.

    Args:
        name: The action's name, for messages.
        rate: Ticks per second.
        max_age: Seconds after which a reading is stale.

    Attributes:
        positions: The latest reading, however old, with NaN for a joint not yet received.
        is_active: Whether the robot may move. If not, one jump is a reset and no fault.
    """

    # Each joint's position and target when it last moved, and its target on the last tick.
    _anchor_position: Vector
    _anchor_target: Vector
    _last_target: Vector
    _stalled_ticks: NDArray[np.int64]

    def __init__(
        self,
        name: str,
        config: ActionConfig,
        rate: float,
        max_age: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._name = name
        self._config = config
        self._clock = clock
        self._period = 1 / rate
        self._max_age = max_age
        self._is_checked = np.logical_not(config.get_gripper_mask())
        self.tolerances = np.array(config.get_following_tolerances())
        self._max_speed = np.array(config.get_max_speeds(rate))
        self._step_scale = np.minimum(self._max_speed / rate, self.tolerances)
        self._max_stalled_ticks = max(2, round(config.stall_timeout * rate))
        self.positions = np.full(len(config.names), math.nan)
        self.is_active = False
        self._received_at = self._jumped_at = self._fault_until = -math.inf
        self._fault = ""
        self._has_jumped_to_zero = False
        self._reset_following()

    def is_fresh(self) -> bool:
        """Return whether every joint has a reading no older than `max_age`."""
        return self._clock() - self._received_at <= self._max_age

    def get_fault(self) -> str:
        """Return the reason why the joints must not be moved, or "" if there is none."""
        is_current = self._clock() < self._fault_until or self._has_jumped_to_zero
        return self._fault if is_current else ""

    def update(self, values: Sequence[float], received_at: float) -> None:
        """Record the positions after a message. `received_at` is that of the oldest of them."""
        previous, self.positions = self.positions, np.array(values)
        elapsed = max(self._clock() - self._received_at, self._period)
        self._received_at = received_at
        change = self.positions - previous
        if not self._config.is_positional:  # A continuous joint may wrap around.
            change = (change + math.pi) % math.tau - math.pi
        allowed = self.tolerances + _SPEED_MARGIN * self._max_speed * elapsed
        jumped = self._is_checked & (np.abs(change) > allowed)
        self._has_jumped_to_zero = self._has_jumped_to_zero and not self._has_nonzero_reading()
        if jumped.any():
            self._report_jump(int(jumped.argmax()), previous)

    def check_following(self, command: Vector, requested_step: Vector) -> None:
        """Count one tick of commanded motion, and fault if a joint has stalled for too long.

        A joint stalls while it makes no progress although it is far from its target, or although
        `requested_step` is large enough that droop and friction are no explanation.
        """
        target = command if self._config.is_positional else self.positions + requested_step
        scale, error = self._step_scale, target - self.positions
        direction = np.sign(error)
        motion = self.positions - self._anchor_position
        has_moved = ~(np.abs(motion) <= _MIN_MOTION * scale)
        has_progressed = has_moved & ~(motion * direction < 0)
        self._anchor_position = np.where(has_moved, self.positions, self._anchor_position)
        anchor_target = np.where(np.isnan(self._last_target), self.positions, self._last_target)
        self._anchor_target = np.where(has_moved, anchor_target, self._anchor_target)
        self._last_target = target

        request = requested_step * direction
        advance = (target - self._anchor_target) * direction
        ignores_small_request = np.minimum(request, advance) >= _SMALL_REQUEST * scale
        ignores_large_request = np.minimum(request, np.abs(error)) >= _LARGE_REQUEST * scale
        is_far = np.abs(error) > self.tolerances
        is_stalled = (ignores_small_request | ignores_large_request | is_far) & self._is_checked
        # A target that is returning towards its joint pauses the count.
        counts = self._stalled_ticks + (request >= 0)
        self._stalled_ticks = np.where(is_stalled & ~has_progressed, counts, 0)
        if self._stalled_ticks.max() >= self._max_stalled_ticks:
            self._report_stall(int(self._stalled_ticks.argmax()), target)

    def _has_nonzero_reading(self) -> bool:
        return bool(self.positions[self._is_checked].any())

    def _reset_following(self) -> None:
        unknown = np.full(len(self.positions), math.nan)
        self._anchor_position = self._anchor_target = self._last_target = unknown
        self._stalled_ticks = np.zeros(len(unknown), np.int64)

    def _report_jump(self, index: int, previous: Vector) -> None:
        now = self._clock()
        is_repeated = now - self._jumped_at < _REPEAT_WINDOW_SECONDS
        self._jumped_at = now
        if not (self.is_active or is_repeated):
            return
        # All zeros is what a relay publishes once it has lost its source.
        self._has_jumped_to_zero = not self._has_nonzero_reading()
        self._set_fault(
            f"the position of {self._config.names[index]} jumped from {previous[index]:.3g} to "
            f"{self.positions[index]:.3g}; check for a second publisher on {self._config.state}",
            _REPEATED_JUMP_FAULT_SECONDS if is_repeated else _FAULT_SECONDS,
        )

    def _report_stall(self, index: int, target: Vector) -> None:
        self._set_fault(
            f"{self._config.names[index]} is not following its target: it has stayed at "
            f"{self.positions[index]:.3g} for {self._config.stall_timeout:g} s, with a target of "
            f"{target[index]:.3g}. It is blocked or unpowered, or {self._config.state} is frozen; "
            "if it is a gripper, list it in `grippers`",
            _FAULT_SECONDS,
        )

    def _set_fault(self, text: str, seconds: float) -> None:
        self._fault = f"{self._name}: {text}"
        self._fault_until = self._clock() + max(seconds, 3 * self._period)
        self._reset_following()
