"""The status messages that the nodes of a graph exchange."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.record import Record
from dagger_ros.core.spec import Spec

ArmingState = Literal["disarmed", "resetting", "armed"]

# Settings that may differ between hosts.
_HOST_SPECIFIC_KEYS = (
    "code",
    "gui",
    "timeout",
    "model",
    "task",
    "console.host",
    "console.port",
    "learner.device",
)


class SettingsSource(Protocol):
    """The part of a config that an announcement reads."""

    @property
    def fleet(self) -> Sequence[str]:
        """The names of the robots that this host starts."""

    def flatten(self) -> Mapping[str, Any]:
        """Return every setting by its dotted key."""


class Announcement(Record):
    """The robot's spec and settings. Other nodes compare the settings, and never apply them."""

    spec: Spec
    settings: dict[str, Any] = {}  # noqa: RUF012

    @classmethod
    def from_config(cls, spec: Spec, config: SettingsSource) -> Announcement:
        """Return the announcement of a robot, without the host-specific settings."""
        return cls(spec=spec, settings=_get_shared_settings(config))

    def require_same_settings(self, config: SettingsSource) -> None:
        """Raise if a shared setting of `config` differs from the robot's."""
        for key, value in _get_shared_settings(config).items():
            if self.settings.get(key, value) != value:
                raise DaggerError(
                    f"this node has {key}={value}, but the robot has {self.settings[key]}; "
                    "start every node with the same settings"
                )


def _get_shared_settings(config: SettingsSource) -> dict[str, Any]:
    settings = {
        key: value for key, value in config.flatten().items() if key not in _HOST_SPECIFIC_KEYS
    }
    return settings | {"fleet": bool(config.fleet)}  # Each host lists only its own robots.


class ExpertStatus(Record):
    """The expert node's status, read by the robot node.

    Attributes:
        privileged: Whether the expert receives the privileged state.
        fault: Why the operator's input device is unusable, or "" if it is usable or only silent.
    """

    privileged: bool
    fault: str = ""


class TrainerStatus(Record):
    """The trainer's progress, and the models that may drive.

    Attributes:
        driving: The version of the active model.
        published: The sequence number of the active model's publication; 0 if there is none.
        rolled_back: The sequence number of the latest publication caused by a rollback.
        excluded_models: The versions that were rolled back, or trained on steps now hidden.
        checked_steps: The dataset length up to which `excluded_models` covers discards and undos.
        outdated: Whether the newest model predates a discard or an edit, so that the open round
            should close with the next episode.
        encoding: The `Spec.encoding` of the run; 0 without one.
        warning: A problem with the active model that the latest round detected.
        pinned: The version that drives instead of any newer one; 0 is the base policy.
        progress: The completed fraction of a long round that is in training.
    """

    rounds: int = 0
    driving: int = 0
    published: int = 0
    rolled_back: int = 0
    excluded_models: tuple[int, ...] = ()
    checked_steps: int = 0
    outdated: bool = False
    encoding: int = 0
    warning: str = ""
    pinned: int | None = None
    progress: float | None = None
    finished: bool = False


class RobotStatus(Record):
    """A real-time robot's arming state, the reason for a hold, and its request for help."""

    state: ArmingState
    reason: str
    asking: bool


class PolicyStatus(Record):
    """The policy node's result of loading the published models.

    Attributes:
        model: The version that drives the next episode; 0 before the first.
        driving: The version that drove last.
        handled: The latest publication that was loaded or rejected.
        problem: The error message of the last rejected model.
        encoding: The `Spec.encoding` of the loaded model; 0 before the first.
        tasks: The `Design.tasks` of the loaded model.
        has_base: Whether a base policy drives while `model` is 0.
        base_fault: Why the base policy holds or interrupts the motion, or "".
        trial: The token of the blind comparison's trial whose model is loaded, or 0.
        trial_problem: The error message if the latest trial's model was rejected.
    """

    model: int = 0
    driving: int = 0
    handled: int = 0
    problem: str = ""
    encoding: int = 0
    tasks: tuple[str, ...] = ()
    has_base: bool = False
    base_fault: str = ""
    trial: int = 0
    trial_problem: str = ""

    @property
    def can_drive(self) -> bool:
        """Whether a model or a base policy is ready for the next episode."""
        return self.model > 0 or self.has_base
