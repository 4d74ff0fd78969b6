"""A simulated operator: a scripted expert with reaction time, noise and an error tolerance."""

import numpy as np

from dagger_ros.config.expert import OperatorConfig
from dagger_ros.config.schema import Config
from dagger_ros.control.action_adapters import DirectAdapter
from dagger_ros.core.seeds import SeedStream, derive_seed
from dagger_ros.core.spec import Spec, Vector
from dagger_ros.core.step import OperatorInput, Step
from dagger_ros.experts.scripted import ScriptedExpert
from dagger_ros.teleop.interface import Teleoperator, TickContext

# Ranges and time constants, in seconds.
_REACTION_TIME_RANGE = (0.2, 0.4)
_INTERVENTION_DURATION_RANGE = (1.0, 3.0)
_NOISE_TIME_CONSTANT = 0.2
_ERROR_TIME_CONSTANT = 0.3
_TOLERANCE_TIME_CONSTANT = 2.0
# The tolerance drifts by this factor either way, which causes misses and false alarms.
_TOLERANCE_DRIFT_FACTOR = 1.4


class SimulatedOperator(Teleoperator):
    """Takes over when the policy's error exceeds a tolerance or the robot asks, then hands back.

    While engaged it cannot observe the policy's actions. So an intervention lasts a random
    duration, unless the robot signals when to hand back.
    """

    def __init__(
        self, config: Config, settings: OperatorConfig, spec: Spec, expert: ScriptedExpert
    ) -> None:
        self._settings = settings
        self._spec = spec
        self._adapter = DirectAdapter(spec.action.low, spec.action.high)
        self._expert = expert
        self._robot_signals_hand_back = config.ask_share > 0
        self._random = np.random.default_rng(derive_seed(config.seed, SeedStream.OPERATOR, 0))
        self._stick_noise = np.zeros(spec.action.size)
        self._tolerance_noise = np.zeros(1)
        self._expert_stick = np.zeros(spec.action.size)
        self._intervention_duration = 0.0
        self._engaged = False
        self._average_error = self._time_since_toggle = 0.0
        self._reaction_time_left: float | None = None

    def read_input(self, context: TickContext) -> OperatorInput:
        """Advance by one tick, and return its input."""
        self._stick_noise = self._advance_noise(self._stick_noise, _NOISE_TIME_CONSTANT)
        self._tolerance_noise = self._advance_noise(self._tolerance_noise, _TOLERANCE_TIME_CONSTANT)
        self._update_engagement(context.asking)
        query = context.query
        if not (query.vector.size or query.pixels.size):
            return OperatorInput(self._engaged, np.zeros_like(self._stick_noise))
        self._expert_stick = self._adapter.to_stick(self._expert.compute_label(query, self._spec))
        stick = np.clip(self._expert_stick + self._settings.noise * self._stick_noise, -1, 1)
        return OperatorInput(self._engaged, stick * self._engaged)

    def send_feedback(self, step: Step) -> None:
        """Update the moving average of the policy's error."""
        if step.driver == "policy":
            policy_stick = self._adapter.to_stick(np.array(step.action))
            error = np.abs(policy_stick - self._expert_stick).max()
            smoothing = min(1, self._settings.period / _ERROR_TIME_CONSTANT)
            self._average_error += (error - self._average_error) * smoothing
        if step.ending:
            self._set_engaged(False)

    def _update_engagement(self, asking: bool) -> None:
        period = self._settings.period
        self._time_since_toggle += period
        if self._reaction_time_left is None and self._should_toggle(asking):
            self._reaction_time_left = self._random.uniform(*_REACTION_TIME_RANGE)
        if self._reaction_time_left is None:
            return
        if self._reaction_time_left < period / 2:
            self._set_engaged(not self._engaged)
            self._intervention_duration = self._random.uniform(*_INTERVENTION_DURATION_RANGE)
        else:
            self._reaction_time_left -= period

    def _should_toggle(self, asking: bool) -> bool:
        if self._engaged:
            is_finished = self._time_since_toggle > self._intervention_duration
            return not asking and (self._robot_signals_hand_back or is_finished)
        drift = _TOLERANCE_DRIFT_FACTOR ** float(self._tolerance_noise[0])
        return asking or bool(self._average_error > self._settings.tolerance * drift)

    def _set_engaged(self, engaged: bool) -> None:
        self._engaged = engaged
        self._average_error = self._time_since_toggle = 0.0
        self._reaction_time_left = None

    def _advance_noise(self, values: Vector, time_constant: float) -> Vector:
        """Advance an Ornstein-Uhlenbeck process of unit variance by one tick."""
        decay = np.exp(-self._settings.period / time_constant)
        innovation = self._random.normal(size=len(values))
        advanced: Vector = decay * values + (1 - decay**2) ** 0.5 * innovation
        return advanced
