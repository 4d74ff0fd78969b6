"""Drives a `Collector` from messages, when the policy, expert and dataset are other processes."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from dagger_ros.config.schema import Config
from dagger_ros.control.collector import Collector
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Vector
from dagger_ros.core.status import PolicyStatus, TrainerStatus
from dagger_ros.core.step import Progress, Proposal, Row, Step, Tick
from dagger_ros.core.tasks import is_known_task
from dagger_ros.data.originals.encoding_queue import EncodingQueue
from dagger_ros.data.send_buffer import SendBuffer
from dagger_ros.data.step_queue import StepQueue

# A simulation pauses when its oldest unsynced step is this old, so a kill loses under a second.
UNSYNCED_SECONDS = 0.8
_REQUEST_RETRY_SECONDS = 0.25


class Transport(Protocol):
    """The robot's outgoing messages. Any of them may be lost."""

    def send_observation(self, tick: Tick) -> None:
        """Send an observation to the policy, and its images to every subscriber."""

    def send_query(self, tick: Tick) -> None:
        """Send a query to the expert."""

    def send_step(self, step: Step) -> None:
        """Publish a step for monitoring."""

    def send_batch(self, rows: Sequence[Row], is_resend: bool) -> None:
        """Send steps to the aggregator. Their images are included only if `is_resend`."""


class TickScheduler:
    """Pairs each reply with its tick. A subclass decides when the robot ticks.

    Attributes:
        counts: The number of `late` or duplicate replies, and of ticks with a `missing` reply.
    """

    def __init__(self, collector: Collector, transport: Transport) -> None:
        self._collector = collector
        self._transport = transport
        self._send_buffer = SendBuffer(
            transport.send_batch, collector.spec.size, collector.step_index
        )
        self._encoding_queue = EncodingQueue(collector.spec)
        self._progress = Progress()
        self._trainer_status = TrainerStatus()
        self._policy_status = PolicyStatus()
        self._pending_replies: set[str] = set()
        self._proposal: Proposal | None = None
        self._label: Vector | None = None
        self.is_stopping = False
        self.counts: Counter[str] = Counter(late=0, missing=0)

    @property
    def is_drained(self) -> bool:
        """Whether every requested label and every step is on disk."""
        has_pending_label = "expert" in self._pending_replies or self._label is not None
        return not (self._send_buffer or self._encoding_queue or has_pending_label)

    def set_queue(self, queue: StepQueue) -> None:
        """Keep unacknowledged steps in `queue`. Call this before the first tick."""
        self._send_buffer.queue = queue

    def get_diagnostics(self) -> dict[str, int]:
        """Return `counts`, with the numbers of steps that are buffered, lost or lack originals."""
        return {
            **self.counts,
            "buffered": len(self._send_buffer),
            "lost": self._collector.lost_count,
            "without_originals": self._encoding_queue.skipped_count,
        }

    def buffer_encoded_steps(self, *, wait: bool) -> None:
        """Queue the steps whose originals are encoded for the aggregator, or all if `wait`."""
        for row in self._encoding_queue.pop_rows(wait=wait):
            self._send_buffer.add(row)

    def on_proposal(self, stamp: int, proposal: Proposal | None) -> None:
        """Handle the policy's reply, which is None while it has no action ready."""
        if self._accept_reply("policy", stamp):
            self._proposal = proposal
            self._act_if_ready()

    def on_label(self, stamp: int, label: Vector) -> None:
        """Handle a scripted expert's reply."""
        if self._accept_reply("expert", stamp):
            self._label = self._collector.spec.action.flatten(label)
            self._act_if_ready()

    def on_status(self, progress: Progress, trainer: TrainerStatus, policy: PolicyStatus) -> None:
        """Update the peers' status, and release the steps that the aggregator has stored."""
        self._progress = progress
        self._trainer_status = trainer
        self._policy_status = policy
        stored_step_count = progress.get_robot_totals(self._collector.robot_name).steps
        if stored_step_count > self._collector.step_index:
            raise DaggerError(
                f"the run has {stored_step_count} steps, but this robot has counted "
                f"{self._collector.step_index}: another process added steps; restart the robot node"
            )
        self._send_buffer.acknowledge(stored_step_count)
        self._collector.update_progress(progress)
        self._collector.update_trainer_status(trainer)

    def resend_unanswered(self, max_steps: int | None = None) -> None:
        """Resend unacknowledged steps, since a peer may have started late or restarted."""
        self._send_buffer.resend_overdue(max_steps)

    def _accept_reply(self, node: str, stamp: int) -> bool:
        if node in self._pending_replies and stamp == self._tick.stamp:
            self._pending_replies.remove(node)
            return True
        self.counts["late"] += 1
        return False

    def _begin_tick(self, *, with_policy: bool) -> None:
        self._tick = self._collector.observe()
        self._transport.send_observation(self._tick)
        has_model = with_policy and self._can_drive_task(self._tick.task)
        self._pending_replies = {"policy"} if has_model else set()
        self._request_time = time.monotonic()

    def _can_drive_task(self, task: str) -> bool:
        """Whether the policy's model was trained on `task`."""
        return is_known_task(self._policy_status.tasks, task)

    def _query_scripted_expert(self, *, has_model: bool = True) -> None:
        """Query the expert if this tick is labelled, concurrently with the policy's inference."""
        if query := self._collector.choose_driver(has_model=has_model):
            self._send_query(query)
        self._act_if_ready()

    def _act_if_ready(self) -> None:
        """End the tick if no reply is pending."""
        if not self._pending_replies:
            self._end_tick(self._collector.act(self._proposal, self._label))

    def _send_query(self, query: Tick) -> None:
        self._query = query
        self._transport.send_query(query)
        self._pending_replies.add("expert")

    def _end_tick(self, step: Step) -> None:
        """Clear the replies of the tick that produced `step`."""
        self._pending_replies = set()
        self._proposal = None
        self._label = None

    def _record_step(self, step: Step, config: Config) -> None:
        """Publish a real-time step and buffer it for the aggregator, unless it was lost."""
        if config.mode.is_deployment:
            self._transport.send_step(step)
        elif step.lost == self._collector.lost_count:
            self._send_step(step, wait_for_encoder=False)
        encoding_count = len(self._encoding_queue)
        self._collector.is_recording = self._send_buffer.queue.has_capacity(encoding_count)

    def _send_step(self, step: Step, *, wait_for_encoder: bool) -> None:
        tick = self._tick
        self._encoding_queue.add_row(Row(tick.vector, step, tick.pixels), tick.readings)
        # Send the next observation first, so that inference overlaps with sending the step.
        self._try_begin_tick()
        self.buffer_encoded_steps(wait=wait_for_encoder)
        self._send_buffer.flush()
        self._transport.send_step(step)

    def _try_begin_tick(self) -> None:
        """Begin the next tick if nothing blocks it. In real time, only the timer begins ticks."""

    def _is_model_pending(self) -> bool:
        """Whether a finished round awaits training, or the policy is loading its model."""
        is_training = self._trainer_status.rounds < self._collector.round_index
        return is_training or self._policy_status.handled < self._trainer_status.published

    def _require_model(self) -> None:
        """Raise if the policy has rejected every published model."""
        published = self._trainer_status.published
        has_handled_latest = published > 0 and self._policy_status.handled >= published
        if has_handled_latest and not self._policy_status.can_drive:
            raise DaggerError(
                f"the policy has no model to drive with: {self._policy_status.problem}"
            )


