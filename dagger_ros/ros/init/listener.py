"""Listens to a running robot. It publishes nothing, and only reads its controllers' parameters."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import rclpy
from rcl_interfaces.srv import GetParameters
from rclpy.node import Node
from rclpy.qos import qos_profile_parameters
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future

from dagger_ros.config.action import GRIPPER_PATHS, JOINT_STATE, TRAJECTORY
from dagger_ros.config.observation import COMPRESSED_IMAGE
from dagger_ros.ros import fields, subscriptions
from dagger_ros.ros.doctor import MIN_DISCOVERY_SECONDS
from dagger_ros.ros.init.observations import SENSOR_TYPES
from dagger_ros.ros.init.survey import RobotSurvey, TopicSurvey
from dagger_ros.ros.service_names import NAMESPACE

_FEEDBACK_SUFFIX = "/_action/feedback"
# The parameters of ros2_controllers that give a controller's joints and its control mode.
_PARAMETER_NAMES = ("joints", "joint", "interface_name", "command_interfaces")
_SCAN_SECONDS = 0.25


def survey_robot(seconds: float) -> RobotSurvey:
    """Discover the topics, and then listen to them for `seconds`."""
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = rclpy.create_node("init", namespace=NAMESPACE, enable_rosout=False)
        return _Listener(node).listen(MIN_DISCOVERY_SECONDS + seconds)
    finally:
        rclpy.try_shutdown()


class _Listener:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._topics: dict[str, TopicSurvey] = {}
        self._arrival_times: dict[str, list[float]] = defaultdict(list)
        self._subscribed_topics: set[str] = set()
        self._parameter_clients: dict[str, Any] = {}
        self._queried_controllers: set[tuple[str, str]] = set()

    def listen(self, seconds: float) -> RobotSurvey:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._scan_graph()
            next_scan_time = time.monotonic() + _SCAN_SECONDS
            while (remaining := next_scan_time - time.monotonic()) > 0:
                rclpy.spin_once(self._node, timeout_sec=remaining)
        for name, times in self._arrival_times.items():
            if times[-1] > times[0]:
                self._topics[name].rate = (len(times) - 1) / (times[-1] - times[0])
        return RobotSurvey(self._topics.values())

    def _scan_graph(self) -> None:
        for topic, controllers in self._update_topics():
            if topic.is_command:
                for controller in controllers:
                    self._query_parameters(topic, controller)
            elif topic.has_publisher and topic.name not in self._subscribed_topics:
                self._subscribe_topic(topic)

    def _update_topics(self) -> Iterator[tuple[TopicSurvey, list[Any]]]:
        """Yield each topic or gripper action, with the endpoints that take its messages."""
        for name, _ in self._node.get_topic_names_and_types():
            publishers = _omit_own_endpoints(self._node.get_publishers_info_by_topic(name))
            subscribers = _omit_own_endpoints(self._node.get_subscriptions_info_by_topic(name))
            if not (publishers or subscribers):
                continue
            type_name = (subscribers or publishers)[0].topic_type
            if name.endswith(_FEEDBACK_SUFFIX):  # Only an action server publishes feedback.
                name, subscribers, publishers = name.removesuffix(_FEEDBACK_SUFFIX), publishers, []
                type_name = type_name.removesuffix("_FeedbackMessage")
                if type_name not in GRIPPER_PATHS:
                    continue
            topic = self._topics.setdefault(name, TopicSurvey(name, type_name))
            topic.has_publisher |= bool(publishers)
            topic.has_subscriber |= bool(subscribers)
            yield topic, subscribers

    def _subscribe_topic(self, topic: TopicSurvey) -> None:
        # A subscription would make image_transport start compressing a camera that is also raw.
        is_copy = topic.type == COMPRESSED_IMAGE and topic.name.rpartition("/")[0] in self._topics
        is_leader_trajectory = topic.is_leader and topic.type == TRAJECTORY
        is_sensor = topic.type in SENSOR_TYPES and not is_copy
        if not (is_sensor or is_leader_trajectory or topic.is_description):
            return
        self._subscribed_topics.add(topic.name)
        is_latched = topic.is_description or topic.is_goal
        subscribe = subscriptions.subscribe_latched if is_latched else subscriptions.subscribe_topic
        message_type = fields.import_interface(topic.type)
        subscribe(self._node, message_type, topic.name, partial(self._record_message, topic))

    def _record_message(self, topic: TopicSurvey, message: Any, *_: object) -> None:
        topic.message = message
        self._arrival_times[topic.name].append(time.monotonic())
        if topic.type == JOINT_STATE:
            topic.positions |= zip(message.name, message.position, strict=False)
        elif topic.type == TRAJECTORY:
            topic.positions |= dict.fromkeys(message.joint_names, math.nan)

    def _query_parameters(self, topic: TopicSurvey, controller: Any) -> None:
        service = f"{controller.node_namespace.rstrip('/')}/{controller.node_name}/get_parameters"
        if service not in self._parameter_clients:
            if service not in dict(self._node.get_service_names_and_types()):
                return
            self._parameter_clients[service] = self._node.create_client(
                GetParameters, service, qos_profile=qos_profile_parameters
            )
        client = self._parameter_clients[service]
        if (topic.name, service) in self._queried_controllers or not client.service_is_ready():
            return
        self._queried_controllers.add((topic.name, service))
        # One request for each: a request with an undeclared name returns no values at all.
        for name in _PARAMETER_NAMES:
            response = client.call_async(GetParameters.Request(names=[name]))
            response.add_done_callback(partial(_store_parameter, topic, name))


def _store_parameter(topic: TopicSurvey, name: str, response: Future) -> None:
    for value in response.result().values:
        if strings := list(filter(None, [*value.string_array_value, value.string_value])):
            topic.parameters[name] = strings


def _omit_own_endpoints(endpoints: list[Any]) -> list[Any]:
    """Omit those of this package's nodes, and those whose node has not been discovered yet."""
    return [
        endpoint
        for endpoint in endpoints
        if endpoint.node_namespace.startswith("/")
        and not f"{endpoint.node_namespace}/".startswith(f"/{NAMESPACE.strip('/')}/")
    ]
