"""The kinds of input device. To add one, subclass `InputDevice` and list it here."""

from dagger_ros.teleop.console import ConsoleDevice
from dagger_ros.teleop.device import InputDevice
from dagger_ros.teleop.gamepad import Gamepad

DEVICE_TYPES: dict[str, type[InputDevice]] = {"gamepad": Gamepad, "console": ConsoleDevice}
