"""Executes a base policy's chunks in real time, computing each while the previous one runs."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, wait
from typing import NamedTuple

import numpy as np

from dagger_ros.config.learner import MAX_CHUNK
from dagger_ros.core.base_policy import list_switch_indices
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Vector
from dagger_ros.core.step import Tick
from dagger_ros.policies.base.executor import BaseAction, ObservationWindow
from dagger_ros.policies.base.interface import MAX_CHUNK_LENGTH, BasePolicy

# Fractions of a tick period: the longest wait for a reply, and the latency below which a chunk is
# requested only when the previous one has ended.
_WAIT_FRACTION, _NEGLIGIBLE_FRACTION = 0.5, 0.1
_CROSS_FADE_SECONDS = 0.2
# A chunk is requested this many times the highest recent latency before the cross-fade.
_LATENCY_MARGIN, _LATENCY_SAMPLE_COUNT = 1.5, 8


class _Request(NamedTuple):
    """A query in progress. Its result is the chunk, and the latency in seconds."""

    epoch: int
    step_index: int
    start_time: float
    future: Future[tuple[Vector, float]]


class RealTimeBaseExecutor:
    """Joins the chunks of one base policy, across episodes.

    A chunk begins at the step of its observation, so the actions that its latency has outdated are
    skipped. The base is also queried during an intervention. Whether the operator has handed back
    is known only a tick later, so an action from before the latest discontinuity is marked stale.

    Args:
        thread: Runs the queries, one at a time.
        period: The tick period in seconds.

    Attributes:
        fault: Why the base policy holds or interrupts the motion, or "".
    """

    def __init__(
        self,
        base: BasePolicy,
        thread: Executor,
        period: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._base = base
        self._thread = thread
        self._period = period
        self._clock = clock
        self._window = ObservationWindow(base)
        self._switch_indices = list_switch_indices(base.spec)
        self._fade_step_count = math.ceil(_CROSS_FADE_SECONDS / period)
        # The remaining actions, from the step `_step_index` on.
        self._actions: Vector = np.empty((0, base.spec.action.size))
        self._step_index = 0
        self._actions_epoch = self._requested_epoch = self._failed_epoch = 0
        self._follows_intervention = False
        self._request: _Request | None = None
        self._latencies: deque[float] = deque([0.0], maxlen=_LATENCY_SAMPLE_COUNT)
        self._chunk_seconds = base.timeout
        self.fault = ""

    @property
    def has_failed(self) -> bool:
        """Whether the base has failed, and given no chunk, since the last discontinuity."""
        return self._failed_epoch == self._window.epoch

    def connect(self) -> None:
        """Set `fault` if the base is unreachable. Each request tries to connect again."""
        try:
            self._base.connect()
        except DaggerError as error:
            self.fault = str(error)

    def select_action(self, tick: Tick) -> BaseAction | None:
        """Return the base's action for `tick`, or None if no chunk covers it."""
        self._advance_to(tick)
        self._collect_chunk(timeout=0)
        is_stale = self._actions_epoch != self._window.epoch
        if self._request is None and (is_stale or len(self._actions) <= self._count_lead_steps()):
            self._submit_request()
        if len(self._actions):
            return BaseAction(self._actions[0], self._actions_epoch != self._window.epoch)
        if self._request and self._clock() - self._request.start_time > self._chunk_seconds:
            is_known_slow = self._latencies[-1] > self._chunk_seconds
            timeout_fault = f"the base policy has not answered for {self._chunk_seconds:.3g} s"
            self._fail(self.fault if is_known_slow else timeout_fault)
        return None

    def _advance_to(self, tick: Tick) -> None:
        advance = self._window.add_tick(tick)
        self._follows_intervention = advance == MAX_CHUNK
        # After any other discontinuity, an unknown time has passed, and every chunk expires.
        step_count = (
            min(advance, 1)
            if advance is not None and advance in (0, 1, MAX_CHUNK)
            else MAX_CHUNK_LENGTH
        )
        self._step_index += step_count
        self._actions = self._actions[step_count:]
        if not self._may_use(self._actions_epoch):
            self._actions = self._actions[:0]

    def _may_use(self, epoch: int) -> bool:
        return epoch == self._window.epoch or self._follows_intervention

    def _count_lead_steps(self) -> int:
        """Return the number of remaining actions at which the next chunk is requested."""
        latency_steps = max(self._latencies) / self._period
        if latency_steps <= _NEGLIGIBLE_FRACTION:
            return 0
        return math.ceil(_LATENCY_MARGIN * latency_steps) + self._fade_step_count

    def _submit_request(self) -> None:
        epoch, start_time = self._window.epoch, self._clock()
        is_first, self._requested_epoch = epoch != self._requested_epoch, epoch
        future = self._thread.submit(self._predict_chunk, self._window.get_ticks(), is_first)
        self._request = _Request(epoch, self._step_index, start_time, future)
        timeout = _WAIT_FRACTION * self._period
        would_hold = not (len(self._actions) or self._follows_intervention)
        if would_hold or self._latencies[-1] <= timeout:
            self._collect_chunk(timeout)

    def _predict_chunk(self, window: Sequence[Tick], is_first: bool) -> tuple[Vector, float]:
        start_time = self._clock()
        chunk = self._base.predict_chunk(window, is_first=is_first)
        return chunk, self._clock() - start_time

    def _collect_chunk(self, timeout: float) -> None:
        """Adopt the requested chunk, if it is finished within `timeout` seconds."""
        request = self._request
        if request is None or not wait([request.future], timeout).done:
            return
        self._request = None
        try:
            chunk, latency = request.future.result()
        except DaggerError as error:
            self._fail(str(error))
            return
        self._latencies.append(latency)
        self._chunk_seconds = len(chunk) * self._period
        self.fault = describe_latency(latency, self._chunk_seconds)
        if latency > self._chunk_seconds:
            return
        self._failed_epoch = 0
        if self._may_use(request.epoch):
            self._join_chunk(chunk[self._step_index - request.step_index :], request.epoch)

    def _join_chunk(self, actions: Vector, epoch: int) -> None:
        """Replace the remaining actions, with a cross-fade unless they are of another epoch."""
        overlap = min(len(self._actions), len(actions), self._fade_step_count)
        if overlap and epoch == self._actions_epoch:
            weights = np.linspace(0, 1, overlap + 2)[1:-1, None].repeat(actions.shape[1], axis=1)
            weights[:, self._switch_indices] = 1
            faded = (1 - weights) * self._actions[:overlap] + weights * actions[:overlap]
            actions = np.concatenate([faded, actions[overlap:]])
        self._actions, self._actions_epoch = actions, epoch

    def _fail(self, fault: str) -> None:
        self.fault = fault
        self._failed_epoch = self._window.epoch
        self._actions = self._actions[:0]


def describe_latency(latency: float, chunk_seconds: float) -> str:
    """Return why chunks of this duration cannot keep the robot moving, or "" if they can."""
    # Each chunk must outlast its own latency and that of the next one.
    if 2 * latency <= chunk_seconds:
        return ""
    consequence = "is outdated when it arrives" if latency > chunk_seconds else "leaves pauses"
    return (
        f"the base policy is too slow: it answers in {latency:.1g} s, so its chunk of "
        f"{chunk_seconds:.3g} s {consequence}. Use longer chunks, or lower `rate`"
    )
