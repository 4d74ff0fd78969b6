"""The expert node: answers the robot's queries from a script, a controller or input devices."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from std_msgs.msg import String

from dagger_ros.config.schema import Config
from dagger_ros.control.delay import Origin
from dagger_ros.core.spec import Spec, Vector
from dagger_ros.core.status import ExpertStatus
from dagger_ros.core.step import Tick
from dagger_ros.experts.scripted import ScriptedExpert
from dagger_ros.nodes.base import GraphNode
from dagger_ros.nodes.entry_point import run_node
from dagger_ros.nodes.full_size_images import FullSizeImages
from dagger_ros.ros import codecs, fields, subscriptions, topics
from dagger_ros.ros.controller import ControllerExpert
from dagger_ros.ros.mirror_publisher import MirrorPublisher
from dagger_ros.teleop.interface import TickContext
from dagger_ros.teleop.operator_devices import DeviceTopic, OperatorDevices

QueryHandler = Callable[[Tick], Vector | None]


class ExpertNode(GraphNode):
    """Connects an expert to the topics."""

    role = "expert"
    _images: FullSizeImages | None = None
    _last_reply: Tick | None = None
    _devices: OperatorDevices | None = None
    _privileged: bool | None = None  # None until the spec has arrived.
    _published_status: ExpertStatus | None = None
    _warning = ""

    def setup(self) -> None:
        """Import the script, if there is one."""
        has_script = isinstance(self.config.expert, str) or self.config.operator
        self._script = ScriptedExpert.from_config(self.config) if has_script else None
        self._action_publisher = self.advertise(topics.EXPERT_ACTION)
        self._status_publisher = self.advertise(topics.EXPERT_STATUS)

    def on_spec(self, spec: Spec) -> None:
        """Create the configured kind of expert, and subscribe to the queries."""
        config = self.config.bind_to_robot(self.robot_name)
        names = spec.action.names
        if config.joystick:
            self._compute_answer = self._subscribe_to_devices(config, spec)
            leader_names = [f"leader.{name}" for name in (*names, "press_count") if config.leader]
            names = (*names, "engaged", *leader_names)
        elif config.controller:
            controller = ControllerExpert(self, config, config.controller)
            self._compute_answer = lambda _: controller.get_label()
        elif self._script:
            self._compute_answer = partial(self._script.compute_label, spec=spec)
        self._encode = codecs.VectorEncoder(names)
        self._privileged = bool(self._script and self._script.is_privileged)
        needs_images = self._script and not (self._privileged or config.mode.has_operator)
        on_query: Callable[[Tick], None] = self._on_query
        if needs_images and spec.all_cameras:
            self._images = FullSizeImages(self, spec, self._on_query)
            on_query = self._images.add_tick
        self.subscribe(topics.EXPERT_QUERY, codecs.decode_vector, on_query)
        self.poll()

    def poll(self) -> None:
        """Publish the status on each change, once its topics are matched with the robot's."""
        if self._privileged is None or not self._action_publisher.get_subscription_count():
            return
        if self._images and not self._images.is_matched:
            return
        now = time.monotonic()
        fault = self._devices.get_fault(now) if self._devices else ""
        status = ExpertStatus(privileged=self._privileged, fault=fault)
        if status != self._published_status:
            self._status_publisher.publish(codecs.encode_record(status))
            self._published_status = status
        warning = fault
        if self._devices and not fault:
            warning = self._devices.get_warning(now)
        if warning and warning != self._warning:
            self.get_logger().warning(warning)
        self._warning = warning

    def get_warning(self) -> str:
        """Report why an input device, or a part of one, is ignored."""
        return self._warning

    def _subscribe_to_devices(self, config: Config, spec: Spec) -> QueryHandler:
        devices = self._devices = OperatorDevices(config, spec.action)
        command_publisher = self.advertise(topics.COMMAND)

        arms = config.leader.list_arms() if config.leader else []
        mirrors = [MirrorPublisher(self, config, devices, arm) for arm in arms if arm.mirror]
        for mirror in mirrors:
            self.subscribe(topics.STEP, codecs.decode_step, mirror.on_step)

        def on_message(device_topic: DeviceTopic, message: Any, origin: Origin) -> None:
            for command in device_topic.receive(message, time.monotonic(), origin):
                command_publisher.publish(String(data=command))
            for mirror in mirrors:
                mirror.release_at_takeover()

        if self.robot_name:
            devices.set_selected(False)
            self.subscribe(
                topics.SELECTED, lambda name: name.data == self.robot_name, devices.set_selected
            )
        for device_topic in devices.list_topics():
            topic, message_type = device_topic.name, fields.import_interface(device_topic.type)
            qos = subscriptions.ANY_PUBLISHER_QOS
            if not topic.startswith("/"):
                own_topic = topics.Topic(topic, message_type, qos.depth, shared=True)
                topic = self._resolve_topic(own_topic)
                qos = own_topic.qos
            handle = self.guard_callback(partial(on_message, device_topic))
            subscriptions.subscribe_with_origin(self, message_type, topic, handle, qos)
        return partial(self._read_devices, devices)

    def _read_devices(self, devices: OperatorDevices, query: Tick) -> Vector:
        operator_input = devices.read_input(TickContext(query, time.monotonic()))
        if operator_input is None:
            self.poll()  # Publish the cause ahead of the reply that holds the robot.
        return codecs.encode_operator_input(operator_input)

    def _on_query(self, query: Tick) -> None:
        # A resent query gets the cached reply, so that the expert is called once per label.
        if self._last_reply is None or self._last_reply.stamp != query.stamp:
            answer = self._compute_answer(query)
            if answer is None:
                return
            self._last_reply = Tick(query.stamp, query.episode, answer)
        self._action_publisher.publish(self._encode(self._last_reply))


def main() -> None:
    """Run the node."""
    run_node(ExpertNode)
