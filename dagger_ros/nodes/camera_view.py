"""Publishes a real robot's camera images as JPEG, for the console."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from numpy.typing import NDArray

from dagger_ros.control.robot import Robot
from dagger_ros.core.operator_view import compress_reading
from dagger_ros.core.readings import Scan
from dagger_ros.nodes.base import GraphNode
from dagger_ros.ros import codecs, topics

_FRAME_SECONDS = 1 / 15


class CameraView:
    """Compresses on a worker thread, and only while a view has a subscriber.

    The console does not subscribe to the cameras itself: a second subscriber to raw images shares
    the driver's DDS buffers, and so delays the images that the robot acts on.
    """

    def __init__(self, node: GraphNode, robot: Robot) -> None:
        self._robot = robot
        self._cameras = robot.spec.all_cameras
        self._publishers = [
            node.advertise(topics.get_preview_topic(index)) for index in range(len(self._cameras))
        ]
        self._published_images: dict[int, NDArray[Any]] = {}
        self._worker = ThreadPoolExecutor(1)
        self._frame: Future[None] | None = None
        if self._cameras:
            node.start_timer(_FRAME_SECONDS, self._start_frame)

    def close(self) -> None:
        """Finish the frame in progress."""
        self._worker.shutdown()

    def _start_frame(self) -> None:
        if self._frame:
            if not self._frame.done():
                return
            self._frame.result()
        if not any(publisher.get_subscription_count() for publisher in self._publishers):
            return
        readings = self._robot.get_readings()
        new_images = {}
        for index, camera in enumerate(self._cameras):
            image = readings.get(camera.name)
            assert not isinstance(image, Scan)
            if image is not None and image is not self._published_images.get(index):
                new_images[index] = image
        self._published_images |= new_images
        self._frame = self._worker.submit(self._publish_images, new_images)

    def _publish_images(self, images: dict[int, NDArray[Any]]) -> None:
        for index, image in images.items():
            jpeg = compress_reading(self._cameras[index], image)
            self._publishers[index].publish(codecs.encode_jpeg(jpeg))
