"""Connects a `ComparisonSession` to the topics, in the trainer node or the comparison node."""

from collections.abc import Sequence
from pathlib import Path

from dagger_ros.core.comparison import ComparisonStatus, TrialReport
from dagger_ros.core.errors import DaggerError
from dagger_ros.data import layout
from dagger_ros.data.comparisons import results
from dagger_ros.data.comparisons.session import ComparisonSession
from dagger_ros.data.comparisons.store import Candidate
from dagger_ros.nodes.base import GraphNode
from dagger_ros.nodes.model_publisher import ModelPublisher
from dagger_ros.ros import codecs, topics


class ComparisonHost:
    """Sends each trial's model to the policy, and stores the robot's reports.

    Attributes:
        status: The latest published status.
    """

    def __init__(self, node: GraphNode, directory: Path) -> None:
        self._task = node.config.task
        self._directory = directory
        self._session: ComparisonSession | None = None
        self._model_publisher = ModelPublisher(node, topics.COMPARISON_MODEL)
        self._status_publisher = node.advertise(topics.COMPARISON_STATUS)
        self.status = ComparisonStatus()
        self._status_publisher.publish(codecs.encode_record(self.status))
        node.subscribe_status(topics.COMPARISON_REPORT, TrialReport, self._on_report)

    def start(
        self, candidates: Sequence[Candidate], episode_count: int | None, *, is_new: bool
    ) -> str:
        """Start or continue a comparison, and return the acknowledgement."""
        if self.status.is_running:
            raise DaggerError("a comparison is already running; stop it first")
        self._session = ComparisonSession(
            self._directory, candidates, self._task, episode_count, is_new=is_new
        )
        self._publish_status()
        status = self.status
        if status.result and status.result.is_finished:
            raise DaggerError(results.format_finished_notice(status.result))
        return (
            f"comparing {', '.join(status.names)} in random order; {status.episodes} of at most "
            f"{status.planned_episodes} episodes are done"
        )

    def stop(self) -> str:
        """Stop the comparison, and reveal its result so far. It can be continued."""
        if not (self._session and self.status.is_running):
            raise DaggerError("no comparison is running")
        self._session.close()
        self._publish_status()
        assert self.status.result
        return self.status.result.verdict

    def close(self) -> None:
        """Stop any comparison."""
        if self.status.is_running:
            self.stop()

    def _on_report(self, report: TrialReport) -> None:
        if self._session:
            self._session.add_report(report)
            self._publish_status()

    def _publish_status(self) -> None:
        assert self._session
        previous, self.status = self.status, self._session.get_status()
        status = self.status
        if status == previous:
            return
        self._status_publisher.publish(codecs.encode_record(status))
        if status.is_blind and status.trial and status.trial != previous.trial:
            version = self._session.trial_candidate.model
            assert version is not None
            data = layout.get_model_path(self._directory, version).read_bytes()
            self._model_publisher.publish_model(data, status.trial.token)
        previous_scores = previous.result.scores if previous.result else None
        if status.result and status.result.scores != previous_scores:
            print(results.format_result(status.result), flush=True)
        elif previous.is_running and status.episodes != previous.episodes:
            print(
                f"comparison: {status.episodes} of {status.planned_episodes} episodes", flush=True
            )
