"""Calls one of the graph's services from a short-lived node."""

import os
import time
from typing import Any, NamedTuple

import rclpy
from rcl_interfaces.srv import SetParameters
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

from dagger_ros.core.errors import DaggerError
from dagger_ros.ros import isolation, local_graphs
from dagger_ros.ros.service_names import NAMESPACE, SERVICES, get_server_node
from dagger_ros.ros.task_parameter import TASK_PARAMETER

# rclpy's `wait_for_service` polls only every 0.25 s.
_DISCOVERY_POLL_SECONDS = 0.01
# How long to look for a second server after discovering the first.
_EXTRA_DISCOVERY_SECONDS = 0.15


class CallResult(NamedTuple):
    """A service's response.

    Attributes:
        loopback: Whether the server is a simulation on this host.
    """

    service: str
    success: bool
    message: str
    domain: int
    loopback: bool


def call_service(service: str, timeout: float) -> CallResult:
    """Send exactly one request to `service` in the user's ROS domain.

    Args:
        service: A fully qualified name.
        timeout: Seconds to wait for discovery, and then again for the response.
    """
    return _call_once(service, get_server_node(service), None, timeout)


def send_task(robot_node: str, task: str, timeout: float) -> CallResult:
    """Set the `task` parameter of the node whose fully qualified name is `robot_node`."""
    parameter = Parameter(TASK_PARAMETER, value=task).to_parameter_msg()
    request = SetParameters.Request(parameters=[parameter])
    return _call_once(f"{robot_node}/set_parameters", robot_node, request, timeout)


def _call_once(
    service: str, server_node: str, parameters: SetParameters.Request | None, timeout: float
) -> CallResult:
    """Send `parameters`, or a Trigger request if that is None."""
    domain = isolation.get_user_domain_id()
    is_loopback = local_graphs.has_loopback_node(domain, server_node)
    if is_loopback:
        isolation.restrict_to_loopback()
    rclpy.init(
        args=["--ros-args", "--disable-external-lib-logs"],
        signal_handler_options=SignalHandlerOptions.NO,
    )
    try:
        node = Node(
            f"dagger_call_{os.getpid()}", enable_rosout=False, start_parameter_services=False
        )
        try:
            if parameters is None:
                response = _send_request(node, service, Trigger, Trigger.Request(), timeout)
                success, message = response.success, response.message
            else:
                response = _send_request(node, service, SetParameters, parameters, timeout)
                success, message = response.results[0].successful, response.results[0].reason
        finally:
            node.destroy_node()
    finally:
        rclpy.try_shutdown()
    return CallResult(service, success, message, domain, is_loopback)


def _send_request(node: Node, service: str, service_type: Any, request: Any, timeout: float) -> Any:
    domain = isolation.get_user_domain_id()
    client = node.create_client(service_type, service)
    deadline = time.monotonic() + timeout
    while not client.service_is_ready():
        if time.monotonic() > deadline:
            raise DaggerError(
                f"{service} was not found in ROS domain {domain} within {timeout:g} s; "
                f"{_suggest_remedy(node, service, domain)}"
            )
        time.sleep(_DISCOVERY_POLL_SECONDS)
    # Every server of the name would execute the request, which is safe only for a stop.
    if not service.endswith("/disarm"):
        _require_single_server(node, service, domain)
    future = client.call_async(request)
    rclpy.spin_until_future_complete(node, future, timeout_sec=timeout)
    if not future.done():
        raise DaggerError(
            f"{service} did not respond within {timeout:g} s. The request was sent once and may "
            "have been executed; check the graph's terminal before you repeat it"
        )
    return future.result()


def _require_single_server(node: Node, service: str, domain: int) -> None:
    time.sleep(_EXTRA_DISCOVERY_SECONDS)
    if node.count_services(service) > 1:
        raise DaggerError(
            f"several nodes offer {service} in ROS domain {domain}, so no request was sent; "
            "give each graph its own ROS_DOMAIN_ID"
        )


def _suggest_remedy(node: Node, service: str, domain: int) -> str:
    """Explain a missing `service` from what discovery found instead."""
    offered = sorted(
        name.removeprefix(f"{NAMESPACE}/")
        for name, _ in node.get_service_names_and_types()
        if name != service and name.rpartition("/")[2] in SERVICES and node.count_services(name)
    )
    if offered:
        return f"the graph there offers {', '.join(offered)}"
    local_domains = local_graphs.list_local_domains()
    if domain in local_domains:
        return (
            "a graph runs in that domain on this host, but it is still starting, its robot's side "
            "is unreachable, or it runs in lockstep (rate=0), which has no services"
        )
    remedy = "start the graph with `dagger-ros launch`, or set the ROS_DOMAIN_ID that it printed"
    if local_domains:
        choices = " and ".join(f"ROS_DOMAIN_ID={local}" for local in local_domains)
        return f"{remedy} (this host runs a graph with {choices})"
    return f"{remedy}. A graph on another host also needs that host's discovery settings"