class LockstepScheduler(TickScheduler):
    """Each tick waits for its replies, and each round waits for the previous round's model."""

    def on_status(self, progress: Progress, trainer: TrainerStatus, policy: PolicyStatus) -> None:
        """Update the peers' status, and begin a tick if that unblocks it."""
        super().on_status(progress, trainer, policy)
        self._try_begin_tick()

    def resend_unanswered(self, max_steps: int | None = None) -> None:
        """Resend unacknowledged steps, and the current tick's unanswered requests."""
        super().resend_unanswered(max_steps)
        if self._pending_replies and time.monotonic() - self._request_time > _REQUEST_RETRY_SECONDS:
            self._request_time = time.monotonic()
            if "policy" in self._pending_replies or self._query.readings:
                self._transport.send_observation(self._tick)
            if "expert" in self._pending_replies:
                self._transport.send_query(self._query)

    def _try_begin_tick(self) -> None:
        collector = self._collector
        if self.is_stopping or self._pending_replies or self._send_buffer.age > UNSYNCED_SECONDS:
            return
        if not collector.in_episode:
            collector.update_progress(self._progress)
            if collector.is_budget_spent or self._is_model_pending():
                return
            self._require_model()
        has_model = collector.round_index > 0 and self._trainer_status.published > 0
        self._begin_tick(with_policy=has_model or self._policy_status.has_base)
        self._query_scripted_expert(has_model="policy" in self._pending_replies)

    def _end_tick(self, step: Step) -> None:
        super()._end_tick(step)
        self._send_step(step, wait_for_encoder=True)
