"""Moves a powered leader with the follower, so that a takeover starts without an offset."""

from collections.abc import Sequence

import numpy as np

from dagger_ros.config.leader import LeaderJoint, MirrorConfig
from dagger_ros.core.spec import Vector

# The time in which a leader's gripper moves from one end of a switch to the other.
_SWITCH_SECONDS = 0.5


class LeaderMirror:
    """Computes one leader's commands, within the follower's range and rate limits.

    Args:
        joints: The joints of that leader.

    Attributes:
        names: The leader's joint for each value of a command.
    """

    def __init__(self, config: MirrorConfig, joints: Sequence[LeaderJoint], rate: float) -> None:
        joints_by_name = {joint.name: joint for joint in joints if joint.name}
        self.names = config.joints or list(joints_by_name)
        joints = [joints_by_name[name] for name in self.names]
        self._indices = [joint.action_index for joint in joints]
        self._gains = np.array([joint.gain for joint in joints])
        self._offsets = np.array([joint.offset for joint in joints])
        self._low, self._high = np.sort([(joint.low, joint.high) for joint in joints]).T
        is_switch = [joint.is_switch for joint in joints]
        speeds = [joint.max_speed for joint in joints]
        self._max_step = np.where(is_switch, (self._high - self._low) / _SWITCH_SECONDS, speeds)
        self._max_step /= rate
        tolerances = np.where(is_switch, 0, [joint.tolerance for joint in joints])
        self._max_lead = self._max_step + tolerances
        self._command: Vector | None = None

    @property
    def is_powered(self) -> bool:
        """Whether it has commanded the leader since the last release."""
        return self._command is not None

    def release(self) -> None:
        """End the mirroring. The next command starts from the leader's own position."""
        self._command = None

    def compute_command(self, follower: Vector, leader: Vector) -> Vector:
        """Return one tick's command, in the leader's units.

        Args:
            follower: The follower's position for each value of the action, or NaN if unknown.
            leader: The leader's positions, as `LeaderReader` returns them.
        """
        positions = leader[self._indices]
        previous = positions if self._command is None else self._command
        targets = np.clip(follower[self._indices], self._low, self._high)
        targets = np.where(np.isnan(targets), previous, targets)
        # Bounds the force against a hand that still holds the leader.
        targets = np.clip(targets, positions - self._max_lead, positions + self._max_lead)
        self._command = np.clip(targets, previous - self._max_step, previous + self._max_step)
        command: Vector = (self._command - self._offsets) / self._gains
        return command
