"""Schedules ticks at a fixed rate for an operator or a real robot, independent of training."""

import numpy as np

from dagger_ros.control.arming_scheduler import ArmingScheduler
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.step import OperatorInput, Step, Tick
from dagger_ros.core.tasks import require_known_task

# The pause between simulated episodes, in which the operator can see the outcome and discard it.
_EPISODE_PAUSE_SECONDS = 1.0


class RealTimeScheduler(ArmingScheduler):
    """The robot acts as soon as a tick's replies are in, and holds if they miss the deadline."""

    def on_deadline(self) -> None:
        """End the current tick with the replies received so far, and begin the next tick."""
        self.faults.record_tick()
        if self._pending_replies:
            self.counts["missing"] += 1
            self.faults.missed_tick_counts.update(self._pending_replies)
            if (
                self._pending_replies == {"policy"}
                and self._mode.has_operator
                and self._operator_input
            ):
                self._act_shared(self._operator_input)
            else:
                self._end_tick_with_hold()
        elif self._idle_stamp:
            self.faults.missed_tick_counts["expert"] += 1
            self._collector.hold_between_ticks()
        self.check_faults()
        self._stop_excluded_model()
        self._pause_tick_count -= 1
        self._collector.update_progress(self._progress)
        if (
            self._safety.state == "armed"
            and not self.is_stopping
            and not self._get_blocking_reason()
        ):
            self._begin_control_tick()
        else:
            self._run_idle_tick()

    def on_operator_input(self, stamp: int, operator_input: OperatorInput | None) -> None:
        """Handle the operator's input for `stamp`. It is None if their device has timed out."""
        if stamp == self._idle_stamp:
            self._on_idle_input(operator_input)
        elif self._accept_reply("expert", stamp):
            self._operator_input = operator_input
            if operator_input is None:
                self._end_tick_with_hold()
                self.check_faults()
            # An intervention never waits for a policy that has already missed a tick.
            elif not self._pending_replies or (
                operator_input.engaged and "policy" in self.faults.missed_tick_counts
            ):
                self._act_shared(operator_input)

    def _begin_control_tick(self) -> None:
        if not self._collector.in_episode and not self._safety.is_real_robot:
            self._has_model = self._has_usable_model()
        self._idle_stamp = 0
        self._begin_tick(with_policy=self._has_model)
        if self._mode.is_deployment:
            require_known_task(self._policy_status.tasks, self._tick.task)
        self._has_model = "policy" in self._pending_replies
        if self._mode.has_operator:
            self._send_query(self._collector.create_query())
        else:
            self._query_scripted_expert(has_model=self._has_model)

    def _run_idle_tick(self) -> None:
        """Record a queued annotation and query the operator, while control ticks are blocked."""
        if self._collector.annotations.pending:
            self._record_hold_step()
        if self._mode.has_operator:
            is_scene_due = self._pause_tick_count <= 0 and not self._collector.in_episode
            if is_scene_due and self._config.robot is None:
                self._collector.prepare_episode()  # The operator sees it before the first move.
            self._idle_stamp = self._collector.create_stamp()
            self._transport.send_query(Tick(self._idle_stamp, 0, np.empty(0)))
        else:
            self._advance_reset_sequence()

    def _on_idle_input(self, operator_input: OperatorInput | None) -> None:
        was_engaged = self._is_operator_engaged
        self._idle_stamp = 0
        self._operator_input = operator_input
        self.faults.has_operator_connected |= operator_input is not None
        del self.faults.missed_tick_counts["expert"]
        self.check_faults()
        if self._safety.state == "resetting" and operator_input and operator_input.engaged:
            self._collector.jog(operator_input)
        elif was_engaged:
            self._collector.hold_between_ticks()
        self._advance_reset_sequence()

    def _advance_reset_sequence(self) -> None:
        try:
            is_due = self._reset_sequence.advance(is_operator_engaged=self._is_operator_engaged)
            if is_due and (reason := self._get_episode_blocking_reason()):
                self._safety.begin_reset(reason)
            elif is_due:
                self._allow_motion()
        except DaggerError as error:
            self._disarm(str(error))

    def _accept_reply(self, node: str, stamp: int) -> bool:
        is_accepted = super()._accept_reply(node, stamp)
        if is_accepted:
            del self.faults.missed_tick_counts[node]
        return is_accepted

    def _act_if_ready(self) -> None:
        if not self._mode.has_operator:
            self._stop_excluded_model()
            super()._act_if_ready()
        elif not self._pending_replies and self._operator_input:
            self._act_shared(self._operator_input)

    def _act_shared(self, operator_input: OperatorInput) -> None:
        self._stop_excluded_model()
        self._end_tick(
            self._collector.act_shared(self._proposal, operator_input, has_model=self._has_model)
        )

    def _end_tick(self, step: Step) -> None:
        super()._end_tick(step)
        self._model_guard.record_step(step)
        self._record_step(step, self._config)
        if step.ending:
            self._episode_model = 0
            self._reset_sequence.end_episode()
            if self._mode.has_operator and not self._safety.is_real_robot:
                self._pause_tick_count = self._config.seconds_to_ticks(_EPISODE_PAUSE_SECONDS)
        # A fault that arose during the tick must latch, even if it clears before the next one.
        if self._collector.robot.get_fault():
            self.check_faults()
