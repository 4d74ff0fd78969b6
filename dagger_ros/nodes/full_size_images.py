"""Subscribes a node to the robot's full-size images."""

from collections.abc import Callable
from functools import partial

from dagger_ros.control.observation_assembler import FullSizeAssembler
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import Tick
from dagger_ros.nodes.base import GraphNode
from dagger_ros.ros import codecs, topics


class FullSizeImages:
    """Passes each tick to `handle` once the images of every camera have arrived."""

    def __init__(self, node: GraphNode, spec: Spec, handle: Callable[[Tick], None]) -> None:
        self._assembler = FullSizeAssembler(spec, handle)
        self._subscriptions = [
            node.subscribe(
                topics.get_full_size_topic(index),
                partial(codecs.decode_full_size_image, camera),
                partial(self._assembler.add_image, index),
            )
            for index, camera in enumerate(spec.all_cameras)
        ]

    @property
    def is_matched(self) -> bool:
        """Whether every topic has a publisher."""
        return all(subscription.get_publisher_count() for subscription in self._subscriptions)

    def add_tick(self, tick: Tick) -> None:
        """Add a tick without its full-size images."""
        self._assembler.add_vector(tick)
