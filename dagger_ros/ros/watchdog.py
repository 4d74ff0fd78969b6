"""The watchdog process: publishes the hold when the robot node is killed, stopped or stalled.

The robot node starts it, with a packet socket as its standard input. Each packet is JSON:

- To the watchdog, first the settings, and then a heartbeat with the robot node's ROS time and each
  topic's serialised hold message, which is null while that topic is not being commanded.
- From the watchdog, each topic's subscriber count.

It is given no other message, so it can publish nothing but a hold.
"""

import json
import math
import select
import signal
import socket
import time
from contextlib import suppress
from typing import Any

import rclpy
from rclpy.serialization import deserialize_message
from rclpy.signals import SignalHandlerOptions

from dagger_ros.ros import fields

HEARTBEAT_SECONDS = 0.025
STALL_SECONDS = 0.24
# A hold is repeated for this long. After that, other nodes may command the topics.
HOLD_REPEAT_SECONDS = 1.0
MAX_PACKET_BYTES = 200_000
_PERIOD_SECONDS = 0.1


class Watchdog:
    """Monitors the robot node's heartbeats on `connection`."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        settings = json.loads(connection.recv(MAX_PACKET_BYTES))
        self._node = rclpy.create_node(
            "watchdog",
            namespace=settings["namespace"],
            enable_rosout=False,
            start_parameter_services=False,
        )
        self._publishers = [
            self._node.create_publisher(fields.import_interface(type_name), topic, 1)
            for topic, type_name in settings["topics"]
        ]
        self._heartbeat: dict[str, Any] = {"time": 0, "holds": [None] * len(self._publishers)}
        self._received_at = time.monotonic()
        self._reported_at = -math.inf

    def run(self) -> None:
        """Return when the robot node has exited, and any hold has been repeated."""
        while self._receive_heartbeat():
            self._report_subscribers()
            heartbeat_age = time.monotonic() - self._received_at
            if STALL_SECONDS <= heartbeat_age < STALL_SECONDS + HOLD_REPEAT_SECONDS:
                self._publish_holds()
        deadline = time.monotonic() + HOLD_REPEAT_SECONDS
        while any(self._heartbeat["holds"]) and time.monotonic() < deadline:
            self._publish_holds()
            time.sleep(_PERIOD_SECONDS)

    def _receive_heartbeat(self) -> bool:
        """Wait for a heartbeat, at most until a hold is due. Return False at end of file."""
        remaining = self._received_at + STALL_SECONDS - time.monotonic()
        timeout = remaining if remaining > 0 else _PERIOD_SECONDS
        if not select.select([self._connection], [], [], timeout)[0]:
            return True
        try:
            packet = self._connection.recv(MAX_PACKET_BYTES)
        except ConnectionResetError:  # The peer left unread packets; those it sent still follow.
            return True
        if packet:
            self._heartbeat, self._received_at = json.loads(packet), time.monotonic()
        return bool(packet)

    def _report_subscribers(self) -> None:
        if time.monotonic() - self._reported_at < _PERIOD_SECONDS:
            return
        self._reported_at = time.monotonic()
        counts = [publisher.get_subscription_count() for publisher in self._publishers]
        with suppress(BlockingIOError, ConnectionError):
            self._connection.send(json.dumps(counts).encode(), socket.MSG_DONTWAIT)

    def _publish_holds(self) -> None:
        now_ns = self._heartbeat["time"] + round((time.monotonic() - self._received_at) * 1e9)
        for publisher, hold in zip(self._publishers, self._heartbeat["holds"], strict=True):
            if hold is None:
                continue
            message = deserialize_message(bytes.fromhex(hold), publisher.msg_type)
            # A trajectory keeps a zero stamp, which means now.
            if hasattr(message, "header") and not hasattr(message, "points"):
                message.header.stamp.sec, message.header.stamp.nanosec = divmod(now_ns, 10**9)
            publisher.publish(message)


def main() -> None:
    """Run until the robot node exits, whichever signals its process group or service receives."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "SIGTTIN", "SIGTTOU"):
        signal.signal(signal.Signals[name], signal.SIG_IGN)
    arguments = ["--ros-args", "--disable-external-lib-logs", "--disable-stdout-logs"]
    rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    try:
        Watchdog(socket.socket(fileno=0)).run()
    finally:
        rclpy.try_shutdown()


if __name__ == "__main__":
    main()
