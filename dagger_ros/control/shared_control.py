"""Arbitrates between the operator and the policy, and decides when to request help."""

from collections import deque

import numpy as np

from dagger_ros.config.schema import Config
from dagger_ros.control.command_filter import CommandFilter
from dagger_ros.core.model_names import BASE_MODEL
from dagger_ros.core.step import DriverChoice, OperatorInput, Proposal

# The time after a hand-back during which the robot does not request help again.
_GRACE_SECONDS = 1.0
_MAX_DISTANCE = 2.0
# The length of the uncertainty history, and the minimum that defines a threshold.
_HISTORY_SECONDS = 60.0
_MIN_HISTORY_SECONDS = 2.5


class SharedControl:
    """The operator drives while engaged. Otherwise the policy does, unless it requests help.

    Attributes:
        is_requesting_help: Whether the robot requests the operator to start or keep driving.
    """

    def __init__(self, config: Config, command_filter: CommandFilter) -> None:
        self._config = config
        self._filter = command_filter
        self._uncertainty_history: deque[float] = deque(
            maxlen=config.seconds_to_ticks(_HISTORY_SECONDS)
        )
        self.begin_episode()

    @property
    def is_waiting(self) -> bool:
        """Whether the last step requested help, and the operator had not answered."""
        return self.is_requesting_help and not self._was_engaged

    def begin_episode(self) -> None:
        """Clear the intervention state of the previous episode."""
        self.is_requesting_help = False
        self._was_engaged = False
        self._has_stick_moved = False
        self._ticks_since_release = self._config.seconds_to_ticks(_GRACE_SECONDS)

    def choose_driver(
        self, proposal: Proposal | None, operator_input: OperatorInput, *, has_model: bool
    ) -> DriverChoice:
        """Return the driver of a step. Without a usable model, help is always requested."""
        is_new_intervention = operator_input.engaged and not self._was_engaged
        self._was_engaged = operator_input.engaged
        # Steps before the first stick deflection are reaction time, and are not labelled.
        self._has_stick_moved = operator_input.engaged and (
            self._has_stick_moved or bool(operator_input.stick.any())
        )
        self._ticks_since_release = 0 if operator_input.engaged else self._ticks_since_release + 1
        if not has_model or self._config.beta == "always":
            self.is_requesting_help = True
        elif self._config.ask_share and operator_input.engaged:
            self.is_requesting_help = is_new_intervention or not self._may_hand_back(
                proposal, operator_input
            )
        elif self._config.ask_share:
            is_request_unanswered = self.is_requesting_help and self._ticks_since_release > 1
            self.is_requesting_help = is_request_unanswered or self._is_novel(proposal)
        if operator_input.engaged:
            return DriverChoice("expert", self._has_stick_moved, float(self._has_stick_moved))
        return DriverChoice(
            "hold" if self.is_requesting_help else "policy", asked=False, chance=0.0
        )

    def _is_novel(self, proposal: Proposal | None) -> bool:
        # A base policy has no uncertainty. Its zeros would become its corrector's thresholds.
        if proposal is None or proposal.model == BASE_MODEL:
            return False
        exceeds_threshold = proposal.uncertainty > self._compute_threshold(self._config.ask_share)
        self._uncertainty_history.append(proposal.uncertainty)
        return exceeds_threshold and self._ticks_since_release > self._config.seconds_to_ticks(
            _GRACE_SECONDS
        )

    def _may_hand_back(self, proposal: Proposal | None, operator_input: OperatorInput) -> bool:
        """Return whether help is no longer needed. A lower threshold gives hysteresis."""
        if proposal is None or not self.is_requesting_help:
            return not self.is_requesting_help
        is_confident = proposal.uncertainty <= self._compute_threshold(
            min(0.5, 5 * self._config.ask_share)
        )
        operator_action = self._filter.convert_stick(operator_input.stick)
        distance = self._filter.compute_distance(proposal.action, operator_action)
        # At the maximum `agreement`, low uncertainty is enough.
        return is_confident and min(distance, _MAX_DISTANCE) <= self._config.agreement

    def _compute_threshold(self, fraction: float) -> float:
        """Return the uncertainty that `fraction` of the policy's recent steps exceeded."""
        if len(self._uncertainty_history) < self._config.seconds_to_ticks(_MIN_HISTORY_SECONDS):
            return np.inf
        rank = int((1 - fraction) * (len(self._uncertainty_history) - 1))
        return sorted(self._uncertainty_history)[rank]
