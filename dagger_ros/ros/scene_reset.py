"""The client of `robot.reset_service`."""

from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger

from dagger_ros.core.errors import DaggerError
from dagger_ros.ros.bindings import to_absolute_topic


class SceneResetClient:
    """Calls the service without blocking the control thread."""

    def __init__(self, node: Node, service: str) -> None:
        self._service = to_absolute_topic(service)
        self._client = node.create_client(Trigger, self._service)
        self._future: Future | None = None

    def request_reset(self) -> None:
        """Begin a new request, and abandon an unanswered one."""
        if self._future:
            self._client.remove_pending_request(self._future)
        self._future = None

    def poll_response(self) -> bool:
        """Send the request once the service is available, and return whether it has succeeded.

        Raises:
            DaggerError: If the service reports a failure.
        """
        if self._future is None and self._client.service_is_ready():
            self._future = self._client.call_async(Trigger.Request())
        if self._future is None or not self._future.done():
            return False
        response = self._future.result()
        if not response.success:
            raise DaggerError(
                f"{self._service} failed to reset the scene: {response.message!r:.200}"
            )
        return True
