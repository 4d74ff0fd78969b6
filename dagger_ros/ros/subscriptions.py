"""Subscriptions to a real robot's own topics."""

import inspect
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock as ClockMessage
from sensor_msgs.msg import Image

from dagger_ros.config.observation import TF_MESSAGE
from dagger_ros.control.delay import UNKNOWN_ORIGIN, Origin, to_seconds
from dagger_ros.ros import fields
from dagger_ros.ros.bindings import AnySensor, list_transform_inputs, to_absolute_topic

# Best effort matches every publisher. The depth leaves room for several that share a topic.
ANY_PUBLISHER_QOS = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)
_LATEST_ONLY = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
_RELIABLE = QoSProfile(depth=2)
_QOS_POLL_SECONDS = 0.25
# The history is shared by all publishers, so it is deep enough that one of them cannot displace
# another's only message.
_DEEP = 100
_TF_QOS = QoSProfile(depth=_DEEP, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED_QOS = QoSProfile(depth=_DEEP, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# Only a reliable subscription has a lost message resent, and only a latched one receives a message
# from before it started. Neither matches a publisher that offers less.
EVERY_QOS = (_TF_QOS, QoSProfile(depth=_DEEP), LATCHED_QOS)

type MessageInfo = dict[str, Any]
type Receiver = Callable[[Any, float, Origin], None]


def subscribe_sensors(node: Node, sensors: Sequence[AnySensor]) -> None:
    """Deliver messages to sensors, which share the subscriptions of each topic."""
    by_topic: dict[tuple[Any, str, bool], list[Receiver]] = {}
    for sensor in sensors:
        config = sensor.config
        if not config.frame:
            message_type = fields.import_interface(config.type)
            sensor.require_fields(message_type())
            key = (message_type, config.topic, config.latched)
            by_topic.setdefault(key, []).append(sensor.receive)
    for (message_type, topic, is_latched), receivers in by_topic.items():
        subscribe = subscribe_latched if is_latched else subscribe_with_origin
        subscribe(node, message_type, topic, partial(_deliver, receivers))
    by_transform_topic: dict[tuple[str, bool], list[Receiver]] = {}
    for topic, is_static, receive in list_transform_inputs(sensors):
        by_transform_topic.setdefault((topic, is_static), []).append(receive)
    for (topic, is_static), receivers in by_transform_topic.items():
        subscribe_transforms(node, topic, partial(_deliver, receivers), is_static=is_static)


def subscribe_transforms(
    node: Node, topic: str, handle: Callable[[Any, Origin], None], *, is_static: bool
) -> None:
    """Call `handle(message, origin)` for each message on a TF topic."""
    qos = LATCHED_QOS if is_static else _TF_QOS
    subscribe_with_origin(node, fields.import_interface(TF_MESSAGE), topic, handle, qos)


def subscribe_latched(
    node: Node, message_type: Any, topic: str, handle: Callable[[Any, Origin], None]
) -> None:
    """Call `handle(message, origin)` once for each new message, whichever QoS it is sent with.

    A message that a publisher retained is dropped if a more recent one has arrived.
    """
    sequence_numbers: dict[bytes, int] = {}
    newest_sent_at = -1

    def on_message(message: Any, info: MessageInfo, *, may_be_retained: bool) -> None:
        nonlocal newest_sent_at
        publisher, sent_at = get_publisher_id(info), info["source_timestamp"]
        sequence_number = info["publication_sequence_number"] or sent_at
        is_duplicate = sequence_number <= sequence_numbers.get(publisher, -1)
        if is_duplicate or (may_be_retained and sent_at < newest_sent_at):
            return
        sequence_numbers[publisher], newest_sent_at = sequence_number, sent_at
        handle(message, UNKNOWN_ORIGIN)

    no_warnings = SubscriptionEventCallbacks(use_default_callbacks=False)
    for qos in EVERY_QOS:
        callback = with_message_info(partial(on_message, may_be_retained=qos is LATCHED_QOS))
        node.create_subscription(
            message_type, to_absolute_topic(topic), callback, qos, event_callbacks=no_warnings
        )


def subscribe_topic(
    node: Node, message_type: Any, topic: str, handle: Callable[[Any], None]
) -> None:
    """Call `handle(message)` for each message on one of the robot's topics."""
    _create_subscription(node, message_type, topic, lambda message: handle(message))


def subscribe_with_origin(
    node: Node,
    message_type: Any,
    topic: str,
    handle: Callable[[Any, Origin], None],
    qos: QoSProfile = ANY_PUBLISHER_QOS,
) -> None:
    """Call `handle(message, origin)` for each message on one of the robot's topics."""
    clock = _SimulationClock.get_for_node(node)

    def on_message(message: Any, info: MessageInfo) -> None:
        system_time = time.time()
        received_at = info["received_timestamp"] * 1e-9  # 0 if the middleware does not report it.
        queue_time = max(0.0, system_time - received_at) if received_at else 0.0
        handle(message, Origin(get_publisher_id(info), queue_time, clock.get_time(), system_time))

    _create_subscription(node, message_type, topic, with_message_info(on_message), qos)


def with_message_info(handle: Callable[[Any, MessageInfo], None]) -> Callable[..., None]:
    """Return a subscription callback that receives the message info under every executor.

    rclpy passes the info to a callback whose signature requires two arguments. The EventsExecutor
    of rclpy 9.1 then passes both in one tuple.
    """

    def callback(*arguments: Any) -> None:
        message, info = arguments[0] if len(arguments) == 1 else arguments
        handle(message, info)

    callback.__signature__ = inspect.signature(lambda message, info: None)  # type: ignore[attr-defined]
    return callback


def get_publisher_id(info: MessageInfo) -> bytes:
    """Return the GID of a message's publisher, or b"" if the middleware does not report it."""
    gid = info.get("publisher_gid")
    return bytes(gid["data"]) if gid else b""


class _SimulationClock:
    """Follows /clock, even without `use_sim_time`: a simulator's stamps use it regardless."""

    def __init__(self, node: Node) -> None:
        self._time: float | None = None
        self._node_clock = node.get_clock() if node.get_parameter("use_sim_time").value else None
        if self._node_clock is None:
            node.create_subscription(ClockMessage, "/clock", self._on_clock, _LATEST_ONLY)

    @classmethod
    def get_for_node(cls, node: Node) -> _SimulationClock:
        """Return the node's instance, so that it subscribes to /clock only once."""
        if not hasattr(node, "simulation_clock"):
            node.simulation_clock = cls(node)
        clock: _SimulationClock = node.simulation_clock
        return clock

    def get_time(self) -> float | None:
        """Return the simulation time in seconds, or None if none has been received."""
        if self._node_clock is None:
            return self._time
        return self._node_clock.now().nanoseconds * 1e-9 or None

    def _on_clock(self, message: ClockMessage) -> None:
        self._time = to_seconds(message.clock)


def _create_subscription(
    node: Node,
    message_type: Any,
    topic: str,
    callback: Callable[..., None],
    qos: QoSProfile = ANY_PUBLISHER_QOS,
) -> None:
    topic = to_absolute_topic(topic)
    if message_type is not Image:
        node.create_subscription(message_type, topic, callback, qos)
        return
    # A raw image overflows DDS's buffers, and best effort then loses every other one. So the
    # subscription is reliable if the camera offers that, which is known only after discovery.
    subscription: Any = None

    def match_qos() -> None:
        nonlocal subscription
        publishers = node.get_publishers_info_by_topic(topic)
        offered = {publisher.qos_profile.reliability for publisher in publishers}
        matching = _RELIABLE if offered == {ReliabilityPolicy.RELIABLE} else qos
        if not offered:
            return
        if subscription is not None:
            if subscription.qos_profile.reliability == matching.reliability:
                return
            node.destroy_subscription(subscription)
        subscription = node.create_subscription(message_type, topic, callback, matching)

    node.create_timer(_QOS_POLL_SECONDS, match_qos, clock=Clock(clock_type=ClockType.STEADY_TIME))


def _deliver(receivers: list[Receiver], message: Any, origin: Origin) -> None:
    now = time.monotonic()
    for receive in receivers:
        receive(message, now, origin)
