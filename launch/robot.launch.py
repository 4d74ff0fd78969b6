"""Learn on a real robot: `ros2 launch dagger_ros robot.launch.py config:=FILE run:=DIR`."""

from launch import LaunchDescription

from dagger_ros.ros.launch_description import create_launch_description


def generate_launch_description() -> LaunchDescription:
    """Return the launch description of the graph."""
    return create_launch_description("robot")
