"""Keeps a camera's latest image, and decodes only the images that are used."""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dagger_ros.config.observation import IMAGE, ObservationConfig
from dagger_ros.config.robot_spec import create_camera
from dagger_ros.control.delay import (
    UNKNOWN_ORIGIN,
    DelayEstimator,
    Origin,
    describe_delay,
    read_stamp,
)
from dagger_ros.core.camera import Pixels
from dagger_ros.ros.image_decoding import ImageDecoder


class _Arrival(NamedTuple):
    received_at: float
    complete_at: float
    stamp: float


class CameraSensor:
    """Keeps the latest image and its arrival time, with the same interface as `Sensor`.

    A message is decoded on first use. It is decoded on arrival only if the last decoded image is
    stale, so that a camera that sends invalid images is a fault even while no tick runs.

    Attributes:
        received_at: The arrival time of the image, less the growth in its delay.
        complete_at: The arrival time of the image.
        delay: The growth in delay of the latest message, in seconds.
    """

    def __init__(self, name: str, config: ObservationConfig, image_size: int) -> None:
        self.name, self.config = name, config
        self._camera = create_camera(name, config, image_size)
        decoder = ImageDecoder(config.width, config.height, is_depth=bool(config.depth))
        is_raw = config.type == IMAGE
        self._decode_message = decoder.decode_raw if is_raw else decoder.decode_compressed
        self._pending_messages: deque[tuple[Any, _Arrival]] = deque(maxlen=2)
        self._image: NDArray[Any] = np.zeros(self._camera.source, "u2" if config.depth else "u1")
        self._pixels: Pixels | None = None
        self.message_count, self._problem = 0, ""
        self.received_at = self.complete_at = self._received_at = -math.inf
        self.delay = self._stamp = 0.0
        self._decoded_arrival = _Arrival(self.received_at, self.complete_at, self._stamp)
        self._delays = DelayEstimator()

    @property
    def pixels(self) -> Pixels:
        """The latest valid image, preprocessed."""
        image = self.get_reading()
        if self._pixels is None:
            self._pixels = self._camera.preprocess(image)
        return self._pixels

    @property
    def problem(self) -> str:
        """Why the latest message was rejected, or ""."""
        self._decode_pending_messages()
        return self._problem

    def get_reading(self) -> NDArray[Any]:
        """Return the latest valid image at full size. It is black before the first."""
        self._decode_pending_messages()
        return self._image

    def require_fields(self, message: Any) -> None:
        """Do nothing: a camera binding has no `fields`."""

    def receive(self, message: Any, now: float, origin: Origin = UNKNOWN_ORIGIN) -> None:
        """Store an image, unless it repeats or predates the stored one."""
        self.message_count += 1
        stamp = read_stamp(message)
        if stamp and stamp == self._stamp:
            return
        self._received_at = now
        self.delay = self._delays.estimate_delay(message, now, origin)
        if now - self.delay < self.received_at:
            return
        arrival = _Arrival(now - self.delay, now, stamp)
        self._pending_messages.append((message, arrival))
        self.received_at, self.complete_at, self._stamp = arrival
        if self._problem or now - self._decoded_arrival.received_at > self.config.age_limit:
            self._decode_pending_messages()

    def get_fault(self, now: float) -> str:
        """Return why the image is unusable, or "" if it is fresh."""
        topic, max_age = self.config.topic, self.config.age_limit
        if now - self.received_at <= max_age:
            return ""
        if not self.message_count:
            return f"{self.name}: nothing has arrived on {topic}"
        if self.problem:
            return self.problem
        if self.delay > max_age / 2 and now - self._received_at <= max_age:
            return f"{self.name} is stale: {describe_delay(topic, max_age / 2)}"
        return f"{self.name} is stale: no new image on {topic} for {max_age:.3g} s"

    def _decode_pending_messages(self) -> None:
        """Decode the latest valid message. If there is none, keep the previous image and age."""
        problems = []
        while self._pending_messages:
            message, arrival = self._pending_messages.pop()
            try:
                self._image = self._decode_message(message)
            except ValueError as error:
                problems.append(f"{self.name}: {self.config.topic} {error}")
            else:
                self._pixels, self._decoded_arrival, self._problem = None, arrival, ""
                self._pending_messages.clear()
        if problems:
            self._problem = problems[0]
            self.received_at, self.complete_at, self._stamp = self._decoded_arrival
