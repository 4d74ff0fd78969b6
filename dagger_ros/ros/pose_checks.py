"""The doctor's checks of TF lookups and of pose commands."""

import math
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from rclpy.node import Node

from dagger_ros.control.delay import Origin
from dagger_ros.control.transform_tree import normalize_frame
from dagger_ros.ros import subscriptions
from dagger_ros.ros.bindings import AnySensor, list_transform_inputs
from dagger_ros.ros.outputs import ActionBinding
from dagger_ros.ros.pose_sensor import PoseSensor


class TransformCheck:
    """Finds slow transforms, and those with several sources, among the ones that `sensors` use."""

    def __init__(self, node: Node, sensors: Sequence[AnySensor]) -> None:
        self._sensors = [sensor for sensor in sensors if isinstance(sensor, PoseSensor)]
        # Both are by the dynamic TF topic and the child frame.
        self._sources: dict[tuple[str, str], set[tuple[str, Hashable]]] = defaultdict(set)
        self._arrival_times: dict[tuple[str, str], list[float]] = defaultdict(list)
        for topic, is_static in {item[:2] for item in list_transform_inputs(sensors)}:
            on_message = partial(self._on_message, topic.removesuffix("_static"), is_static)
            subscriptions.subscribe_transforms(node, topic, on_message, is_static=is_static)

    def find_problems(self, start_time: float, end_time: float) -> Iterator[str]:
        """Yield each problem with its remedy. Gaps before `start_time` are ignored."""
        for sensor in self._sensors:
            topic, age_limit = sensor.config.transform_topic, sensor.config.age_limit
            for frame in sensor.frames:
                sources, times = self._sources[topic, frame], self._arrival_times[topic, frame]
                if len(sources) > 1:
                    parents = " and ".join(sorted(parent for parent, _ in sources))
                    yield (
                        f"{topic} has conflicting transforms to {frame}, from {parents}. Stop all "
                        "but one of their publishers."
                    )
                recent_times = [arrival for arrival in times if arrival > start_time]
                gap = np.diff([start_time, *recent_times, end_time]).max()
                if times and gap > age_limit:
                    yield (
                        f"{topic} is slow: the transform to {frame} paused for {gap:.2f} s, "
                        f"against an age limit of {age_limit:.3g} s. Speed it up, or set `max_age`."
                    )

    def _on_message(self, topic: str, is_static: bool, message: Any, origin: Origin) -> None:
        for transform in message.transforms:
            key = topic, normalize_frame(transform.child_frame_id)
            # Several nodes may harmlessly publish the same static transform.
            publisher = None if is_static else origin.publisher
            self._sources[key].add((normalize_frame(transform.header.frame_id), publisher))
            if not is_static:
                self._arrival_times[key].append(time.monotonic())


def find_workspace_problems(output: ActionBinding) -> Iterator[str]:
    """Yield each limit that a pose action's measured pose exceeds, as under a wrong frame."""
    config = output.config
    if not (config.is_pose and output.state):
        return
    position, rotation = output.state.values[:3], output.state.values[3:]
    lows, highs = config.get_position_limits()
    for axis, value, low, high in zip("xyz", position, lows, highs, strict=False):
        if value < low or value > high:
            yield (
                f"{output.name} is outside its workspace box: {axis} is {value:.3g} in "
                f"{config.relative_to}, and its limits are {low:g} to {high:g}. Correct the box or "
                "`relative_to`, or jog it inside."
            )
    angle = math.hypot(*rotation)
    if angle > config.max_angle:
        yield (
            f"{output.name} is {angle:.3g} rad from its `orientation`, and `max_angle` is "
            f"{config.max_angle:g}. Correct `orientation`, whose order is [x, y, z, w], or jog it "
            "inside."
        )
