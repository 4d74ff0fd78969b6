"""Passes a bag's messages to the bindings that the live robot uses."""

import math
from collections import deque
from typing import Any

from dagger_ros.config.observation import TF_MESSAGE
from dagger_ros.control.delay import UNKNOWN_ORIGIN, Origin, to_seconds
from dagger_ros.core.errors import DaggerError, find_closest_match
from dagger_ros.formats.rosbag.reader import BagReader, BagRecord
from dagger_ros.ros.bindings import AnySensor, list_transform_inputs, to_absolute_topic
from dagger_ros.ros.outputs import ActionBinding
from dagger_ros.ros.pose_sensor import TransformInput

# Sensors get a message at least this often between commands, so that their delay is tracked.
_DELAY_SAMPLE_SECONDS = 0.5
# The older name of a type with the same fields.
_ROS1_TYPES = {TF_MESSAGE: "tf/msg/tfMessage"}


class TopicReader:
    """The bindings that read one topic. A sensor's message is decoded only when it is needed.

    Attributes:
        command_time: The log time (ns) of the last command, or None if that was invalid.
    """

    def __init__(self) -> None:
        self.sensors: list[AnySensor] = []
        self.pending: deque[tuple[float, BagRecord, BagRecord | None]] = deque()
        self.command_time: int | None = None
        self._outputs: list[ActionBinding] = []
        self._transform_inputs: list[TransformInput] = []
        self._max_age = 0.0
        self._has_checked_fields = False
        self._delivered_at = -math.inf

    def add_binding(self, binding: AnySensor | ActionBinding | TransformInput) -> None:
        """Make `binding` receive this topic's messages."""
        if isinstance(binding, ActionBinding):
            self._outputs.append(binding)
        elif isinstance(binding, TransformInput):
            self._transform_inputs.append(binding)
        else:
            self.sensors.append(binding)
            self._max_age = max(self._max_age, binding.config.age_limit)

    def receive(self, now: float, record: BagRecord, clock: BagRecord | None) -> None:
        """Process a message that arrived at `now` seconds.

        Args:
            clock: The latest message on /clock, if there is one.
        """
        _, log_time_ns, decode, data = record
        if not self._has_checked_fields:
            self._check_fields(decode(data))
        if self._transform_inputs:  # Each message may hold other frames, so none is skipped.
            message, origin = decode(data), _create_origin(log_time_ns, clock)
            for transform_input in self._transform_inputs:
                transform_input.receive(message, now, origin)
        if self.sensors:
            self.pending.append((now, record, clock))
            while now - self.pending[0][0] > self._max_age:
                self.pending.popleft()
            if now - self._delivered_at > _DELAY_SAMPLE_SECONDS:
                self.deliver_pending()
        is_valid = True
        for output in self._outputs:
            is_valid &= output.receive_command(decode(data), now, log_time_ns / 1e9)
        self.command_time = log_time_ns if is_valid else None

    def deliver_pending(self) -> None:
        """Pass the newest message to the sensors; if it lacks a value, all of them in order."""
        newest_time = self._delivered_at = self.pending[-1][0]
        self._pass_to_sensors(*self.pending[-1])
        is_incomplete = any(sensor.complete_at != newest_time for sensor in self.sensors)
        if len(self.pending) > 1 and is_incomplete:
            for entry in self.pending:
                self._pass_to_sensors(*entry)
        self.pending.clear()

    def _pass_to_sensors(self, now: float, record: BagRecord, clock: BagRecord | None) -> None:
        _, log_time_ns, decode, data = record
        message, origin = decode(data), _create_origin(log_time_ns, clock)
        for sensor in self.sensors:
            sensor.receive(message, now, origin)

    def _check_fields(self, message: Any) -> None:
        self._has_checked_fields = True
        for sensor in self.sensors:
            sensor.require_fields(message)
        for output in self._outputs:
            output.require_fields(message)


def _create_origin(log_time_ns: int, clock: BagRecord | None) -> Origin:
    if not clock:
        return UNKNOWN_ORIGIN
    _, _, decode, data = clock
    return Origin(simulation_time=to_seconds(decode(data).clock), system_time=log_time_ns * 1e-9)


def create_topic_readers(
    bag: BagReader, sensors: list[AnySensor], outputs: list[ActionBinding]
) -> dict[str, TopicReader]:
    """Return a reader for each bound topic, or raise if the bag lacks the topic or its type."""
    topic_types = bag.topic_types
    readers: dict[str, TopicReader] = {}
    for binding in (*sensors, *outputs):
        topic = to_absolute_topic(binding.config.topic)
        expected_type = binding.config.type
        if "/action/" in expected_type:
            raise DaggerError(
                f"{binding.name}: goals to an action server are not in a bag; to import, "
                "bind a topic that carries the gripper's command"
            )
        if topic not in topic_types:
            suggestion = find_closest_match(topic, topic_types)
            raise DaggerError(
                f"{bag.path} has no messages on {topic} (did you mean {suggestion}?). "
                f"It has {', '.join(sorted(topic_types))}"
            )
        if topic_types[topic] not in (expected_type, _ROS1_TYPES.get(expected_type)):
            raise DaggerError(
                f"{topic} is {topic_types[topic]} in the bag, and {expected_type} in the config"
            )
        if isinstance(binding, ActionBinding) or not binding.config.frame:
            readers.setdefault(topic, TopicReader()).add_binding(binding)
    for transform_input in list_transform_inputs(sensors):
        topic = to_absolute_topic(transform_input.topic)
        # A lookup that needs a missing topic names its frames, as the reason for skipped steps.
        if topic_types.get(topic) in (TF_MESSAGE, _ROS1_TYPES[TF_MESSAGE]):
            readers.setdefault(topic, TopicReader()).add_binding(transform_input)
    return readers
