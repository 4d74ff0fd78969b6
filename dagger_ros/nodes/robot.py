"""The robot node: schedules the ticks, and is the only node that moves the robot."""

import math
import sys
from collections.abc import Mapping
from contextlib import closing
from functools import partial

from sensor_msgs.msg import JointState

from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.control.collector import Collector
from dagger_ros.control.real_time_scheduler import RealTimeScheduler
from dagger_ros.control.robot import Robot
from dagger_ros.control.scheduler_switch import SchedulerSwitch
from dagger_ros.control.tick_scheduler import LockstepScheduler, TickScheduler
from dagger_ros.core.commands import CommandRequest, HiddenSteps
from dagger_ros.core.comparison import ComparisonStatus, TrialReport
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.status import (
    Announcement,
    ExpertStatus,
    PolicyStatus,
    RobotStatus,
    TrainerStatus,
)
from dagger_ros.core.step import AggregatorStatus, Proposal, Step, Tick
from dagger_ros.data.delivery import StepDelivery
from dagger_ros.data.spool_upload import SpoolReceipt
from dagger_ros.nodes.base import POLL_SECONDS, GraphNode
from dagger_ros.nodes.entry_point import run_node
from dagger_ros.nodes.robot_commands import RobotCommands
from dagger_ros.nodes.robot_display import RobotDisplay
from dagger_ros.nodes.robot_transport import RobotTransport
from dagger_ros.report.episode_log import EpisodeLog
from dagger_ros.ros import codecs, topics
from dagger_ros.ros.robot import RosRobot
from dagger_ros.ros.task_parameter import accept_task_changes

# In real time a backlog is resent a few steps at a time, so that no tick waits for it.
_MIN_RESEND_STEPS = 40
_SLOW_ENCODER = "the CPU is too slow to encode every image at this resolution and rate"


