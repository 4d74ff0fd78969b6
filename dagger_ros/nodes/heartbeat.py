"""A node's heartbeat: its status on /diagnostics."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.duration import Duration
from rclpy.node import Node

from dagger_ros.ros import graph, protocol, topics

HEARTBEAT_SECONDS = 0.5
_ACK_TIMEOUT_SECONDS = 0.2
_HARDWARE_ID = "dagger_ros"


class HeartbeatPublisher:
    """Publishes from its own thread, so that a node with a busy callback does not time out.

    That thread also terminates the process if its launcher has died.
    """

    def __init__(
        self,
        node: Node,
        status_name: str,
        get_values: Callable[[], Mapping[str, object]],
        get_warning: Callable[[], str],
    ) -> None:
        self._clock = node.get_clock()
        self._status_name = status_name
        self._get_values = get_values
        self._get_warning = get_warning
        topic = topics.DIAGNOSTICS
        self._publisher = node.create_publisher(topic.type, topic.name, topic.qos)
        self._stop_event = threading.Event()

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        """Publish periodically during the block, and a final STALE status after it."""
        thread = threading.Thread(target=self._publish_until_stopped, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stop_event.set()
            thread.join()
            self._publisher.wait_for_all_acked(Duration(seconds=_ACK_TIMEOUT_SECONDS))

    def publish(self) -> None:
        """Publish one heartbeat now."""
        if warning := self._get_warning():
            self._publish_status(DiagnosticStatus.WARN, warning)
        else:
            self._publish_status(DiagnosticStatus.OK, "running")

    def _publish_until_stopped(self) -> None:
        launcher_pid = os.environ.get(graph.LAUNCHER_PID_VARIABLE)
        while True:
            self.publish()
            if launcher_pid and not Path("/proc", launcher_pid, "cwd").exists():
                launcher_pid = None
                os.kill(os.getpid(), signal.SIGTERM)
            if self._stop_event.wait(HEARTBEAT_SECONDS):
                self._publish_status(DiagnosticStatus.STALE, "stopped")
                return

    def _publish_status(self, level: bytes, text: str) -> None:
        values = {**self._get_values(), **protocol.get_version_fields()}
        status = DiagnosticStatus(
            level=level,
            name=self._status_name,
            message=text,
            hardware_id=_HARDWARE_ID,
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._clock.now().to_msg()
        self._publisher.publish(message)


def require_same_protocol(peer: str, heartbeat: DiagnosticStatus) -> None:
    """Raise if `heartbeat` comes from a node of this package with another protocol version."""
    if heartbeat.hardware_id == _HARDWARE_ID:
        protocol.require_same_protocol(peer, {pair.key: pair.value for pair in heartbeat.values})
