"""One thin ROS node for each role."""

import sys

from dagger_ros.core.errors import DaggerError
from dagger_ros.ros import installation, stop_marker

# Each node module imports rclpy at once, so its `main` would be too late for these calls.
stop_marker.install_startup_handlers()
installation.select_ros_installation()
try:
    installation.require_ros()
except DaggerError as error:
    sys.exit(f"error: {error}")
