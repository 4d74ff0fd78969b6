"""Reads and writes LeRobot datasets, without LeRobot."""
