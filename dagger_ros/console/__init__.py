"""The browser console: its view models and its web server. It does not depend on ROS."""
