"""The graph's namespace and its services. This module imports neither ROS nor the config."""

import re

from dagger_ros.core.errors import DaggerError, find_closest_match

NAMESPACE = "/dagger"
ROBOT_SERVICES = ("arm", "disarm", "success", "failure", "discard", "undo", "swap", "home", "reset")
ROLLBACK = "rollback"
SERVICES = (*ROBOT_SERVICES, ROLLBACK)

_NAMESPACE_PATTERN = re.compile(r"(/[A-Za-z_][A-Za-z0-9_]*)*")
_MAX_NAME_LENGTH = 200


def resolve_service(name: str) -> str:
    """Return the fully qualified form of `arm`, `ROBOT/arm` or `/dagger/arm`."""
    full_name = name if name.startswith("/") else f"{NAMESPACE}/{name}"
    namespace, _, base_name = full_name.rpartition("/")
    if base_name not in SERVICES:
        raise DaggerError(
            f"unknown service '{base_name}'; did you mean "
            f"'{find_closest_match(base_name, SERVICES)}'? The services are {', '.join(SERVICES)}"
        )
    if len(full_name) > _MAX_NAME_LENGTH or not _NAMESPACE_PATTERN.fullmatch(namespace):
        raise DaggerError(
            f"'{name}' is not a valid ROS name; expected {base_name}, ROBOT/{base_name} or "
            f"{NAMESPACE}/{base_name}"
        )
    return full_name


def get_server_node(service: str) -> str:
    """Return the fully qualified name of the node that offers a resolved `service`."""
    namespace, _, base_name = service.rpartition("/")
    role = "trainer" if base_name == ROLLBACK else "robot"
    return f"{namespace}/{role}"
