"""Publishes a simulation's scene, cameras and gauges for the console."""

import struct
from collections.abc import Iterator, Sequence

import numpy as np
from std_msgs.msg import String

from dagger_ros.core.operator_view import compress_jpeg, compress_reading
from dagger_ros.core.readings import Scan
from dagger_ros.nodes.base import GraphNode
from dagger_ros.ros import codecs, topics
from dagger_ros.sim.operator_view import has_gauges, read_gauges
from dagger_ros.sim.simulation import GymnasiumRobot
from dagger_ros.sim.view_renderer import ViewRenderer

_LENGTH_PREFIX = struct.Struct("<I")


class SimulationView:
    """Renders and compresses in a `ViewRenderer`, and only while a view has a subscriber."""

    def __init__(self, node: GraphNode, simulation: GymnasiumRobot) -> None:
        self._simulation = simulation
        self._has_scene = simulation.env.render_mode == "rgb_array"
        camera_indices = range(len(simulation.spec.all_cameras))
        image_topics = [topics.VIEW, *map(topics.get_preview_topic, camera_indices)]
        self._image_publishers = [node.advertise(topic) for topic in image_topics]
        self._gauge_publisher = node.advertise(topics.GAUGES)
        self._has_content = bool(self._has_scene or camera_indices or has_gauges(simulation))
        # Import the JPEG codec once here, instead of in each forked renderer.
        compress_jpeg(np.zeros((1, 1, 3), np.uint8))
        self._renderer = ViewRenderer(
            render=self._render_frame,
            publish=self._publish_frame,
            warn=lambda message: node.get_logger().warning(message),
            tick_seconds=1 / node.config.rate,
        )

    def on_state_change(self) -> None:
        """Render the simulation's new state, after a step or a reset."""
        self._renderer.on_step(is_watched=self._is_watched())

    def poll(self) -> None:
        """Render the last state, if it has not been rendered yet."""
        self._renderer.poll(is_watched=self._is_watched())

    def close(self) -> None:
        """Abort the frame in progress."""
        self._renderer.close()

    def _is_watched(self) -> bool:
        publishers = [*self._image_publishers, self._gauge_publisher]
        return self._has_content and any(item.get_subscription_count() for item in publishers)

    def _render_frame(self) -> bytes:
        simulation = self._simulation
        parts = [read_gauges(simulation).model_dump_json().encode()]
        parts.append(compress_jpeg(simulation.render()) if self._has_scene else b"")
        readings = simulation.get_readings()
        for camera in simulation.spec.all_cameras:
            image = readings[camera.name]
            assert not isinstance(image, Scan)
            parts.append(compress_reading(camera, image))
        return _join_parts(parts)

    def _publish_frame(self, frame: bytes) -> None:
        gauges_json, *images = _split_parts(frame)
        self._gauge_publisher.publish(String(data=gauges_json.decode()))
        for publisher, jpeg in zip(self._image_publishers, images, strict=True):
            if jpeg:
                publisher.publish(codecs.encode_jpeg(jpeg))


def _join_parts(parts: Sequence[bytes]) -> bytes:
    return b"".join(_LENGTH_PREFIX.pack(len(part)) + part for part in parts)


def _split_parts(frame: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(frame):
        (length,) = _LENGTH_PREFIX.unpack_from(frame, end)
        start = end + _LENGTH_PREFIX.size
        end = start + length
        yield frame[start:end]
