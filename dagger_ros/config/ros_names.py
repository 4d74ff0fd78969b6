"""The types of the settings that name a ROS topic or service."""

import re
from typing import Annotated

from pydantic import AfterValidator

# `$robot` is replaced by the name of each robot of a fleet.
_TOKEN = r"([A-Za-z_]|\$robot)([A-Za-z0-9_]|\$robot)*"
_NAME_PATTERN = re.compile(rf"/?{_TOKEN}(/{_TOKEN})*")
_MAX_LENGTH = 200


def require_ros_name(name: str) -> str:
    """Return `name`, or raise ValueError if ROS would reject it."""
    if len(name) > _MAX_LENGTH or not _NAME_PATTERN.fullmatch(name):
        raise ValueError("expected a ROS name of letters, digits and underscores, as in /arm/state")
    return name


RosName = Annotated[str, AfterValidator(require_ros_name)]
OptionalRosName = Annotated[str, AfterValidator(lambda name: name and require_ros_name(name))]