class RobotNode(GraphNode):
    """Connects a `TickScheduler` to the topics, once every peer has published its status."""

    role = "robot"
    _scheduler: TickScheduler | None = None
    _real_time_scheduler: RealTimeScheduler | None = None
    _switch: SchedulerSwitch | None = None
    _comparison_status = ComparisonStatus()
    _published_status: RobotStatus | None = None
    _delivery: StepDelivery | None = None
    _display: RobotDisplay | None = None
    _episode_log: EpisodeLog | None = None
    _encoder_warning = ""

    def setup(self) -> None:
        """Create the robot, and announce its spec."""
        # Resources close in reverse order, so the robot holds before anything waits for the disk.
        self.resources.callback(self._close_delivery)
        self._robot = self._create_robot()
        spec = self._robot.spec
        self._transport = RobotTransport(self, spec, self._on_step, self._get_writer_id)
        self.subscribe(topics.POLICY_ACTION, self._decode_proposal, self._on_proposal)
        self.subscribe(topics.EXPERT_ACTION, codecs.decode_vector, self._on_label)
        # None until the peer publishes. A deployment's absent nodes get default statuses.
        self._aggregator_status = None if "aggregator" in self.peers else AggregatorStatus()
        self._trainer_status = None if self.peers & {"trainer", "comparison"} else TrainerStatus()
        self._expert_status = None if "expert" in self.peers else ExpertStatus(privileged=False)
        self._policy_status: PolicyStatus | None = None
        if "aggregator" in self.peers:
            self._create_delivery()
        self.subscribe_status(topics.EXPERT_STATUS, ExpertStatus, self._on_expert_status)
        self.subscribe_status(topics.POLICY_STATUS, PolicyStatus, self._on_policy_status)
        if self.config.rate:
            self._status_publisher = self.advertise(topics.ROBOT_STATUS)
            self._episode_log = EpisodeLog(self.config, self.robot_name, _write_line)
            self._report_publisher = self.advertise(topics.COMPARISON_REPORT)
            self.subscribe_status(topics.COMPARISON_STATUS, ComparisonStatus, self._on_comparison)
            RobotCommands(self, self)
            if self.config.mode.has_operator:
                display = RobotDisplay(self, self._robot)
                self._display = self.resources.enter_context(closing(display))
        accept_task_changes(self, self._set_task)
        announcement = Announcement.from_config(spec, self.config)
        self._is_admitted = not self.robot_name
        if self.robot_name:
            decode = partial(codecs.decode_announcement, sender="aggregator")
            self.subscribe(topics.SPEC._replace(shared=True), decode, self._on_fleet_announcement)
        self.advertise(topics.SPEC).publish(codecs.encode_announcement(announcement))

    def on_trainer_status(self, status: TrainerStatus) -> None:
        """Also pass the status to the scheduler."""
        super().on_trainer_status(status)
        self._trainer_status = status
        self._update_scheduler()

    def poll(self) -> None:
        """Resend unanswered messages, and poll the spool, the display and the hardware."""
        if self._scheduler:
            self._collect_encoded_steps(self._scheduler)
        is_switching = self._switch and self._switch.is_pending(self._comparison_status)
        if self._scheduler is None or is_switching:
            self._update_scheduler()
        if self._scheduler and self.heartbeat_monitor.is_reachable("aggregator"):
            # Twice the rate of new steps, so that the backlog shrinks at any rate.
            max_steps = max(_MIN_RESEND_STEPS, math.ceil(2 * self.config.rate * POLL_SECONDS))
            self._scheduler.resend_unanswered(max_steps if self._real_time_scheduler else None)
        if self._delivery:
            self._delivery.poll()
        if self._display and self._scheduler:
            self._display.poll(self._collector)
        if isinstance(self._robot, RosRobot):
            self._robot.poll()
            self._check_faults()
        self._publish_status()

    def get_diagnostics(self) -> Mapping[str, object]:
        """Report late and missing replies, and lost steps."""
        return self._scheduler.get_diagnostics() if self._scheduler else {}

    def get_warning(self) -> str:
        """Report why the robot holds, a slow encoder, and a spool that cannot be written."""
        warnings = []
        if status := self._published_status:
            warnings.append(status.reason or self._robot.get_warning())
        if self._delivery:
            warnings.append(self._delivery.warning)
        warnings.append(self._encoder_warning)
        return "; ".join(filter(None, warnings))

    def request_stop(self) -> None:
        """Also begin no more ticks."""
        super().request_stop()
        if self._scheduler:
            self._scheduler.is_stopping = True

    def can_exit(self) -> bool:
        """Return whether all steps are stored."""
        if self._scheduler:
            return self._scheduler.is_drained
        return bool(self.stop_requested_at) or not self._is_uploading()

    def execute_command(self, request: CommandRequest, *, is_from_button: bool) -> str:
        """Execute a command, and return its acknowledgement."""
        if self._is_uploading():
            raise DaggerError("the spooled steps of an earlier session are still being delivered")
        if self._real_time_scheduler is None:
            raise DaggerError("the other nodes have not all started")
        acknowledgement = self._real_time_scheduler.execute_command(
            request.name, request.target, is_from_button=is_from_button
        )
        self._publish_status()
        return acknowledgement

    def get_last_hidden_steps(self) -> HiddenSteps | None:
        """Return the target of the latest discard or undo."""
        return self._collector.annotations.last_hidden

    def _create_robot(self) -> Robot:
        config = self.config.bind_to_robot(self.robot_name)
        if config.robot:
            hardware = RosRobot(self, config, config.robot)
            hardware.spec = create_config_spec(self.config)  # The same for all robots of a fleet.
            hardware.on_fault = self.guard_callback(self._check_faults)
            return self.resources.enter_context(closing(hardware))
        from dagger_ros.nodes.robot_simulation import adopt_stored_encoding, create_simulation

        simulation = create_simulation(config, has_console="console" in self.peers)
        self.resources.enter_context(closing(simulation))
        adopt_stored_encoding(config, simulation, self.optional_run_directory)
        return simulation

    def _create_delivery(self) -> None:
        chunk_publisher = self.advertise(topics.SPOOL_CHUNK)
        delivery = self._delivery = StepDelivery(
            self.config,
            self._robot.spec,
            self.robot_name,
            send_chunk=lambda chunk: chunk_publisher.publish(codecs.encode_bytes(chunk)),
            log=self._log_warning,
        )

        def on_status(status: AggregatorStatus) -> None:
            delivery.on_status(status)
            self._aggregator_status = status
            self._update_scheduler()

        self.subscribe_status(topics.AGGREGATOR_STATUS, AggregatorStatus, on_status)
        self.subscribe_status(topics.SPOOL_RECEIPT, SpoolReceipt, delivery.on_receipt)

    def _close_delivery(self) -> None:
        if self._delivery:
            with closing(self._delivery):
                if self._scheduler:
                    self._scheduler.buffer_encoded_steps(wait=True)

    def _collect_encoded_steps(self, scheduler: TickScheduler) -> None:
        scheduler.buffer_encoded_steps(wait=False)
        if skipped_count := scheduler.get_diagnostics()["without_originals"]:
            if not self._encoder_warning:
                self._log_warning(f"{_SLOW_ENCODER}: some steps keep only their downscaled images")
            self._encoder_warning = f"{_SLOW_ENCODER}: {skipped_count} steps lack full-size images"

    def _get_writer_id(self) -> str:
        assert self._delivery
        return self._delivery.writer_id

    def _is_uploading(self) -> bool:
        return self._delivery is not None and self._delivery.is_uploading

    def _log_warning(self, message: str) -> None:
        self.get_logger().warning(message)

    def _on_fleet_announcement(self, announcement: Announcement) -> None:
        announcement.require_same_settings(self.config)
        self._robot.spec.require_compatible(announcement.spec, source_name="the fleet")
        self._is_admitted = True
        self._update_scheduler()

    def _on_expert_status(self, status: ExpertStatus) -> None:
        self._expert_status = status
        self._update_scheduler()

    def _on_policy_status(self, status: PolicyStatus) -> None:
        self._policy_status = status
        self._update_scheduler()

    def _on_comparison(self, status: ComparisonStatus) -> None:
        self._comparison_status = status
        self._update_scheduler()

    def _send_trial_report(self, report: TrialReport) -> None:
        self._report_publisher.publish(codecs.encode_record(report))

    def _update_scheduler(self) -> None:
        """Pass the peers' statuses to the scheduler, which is created once all have arrived."""
        progress = self._aggregator_status
        expert = self._expert_status
        trainer = self._trainer_status
        policy = self._policy_status
        if not (self._is_admitted and progress and expert and trainer and policy):
            return
        # A resumed run or a deployed model decides how sensor data becomes observations.
        encoding = trainer.encoding or policy.encoding
        if encoding and isinstance(self._robot, RosRobot):
            self._robot.set_encoding(encoding)
        is_blocked = self.stop_requested_at or self._is_uploading()
        if self._scheduler is None and not is_blocked and self._transport.are_peers_subscribed():
            self._scheduler = self._create_scheduler(progress, expert)
            if self._delivery:
                self._scheduler.set_queue(self._delivery.open_queue())
        if self._switch:
            self._switch.update(self._comparison_status)
            self._collector = self._switch.collector
            self._scheduler = self._real_time_scheduler = self._switch.scheduler
            self._real_time_scheduler.faults.teleop_fault = expert.fault
        if self._scheduler:
            self._scheduler.on_status(progress, trainer, policy)

    def _create_scheduler(self, progress: AggregatorStatus, expert: ExpertStatus) -> TickScheduler:
        config = self.config
        collector = self._collector = Collector(
            config,
            self._robot,
            progress,
            privileged=expert.privileged,
            robot_name=self.robot_name,
            owns_rounds=not self.robot_name,
        )
        if not config.rate:
            return LockstepScheduler(collector, self._transport)
        switch = SchedulerSwitch(config, collector, self._transport, self._send_trial_report)
        self._switch = switch
        switch.scheduler.faults.uses_sim_time = self.uses_sim_time
        self.start_timer(1 / config.rate, lambda: switch.scheduler.on_deadline(), steady=False)
        if self.uses_sim_time:
            self.start_timer(1 / config.rate, self._check_faults)
        return switch.scheduler

    def _check_faults(self) -> None:
        if self._real_time_scheduler:
            self._real_time_scheduler.check_faults()

    def _set_task(self, task: str) -> None:
        if self._real_time_scheduler is None:
            raise DaggerError("the other nodes have not all started, or the graph has rate=0")
        self._real_time_scheduler.set_task(task)
        self._publish_status()

    def _decode_proposal(self, message: JointState) -> tuple[int, Proposal | None]:
        reply = codecs.decode_vector(message)
        return reply.stamp, codecs.decode_proposal(reply.vector, self._robot.spec.action.size)

    def _on_proposal(self, reply: tuple[int, Proposal | None]) -> None:
        if self._scheduler:
            self._scheduler.on_proposal(*reply)

    def _on_label(self, reply: Tick) -> None:
        if self._real_time_scheduler and self.config.mode.has_operator:
            action_size = self._robot.spec.action.size
            operator_input = codecs.decode_operator_input(reply.vector, action_size)
            self._real_time_scheduler.on_operator_input(reply.stamp, operator_input)
        elif self._scheduler:
            self._scheduler.on_label(reply.stamp, reply.vector)

    def _on_step(self, step: Step) -> None:
        if self.config.mode.has_operator:
            self._publish_status()
        if self._display:
            self._display.on_step(self._collector)
        if self._episode_log and self._trainer_status:
            self._episode_log.record_step(step, self._trainer_status.rounds)

    def _publish_status(self) -> None:
        """Publish the status if it has changed, and log a new state or reason."""
        if self._real_time_scheduler is None:
            return
        previous = self._published_status
        status = self._real_time_scheduler.get_status()
        if status == previous:
            return
        self._published_status = status
        self._status_publisher.publish(codecs.encode_record(status))
        if previous is None or (status.state, status.reason) != (previous.state, previous.reason):
            self.publish_diagnostics()
            self.get_logger().info(": ".join(filter(None, (status.state, status.reason))))


def _write_line(line: str) -> None:
    # One write, so that another node's output cannot split the line.
    sys.stdout.write(f"{line}\n")
    sys.stdout.flush()


def main() -> None:
    """Run the node."""
    run_node(RobotNode)
