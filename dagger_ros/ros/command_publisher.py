"""Publishes a real robot's commands. Apart from the watchdog, no other code commands one."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.duration import Duration
from rclpy.node import Node

from dagger_ros.control.command_filter import Command, CommandFilter
from dagger_ros.core.spec import Vector
from dagger_ros.ros import bindings, watchdog
from dagger_ros.ros.commands import CommandCodec
from dagger_ros.ros.goal_sender import GoalSender
from dagger_ros.ros.outputs import ActionBinding
from dagger_ros.ros.watchdog_client import WatchdogClient

_ACKNOWLEDGEMENT_TIMEOUT = Duration(seconds=0.5)
# As a fraction of a continuous gripper's range: a smaller change does not preempt its last goal.
_GOAL_RESOLUTION = 0.01


class CommandPublisher:
    """Publishes what a `CommandFilter` returns, and keeps the watchdog's holds current.

    Args:
        on_stall: Called when the control thread resumes after a stall.
    """

    def __init__(
        self,
        node: Node,
        outputs: Sequence[ActionBinding],
        rate: float,
        command_filter: CommandFilter,
        on_stall: Callable[[], None],
    ) -> None:
        self._clock, self._outputs = node.get_clock(), outputs
        self._filter, self._on_stall = command_filter, on_stall
        self._codecs = [CommandCodec(output.name, output.config, rate) for output in outputs]
        self._publishers: dict[int, Any] = {}
        self._goal_senders: dict[int, GoalSender] = {}
        for index, (output, codec) in enumerate(zip(outputs, self._codecs, strict=True)):
            topic = bindings.to_absolute_topic(output.config.topic)
            if codec.is_action:
                self._goal_senders[index] = self._create_goal_sender(node, index, topic)
            else:
                # Depth 1: only the newest command may be delivered, also after a network outage.
                self._publishers[index] = node.create_publisher(codec.type, topic, 1)
        self._watchdog = WatchdogClient(
            node,
            list(self._publishers.values()),
            [outputs[index].config.type for index in self._publishers],
        )
        steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        node.create_timer(watchdog.HEARTBEAT_SECONDS, self._send_heartbeat, clock=steady_clock)
        self._is_commanding = self._has_commanded = False
        self._is_released = True
        self._hold_started_at: float | None = None

    def get_fault(self) -> str:
        """Return a stall, or a missing watchdog or action server; or "" if there is none."""
        for index, sender in self._goal_senders.items():
            if not sender.is_ready():
                return f"{self._outputs[index].name}: its action server is not available"
        return self._watchdog.get_fault()

    def get_warning(self) -> str:
        """Return why a gripper's last goal failed, or "" if none has."""
        return "; ".join(sender.warning for sender in self._goal_senders.values() if sender.warning)

    def require_protected(self) -> None:
        """Raise unless the watchdog can reach the controllers."""
        self._watchdog.require_connected()

    def publish(self, command: Command) -> None:
        """Publish one tick's command."""
        self._is_commanding = self._has_commanded = True
        self._is_released = False
        self._hold_started_at = None
        self._update_watchdog()  # First, so that no motion is ever published without it.
        if command.driver == "hold" or self._watchdog.is_stalled():
            self.publish_hold()
        else:
            self._publish_values(command.values, is_hold=False)

    def publish_hold(self) -> None:
        """Publish the hold, if this node has been commanding the robot."""
        if self._is_commanding:
            self._hold_started_at = self._hold_started_at or time.monotonic()
            self._publish_values(self._filter.hold().values, is_hold=True)

    def poll(self) -> None:
        """Repeat a recent hold in case it was lost, and then leave the topics to other nodes."""
        self._watchdog.poll()
        if self._hold_started_at:
            if time.monotonic() - self._hold_started_at < watchdog.HOLD_REPEAT_SECONDS:
                self.publish_hold()
            else:
                self._is_commanding, self._hold_started_at = False, None
            self._update_watchdog()
        if not self._is_commanding and not self._is_released:
            self._is_released = self._filter.release()
        if self._has_commanded and not self._is_commanding:
            holds = zip(self._outputs, self._filter.get_hold_values(), strict=True)
            repeated = [hold if output.config.repeat_hold else None for output, hold in holds]
            self._publish_values(repeated, is_hold=True)

    def close(self) -> None:
        """Hold the robot, wait until that has been delivered, and end the watchdog."""
        self.publish_hold()
        for publisher in self._publishers.values():
            publisher.wait_for_all_acked(_ACKNOWLEDGEMENT_TIMEOUT)
        self._watchdog.close()

    def _create_goal_sender(self, node: Node, index: int, server: str) -> GoalSender:
        config, action_type = self._outputs[index].config, self._codecs[index].type
        if config.switch:
            on_failure = partial(self._filter.forget_command, index)
            return GoalSender(node, action_type, server, on_failure, resolution=0.0)
        # Its target is kept after a failure: restarting from the measured position loosens a grip.
        (low,), (high,) = config.get_position_limits()
        return GoalSender(node, action_type, server, lambda: None, _GOAL_RESOLUTION * (high - low))

    def _send_heartbeat(self) -> None:
        self._watchdog.send_heartbeat()
        if self._watchdog.is_stalled():
            self._on_stall()

    def _update_watchdog(self) -> None:
        holds, stamp = self._filter.get_hold_values(), self._clock.now().to_msg()
        messages = []
        for index in self._publishers:
            values = holds[index] if self._is_commanding else None
            codec = self._codecs[index]
            messages.append(None if values is None else codec.encode(values, stamp, is_hold=True))
        self._watchdog.set_holds(messages)

    def _publish_values(self, commands: Sequence[Vector | None], *, is_hold: bool) -> None:
        stamp = self._clock.now().to_msg()
        for index, values in enumerate(commands):
            # A gripper keeps its last goal, and a retry must not move it during a hold.
            if values is None or (is_hold and index in self._goal_senders):
                continue
            message = self._codecs[index].encode(values, stamp, is_hold=is_hold)
            if index in self._goal_senders:
                self._goal_senders[index].send(message, float(values[0]))
            else:
                self._publishers[index].publish(message)
