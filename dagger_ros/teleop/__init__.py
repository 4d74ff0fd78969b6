"""Input devices with which an operator drives the robot."""
