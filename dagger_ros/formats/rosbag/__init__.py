"""Reads ROS bags and writes runs as bags, without ROS."""
