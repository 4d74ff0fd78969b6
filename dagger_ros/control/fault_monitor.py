"""Detects the faults that disarm a real-time robot."""

import math
import time
from collections import Counter

from dagger_ros.config.schema import Config
from dagger_ros.control.robot import Robot

INPUT_TIMEOUT_REASON = "the joystick is silent"
_TICK_TIMEOUT_SECONDS = 0.5


class FaultMonitor:
    """Tracks the operator's device, the tick timer, the other nodes' replies and the robot.

    Attributes:
        teleop_fault: Why the operator's input device is unusable, or "".
        base_fault: Why the base policy gives no action, or "".
        uses_sim_time: Whether the ticks follow /clock instead of the steady clock.
        has_operator_connected: Whether an operator's input has ever arrived.
        missed_tick_counts: For each node, the number of consecutive ticks without a reply.
    """

    def __init__(self, config: Config, robot: Robot, *, is_real_robot: bool) -> None:
        self._config, self._robot, self._is_real_robot = config, robot, is_real_robot
        self._has_operator = config.mode.has_operator
        self.teleop_fault = self.base_fault = ""
        self.uses_sim_time = False
        self.has_operator_connected = False
        self.missed_tick_counts: Counter[str] = Counter()
        self.record_tick()

    def record_tick(self) -> None:
        """Record that the tick timer has fired."""
        self._last_tick_time = time.monotonic()

    def get_fault(self, *, has_input: bool) -> str:
        """Return the fault that forbids all motion, or "" if there is none."""
        requires_input = self._has_operator and (self.has_operator_connected or self._is_real_robot)
        if requires_input and not has_input:
            return self.teleop_fault or INPUT_TIMEOUT_REASON
        seconds_since_tick = time.monotonic() - self._last_tick_time
        overdue_seconds = seconds_since_tick - 2 / self._config.rate
        if self._is_real_robot and overdue_seconds > _TICK_TIMEOUT_SECONDS:
            if self.uses_sim_time:
                return "the clock has stopped: /clock is paused, or this host is overloaded"
            return (
                f"no control tick ran for {seconds_since_tick:.1f} s: the CPU is overloaded, "
                "or the process was suspended"
            )
        return self._robot.get_fault()

    def get_reply_timeout_fault(self, *, is_operator_engaged: bool) -> str:
        """Return the fault for a node that has exceeded `reply_timeout`, or "" if none has."""
        timeout_ticks = math.ceil(self._config.reply_timeout * self._config.rate)
        for node, missed_tick_count in self.missed_tick_counts.items():
            is_reply_needed = node != "policy" or not is_operator_engaged
            if is_reply_needed and missed_tick_count >= timeout_ticks:
                if node == "policy" and self.base_fault:
                    return self.base_fault
                return f"the {node} has not answered for {self._config.reply_timeout:g} s"
        return ""
