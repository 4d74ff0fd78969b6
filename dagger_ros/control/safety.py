"""The arming state machine."""

from dagger_ros.config.schema import Config
from dagger_ros.core.run_mode import RunMode
from dagger_ros.core.status import ArmingState


class SafetyState:
    """A latch: after a fault disarms the robot, only an operator's request arms it again.

    A real robot starts disarmed, and after each episode is `resetting` until it is armed again:
    the policy cannot drive it then, but the operator can.

    Attributes:
        is_latching: Whether a fault disarms the robot. With no operator and no real motion, the
            run resumes when the fault clears.
    """

    def __init__(self, config: Config) -> None:
        self.is_real_robot = config.robot is not None and config.mode is not RunMode.SHADOW
        self.is_latching = self.is_real_robot or config.mode.has_operator
        self.state: ArmingState = "disarmed" if self.is_real_robot else "armed"
        self.reason = "not armed yet" if self.is_real_robot else ""

    def arm(self) -> None:
        """Allow motion."""
        self.state, self.reason = "armed", ""

    def disarm(self, reason: str) -> None:
        """Hold the robot until it is armed again."""
        self.state, self.reason = "disarmed", reason

    def begin_reset(self, reason: str) -> None:
        """Allow only the operator's motion and homing."""
        self.state, self.reason = "resetting", reason
