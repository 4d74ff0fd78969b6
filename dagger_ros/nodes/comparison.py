"""The comparison node: stores the outcomes of `dagger-ros compare`, or of a deployment's tally."""

from contextlib import closing
from pathlib import Path

from dagger_ros.core.commands import CommandRequest
from dagger_ros.core.comparison import ComparisonRequest
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.status import TrainerStatus
from dagger_ros.data.comparisons import candidates
from dagger_ros.nodes.base import GraphNode
from dagger_ros.nodes.comparison_host import ComparisonHost
from dagger_ros.nodes.entry_point import run_node
from dagger_ros.nodes.trainer_commands import STOP_COMPARISON, serve_trainer_commands
from dagger_ros.policies.model_encoding import read_model_encoding
from dagger_ros.ros import codecs, topics


class ComparisonNode(GraphNode):
    """Hosts one comparison. In place of the trainer, it ends the graph when that is over."""

    role = "comparison"
    _status: TrainerStatus | None = None

    def setup(self) -> None:
        """Create the publishers."""
        self._directory = Path(self.config.comparison.directory).expanduser()
        self._host = self.resources.enter_context(closing(ComparisonHost(self, self._directory)))
        self._status_publisher = self.advertise(topics.TRAINER_STATUS)
        serve_trainer_commands(self, self._execute_command)

    def poll(self) -> None:
        """Start the comparison, whose model transfers need the executor, and announce its end."""
        status = self._status
        if status is None:
            self._start_comparison()
            encoding = read_model_encoding(Path(self.config.model).expanduser())
            status = TrainerStatus(encoding=encoding)
        status = status.model_copy(update={"finished": not self._host.status.is_running})
        if status != self._status:
            self._status = status
            self._status_publisher.publish(codecs.encode_record(status))

    def can_exit(self) -> bool:
        """Stay for the robot's last report, or until every node has received the final status."""
        monitor = self.heartbeat_monitor
        if self.stop_requested_at:
            return "robot" not in monitor.active_peers
        return not (monitor.active_peers or monitor.pending_peers)

    def _start_comparison(self) -> None:
        settings = self.config.comparison
        if not self.config.mode.is_comparison:
            model = candidates.create_deployed_candidate(self._directory, self.config.model)
            self._host.start([model], None, is_new=settings.new)
            return
        from dagger_ros.data.run import Run  # Imports PyArrow, which a tally does not need.

        request = ComparisonRequest(models=tuple(settings.models), episodes=settings.episodes)
        models = candidates.create_candidates(Run(self._directory), request, self.config.task)
        print(self._host.start(models, settings.episodes, is_new=settings.new), flush=True)

    def _execute_command(self, request: CommandRequest, _: ComparisonRequest) -> str:
        if request.name != STOP_COMPARISON:
            raise DaggerError(f"this graph has no trainer, so it has no command {request.name!r}")
        return self._host.stop()


def main() -> None:
    """Run the node."""
    run_node(ComparisonNode)
