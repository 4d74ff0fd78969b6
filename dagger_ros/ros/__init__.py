"""ROS topics, message codecs, robot bindings and the graph description."""
