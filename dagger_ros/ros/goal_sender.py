"""Sends a gripper's goals to an action server, and follows their outcome."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from action_msgs.msg import GoalStatus
from rclpy.action import ActionClient
from rclpy.node import Node
from rclpy.task import Future

_RETRY_SECONDS = 1.0


class GoalSender:
    """Calls `on_failure` whenever the last goal cannot be assumed to be in effect.

    Args:
        resolution: A value that is nearer than this to the goal in effect is not sent.

    Attributes:
        warning: Why the last goal failed, or "" if it has not.
    """

    def __init__(
        self,
        node: Node,
        action_type: Any,
        server: str,
        on_failure: Callable[[], None],
        resolution: float,
    ) -> None:
        self._client = ActionClient(node, action_type, server)
        self._logger, self._server, self._on_failure = node.get_logger(), server, on_failure
        self._resolution = resolution
        self._goal: Any = None
        self._value = math.nan
        self._failed_at = -math.inf
        self.warning = ""

    def is_ready(self) -> bool:
        """Return whether the action server is available."""
        return bool(self._client.server_is_ready())

    def send(self, goal: Any, value: float) -> None:
        """Send the goal for the position `value`. One that failed is retried once per second."""
        change = abs(value - self._value)
        if change <= self._resolution and time.monotonic() - self._failed_at < _RETRY_SECONDS:
            self._on_failure()
            return
        if change < self._resolution and self._failed_at == -math.inf:
            return
        self._goal, self._value, self._failed_at = goal, value, -math.inf
        self._client.send_goal_async(goal).add_done_callback(partial(self._on_response, goal))

    def _on_response(self, goal: Any, response: Future) -> None:
        handle = response.result()
        if handle.accepted:
            handle.get_result_async().add_done_callback(partial(self._on_result, goal))
        else:
            self._report_failure(goal, "rejected")

    def _on_result(self, goal: Any, result: Future) -> None:
        status = result.result().status
        # A controller without `allow_stalling` aborts the goal when it grips an object.
        is_gripping = getattr(result.result().result, "stalled", False)
        if status != GoalStatus.STATUS_SUCCEEDED and not is_gripping:
            is_canceled = status == GoalStatus.STATUS_CANCELED
            self._report_failure(goal, "canceled" if is_canceled else "aborted")
        elif goal is self._goal:
            self.warning = ""

    def _report_failure(self, goal: Any, outcome: str) -> None:
        if goal is not self._goal:  # A newer goal preempted it.
            return
        warning = (
            f"{self._server} {outcome} the goal {self._value:g}; the gripper's state is unknown"
        )
        if warning != self.warning:
            self._logger.warning(warning)
        self.warning, self._failed_at = warning, time.monotonic()
        self._on_failure()
