"""Executes a base policy's chunks in a simulation, which waits for each of them."""

from collections import deque
from typing import NamedTuple

import numpy as np

from dagger_ros.core.spec import Vector
from dagger_ros.core.step import Tick
from dagger_ros.policies.base.interface import BasePolicy


class BaseAction(NamedTuple):
    """A base policy's action for one tick. A stale one may be recorded, but not executed."""

    action: Vector
    is_stale: bool = False


class ObservationWindow:
    """The latest ticks since the last discontinuity: a new episode, an intervention or a stop.

    Attributes:
        epoch: The number of discontinuities so far.
    """

    def __init__(self, base: BasePolicy) -> None:
        self._base = base
        self._ticks: deque[Tick] = deque()
        self.epoch = 0

    def add_tick(self, tick: Tick) -> int | None:
        """Add `tick`, and return the advance of its cursor, or None if it begins an episode."""
        advance = None
        if self._ticks and tick.episode == self._ticks[-1].episode:
            advance = tick.cursor - self._ticks[-1].cursor
        if advance not in (0, 1):
            self.epoch += 1
            self._ticks.clear()
        self._ticks.append(tick)
        while len(self._ticks) > self._base.history:
            self._ticks.popleft()
        return advance

    def get_ticks(self) -> tuple[Tick, ...]:
        """Return the ticks, oldest first."""
        return tuple(self._ticks)


class BaseExecutor:
    """Executes each chunk to its end or to a discontinuity, and then queries the base again."""

    # A failure is raised instead, so these attributes of the real-time executor never change.
    fault, has_failed = "", False

    def __init__(self, base: BasePolicy) -> None:
        self._base = base
        self._window = ObservationWindow(base)
        self._actions: Vector = np.empty(0)

    def connect(self) -> None:
        """Raise a `DaggerError` if the base is unreachable."""
        self._base.connect()

    def select_action(self, tick: Tick) -> BaseAction:
        """Return the base's action for `tick`, or raise a `DaggerError`."""
        advance = self._window.add_tick(tick)
        is_first = advance not in (0, 1)
        self._actions = np.empty(0) if is_first else self._actions[advance:]
        if not len(self._actions):
            self._actions = self._base.predict_chunk(self._window.get_ticks(), is_first=is_first)
        return BaseAction(self._actions[0])
