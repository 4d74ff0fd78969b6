"""Selects which input device, and which of its publishers, drives the robot."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from dagger_ros.config.schema import Config
from dagger_ros.control.delay import UNKNOWN_ORIGIN, Origin
from dagger_ros.core.spec import ActionSpec
from dagger_ros.core.step import OperatorInput
from dagger_ros.teleop.device import ARMING_COMMANDS, InputDevice
from dagger_ros.teleop.interface import Teleoperator, TickContext
from dagger_ros.teleop.registry import DEVICE_TYPES

_EVICTION_SECONDS = 60.0


class DeviceMultiplexer(Teleoperator):
    """Keeps one `InputDevice` for each publisher. The one that last took over or armed is active.

    Attributes:
        topics: The topic of each configured kind of device, by its name in `device_types`.
    """

    def __init__(
        self,
        config: Config,
        action: ActionSpec,
        device_types: Mapping[str, type[InputDevice]] = DEVICE_TYPES,
    ) -> None:
        self._config, self._action, self._device_types = config, action, device_types
        self.topics: dict[str, str] = {}
        for name, device_type in device_types.items():
            if topic := device_type.get_topic(config):
                device_type(config, action)  # Reject a bad configuration before any message.
                self.topics[name] = topic
        self._devices: dict[tuple[str, Hashable], InputDevice] = {}
        self._active: InputDevice | None = None
        self._saw_take_over_press = self._reported_disconnect = False
        self._is_selected = self._may_drive = True

    @property
    def is_engaged(self) -> bool:
        """Whether the active device's latest usable message takes over this robot."""
        return self._may_drive and self._active is not None and self._active.is_engaged

    def is_connected(self, now: float) -> bool:
        """Return whether any device's latest message is usable and within its timeout."""
        return any(device.is_connected(now) for device in self._devices.values())

    def set_selected(self, is_selected: bool) -> None:
        """Set whether the operator has selected this robot. If not, only `disarm` reaches it.

        A take-over button that is already down was meant for another robot, and does not count.
        """
        if is_selected != self._is_selected:
            is_engaged = any(device.is_engaged for device in self._devices.values())
            self._is_selected = is_selected
            self._may_drive = is_selected and not is_engaged

    def receive(
        self, name: str, message: Any, now: float, origin: Origin = UNKNOWN_ORIGIN
    ) -> list[str]:
        """Process a message for the kind of device `name`, and return the commands it issues."""
        key = (name, origin.publisher)
        if key not in self._devices:
            self._evict_silent_devices(now)
            self._devices[key] = self._device_types[name](self._config, self._action)
        device = self._devices[key]
        commands = device.receive(message, now, origin)
        if device.is_connected(now) and self._should_activate(device, commands, now):
            self._active, self._saw_take_over_press = device, False
        if device is self._active and device.is_connected(now):
            self._reported_disconnect = False
            self._saw_take_over_press |= "take_over" in commands
            self._may_drive |= self._is_selected and not device.is_engaged
        if not self._may_drive or self._get_mismatch(now):
            commands &= {"disarm"}
        return sorted(commands)

    def read_input(self, context: TickContext) -> OperatorInput | None:
        """Return the active device's input, or None if it is silent or any device does not fit."""
        intent = self._active.read_input(context) if self._active else None
        if intent is None or self._get_mismatch(context.now):
            self._reported_disconnect = True
            return None
        return intent if self._may_drive else OperatorInput(False, np.zeros_like(intent.stick))

    def get_fault(self, now: float) -> str:
        """Return why `read_input` gives None although messages are arriving, or ""."""
        delay_fault = self._active.get_delay_fault(now) if self._active else ""
        return self._get_mismatch(now) or delay_fault

    def get_warning(self, now: float) -> str:
        """Return why some input of a connected device is ignored, or ""."""
        devices = [device for device in self._devices.values() if device.is_connected(now)]
        return next(filter(None, (device.get_warning() for device in devices)), "")

    def _get_mismatch(self, now: float) -> str:
        """Any such device holds the robot, because its stop button cannot be located."""
        return next(filter(None, (d.get_mismatch(now) for d in self._devices.values())), "")

    def _should_activate(self, device: InputDevice, commands: frozenset[str], now: float) -> bool:
        active = self._active
        if active is None or active is device:
            return active is None
        if commands & ARMING_COMMANDS:
            # A take-over button that has been down since its device connected may be stuck.
            return not (
                active.is_connected(now) and active.is_engaged and self._saw_take_over_press
            )
        # A restarted driver is a new publisher. It continues for the old one, but must not conceal
        # the disconnection from the robot, which would then hand control to the policy.
        is_restart = type(device) is type(active) and device.first_received_at > active.received_at
        is_long_gone = now - active.received_at > 2 * active.timeout
        return is_restart and is_long_gone and self._reported_disconnect

    def _evict_silent_devices(self, now: float) -> None:
        self._devices = {
            key: device
            for key, device in self._devices.items()
            if device is self._active or now - device.received_at < _EVICTION_SECONDS
        }
