"""The `main` of every node: ROS initialisation, signal handlers and the exit status."""

import os
import signal
import sys
from contextlib import suppress

import rclpy
from rclpy.signals import SignalHandlerOptions

from dagger_ros.core.errors import DaggerError, format_error
from dagger_ros.nodes.base import GraphNode
from dagger_ros.ros import graph, isolation, stop_marker


def run_node(node_type: type[GraphNode]) -> None:
    """Run one node of `node_type`, and exit the process with its status."""
    isolation.restrict_to_loopback()
    if sys.stderr.isatty():  # ROS would disable colours on finding the relay's pipe.
        os.environ.setdefault("RCUTILS_COLORIZED_OUTPUT", "1")
    # ROS writes its log file in the thread that logs, so a slow disk would block a callback.
    arguments = [*sys.argv[:1], "--ros-args", "--disable-external-lib-logs", "--", *sys.argv[1:]]
    # rclpy's own handlers would shut the context down before the last steps were sent.
    rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    status = graph.EXIT_STOPPED
    try:
        with suppress(KeyboardInterrupt):
            node = node_type()
            for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(signal_number, lambda *_: node.request_stop())
            try:
                node.run_until_done()
            finally:
                node.destroy_node()
            status = 0 if node.finished else graph.EXIT_STOPPED
    except (DaggerError, OSError) as error:
        print(f"error in the {node_type.role} node: {format_error(error)}", file=sys.stderr)
        status = graph.EXIT_FAILED
    finally:
        rclpy.try_shutdown()
    if status == graph.EXIT_STOPPED and stop_marker.report_stop():
        status = 0
    sys.exit(status)
