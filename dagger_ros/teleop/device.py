"""The base class of teleoperators that are driven by messages on a topic."""

import math
from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from dagger_ros.config.schema import Config
from dagger_ros.control.delay import DelayEstimator, Origin, describe_delay
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import ActionSpec, Vector
from dagger_ros.core.step import OperatorInput
from dagger_ros.teleop.interface import Teleoperator, TickContext

# Either of these commands can arm a robot: `take_over` arms a simulation.
ARMING_COMMANDS = frozenset({"arm", "take_over"})


class DeviceState(NamedTuple):
    """The content of one message.

    Attributes:
        deflections: From -1 to 1, for each value of the action.
        held_commands: The commands whose button is down.
    """

    deflections: Vector
    held_commands: frozenset[str]


class InputDevice(Teleoperator):
    """The state of one publisher: its timeout, its delay and the edges of its buttons.

    A subclass names its topic and decodes its messages.

    Attributes:
        state: The content of the latest usable message.
        first_received_at: The arrival time of its first message.
        received_at: The arrival time of its latest message.
    """

    message_type: ClassVar[str]
    description: ClassVar[str] = "joystick"
    # A button that is already down when the device connects may be stuck. Only these count then.
    commands_on_connect: ClassVar[frozenset[str]] = frozenset({"disarm"})
    # A driver's first message can precede its first read of the buttons by this many seconds.
    connect_seconds: ClassVar[float] = 0.04

    def __init__(self, config: Config, action: ActionSpec) -> None:
        assert config.joystick
        self.timeout = config.joystick.timeout
        self.state = DeviceState(np.zeros(action.size), frozenset())
        self.first_received_at = math.inf
        self.received_at = self._connected_at = self._expires_at = -math.inf
        self._topic = self.get_topic(config) or ""
        self._delays = DelayEstimator()
        self._delay = 0.0
        self._mismatch = ""

    @classmethod
    @abstractmethod
    def get_topic(cls, config: Config) -> str | None:
        """Return the topic, or None if `config` does not use this device.

        A relative name is one of this package's own topics, which a whole fleet shares.
        """

    @abstractmethod
    def decode(self, message: Any, now: float) -> DeviceState | None:
        """Return a message's content, or None if it means that the device is disconnected.

        Raises:
            DaggerError: The message does not fit the configuration.
        """

    def receive(self, message: Any, now: float, origin: Origin) -> frozenset[str]:
        """Process a message, and return the commands whose button it newly presses."""
        was_connected, previous = self.is_connected(now), self.state
        self._delay = self._delays.estimate_delay(message, now, origin)
        try:
            state, self._mismatch = self.decode(message, now), ""
        except DaggerError as error:
            state, self._mismatch = None, str(error)
        self.first_received_at = min(self.first_received_at, now)
        self.received_at = now
        if state is None:
            self._expires_at = -math.inf
            return frozenset()
        self.state, self._expires_at = state, now - self._delay + self.timeout
        if not self.is_connected(now):
            return state.held_commands & {"disarm"}
        if not was_connected:
            self._connected_at = now
            return state.held_commands & self.commands_on_connect
        pressed = state.held_commands - previous.held_commands
        is_settled = now - self._connected_at >= self.connect_seconds
        return pressed if is_settled else pressed - ARMING_COMMANDS

    def read_input(self, context: TickContext) -> OperatorInput | None:
        """Return the latest input, or None if it is older than the timeout."""
        if not self.is_connected(context.now):
            return None
        return OperatorInput(self.is_engaged, self.state.deflections)

    @property
    def is_engaged(self) -> bool:
        """Whether the take-over button was down in the latest usable message."""
        return "take_over" in self.state.held_commands

    def is_connected(self, now: float) -> bool:
        """Return whether the latest message is usable and within the timeout."""
        return now <= self._expires_at

    def get_mismatch(self, now: float) -> str:
        """Return why the messages that are arriving do not fit the configuration, or ""."""
        return self._mismatch if self._is_receiving(now) else ""

    def get_delay_fault(self, now: float) -> str:
        """Return a fault text if messages are arriving too late to be used, or ""."""
        is_delayed = self._delay > self.timeout / 2 and not self.is_connected(now)
        if not (is_delayed and self._is_receiving(now)):
            return ""
        return f"the {self.description} is stale: {describe_delay(self._topic, self.timeout / 2)}"

    def get_warning(self) -> str:
        """Return why some of the device's input is ignored, or ""."""
        return ""

    def _is_receiving(self, now: float) -> bool:
        return now - self.received_at <= self.timeout
