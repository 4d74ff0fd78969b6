"""Decides when a real-time robot may move: its commands, its faults and its usable models."""

from typing import cast, get_args

import numpy as np

from dagger_ros.config.schema import Config
from dagger_ros.control.collector import Collector
from dagger_ros.control.episode_annotations import Annotation
from dagger_ros.control.fault_monitor import INPUT_TIMEOUT_REASON, FaultMonitor
from dagger_ros.control.model_guard import ModelGuard
from dagger_ros.control.reset_sequence import ResetSequence
from dagger_ros.control.safety import SafetyState
from dagger_ros.control.tick_scheduler import UNSYNCED_SECONDS, TickScheduler, Transport
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.status import PolicyStatus, RobotStatus, TrainerStatus
from dagger_ros.core.step import OperatorInput, Progress
from dagger_ros.core.tasks import describe_unknown_task, require_known_task


class ArmingScheduler(TickScheduler):
    """The part of `RealTimeScheduler` that arms, disarms and blocks the robot."""

    def __init__(self, config: Config, collector: Collector, transport: Transport) -> None:
        super().__init__(collector, transport)
        self._config = config
        self._mode = config.mode
        self._safety = SafetyState(config)
        self._reset_sequence = ResetSequence(config, collector, self._safety)
        self._model_guard = ModelGuard(collector.robot_name, collector.step_index)
        self._episode_model = 0
        self.faults = FaultMonitor(
            config, collector.robot, is_real_robot=self._safety.is_real_robot
        )
        self._operator_input: OperatorInput | None = None
        self._has_model = False
        self._pause_tick_count = 0
        # The stamp of the unanswered operator query outside an episode's tick, or 0.
        self._idle_stamp = 0

    @property
    def is_drained(self) -> bool:
        """Whether every step is stored, including one for each queued discard or undo."""
        return super().is_drained and not self._collector.annotations.pending

    @property
    def _is_operator_engaged(self) -> bool:
        return self._operator_input is not None and self._operator_input.engaged

    def get_status(self) -> RobotStatus:
        """Return the status to display to the operator."""
        blocking_reason = self._get_blocking_reason() if self._safety.state == "armed" else ""
        if self._collector.in_episode:
            is_requesting_help = self._collector.shared_control.is_requesting_help
        else:
            is_requesting_help = self._is_demonstration()
        return RobotStatus(
            state=self._safety.state,
            reason=self._safety.reason or blocking_reason or self.faults.base_fault,
            asking=self._mode.has_operator and is_requesting_help,
        )

    def check_faults(self) -> None:
        """Disarm on any fault. Also call this from a steady timer, since /clock may stop."""
        if self._safety.is_latching and self._safety.state != "disarmed":
            fault = self._get_fault() or self.faults.get_reply_timeout_fault(
                is_operator_engaged=self._is_operator_engaged
            )
            if fault:
                self._disarm(fault)
        # The expert's status can arrive after the empty reply that disarmed the robot.
        if self.faults.teleop_fault and self._safety.reason == INPUT_TIMEOUT_REASON:
            self._safety.disarm(self.faults.teleop_fault)

    def on_status(self, progress: Progress, trainer: TrainerStatus, policy: PolicyStatus) -> None:
        """Update the peers' status, and end the episode if its model was rolled back."""
        if trainer.rolled_back > self._trainer_status.rolled_back and self._collector.in_episode:
            self._collector.annotations.pending.append("cut")
        self._model_guard.update_status(progress, trainer)
        self.faults.base_fault = policy.base_fault
        super().on_status(progress, trainer, policy)

    def execute_command(
        self, name: str, target: int | None = None, *, is_from_button: bool = False
    ) -> str:
        """Execute the command of a button or a service, and return its acknowledgement.

        Args:
            target: The episode or the takeover that an annotation refers to.

        Raises:
            DaggerError: If the command is not allowed in the current state.
        """
        annotations = self._collector.annotations
        if name == "disarm":
            self._disarm("stopped on request")
            return "stopped"
        if name == "take_over" and self._safety.is_real_robot:
            return ""
        if name in ("arm", "take_over"):
            self._arm(is_from_button=is_from_button)
            return "started"
        if name in ("home", "reset"):
            if fault := self._get_fault():
                raise DaggerError(f"'{name}' is refused: {fault}")
            self._reset_sequence.start_on_request(
                name, is_operator_engaged=self._is_operator_engaged
            )
            return "moving to the home pose" if name == "home" else "resetting"
        if name == "swap":
            if self._safety.state == "armed":
                raise DaggerError("a model is swapped only while the robot holds: disarm it first")
            if self._collector.in_episode:
                annotations.pending.append("cut")
            return "the newest model drives the next episode"
        if name not in get_args(Annotation):
            raise DaggerError(f"the robot has no command {name!r}")
        if self._collector.is_budget_spent:
            raise DaggerError(f"there is nothing for '{name}' to act on: the label budget is spent")
        return annotations.request(cast(Annotation, name), target, is_from_button=is_from_button)

    def set_task(self, task: str) -> None:
        """End any episode of another task, and begin the next episodes with `task`."""
        collector = self._collector
        if self._safety.state == "armed":
            raise DaggerError("the task is changed only while the robot holds: disarm it first")
        if self._mode.is_deployment:
            require_known_task(self._policy_status.tasks, task)
        collector.robot.requested_task = task
        if collector.in_episode and task != collector.task:
            collector.annotations.pending.append("cut")

    def _arm(self, *, is_from_button: bool) -> None:
        if self._safety.state == "armed":
            return
        # The button press can arrive before the first reply of a reconnected device.
        fault = (
            self._get_fault(ignore_input_timeout=is_from_button)
            or self._get_episode_blocking_reason()
        )
        if fault:
            raise DaggerError(f"not armed: {fault}")
        sequence = self._reset_sequence
        if sequence.is_unattended and not self._collector.in_episode:
            self._assume_idle_operator()
            sequence.start_unattended()
        elif sequence.is_running:
            raise DaggerError(f"not armed: {self._safety.reason}")
        else:
            self._allow_motion()

    def _assume_idle_operator(self) -> None:
        """Clear the timeouts that preceded an arming. The next query finds any that persists."""
        if self._mode.has_operator and self._operator_input is None:
            self._operator_input = OperatorInput(False, np.zeros(self._collector.spec.action.size))
        self._idle_stamp = 0
        self.faults.missed_tick_counts.clear()

    def _allow_motion(self) -> None:
        if not self._collector.in_episode:
            task = self._collector.robot.requested_task
            self._has_model = self._has_usable_model() and self._can_drive_task(task)
        self._assume_idle_operator()
        self._reset_sequence.cancel()
        self._collector.hold_between_ticks()
        self._collector.robot.prepare_to_move()
        self._collector.annotations.confirm_next_episode()
        self._safety.arm()

    def _disarm(self, reason: str) -> None:
        was_moving = self._safety.state == "armed" and self._collector.in_episode
        self._safety.disarm(reason)
        self._reset_sequence.cancel()
        self._collector.hold_between_ticks()
        if was_moving:
            self._record_hold_step()

    def _get_fault(self, *, ignore_input_timeout: bool = False) -> str:
        """Return the fault that forbids all motion, or "" if there is none."""
        if self.is_stopping:
            return "shutting down"
        is_input_assumed = ignore_input_timeout and not self.faults.teleop_fault
        has_input = is_input_assumed or self._operator_input is not None
        return self.faults.get_fault(has_input=has_input)

    def _get_episode_blocking_reason(self) -> str:
        """Return why the budget or the policy's model blocks a new episode, or "" if not."""
        if self._collector.in_episode:
            return ""
        if self._collector.is_budget_spent:
            return "the label budget is spent"
        if self._policy_status.handled < self._trainer_status.rolled_back:
            return "the policy is loading the earlier model"
        if self._needs_model() and not self._has_usable_model():
            self._require_model()
            return "the policy has no model yet"
        if self._mode.is_deployment and self._safety.is_real_robot:
            return describe_unknown_task(
                self._policy_status.tasks, self._collector.robot.requested_task
            )
        return ""

    def _needs_model(self) -> bool:
        """Whether the next episode waits for a model, rather than being a demonstration."""
        if self._mode.is_deployment:
            return True
        if self._mode.has_operator or self._config.beta == "always":
            return False
        is_training = self._trainer_status.rounds < self._collector.round_index
        return is_training or self._trainer_status.driving > 0

    def _has_usable_model(self) -> bool:
        """Whether the policy has a model that may drive the next episode."""
        return self._policy_status.can_drive and not self._is_excluded(self._policy_status.model)

    def _is_excluded(self, version: int) -> bool:
        if not version or self._mode.is_deployment:
            return False
        return self._model_guard.is_excluded(
            version, self._collector.annotations.find_first_hidden_index()
        )

    def _stop_excluded_model(self) -> None:
        """Drop an excluded model's proposal, which holds the robot, and end its episode."""
        if self._proposal:
            self._episode_model = self._proposal.model
            if self._is_excluded(self._episode_model):
                self._proposal = None
        if not self._has_model or self._config.beta == "always":
            return
        annotations = self._collector.annotations
        if self._collector.in_episode:
            # A queued annotation may end the episode itself; if not, the next tick queues the cut.
            if not annotations.pending and self._is_excluded(self._episode_model):
                annotations.pending.append("cut")
        elif (
            self._safety.is_real_robot
            and self._safety.state == "armed"
            and not self._has_usable_model()
        ):
            # Otherwise the replacement would start the robot whenever it arrived.
            self._disarm(f"model {self._policy_status.model} may no longer drive")

    def _get_blocking_reason(self) -> str:
        """Return the reason that blocks the next control tick, or "" if there is none.

        Unlike a fault, it does not disarm the robot: ticks resume when it clears.
        """
        if self._config.robot is None and self._send_buffer.age > UNSYNCED_SECONDS:
            return "waiting for the aggregator"
        reason = self._collector.robot.get_fault() or self._get_episode_blocking_reason()
        if reason:
            return reason
        if self._collector.in_episode:
            # Without ticks, neither the episode's clock nor a simulation advances.
            is_waiting = self._collector.shared_control.is_waiting and not self._is_operator_engaged
            return "waiting for a takeover" if is_waiting else ""
        if self._collector.annotations.pending or self._pause_tick_count > 0:
            return "between episodes"
        # Otherwise a simulated operator's result would depend on the speed of the machine.
        if self._config.operator and self._is_model_pending():
            return "the simulated operator waits for the trainer"
        if self._mode.has_operator and self._operator_input is None:
            return self.faults.teleop_fault or "waiting for a joystick, or a driver at the console"
        if self._operator_input and self._is_demonstration() and not self._operator_input.engaged:
            return "hold the take-over button to demonstrate"
        return ""

    def _is_demonstration(self) -> bool:
        """Whether the next episode has no model that may drive it."""
        # On a real robot, a model that arrives after arming must not start any motion.
        has_model = self._has_model if self._safety.is_real_robot else self._has_usable_model()
        task = self._collector.robot.requested_task
        # Without a requested task, a simulation chooses one when the episode begins.
        if task or self._safety.is_real_robot:
            has_model &= self._can_drive_task(task)
        return not has_model or self._config.beta == "always"

    def _record_hold_step(self) -> None:
        if not self._pending_replies:
            self._begin_tick(with_policy=False)
        self._end_tick_with_hold()

    def _end_tick_with_hold(self) -> None:
        self._end_tick(self._collector.hold(self._proposal, self._label))
