"""Refuses an import whose values are evidently in another unit or control mode."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dagger_ros.config.action import ActionConfig
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import ActionSpec, Vector
from dagger_ros.formats.options import ImportOptions

_ROUNDING_ERROR = 1e-6
# The next four are fractions of a value's range. A smaller excess is a saturated stick or noise.
_MIN_CLIPPED_EXCESS = 0.01
_MAX_POSITION_EXCESS = 0.25
_MAX_SWITCH_EXCESS = 0.5
_MAX_TRACKING_ERROR = 0.25
# One magnitude is negligible beside another below this ratio.
_NEGLIGIBLE_RATIO = 0.1
# The fraction of steps that must contradict the control mode.
_MIN_CONTRADICTING_FRACTION = 0.8
_UNIT_REMEDY = (
    "If the source has other units, convert them with --scale NAME=FACTOR (`deg` for degrees) and "
    "--offset NAME=VALUE"
)


class _RangeCounter:
    """Counts the steps with a value that is more than `margin` of its range beyond its limits."""

    def __init__(self, names: Sequence[str], low: Vector, high: Vector, margin: Vector) -> None:
        self._names, self._low, self._high = names, low, high
        self._tolerance = margin * np.nan_to_num(high - low, posinf=1.0)
        self._step_count = self._outlier_count = 0
        self._counts = np.zeros(len(names), np.int64)
        self._minimum, self._maximum = np.full(len(names), np.inf), np.full(len(names), -np.inf)

    def add_steps(self, values: NDArray[np.float64]) -> None:
        is_outside = np.maximum(self._low - values, values - self._high) > self._tolerance
        self._step_count += len(values)
        self._outlier_count += int(is_outside.any(axis=1).sum())
        self._counts += is_outside.sum(axis=0)
        self._minimum = np.fmin.reduce([self._minimum, np.fmin.reduce(values, initial=np.inf)])
        self._maximum = np.fmax.reduce([self._maximum, np.fmax.reduce(values, initial=-np.inf)])

    def describe_excess(self, max_fraction: float) -> str:
        """Describe the worst value if too many steps are outside. One among several never is."""
        allowed_count = max(max_fraction * self._step_count, self._step_count > 1)
        if self._outlier_count <= allowed_count:
            return ""
        index = int(self._counts.argmax())
        return (
            f"in {self._outlier_count} of {self._step_count} steps: {self._names[index]} ranges "
            f"from {self._minimum[index]:.4g} to {self._maximum[index]:.4g}, and its limits are "
            f"{self._low[index]:.4g} to {self._high[index]:.4g}"
        )


class LabelClipper:
    """Clips labels to the limits, and refuses if that changes more than `max_clipped` of them."""

    def __init__(self, action: ActionSpec, max_clipped: float) -> None:
        self._action, self._max_clipped = action, max_clipped
        margin = np.full(action.size, _MIN_CLIPPED_EXCESS)
        self._counter = _RangeCounter(
            action.names, np.array(action.low), np.array(action.high), margin
        )
        self._clipped_count = 0

    def clip_labels(self, labels: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the nearest valid actions for `labels`, of shape (steps, action size)."""
        self._counter.add_steps(labels)
        clipped = self._action.clip(labels.round() if self._action.choices else labels)
        self._clipped_count += int((np.abs(clipped - labels) > _ROUNDING_ERROR).any(axis=1).sum())
        return clipped

    def finish(self) -> list[str]:
        """Raise if too many labels were clipped, or else return a note if any were."""
        if excess := self._counter.describe_excess(self._max_clipped):
            raise DaggerError(
                f"the label would be clipped {excess}. {_UNIT_REMEDY}. If it has another control "
                "mode, pass --source-control. Otherwise widen `low` and `high`, or accept the "
                "clipping with --max-clipped 1."
            )
        if not self._clipped_count:
            return []
        return [f"{self._clipped_count} actions were beyond the config's limits, and were clipped."]


class CommandChecker:
    """Compares measured positions and switch commands with their limits, and with each other."""

    def __init__(
        self,
        action: ActionSpec,
        bindings: Sequence[tuple[ActionConfig, slice]],
        options: ImportOptions,
    ) -> None:
        self._bindings, self._options = bindings, options
        self._is_switch = np.zeros(action.size, bool)
        self._low, self._high = np.full(action.size, -np.inf), np.full(action.size, np.inf)
        for config, span in bindings:
            if config.switch:
                self._is_switch[span] = True
                self._low[span], self._high[span] = sorted(config.switch)
            elif config.is_positional:
                self._low[span], self._high[span] = config.get_position_limits()
        names = [
            f"the {'command' if is_switch else 'measured position'} of {name}"
            for name, is_switch in zip(action.names, self._is_switch, strict=True)
        ]
        margin = np.where(self._is_switch, _MAX_SWITCH_EXCESS, _MAX_POSITION_EXCESS)
        self._counter = _RangeCounter(names, self._low, self._high, margin)
        self._step_count = 0
        self._contradiction_counts = [0] * len(bindings)

    def add_steps(self, commands: NDArray[np.float64], positions: NDArray[np.float64]) -> None:
        """Count steps of shape (steps, action size), in the run's units. NaN is unknown."""
        self._step_count += len(commands)
        self._counter.add_steps(np.where(self._is_switch, commands, positions))
        if self._options.source_control:
            return
        for index, (config, span) in enumerate(self._bindings):
            if config.switch or all(config.get_gripper_mask()):
                continue
            columns = span.start + np.flatnonzero(np.logical_not(config.get_gripper_mask()))
            is_contradiction = self._find_contradictions(config, commands, positions, columns)
            self._contradiction_counts[index] += int(is_contradiction.sum())

    def require_plausible(self) -> None:
        """Raise if the steps are evidently in another unit or control mode."""
        if excess := self._counter.describe_excess(self._options.max_clipped):
            raise DaggerError(
                f"a value is far beyond the config's limits {excess}. {_UNIT_REMEDY}. Otherwise "
                "correct the limits, or accept the values with --max-clipped 1."
            )
        for (config, _), count in zip(self._bindings, self._contradiction_counts, strict=True):
            if count <= _MIN_CONTRADICTING_FRACTION * self._step_count:
                continue
            relation = "are far from" if config.is_positional else "equal"
            expected = "position targets" if config.is_positional else "velocities"
            raise DaggerError(
                f"the commands for {config.topic} {relation} the measured positions in {count} of "
                f"{self._step_count} steps, so they may not be {expected}. State what they are "
                f"with --source-control position, relative or velocity. {_UNIT_REMEDY}."
            )

    def _find_contradictions(
        self,
        config: ActionConfig,
        commands: NDArray[np.float64],
        positions: NDArray[np.float64],
        columns: NDArray[np.intp],
    ) -> NDArray[np.bool_]:
        """Return, for each step, whether its command is implausible under the control mode."""
        commands, positions = commands[:, columns], positions[:, columns]
        errors = np.abs(commands - positions)
        negligible = _NEGLIGIBLE_RATIO * np.abs(positions).max(axis=1)
        is_contradiction: NDArray[np.bool_] = errors.max(axis=1) < negligible
        if config.is_positional:
            ranges = (self._high - self._low)[columns]
            is_distant = (errors > _MAX_TRACKING_ERROR * ranges).any(axis=1)
            is_difference = np.abs(commands).max(axis=1) < negligible
            is_difference &= errors.max(axis=1) > max(config.get_following_tolerances())
            is_contradiction = is_distant | is_difference
        return is_contradiction
