"""The data types that all packages share. They import neither torch, PyBullet nor ROS."""
