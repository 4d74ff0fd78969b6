"""Writes a run's dataset as a ROS 2 bag, and reads it back. No topic in it commands a robot."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from dagger_ros.core.camera import NO_PIXELS
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec, get_message_names
from dagger_ros.core.step import Row, Step
from dagger_ros.formats.rosbag.reader import BagReader

_SPEC_TOPIC = "/dagger_run/spec"
_OBSERVATION_TOPIC = "/dagger_run/observation"
_ACTION_TOPIC = "/dagger_run/action"
_INTERVENTION_TOPIC = "/dagger_run/intervention"
_STEP_TOPIC = "/dagger_run/step"
_ORIGINALS_TOPIC = "/dagger_run/originals"
_BYTES = "std_msgs/msg/UInt8MultiArray"
_STRING = "std_msgs/msg/String"
_BOOL = "std_msgs/msg/Bool"
_JOINT_STATE = "sensor_msgs/msg/JointState"
_IMAGE = "sensor_msgs/msg/Image"
_TOPIC_TYPES = {
    _SPEC_TOPIC: _STRING,
    _OBSERVATION_TOPIC: _JOINT_STATE,
    _ACTION_TOPIC: _JOINT_STATE,
    _INTERVENTION_TOPIC: _BOOL,
    _STEP_TOPIC: _STRING,
}
_EPISODE_GAP_NS = 2_000_000_000


def write_run_bag(path: Path, spec: Spec, rows: Iterable[Row], fps: float | None) -> None:
    """Write the episodes consecutively, at `fps` steps per second or else as they were stamped."""
    typestore = get_typestore(Stores.ROS2_JAZZY)
    types: Any = typestore.types
    # All messages share this header, and are reused for every step.
    header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](0, 0), "")

    def create_joint_state(names: Sequence[str]) -> Any:
        empty = np.empty(0)
        return types[_JOINT_STATE](header, get_message_names(names), empty, empty, empty)

    def create_image(height: int, width: int, channel_count: int) -> Any:
        encoding = "rgb8" if channel_count == 3 else "mono8"
        return types[_IMAGE](header, height, width, encoding, 0, width * channel_count, None)

    observation = create_joint_state(spec.names)
    action = create_joint_state(spec.action.names)
    image_messages = [create_image(*camera.shape) for camera in spec.cameras]
    serialized_bools = {
        value: typestore.serialize_cdr(types[_BOOL](value), _BOOL) for value in (False, True)
    }
    originals = types[_BYTES](types["std_msgs/msg/MultiArrayLayout"]([], 0), None)
    camera_topics = _list_camera_topics(spec)
    topic_types = _TOPIC_TYPES | dict.fromkeys(camera_topics, _IMAGE)
    if _has_originals(spec):
        topic_types[_ORIGINALS_TOPIC] = _BYTES
    # The oldest version that rosbags writes, which Humble reads too.
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
        connections = {
            topic: bag.add_connection(topic, type_name, typestore=typestore)
            for topic, type_name in topic_types.items()
        }

        def write_message(topic: str, time_ns: int, message: Any) -> None:
            data = typestore.serialize_cdr(message, topic_types[topic])
            bag.write(connections[topic], time_ns, data)

        for index, (time_ns, row) in enumerate(_assign_times(rows, fps)):
            step = row.step
            if step.hides:
                step.hides = step.hides[0], step.hides[1]  # Arrow returns a list.
            header.stamp.sec, header.stamp.nanosec = divmod(time_ns, 1_000_000_000)
            if index == 0:
                write_message(_SPEC_TOPIC, time_ns, types[_STRING](spec.model_dump_json()))
            images = spec.split_images(row.pixels)
            for topic, message, image in zip(camera_topics, image_messages, images, strict=True):
                message.data = image.ravel()
                write_message(topic, time_ns, message)
            if _ORIGINALS_TOPIC in topic_types:
                originals.data = np.frombuffer(row.originals, np.uint8)
                write_message(_ORIGINALS_TOPIC, time_ns, originals)
            observation.position = np.asarray(row.observation, np.float64)
            action.position = np.array(step.action if step.label is None else step.label)
            write_message(_OBSERVATION_TOPIC, time_ns, observation)
            write_message(_ACTION_TOPIC, time_ns, action)
            is_intervention = step.driver == "expert"
            bag.write(connections[_INTERVENTION_TOPIC], time_ns, serialized_bools[is_intervention])
            write_message(_STEP_TOPIC, time_ns, types[_STRING](step.to_json()))


def read_spec(bag: BagReader) -> Spec | None:
    """Return the spec of a bag that `write_run_bag` wrote, or None for any other bag."""
    if _SPEC_TOPIC not in bag.topic_types:
        return None
    texts = {decode(data).data for _, _, decode, data in bag.read_messages([_SPEC_TOPIC])}
    try:
        specs = {Spec.model_validate_json(text) for text in texts}
    except ValueError as error:
        raise DaggerError(f"the bag's {_SPEC_TOPIC} message is not a valid spec: {error}") from None
    if len(specs) != 1:
        raise DaggerError(
            f"the bag has {len(specs)} different readable messages on {_SPEC_TOPIC}; expected 1. "
            "Import each export on its own."
        )
    return specs.pop()


def read_run_bag(bag: BagReader, spec: Spec) -> Iterator[Row]:
    """Yield the rows that `write_run_bag` wrote. A step's messages share a time, in any order."""
    camera_topics = _list_camera_topics(spec)
    expected_topics = {_OBSERVATION_TOPIC, _STEP_TOPIC, *camera_topics}
    expected_topics |= {_ORIGINALS_TOPIC} & bag.topic_types.keys()
    messages: dict[str, Any] = {}
    step_time_ns = None
    try:
        for topic, time_ns, decode, data in bag.read_messages(expected_topics):
            if time_ns != step_time_ns:
                messages = {}
                step_time_ns = time_ns
            messages[topic] = decode(data)
            if len(messages) < len(expected_topics):
                continue
            images = [messages[camera_topic].data for camera_topic in camera_topics]
            originals = messages.get(_ORIGINALS_TOPIC)
            yield Row(
                messages[_OBSERVATION_TOPIC].position.reshape(spec.size),
                Step.from_json(messages[_STEP_TOPIC].data),
                np.concatenate(images).reshape(spec.pixel_count) if images else NO_PIXELS,
                originals.data.tobytes() if originals else b"",
            )
    except ValueError as error:
        raise DaggerError(
            f"the bag has the topics of an export, but an invalid message: {error}"
        ) from None


def _assign_times(rows: Iterable[Row], fps: float | None) -> Iterator[tuple[int, Row]]:
    """Yield each row with a strictly increasing time in nanoseconds."""
    previous_step = None
    for index, row in enumerate(rows):
        step = row.step
        if previous_step is None:
            start_ns = time_ns = step.stamp
        elif fps:
            time_ns = start_ns + round(index * 1e9 / fps) + step.episode * _EPISODE_GAP_NS
        elif step.episode == previous_step.episode:
            time_ns += max(1, step.stamp - previous_step.stamp)
        else:
            time_ns += _EPISODE_GAP_NS
        previous_step = step
        yield time_ns, row


def _has_originals(spec: Spec) -> bool:
    has_scan = any(part.is_scan for part in spec.parts)
    return has_scan or bool(spec.all_cameras or spec.unobserved_parts)


def _list_camera_topics(spec: Spec) -> list[str]:
    return [f"/dagger_run/camera{index}" for index in range(len(spec.cameras))]
