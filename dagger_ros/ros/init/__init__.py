"""`dagger-ros init`: drafts a config from a running robot. Only `listener` imports ROS."""
