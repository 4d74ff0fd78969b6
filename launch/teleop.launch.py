"""Teach by gamepad or console: `ros2 launch dagger_ros teleop.launch.py run:=DIR`."""

from launch import LaunchDescription

from dagger_ros.ros.launch_description import create_launch_description


def generate_launch_description() -> LaunchDescription:
    """Return the launch description of the graph."""
    return create_launch_description("teleop")
