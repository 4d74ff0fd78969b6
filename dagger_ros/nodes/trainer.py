"""The trainer node: retrains after each round, evaluates the model, and publishes it."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from queue import SimpleQueue

from dagger_ros.core.commands import CommandRequest
from dagger_ros.core.comparison import ComparisonRequest
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.status import PolicyStatus, TrainerStatus
from dagger_ros.core.step import Progress
from dagger_ros.data.comparisons import candidates
from dagger_ros.data.run import Run
from dagger_ros.learning.progress import TrainingProgress
from dagger_ros.learning.trainer import Trainer
from dagger_ros.nodes.base import GraphNode
from dagger_ros.nodes.comparison_host import ComparisonHost
from dagger_ros.nodes.entry_point import run_node
from dagger_ros.nodes.model_publisher import ModelPublisher
from dagger_ros.nodes.trainer_commands import (
    START_COMPARISON,
    STOP_COMPARISON,
    serve_trainer_commands,
)
from dagger_ros.policies.threads import use_single_thread
from dagger_ros.report.terminal import RoundPrinter
from dagger_ros.report.training_progress import ProgressPrinter
from dagger_ros.rollout import LocalRunner, UserCode
from dagger_ros.ros import codecs, topics
from dagger_ros.ros.service_names import ROLLBACK


class TrainerNode(GraphNode):
    """Connects a `Trainer` to the topics.

    Training runs on the main thread, where a signal interrupts it. Callbacks and all publishing
    run on a second thread, so a rollback or a discard never waits for a round.
    """

    role = "trainer"
    _trainer: Trainer | None = None
    _comparison_host: ComparisonHost | None = None
    _round_progress: float | None = None
    _published_status: TrainerStatus | None = None
    _policy_status = PolicyStatus()
    _requested_round_count = 0
    _is_training = False

    def setup(self) -> None:
        """Subscribe to the aggregator's status, which arrives once the run is open."""
        if self.config.rate:
            self.lower_priority(15)
        self.resources.enter_context(use_single_thread())
        self._run_directory = self.run_directory
        self._print_round = RoundPrinter(self.config.labels, sys.stdout)
        # True asks the main thread to train the stored rounds, and False to return.
        self._training_requests: SimpleQueue[bool] = SimpleQueue()
        self._print_progress = ProgressPrinter(sys.stdout)
        self._model_publisher = ModelPublisher(self, topics.MODEL)
        self._status_publisher = self.advertise(topics.TRAINER_STATUS)
        self.subscribe_status(topics.AGGREGATOR_STATUS, Progress, self._on_progress)
        if self.config.rate:
            self.subscribe_status(topics.POLICY_STATUS, PolicyStatus, self._on_policy_status)
            self.create_trigger_service(ROLLBACK, self._roll_back)
            host = ComparisonHost(self, self._run_directory)
            self._comparison_host = self.resources.enter_context(closing(host))
            serve_trainer_commands(self, self._execute_command)

    def spin_until_done(self) -> None:
        """Run the callbacks on a second thread, and train on this one."""
        with ThreadPoolExecutor(1) as thread:
            spin_future = thread.submit(super().spin_until_done)
            spin_future.add_done_callback(lambda _: self._training_requests.put(False))
            while self._training_requests.get():
                self.guard_callback(self._train_stored_rounds)()
            spin_future.result()

    def poll(self) -> None:
        """Follow the episode edits, pins and rollbacks of other processes."""
        if self._trainer:
            self._trainer.history.check_edits()
            self._publish_status()

    def on_robot_joined(self, robot: str) -> None:
        """Subscribe to the policy status of a fleet's robot."""
        self.subscribe_status(
            topics.POLICY_STATUS.for_robot(robot), PolicyStatus, self._on_policy_status
        )

    def request_stop(self) -> None:
        """Abort the round in training. It is trained again when the run resumes."""
        super().request_stop()
        if self._is_training:
            self._is_training = False
            raise KeyboardInterrupt

    def can_exit(self) -> bool:
        """When the run is finished, stay until every other node has received that status."""
        if self.stop_requested_at:
            return True
        return not (self.heartbeat_monitor.active_peers or self.heartbeat_monitor.pending_peers)

    def _on_progress(self, progress: Progress) -> None:
        if self._trainer is None:
            self._run = self.resources.enter_context(Run(self._run_directory).lock_for_training())
            runner = self.resources.enter_context(closing(LocalRunner(self.config, UserCode())))
            self._trainer = Trainer(
                self._run,
                self.config,
                runner.run_trials,
                runner.runtime,
                on_progress=self._on_training_progress,
            )
        if self.config.rate:
            self._trainer.history.check_stored_steps()
        self._publish_status()
        if progress.rounds > self._requested_round_count:
            self._requested_round_count = progress.rounds
            self._training_requests.put(True)

    def _on_policy_status(self, status: PolicyStatus) -> None:
        self._policy_status = status

    def _on_training_progress(self, progress: TrainingProgress) -> None:
        self._round_progress = progress.update / progress.update_count
        self._print_progress(progress)

    def _train_stored_rounds(self) -> None:
        assert self._trainer
        self._is_training = True
        try:
            if self.stop_requested_at:
                return
            for row in self._trainer.train_pending_rounds():
                self._round_progress = None
                self.schedule_callback(self._publish_status)
                self._print_round(row)
                if self.outcome.done():
                    return
        finally:
            self._is_training = False

    def _roll_back(self) -> str:
        """Roll back from the model that drove last, not from one trained since."""
        if self._trainer is None:
            raise DaggerError("the run has not started")
        if self._comparison_host and self._comparison_host.status.is_running:
            raise DaggerError("a blind comparison is running, so the driving model has no name")
        model = self._policy_status.driving or self._trainer.history.active_version
        return self._execute_model_command("rollback", model)

    def _execute_command(self, request: CommandRequest, comparison: ComparisonRequest) -> str:
        if self._trainer is None or self._comparison_host is None:
            raise DaggerError("the run has not started")
        if request.name == STOP_COMPARISON:
            return self._comparison_host.stop()
        if request.name != START_COMPARISON:
            return self._execute_model_command(request.name, request.target)
        models = candidates.create_live_candidates(self._run, comparison, self.config)
        return self._comparison_host.start(models, comparison.episodes, is_new=comparison.new)

    def _execute_model_command(self, name: str, model: int | None) -> str:
        assert self._trainer
        try:
            acknowledgement = self._trainer.history.execute_command(name, model)
        finally:
            self._publish_status()
        self.get_logger().info(acknowledgement)
        return acknowledgement

    def _publish_status(self) -> None:
        """Publish the status if it has changed, and then the driving model if that has."""
        assert self._trainer
        previous = self._published_status
        status = self._trainer.history.get_status()
        status = status.model_copy(update={"progress": self._round_progress})
        if status == previous:
            return
        self._published_status = status
        self._status_publisher.publish(codecs.encode_record(status))
        if status.published != (previous.published if previous else 0):
            path = self._run.get_model_path(status.driving)
            data = path.read_bytes() if status.driving else b""
            self._model_publisher.publish_model(data, status.published)


def main() -> None:
    """Run the node."""
    run_node(TrainerNode)
