"""The aggregator node: the only writer of the dataset."""

import uuid
from collections.abc import Callable, Mapping
from functools import partial

from std_msgs.msg import String, UInt8MultiArray

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.core.status import Announcement, TrainerStatus
from dagger_ros.core.step import AggregatorStatus, Progress, Row
from dagger_ros.data import spool_format
from dagger_ros.data.run import Run, open_dataset_writer
from dagger_ros.data.spool_format import Origin, SpooledStep
from dagger_ros.data.step_receiver import StepReceiver
from dagger_ros.nodes.base import GraphNode
from dagger_ros.nodes.entry_point import run_node
from dagger_ros.ros import codecs, topics


class AggregatorNode(GraphNode):
    """Connects a `StepReceiver` to the topics."""

    role = "aggregator"
    _receiver: StepReceiver | None = None

    def setup(self) -> None:
        """Create the status publisher. The run is opened when the spec arrives."""
        if self.config.rate:
            self.lower_priority(10)
        self._run_directory = self.run_directory
        self._status_publisher = self.advertise(topics.AGGREGATOR_STATUS)
        self._subscribed_robots: set[str] = set()
        self._writer_id = uuid.uuid4().hex

    def on_spec(self, spec: Spec) -> None:
        """Create or resume the run."""
        dataset = self.resources.enter_context(
            open_dataset_writer(self._run_directory, self.config, spec, self._publish_status)
        )
        self._run = Run(self._run_directory)
        self._receiver = StepReceiver(self.config, spec, self._run, dataset)
        if not self.config.fleet:
            self._subscribe_to_robot("")
        self._publish_status(dataset.synced_progress)

    def on_robot_joined(self, robot: str) -> None:
        """Subscribe to the robot's announcement, which is checked before its steps are stored."""

        def decode(message: String) -> Announcement:
            try:
                return codecs.decode_announcement(message, sender=f"{robot}/robot")
            except DaggerError as error:  # Its heartbeat is refused too, and that is logged.
                raise ValueError(str(error)) from error

        self.subscribe(topics.SPEC.for_robot(robot), decode, partial(self._admit_robot, robot))

    def on_trainer_status(self, status: TrainerStatus) -> None:
        """Have a fleet's round closed early if the newest model is outdated."""
        super().on_trainer_status(status)
        if self._receiver:
            self._receiver.update_trainer_status(status)

    def poll(self) -> None:
        """Raise if writing the dataset has failed."""
        if self._receiver:
            self._receiver.dataset.raise_if_failed()

    def get_diagnostics(self) -> Mapping[str, object]:
        """Report the totals of stored and dropped steps."""
        if not self._receiver:
            return {}
        stored = self._receiver.dataset.synced_progress
        return {
            **stored.model_dump(exclude={"robots"}),
            "lost": stored.lost,
            **self._receiver.counts,
        }

    def can_exit(self) -> bool:
        """In a fleet, also wait for the robots: they may send steps after the last round."""
        return not self.active_robots if self.config.fleet else super().can_exit()

    def _admit_robot(self, robot: str, announcement: Announcement) -> None:
        """Accept a compatible robot. The first robot's spec is published as the fleet's."""
        try:
            announcement.require_same_settings(self.config)
            announcement.spec.require_compatible(
                self.spec or announcement.spec, source_name="the fleet"
            )
        except DaggerError as error:
            self.get_logger().error(f"refused the robot {robot}: {error}")
            return
        if self.spec is None:
            self.on_announcement(announcement)
            self.advertise(topics.SPEC).publish(codecs.encode_announcement(announcement))
        self._subscribe_to_robot(robot)

    def _subscribe_to_robot(self, robot: str) -> None:
        if self._receiver is None or robot in self._subscribed_robots:
            return
        self._subscribed_robots.add(robot)
        receiver = self._receiver
        add_row: Callable[[Row], None] = partial(receiver.add_row, robot)
        add_row = self.subscribe_images(add_row, robot)
        receipt_publisher = self.advertise(topics.SPOOL_RECEIPT.for_robot(robot))

        def on_batch(batch: tuple[list[Row], str]) -> None:
            rows, writer_id = batch
            if writer_id == self._writer_id:
                for row in rows:
                    add_row(row)

        def on_chunk(chunk: tuple[Origin, list[SpooledStep]]) -> None:
            receipt_publisher.publish(codecs.encode_record(receiver.add_spooled(robot, *chunk)))

        self.subscribe(topics.BATCH.for_robot(robot), codecs.decode_batch, on_batch)
        self.subscribe(topics.SPOOL_CHUNK.for_robot(robot), _decode_chunk, on_chunk)

    def _publish_status(self, progress: Progress) -> None:
        status = AggregatorStatus(
            **dict(progress),
            run_id=self._run.run_id,
            run_directory=str(self._run_directory.absolute()),
            writer_id=self._writer_id,
        )
        self._status_publisher.publish(codecs.encode_record(status))


def _decode_chunk(message: UInt8MultiArray) -> tuple[Origin, list[SpooledStep]]:
    origin, steps, _ = spool_format.decode_record(bytes(message.data))
    return origin, steps


def main() -> None:
    """Run the node."""
    run_node(AggregatorNode)
