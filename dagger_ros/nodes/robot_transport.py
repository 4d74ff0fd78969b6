"""The robot node's outgoing messages."""

from collections.abc import Callable, Sequence

from dagger_ros.core.camera import Pixels
from dagger_ros.core.readings import Scan
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import Row, Step, Tick
from dagger_ros.nodes.base import GraphNode
from dagger_ros.ros import codecs, topics


class RobotTransport:
    """Implements the scheduler's `Transport` with ROS publishers.

    Args:
        on_step: Called with each step, after it has been published.
        get_writer_id: Returns the ID of the aggregator process that batches are meant for.
    """

    def __init__(
        self,
        node: GraphNode,
        spec: Spec,
        on_step: Callable[[Step], None],
        get_writer_id: Callable[[], str],
    ) -> None:
        self._peers = node.peers
        self._spec = spec
        self._on_step = on_step
        self._get_writer_id = get_writer_id
        self._encode_observation = codecs.VectorEncoder(spec.names)
        self._encode_query = codecs.VectorEncoder()
        self._observation_publisher = node.advertise(topics.OBSERVATION)
        self._cameras = [
            (node.advertise(topics.get_camera_topic(index)), codecs.ImageEncoder(camera))
            for index, camera in enumerate(spec.cameras)
        ]
        self._full_size_publishers = [
            (node.advertise(topics.get_full_size_topic(index)), camera)
            for index, camera in enumerate(spec.all_cameras)
        ]
        self._query_publisher = node.advertise(topics.EXPERT_QUERY)
        self._step_publisher = node.advertise(topics.STEP)
        self._batch_publisher = node.advertise(topics.BATCH)

    def are_peers_subscribed(self) -> bool:
        """Return whether every peer would receive a first tick.

        DDS may match a topic seconds after the peer's status has arrived.
        """
        peer_publishers = {
            "policy": self._observation_publisher,
            "aggregator": self._batch_publisher,
            "expert": self._query_publisher,
        }
        for peer, publisher in peer_publishers.items():
            if peer in self._peers and not publisher.get_subscription_count():
                return False
        expected_count = len(self._peers & {"policy", "aggregator"})
        return all(
            publisher.get_subscription_count() >= expected_count for publisher, _ in self._cameras
        )

    def send_observation(self, tick: Tick) -> None:
        """Publish a tick's images, its vector, and the full-size images that have a subscriber."""
        self._publish_images(tick.stamp, tick.pixels)
        self._observation_publisher.publish(self._encode_observation(tick))
        for publisher, camera in self._full_size_publishers:
            image = tick.readings.get(camera.name)
            if image is not None and publisher.get_subscription_count():
                assert not isinstance(image, Scan)
                publisher.publish(codecs.encode_full_size_image(camera, tick.stamp, image))

    def send_query(self, tick: Tick) -> None:
        """Publish the state that the expert is to label."""
        self._query_publisher.publish(self._encode_query(tick))

    def send_step(self, step: Step) -> None:
        """Publish a step, if the topic has a subscriber."""
        if self._step_publisher.get_subscription_count():
            self._step_publisher.publish(codecs.encode_step(step))
        self._on_step(step)

    def send_batch(self, rows: Sequence[Row], is_resend: bool) -> None:
        """Publish steps with their vectors and originals, and their `pixels` if `is_resend`."""
        if is_resend:
            for row in rows:
                self._publish_images(row.step.stamp, row.pixels)
        self._batch_publisher.publish(codecs.encode_batch(rows, self._get_writer_id()))

    def _publish_images(self, stamp: int, pixels: Pixels) -> None:
        if self._cameras:
            images = self._spec.split_images(pixels)
            for (publisher, encode), image in zip(self._cameras, images, strict=True):
                publisher.publish(encode(stamp, image))
