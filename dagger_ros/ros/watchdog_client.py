"""The robot node's end of the watchdog process."""

import json
import math
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rclpy.node import Node
from rclpy.serialization import serialize_message

from dagger_ros.core.errors import DaggerError
from dagger_ros.ros import watchdog

# Arming is refused for this long after a stall, so that a request queued during it is refused.
_STALL_FAULT_SECONDS = 0.5
_REPORT_TIMEOUT_SECONDS = 1.0
_EXIT_TIMEOUT_SECONDS = 1.0


class WatchdogClient:
    """Starts the watchdog in a session of its own, out of reach of the terminal's job control.

    Args:
        publishers: The robot node's publisher for each topic that takes a hold.
        type_names: Their message types, such as `geometry_msgs/msg/Twist`.
    """

    def __init__(self, node: Node, publishers: Sequence[Any], type_names: Sequence[str]) -> None:
        self._clock, self._publishers = node.get_clock(), publishers
        self._connection, other_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with other_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", watchdog.__name__],
                stdin=other_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._connection.setblocking(False)
        topic_names = [publisher.topic_name for publisher in publishers]
        topics = list(zip(topic_names, type_names, strict=True))
        self._send({"namespace": node.get_namespace(), "topics": topics})
        self._holds: list[str | None] = [None] * len(publishers)
        self._subscriber_counts: list[int] | None = None
        self._sent_at = time.monotonic()
        self._reported_at = self._stalled_at = -math.inf
        self._stall_seconds = 0.0

    def set_holds(self, messages: Sequence[Any]) -> None:
        """Send each topic's hold message, or None for one that is not being commanded."""
        self._holds = [
            None if message is None else serialize_message(message).hex() for message in messages
        ]
        self.send_heartbeat()

    def send_heartbeat(self) -> None:
        """Report to the watchdog that the control thread is running."""
        self._detect_stall()
        self._sent_at = time.monotonic()
        if self._subscriber_counts is not None:
            self._send({"time": self._clock.now().nanoseconds, "holds": self._holds})

    def is_stalled(self) -> bool:
        """Return whether the control thread recently paused long enough to trigger the watchdog."""
        self._detect_stall()
        return time.monotonic() - self._stalled_at < _STALL_FAULT_SECONDS

    def get_fault(self) -> str:
        """Return a recent stall or an unresponsive watchdog, or "" if there is neither."""
        if self.is_stalled():
            return f"the robot node stalled for {self._stall_seconds:.2f} s"
        if self._subscriber_counts is None:
            return "the watchdog has not started yet"
        if time.monotonic() - self._reported_at > _REPORT_TIMEOUT_SECONDS:
            return "the watchdog is not responding"
        return ""

    def require_connected(self) -> None:
        """Raise unless the watchdog reaches as many subscribers as the robot node does."""
        for publisher, count in zip(self._publishers, self._subscriber_counts or (), strict=False):
            if count < publisher.get_subscription_count():
                raise DaggerError(
                    f"not armed: the watchdog is still connecting to {publisher.topic_name}"
                )

    def poll(self) -> None:
        """Read the watchdog's reports, and raise if it has exited."""
        with suppress(BlockingIOError, ConnectionError):
            while packet := self._connection.recv(watchdog.MAX_PACKET_BYTES):
                self._subscriber_counts, self._reported_at = json.loads(packet), time.monotonic()
        if (status := self._process.poll()) is not None:
            raise DaggerError(f"the watchdog process exited with status {status}")

    def close(self) -> None:
        """End the watchdog. The caller has published the final hold itself."""
        self.set_holds([None] * len(self._publishers))
        self._connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_TIMEOUT_SECONDS)
        self._process.kill()
        self._process.wait()

    def _detect_stall(self) -> None:
        now = time.monotonic()
        # The watchdog measures from its own later receipt, so it never triggers undetected.
        if now - self._sent_at >= watchdog.STALL_SECONDS:
            self._stalled_at, self._stall_seconds = now, now - self._sent_at

    def _send(self, packet: dict[str, Any]) -> None:
        # A watchdog that does not read also stops reporting, which is a fault.
        with suppress(BlockingIOError, ConnectionError):
            self._connection.send(json.dumps(packet).encode())
