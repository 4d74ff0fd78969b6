"""Subscribes to the robot's e-stop topic."""

import math
import time
from collections.abc import Callable, Hashable

from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from std_msgs.msg import Bool

from dagger_ros.control.estop_state import Endpoint, EStopState
from dagger_ros.ros import subscriptions
from dagger_ros.ros.bindings import to_absolute_topic

_DISCOVERY_POLL_SECONDS = 0.1


class EStop:
    """Passes each publisher's messages and discovery state to an `EStopState`."""

    def __init__(self, node: Node, topic: str, on_press: Callable[[], None]) -> None:
        self._node, self._topic, self._on_press = node, to_absolute_topic(topic), on_press
        self._state = EStopState(self._topic)
        self._polled_at = -math.inf
        self._publisher_count = 0
        callback = subscriptions.with_message_info(self._on_message)
        no_warnings = SubscriptionEventCallbacks(use_default_callbacks=False)
        self._subscriptions = [
            node.create_subscription(Bool, self._topic, callback, qos, event_callbacks=no_warnings)
            for qos in subscriptions.EVERY_QOS
        ]

    def get_fault(self) -> str:
        """Return why the e-stop forbids motion, or "" if it does not."""
        now = time.monotonic()
        self._poll_discovery(now)
        return self._state.get_fault(now)

    def _on_message(self, message: Bool, info: subscriptions.MessageInfo) -> None:
        now = time.monotonic()
        publisher_id = subscriptions.get_publisher_id(info)
        self._poll_discovery(now, force=publisher_id not in self._state)
        sequence_number = info["publication_sequence_number"] or 0
        self._state.record_message(publisher_id, message.data, sequence_number, now)
        if message.data:
            self._on_press()  # Immediately: a short pulse could fall between two ticks.

    def _poll_discovery(self, now: float, *, force: bool = False) -> None:
        count = self._subscriptions[0].get_publisher_count()
        is_due = count != self._publisher_count or now - self._polled_at > _DISCOVERY_POLL_SECONDS
        if not (force or is_due):
            return
        self._publisher_count, self._polled_at = count, now
        endpoints: dict[Hashable, Endpoint] = {}
        # Only matched publishers count: discovery also lists those of another message type.
        publishers = self._node.get_publishers_info_by_topic(self._topic) if count else ()
        for info in publishers:
            qos = info.qos_profile
            is_reliable = qos.reliability == ReliabilityPolicy.RELIABLE
            is_latched = is_reliable and qos.durability == DurabilityPolicy.TRANSIENT_LOCAL
            name = f"{info.node_namespace.rstrip('/')}/{info.node_name}"
            if info.topic_type == "std_msgs/msg/Bool":
                endpoints[bytes(info.endpoint_gid)] = Endpoint(name, is_latched)
        self._state.record_endpoints(endpoints, now)
