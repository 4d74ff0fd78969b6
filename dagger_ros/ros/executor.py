"""Spins a node with rclpy's events executor."""

import rclpy

# Its cost per message does not grow with the node's number of topics and services, as the standard
# executor's does.
from rclpy.experimental import EventsExecutor
from rclpy.node import Node
from rclpy.task import Future

# With no timeout, the events executor of the PyPI wheels spins and never wakes.
_SPIN_TIMEOUT_SECONDS = 3600.0


def spin_until_complete(node: Node, future: Future) -> None:
    """Run a node's callbacks until `future` is done."""
    executor = EventsExecutor()
    executor.add_node(node)
    try:
        while rclpy.ok() and not future.done():
            executor.spin_until_future_complete(future, timeout_sec=_SPIN_TIMEOUT_SECONDS)
    finally:
        executor.shutdown()
