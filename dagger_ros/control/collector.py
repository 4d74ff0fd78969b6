"""The per-tick logic of DAgger, shared by the in-process loop and the tick schedulers."""

import time
import zlib

from dagger_ros.algorithms.dart_noise import DartNoise
from dagger_ros.algorithms.label_sampler import LabelSampler, get_max_stride
from dagger_ros.config.learner import MAX_CHUNK
from dagger_ros.config.schema import Config
from dagger_ros.control.command_filter import Command
from dagger_ros.control.episode_annotations import AnnotationEffect, EpisodeAnnotations
from dagger_ros.control.leader_clutch import LeaderClutch
from dagger_ros.control.robot import Robot
from dagger_ros.control.shared_control import SharedControl
from dagger_ros.core.seeds import SeedStream, derive_seed
from dagger_ros.core.spec import Vector
from dagger_ros.core.status import TrainerStatus
from dagger_ros.core.step import Driver, DriverChoice, OperatorInput, Progress, Proposal, Step, Tick
from dagger_ros.data.round_tracker import RoundTracker

_HOLD = DriverChoice("hold", asked=False, chance=0.0)


def _get_executable_action(proposal: Proposal | None) -> Vector | None:
    return proposal.action if proposal and not proposal.is_stale else None


class Collector:
    """Runs a robot one tick at a time, and returns a `Step` for each tick.

    Each tick begins with `observe`. With a scripted expert it continues with `choose_driver` and
    `act`, and with an operator with `act_shared`. `hold` can end the tick at any point.

    Args:
        privileged: Whether the expert receives the privileged state instead of the observation.
        robot_name: The robot's name in a fleet, or "".
        owns_rounds: False for one source among several, whose steps a `StepSequencer` renumbers.

    Attributes:
        step_index: The index of the next step.
        task: The task of the current or the last episode.
        reset_count: The number of times that the robot was reset for an episode.
        is_recording: While False, steps still move the robot, but are counted as lost.
    """

    def __init__(
        self,
        config: Config,
        robot: Robot,
        progress: Progress,
        *,
        privileged: bool,
        robot_name: str = "",
        owns_rounds: bool = True,
    ) -> None:
        if robot_name:
            seed = derive_seed(config.seed, SeedStream.ROBOT, zlib.crc32(robot_name.encode()))
            config = config.model_copy(update={"seed": seed})
        self._config = config
        self.robot = robot
        self.task = robot.requested_task = config.task
        self.is_expert_privileged = privileged
        self.robot_name = robot_name
        self._owns_rounds = owns_rounds
        self.spec = robot.spec
        self._filter = robot.command_filter
        totals = progress.get_robot_totals(robot_name)
        self.step_index = totals.steps
        self.lost_count = totals.lost
        self._last_stamp = totals.stamp
        self._episode_index = progress.episodes - 1
        self._cursor = 0
        self._choice = _HOLD
        self.label_count = progress.labels
        self._round_tracker = RoundTracker.from_progress(progress, robot_name)
        self.in_episode = False
        self.reset_count = 0
        # The requested task for which the robot is reset, or None if it is not reset.
        self._prepared_task: str | None = None
        self._episode_seed: int | None = None
        # The last operator input in this episode, which a tick without one leaves in effect.
        self._is_engaged = False
        self.is_recording = True
        self.annotations = EpisodeAnnotations()
        self.shared_control = SharedControl(config, self._filter)
        self._clutch = LeaderClutch(config, self._filter) if config.leader else None
        self.noise = DartNoise(config, self.spec.action, self.step_index) if config.noise else None
        self.label_sampler = self._create_label_sampler()

    @property
    def round_index(self) -> int:
        """The round of the next step."""
        return self._round_tracker.index

    @property
    def is_budget_spent(self) -> bool:
        """Whether the label count has reached `config.labels`. A deployment has no budget."""
        return self.label_count >= self._config.labels and not self._config.mode.is_deployment

    def update_progress(self, progress: Progress) -> None:
        """Adopt the run's totals, unless `owns_rounds`. The round changes only between episodes."""
        if self._owns_rounds:
            return
        self.label_count = progress.labels
        if progress.rounds != self.round_index and not self.in_episode:
            self._round_tracker = RoundTracker.from_progress(progress, self.robot_name)
            self.label_sampler = self._create_label_sampler()

    def update_trainer_status(self, status: TrainerStatus) -> None:
        """End the round early if the model is outdated: at once, if a real-time robot is idle."""
        was_due = self._round_tracker.outdated_index == self.round_index
        self._round_tracker.update_trainer_status(status)
        is_due = self._round_tracker.outdated_index == self.round_index
        is_idle = not (self.in_episode or self.annotations.pending or self.is_budget_spent)
        if is_due and not was_due and is_idle and self._config.rate:
            self.annotations.pending.append("cut")

    def create_stamp(self) -> int:
        """Return the wall-clock time in nanoseconds, made strictly increasing."""
        self._last_stamp = max(time.time_ns(), self._last_stamp + 1)
        return self._last_stamp

    def set_episode_seed(self, seed: int | None) -> None:
        """Reset the robot anew for the next episode, with `seed`, or by default with the run's."""
        self._episode_seed, self._prepared_task = seed, None

    def prepare_episode(self) -> None:
        """Reset the robot for the next episode, unless that is done. Call it between episodes."""
        if self._prepared_task != self.robot.requested_task:
            seed = derive_seed(self._config.seed, SeedStream.EPISODE, self._episode_index + 1)
            self.robot.reset(seed if self._episode_seed is None else self._episode_seed)
            self.reset_count += 1
            self._prepared_task = self.robot.requested_task

    def observe(self) -> Tick:
        """Begin a tick, and an episode if none is in progress, and return the observation."""
        if not self.in_episode:
            self._begin_episode()
        self._tick = Tick(
            self.create_stamp(),
            self._episode_index,
            self.robot.observe(),
            self.robot.get_pixels(),
            self._cursor,
            self.robot.get_readings(),
            self.task,
        )
        if self._config.base_policy and self.spec.unobserved_parts:
            self._tick = self._tick._replace(all_values=self.robot.observe_all_parts())
        self._sensor_ages = self.robot.get_sensor_ages()
        return self._tick

    def create_query(self) -> Tick:
        """Return the expert's input for this tick: the observation or the privileged state."""
        if self.is_expert_privileged:
            state = self.robot.get_privileged_state()
            return Tick(self._tick.stamp, self._episode_index, state, task=self.task)
        if self.spec.unobserved_parts:
            return self._tick._replace(vector=self.robot.observe_all_parts())
        return self._tick

    def choose_driver(self, *, has_model: bool = True) -> Tick | None:
        """Choose the driver, and return the expert's query, or None if the tick is unlabelled."""
        self._choice = self.label_sampler.choose_driver(
            episode_step_index=self.robot.episode_step_count
        )
        if not has_model and self.label_sampler.repeated_label is None:
            self._choice = DriverChoice("expert", asked=True, chance=1.0)
        return self.create_query() if self._choice.asked else None

    def act(self, proposal: Proposal | None, label: Vector | None) -> Step:
        """End the tick with the action of the driver that `choose_driver` chose."""
        policy_action = _get_executable_action(proposal)
        expert_action = label if self._choice.asked else self.label_sampler.repeated_label
        action = expert_action if self._choice.driver == "expert" else policy_action
        return self._execute_action(action, proposal, label)

    def act_shared(
        self, proposal: Proposal | None, operator_input: OperatorInput, *, has_model: bool
    ) -> Step:
        """End the tick with the operator's action if they are engaged, or else the policy's."""
        self._is_engaged = operator_input.engaged
        action = _get_executable_action(proposal)
        if operator_input.engaged:
            is_demonstration = not has_model or self._config.beta == "always"
            action, stick = self._convert_input(operator_input, is_demonstration=is_demonstration)
            operator_input = operator_input._replace(stick=stick)
        elif self._clutch:
            self._clutch.release()
        self._choice = self.shared_control.choose_driver(
            proposal, operator_input, has_model=has_model
        )
        if action is None or not operator_input.engaged:
            return self._execute_action(action, proposal, None)
        label = self.spec.action.clip(action) if self._choice.asked else None
        return self._execute_action(action, proposal, label, operator_input.stick)

    def hold(self, proposal: Proposal | None, label: Vector | None) -> Step:
        """End the tick with a hold command. `proposal` and `label` are only recorded."""
        self._choice = self._choice._replace(driver="hold")
        return self._execute_action(None, proposal, label)

    def jog(self, operator_input: OperatorInput) -> None:
        """Apply the operator's input between episodes. Nothing is recorded."""
        self.move_between_episodes(*self._convert_input(operator_input, is_demonstration=True))

    def move_between_episodes(self, action: Vector, stick: Vector | None = None) -> None:
        """Execute an action through the command filter. Nothing is recorded."""
        self.robot.apply(self._filter_action("expert", action, stick))

    def hold_between_ticks(self) -> None:
        """Stop the robot without recording a step, and invalidate the policy's pending chunks."""
        self._cursor += MAX_CHUNK
        self._is_engaged = False
        if self._clutch:
            self._clutch.release()
        self.robot.hold()

    def _convert_input(
        self, operator_input: OperatorInput, *, is_demonstration: bool
    ) -> tuple[Vector, Vector]:
        """Return an engaged operator's action and deflections."""
        if self._clutch and operator_input.positions is not None:
            return self._clutch.convert_input(operator_input, is_demonstration=is_demonstration)
        return self._filter.convert_stick(operator_input.stick), operator_input.stick

    def _begin_episode(self) -> None:
        self.prepare_episode()
        self._prepared_task = None
        self._episode_index += 1
        self.task = self.robot.get_task()
        self.shared_control.begin_episode()
        # An annotation made between episodes refers to the previous episode. It is recorded in an
        # episode of one hold step.
        self._is_annotation_episode = bool(self.annotations.pending)
        if not self._is_annotation_episode:
            self.annotations.begin_episode(self._episode_index, self.step_index)
        self.in_episode = True

    def _filter_action(
        self, driver: Driver, action: Vector | None, stick: Vector | None
    ) -> Command:
        """Return the command for an action, or a hold if a fault arose since the tick began."""
        return self._filter.apply("hold" if self.robot.get_fault() else driver, action, stick)

    def _execute_action(
        self,
        action: Vector | None,
        proposal: Proposal | None,
        label: Vector | None,
        stick: Vector | None = None,
    ) -> Step:
        effect = self.annotations.pop_effect(self.step_index)
        if self._is_annotation_episode:
            effect = effect._replace(ends_episode=True)
        if self.noise and label is not None:
            policy_action = self.spec.action.clip(proposal.action) if proposal else None
            noisy_label = self.noise.perturb_label(label, policy_action)
            # Noise must not move the robot while the operator's stick is centred.
            if self._choice.driver == "expert" and (stick is None or stick.any()):
                action = noisy_label
        requested_driver = "hold" if effect.ends_episode else self._choice.driver
        command = self._filter_action(requested_driver, action, stick)
        result = self.robot.apply(command)
        step = Step(
            index=self.step_index,
            stamp=self._tick.stamp,
            round=self._round_tracker.index,
            episode=self._episode_index,
            ages=self._sensor_ages,
            model=None if proposal is None else proposal.model,
            policy_action=None if proposal is None else proposal.action.tolist(),
            uncertainty=None if proposal is None else proposal.uncertainty,
            asking=self.shared_control.is_requesting_help,
            asked=self._choice.asked,
            chance=self._choice.chance,
            label=None if label is None else label.tolist(),
            labels=self.label_count + self._choice.asked,
            driver=command.driver,
            action=command.action.tolist(),
            reward=result.reward,
            success=result.success if effect.success is None else effect.success,
            ending=result.ending,
            hides=effect.hides,
            lost=self.lost_count,
            ends_round=False,
            robot=self.robot_name,
            task=self.task,
            engaged=self._is_engaged and not effect.ends_episode,
        )
        if proposal and proposal.base_action is not None:
            step.base_action = proposal.base_action.tolist()
        # A hold that only waits for a chunk keeps the cursor at the start of that chunk.
        if command.driver == "policy":
            self._cursor += 1
        elif command.driver == "expert" or self.shared_control.is_requesting_help:
            self._cursor += MAX_CHUNK
        self._finish_step(step, effect)
        return step

    def _finish_step(self, step: Step, effect: AnnotationEffect) -> None:
        """Set the step's `ending` and `ends_round`, and update the counters."""
        config = self._config
        if effect.ends_episode:
            step.ending = "cut" if effect.success is None else "terminated"
        elif config.labelling == "discounted" and self.robot.episode_step_count >= config.horizon:
            step.ending = step.ending or "cut"
        self._choice = _HOLD
        is_stored = self.is_recording or bool(effect.hides)  # A discard or undo is never dropped.
        if is_stored:
            self.step_index = step.index + 1
            self.label_count = step.labels
            if self._owns_rounds:
                self._round_tracker.close_round_if_due(step, config, cuts_episode=True)
        else:
            self.lost_count += 1
        if self.is_budget_spent:
            step.ending = step.ending or "cut"
        self.annotations.record_step(step, effect, is_stored=is_stored)
        self.label_sampler.record_step(step)
        if step.ends_round:
            self.label_sampler = self._create_label_sampler()
        self.in_episode = step.ending is None
        if step.ending:
            self.hold_between_ticks()

    def _create_label_sampler(self) -> LabelSampler:
        start_label_count = self._round_tracker.start_label_count
        return LabelSampler(
            self._config,
            self.spec.action,
            round_index=self.round_index,
            step_index=self.step_index,
            max_stride=get_max_stride(self._config, self.spec, start_label_count),
        )
