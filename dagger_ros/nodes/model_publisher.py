"""Publishes model files on a latched topic, one chunk at a time."""

import time
from collections import deque
from typing import Any

from std_msgs.msg import UInt8MultiArray

from dagger_ros.nodes.base import GraphNode
from dagger_ros.ros import model_transfer
from dagger_ros.ros.topics import Topic

# The interval between the chunks of a model, so that they overflow no socket buffer.
_CHUNK_INTERVAL_SECONDS = 0.002


class ModelPublisher:
    """The latch holds exactly one model, so that a late joiner gets no older one first."""

    def __init__(self, node: GraphNode, topic: Topic) -> None:
        self._node = node
        self._topic = topic
        self._publisher: Any = None
        self._unsent_chunks: deque[UInt8MultiArray] = deque()

    def publish_model(self, data: bytes, publication: int) -> None:
        """Replace the latched model, and any transfer in progress. Empty `data` withdraws it."""
        chunks = model_transfer.split_model(data, publication)
        if self._publisher and self._publisher.qos_profile.depth != len(chunks):
            self._node.destroy_publisher(self._publisher)
            self._publisher = None
        if chunks and self._publisher is None:
            self._publisher = self._node.advertise(self._topic._replace(depth=len(chunks)))
        was_sending = bool(self._unsent_chunks)
        self._unsent_chunks = deque(chunks)
        if not was_sending:
            self._send_next_chunk()

    def _send_next_chunk(self) -> None:
        """Send one chunk for each callback, so that a large model delays no other callback."""
        if self._unsent_chunks:
            self._publisher.publish(self._unsent_chunks.popleft())
        if self._unsent_chunks:
            time.sleep(_CHUNK_INTERVAL_SECONDS)
            self._node.schedule_callback(self._send_next_chunk)
