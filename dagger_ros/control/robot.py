"""The interface between the collector and a simulated or real robot."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from dagger_ros.control.command_filter import Command, CommandFilter
from dagger_ros.core.camera import NO_PIXELS, Pixels
from dagger_ros.core.readings import NO_READINGS, Readings
from dagger_ros.core.spec import Spec, Vector
from dagger_ros.core.step import Ending


class StepResult(NamedTuple):
    """The outcome of one action, except the next observation."""

    reward: float
    success: bool | None
    ending: Ending | None


class Robot(ABC):
    """A robot whose observations and actions are flat vectors, as `spec` describes.

    Attributes:
        episode_step_count: Steps taken in the current episode.
        command_filter: Produces every command that the robot executes.
        requested_task: The task of the next episode, or "" if the user has given none.
    """

    spec: Spec
    command_filter: CommandFilter
    episode_step_count = 0
    requested_task = ""

    @abstractmethod
    def reset(self, seed: int) -> None:
        """Begin an episode."""

    @abstractmethod
    def observe(self) -> Vector:
        """Return the current observation."""

    @abstractmethod
    def get_privileged_state(self) -> Vector:
        """Return the state that only a privileged expert receives."""

    @abstractmethod
    def apply(self, command: Command) -> StepResult:
        """Execute one tick's command, which came from `command_filter`."""

    def get_task(self) -> str:
        """Return the task of the episode that `reset` has just begun."""
        return self.requested_task

    def get_pixels(self) -> Pixels:
        """Return the current images."""
        return NO_PIXELS

    def get_readings(self) -> Readings:
        """Return the images and scans in full, and the vectors that the observation omits.

        Later observations must not modify them.
        """
        return NO_READINGS

    def observe_all_parts(self) -> Vector:
        """Return the values of `spec.all_parts`, which a scripted expert receives."""
        return self.observe()

    def hold(self) -> None:
        """Stop the robot between ticks. A simulation holds by not being stepped."""
        self.command_filter.hold()
        self.command_filter.set_active(False)

    def get_fault(self) -> str:
        """Return the reason why the robot must not move, or "" if there is none."""
        return ""

    def prepare_to_move(self) -> None:
        """Called on arming. Raise a `DaggerError` to refuse it."""
        self.command_filter.set_active(True)

    def request_scene_reset(self) -> None:
        """Begin to reset the scene, without waiting for the result."""
        return

    def poll_scene_reset(self) -> bool:
        """Return whether the scene is reset, or raise a `DaggerError` if that has failed."""
        return True

    def get_warning(self) -> str:
        """Return a problem that does not stop the robot, or "" if there is none."""
        return ""

    def get_sensor_ages(self) -> list[float] | None:
        """Return the age of each observation part in seconds, or None if parts do not age."""
        return None
