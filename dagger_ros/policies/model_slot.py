"""The active model of the policy node, and the model that is staged to replace it."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, wait
from pathlib import Path
from typing import NamedTuple

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.core.status import PolicyStatus, TrainerStatus
from dagger_ros.core.step import Proposal, Tick
from dagger_ros.core.tasks import is_known_task
from dagger_ros.policies.base.executor import BaseExecutor
from dagger_ros.policies.base.real_time_executor import RealTimeBaseExecutor
from dagger_ros.policies.corrected_policy import correct_action
from dagger_ros.policies.policy import (
    ActionChunk,
    ChunkExecutor,
    Frame,
    Policy,
    require_matching_model,
)

# The fraction of a tick period for which a reply may wait for a new chunk.
_TIMEOUT_FRACTION = 0.3


class Reply(NamedTuple):
    """The reply to a tick. It has no proposal while the first chunk is being computed."""

    stamp: int
    proposal: Proposal | None


class _Prediction(NamedTuple):
    chunk_executor: ChunkExecutor
    cursor: int
    start_time: float
    future: Future[ActionChunk]


class AsyncChunkPredictor:
    """Computes the next chunk on another thread while the current one executes.

    Args:
        period: The tick period in seconds.
    """

    def __init__(self, executor: Executor, period: float) -> None:
        self._executor = executor
        self._period = period
        self._timeout = _TIMEOUT_FRACTION * period
        self._pending: _Prediction | None = None
        self._is_slow = False

    def answer_tick(self, chunk_executor: ChunkExecutor, tick: Tick) -> Reply | None:
        """Return the reply from the finished chunks, or None if inference has hung."""
        policy = chunk_executor.policy
        window = chunk_executor.update_window(tick)
        self._collect_chunk(timeout=0)
        if self._pending is None:
            future = self._executor.submit(self._predict_chunk, policy, window)
            self._pending = _Prediction(chunk_executor, tick.cursor, time.monotonic(), future)
            self._collect_chunk(timeout=0 if self._is_slow else self._timeout)
        # A chunk that takes longer to compute than to execute could never keep the robot moving.
        chunk_duration = policy.design.chunk * self._period
        if self._pending and time.monotonic() - self._pending.start_time > chunk_duration:
            return None
        return Reply(tick.stamp, chunk_executor.get_proposal(tick.cursor))

    def _predict_chunk(self, policy: Policy, window: Sequence[Frame]) -> ActionChunk:
        start_time = time.monotonic()
        chunk = policy.predict_chunk(window)
        self._is_slow = time.monotonic() - start_time > self._timeout
        return chunk

    def _collect_chunk(self, timeout: float) -> None:
        """Pass the pending chunk to its executor, if it finishes within `timeout` seconds."""
        prediction = self._pending
        if prediction and wait([prediction.future], timeout).done:
            self._pending = None
            prediction.chunk_executor.add_chunk(prediction.cursor, prediction.future.result())


class ModelSlot:
    """Loads models on one thread, and activates them between episodes on another.

    Args:
        load_policy: Loads a model, as `load_policy(path, name=...)`.
        predictor: In real time, computes the chunks of a model whose `chunk` exceeds 1.
        base: Executes the base policy, which the models correct, and which drives without one.
    """

    def __init__(
        self,
        spec: Spec,
        load_policy: Callable[..., Policy],
        predictor: AsyncChunkPredictor | None = None,
        base: BaseExecutor | RealTimeBaseExecutor | None = None,
    ) -> None:
        self._base = base
        self._trainer_status = TrainerStatus()
        self._load_policy = load_policy
        self._spec = spec
        self._predictor = predictor
        self._chunk_executor: ChunkExecutor | None = None
        self._staged_policy: Policy | None = None
        self._episode: int | None = None
        self._last_reply = Reply(0, None)
        self._handled_publication = 0
        self._problem = ""

    @property
    def status(self) -> PolicyStatus:
        """The staged and active versions, and the reason if the last model was rejected."""
        staged_policy = self._get_next_policy()
        return PolicyStatus(
            model=staged_policy.version if staged_policy else 0,
            driving=self._chunk_executor.policy.version if self._chunk_executor else 0,
            handled=self._handled_publication,
            problem=self._problem,
            encoding=staged_policy.spec.encoding if staged_policy else 0,
            tasks=staged_policy.tasks if staged_policy and not self._base else (),
            has_base=self._base is not None,
            base_fault=self._base.fault if self._base else "",
        )

    def update_trainer_status(self, status: TrainerStatus) -> None:
        """Let a base policy drive alone from the next episode, if its corrector is withdrawn."""
        self._trainer_status = status

    def stage_model(self, path: Path, publication: int) -> None:
        """Load a model for the next episode. If it is rejected, only `status` changes."""
        problem = ""
        try:
            policy = self._load_policy(path, name="the model")
            self._spec.require_compatible(policy.spec, source_name="the model")
            require_matching_model(policy, has_base=self._base is not None)
            self._staged_policy = policy
        except DaggerError as error:
            problem = str(error)
        # In this order, so that another thread never sees the publication without its problem.
        self._problem = problem
        self._handled_publication = max(publication, self._handled_publication)

    def stage_base(self, publication: int) -> None:
        """Let the base policy drive the next episode alone."""
        self._staged_policy, self._problem = None, ""
        self._handled_publication = max(publication, self._handled_publication)

    def answer_tick(self, tick: Tick) -> Reply | None:
        """Return the reply to `tick`, or None if there is no model or a later tick has arrived.

        A resent tick gets the same reply, and enters the observation window only once.
        """
        if tick.stamp == self._last_reply.stamp:
            return self._last_reply
        if tick.stamp < self._last_reply.stamp or tick.vector.size != self._spec.size:
            return None
        if tick.episode != self._episode or not (self._chunk_executor or self._base):
            policy = self._get_next_policy()
            self._chunk_executor = policy.create_executor() if policy else None
            self._episode = tick.episode
        reply = self._compute_reply(tick)
        if reply is not None:
            self._last_reply = reply
        return reply

    def _get_next_policy(self) -> Policy | None:
        """Return the model of the next episode. With a base policy, None is the base alone."""
        policy, trainer = self._staged_policy, self._trainer_status
        if policy is None or self._base is None:
            return policy
        # A status from before the model's round says nothing about that model.
        is_withdrawn = not trainer.driving and 0 < policy.version <= trainer.rounds
        return None if is_withdrawn or policy.version in trainer.excluded_models else policy

    def _compute_reply(self, tick: Tick) -> Reply | None:
        executor = self._chunk_executor
        if self._base:
            if base_action := self._base.select_action(tick):
                return Reply(tick.stamp, correct_action(executor, tick, base_action))
            return None if self._base.has_failed else Reply(tick.stamp, None)
        if executor is None or not is_known_task(executor.policy.tasks, tick.task):
            return None
        if self._predictor and executor.policy.design.chunk > 1:
            return self._predictor.answer_tick(executor, tick)
        return Reply(tick.stamp, executor.propose(tick))
