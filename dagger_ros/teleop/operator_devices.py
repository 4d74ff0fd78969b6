"""Combines the device that gives the buttons with a leader arm or a SpaceMouse."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dagger_ros.config.schema import Config
from dagger_ros.control.delay import Origin
from dagger_ros.core.spec import ActionSpec
from dagger_ros.core.step import OperatorInput
from dagger_ros.teleop.interface import Teleoperator, TickContext
from dagger_ros.teleop.leader import LeaderReader
from dagger_ros.teleop.multiplexer import DeviceMultiplexer
from dagger_ros.teleop.registry import DEVICE_TYPES
from dagger_ros.teleop.spacemouse import SpaceMouse


class DeviceTopic(NamedTuple):
    """A topic to subscribe to. `receive(message, now, origin)` returns the commands to execute."""

    name: str
    type: str
    receive: Callable[[Any, float, Origin], list[str]]


class OperatorDevices(Teleoperator):
    """All of an operator's devices. The input is None while a required one is unusable.

    Attributes:
        is_selected: Whether the operator has selected this robot.
    """

    def __init__(self, config: Config, action: ActionSpec) -> None:
        assert config.joystick
        self._config = config
        self._buttons = DeviceMultiplexer(config, action)
        self._spacemouse: DeviceMultiplexer | None = None
        self._multiplexers = [self._buttons]
        if config.spacemouse:
            self._spacemouse = DeviceMultiplexer(config, action, {"spacemouse": SpaceMouse})
            self._multiplexers.append(self._spacemouse)
        self.leader = LeaderReader(config, action) if config.leader else None
        self.is_selected = True
        self._has_gamepad = bool(config.joystick.topic)
        self._was_button_engaged = False

    @property
    def is_button_engaged(self) -> bool:
        """Whether a take-over button is held for this robot."""
        return self._buttons.is_engaged

    def list_topics(self) -> list[DeviceTopic]:
        """Return the topic of each configured device."""
        topics = [
            DeviceTopic(topic, DEVICE_TYPES[name].message_type, partial(self._on_buttons, name))
            for name, topic in self._buttons.topics.items()
        ]
        if self._spacemouse:
            receive = partial(self._spacemouse.receive, "spacemouse")
            topic = self._spacemouse.topics["spacemouse"]
            topics.append(DeviceTopic(topic, SpaceMouse.message_type, receive))
        for topic, message_type in self.leader.topics.items() if self.leader else ():
            topics.append(DeviceTopic(topic, message_type, partial(self._on_leader, topic)))
        return topics

    def set_selected(self, is_selected: bool) -> None:
        """Set whether the operator has selected this robot."""
        self.is_selected = is_selected
        for multiplexer in self._multiplexers:
            multiplexer.set_selected(is_selected)

    def read_input(self, context: TickContext) -> OperatorInput | None:
        """Return the buttons' input, with the leader's positions or the SpaceMouse's motion."""
        buttons = self._buttons.read_input(context)
        if self._spacemouse:
            return self._add_spacemouse(buttons, self._spacemouse.read_input(context))
        if self.leader is None or buttons is None:
            return buttons
        positions = self.leader.pop_tick_positions(context.now)
        if positions is None:
            return None
        return buttons._replace(positions=positions, press_count=self.leader.press_count)

    def get_fault(self, now: float) -> str:
        """Return why `read_input` gives None, unless the only cause is a silent gamepad."""
        faults = [multiplexer.get_fault(now) for multiplexer in self._multiplexers]
        if self.leader:
            faults.append(self.leader.get_fault(now))
        settings = self._config.spacemouse
        if settings and self._spacemouse and not self._spacemouse.is_connected(now):
            faults.append(
                f"the SpaceMouse is silent: no message on {settings.topic} for "
                f"{settings.timeout:g} s"
            )
        return next(filter(None, faults), "")

    def get_warning(self, now: float) -> str:
        """Return why some input of a connected device is ignored, or ""."""
        warnings = (multiplexer.get_warning(now) for multiplexer in self._multiplexers)
        return next(filter(None, warnings), "")

    def _on_buttons(self, name: str, message: Any, now: float, origin: Origin) -> list[str]:
        commands = self._buttons.receive(name, message, now, origin)
        if self.leader:
            self.leader.set_engaged(self._buttons.is_engaged, now)
        return commands

    def _on_leader(self, topic: str, message: Any, now: float, origin: Origin) -> list[str]:
        assert self.leader
        self.leader.receive(topic, message, now, origin)
        return []

    def _add_spacemouse(
        self, buttons: OperatorInput | None, motion: OperatorInput | None
    ) -> OperatorInput | None:
        """The console is optional, but losing it during its takeover must not hand control back."""
        are_buttons_required = self._has_gamepad or self._was_button_engaged
        self._was_button_engaged = buttons is not None and buttons.engaged
        if motion is None or buttons is None:
            return None if are_buttons_required else motion
        stick = np.clip(buttons.stick + motion.stick, -1, 1)
        return OperatorInput(buttons.engaged or motion.engaged, stick)
