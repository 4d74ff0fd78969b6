"""Converts recorded values to a run's observations and actions, for every kind of source."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dagger_ros.config.action import ActionConfig
from dagger_ros.config.schema import Config
from dagger_ros.control.action_adapters import create_adapter
from dagger_ros.control.target_spaces import create_target_space
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.formats.options import ImportOptions
from dagger_ros.formats.plausibility import CommandChecker, LabelClipper
from dagger_ros.formats.units import resolve_units
from dagger_ros.formats.value_names import (
    RunValue,
    create_position_value,
    list_action_values,
    list_part_values,
)

type Matrix = NDArray[np.float64]


class ConvertedSteps(NamedTuple):
    """Steps in the run's units. Each array has one row for each step.

    Attributes:
        unobserved: The values of each vector sensor that the policy does not see, by name.
    """

    observations: Matrix
    unobserved: dict[str, Matrix]
    actions: Matrix


class StepConverter:
    """Applies scale and offset, then the live robot's `ActionAdapter`, then the limits.

    Attributes:
        sensor_values: The values of `spec.all_parts`.
        position_values: For each value of the action, its joint's measured position, or None.
    """

    def __init__(
        self, spec: Spec, config: Config, options: ImportOptions, *, has_actions: bool = False
    ) -> None:
        """With `has_actions`, the recorded values are this spec's actions, not its commands."""
        self._spec, self._source_control = spec, options.source_control
        self._bindings: list[tuple[ActionConfig, slice]] = []
        if config.robot and not has_actions:
            self._bindings = _list_bindings(list(config.robot.actions.values()))
            self._require_convertible()
        else:
            options.reject_options(["source_control"], "actions that are not a robot's commands")
        self.sensor_values = [value for part in spec.all_parts for value in list_part_values(part)]
        self.position_values = self._list_position_values()
        self._resolve_units(options, _list_angle_values(config, self.sensor_values))
        self._clipper = LabelClipper(spec.action, options.max_clipped)
        self._checker = CommandChecker(spec.action, self._bindings, options)

    def convert_steps(
        self, sensors: Matrix, commands: Matrix, positions: Matrix, source_rate: float
    ) -> ConvertedSteps:
        """Convert steps that are in the source's units.

        Args:
            sensors: (steps, len(sensor_values)).
            commands: (steps, action size). NaN for a switch that has not been commanded.
            positions: (steps, action size), as in `position_values`. NaN where unknown.
            source_rate: The rate of the source's commands, which gives a relative one its speed.
        """
        values = np.hstack([sensors, commands, positions]) * self._scale + self._offset
        sensors, commands, positions = np.split(values, self._boundaries, axis=1)
        self._checker.add_steps(commands, positions)
        # An unknown position is one that cancels out of the action, so it may be any number.
        positions = np.nan_to_num(positions)
        actions = commands.copy()
        for config, span in self._bindings:
            command = self._to_robot_command(
                config, commands[:, span], positions[:, span], source_rate
            )
            adapter = create_adapter(config, self._spec.rate)
            actions[:, span] = adapter.to_action(command, positions[:, span])
        observed, unobserved = [sensors[:, :0]], {}
        start = 0
        for part in self._spec.all_parts:
            part_values = sensors[:, start : start + part.size]
            start += part.size
            if part in self._spec.unobserved_parts:
                unobserved[part.name] = part_values
            else:
                observed.append(part_values)
        return ConvertedSteps(np.hstack(observed), unobserved, self._clipper.clip_labels(actions))

    def finish(self) -> list[str]:
        """Raise if the steps were implausible for this robot, or else return notes on them."""
        self._checker.require_plausible()
        return self._clipper.finish()

    def list_required_positions(self) -> list[int]:
        """Return the indices of the action's values that depend on a measured position."""
        has_targets = self._source_control in (None, "position")
        dependent_control = "relative" if has_targets else "position"
        return [
            index
            for config, span in self._bindings
            if config.control == dependent_control
            for index in range(span.start, span.stop)
        ]

    def _require_convertible(self) -> None:
        for config, _ in self._bindings:
            if config.mode == "velocity" and self._source_control == "position":
                raise DaggerError(
                    f"--source-control position: {config.topic} takes velocities, which position "
                    "targets do not determine. Import with `control: position` or `relative`."
                )

    def _list_position_values(self) -> list[RunValue | None]:
        observed = {
            value.joint: value for value in self.sensor_values if value.quantity == "position"
        }
        values: list[RunValue | None] = [None] * self._spec.action.size
        for config, span in self._bindings:
            if (config.joints or config.is_pose) and not config.switch:
                values[span] = [
                    observed.get(joint) or create_position_value(joint) for joint in config.names
                ]
        return values

    def _resolve_units(self, options: ImportOptions, angles: Sequence[RunValue]) -> None:
        commands = list_action_values(self._spec)
        if self._source_control in ("relative", "velocity"):
            for config, span in self._bindings:
                if not config.switch:  # A joint's offset does not apply to a difference.
                    commands[span] = [item._replace(quantity="velocity") for item in commands[span]]
        # An absent position is NaN under any scale, so any value can stand in for it.
        positions = [
            position or command
            for position, command in zip(self.position_values, commands, strict=True)
        ]
        values = [*self.sensor_values, *commands, *positions]
        scale, offset = resolve_units([*values, *angles], options)
        for index, angle in enumerate(angles, len(values)):
            if (scale[index], offset[index]) != (1, 0):
                raise DaggerError(
                    f"--scale or --offset selects {angle.name}, an angle that is observed as its "
                    "cosine and sine. It must be recorded in radians, and left out of both options."
                )
        self._scale, self._offset = scale[: len(values)], offset[: len(values)]
        self._boundaries = [len(self.sensor_values), len(self.sensor_values) + len(commands)]

    def _to_robot_command(
        self, config: ActionConfig, recorded: Matrix, positions: Matrix, source_rate: float
    ) -> Matrix:
        """Return the command that moves this robot at the speed of the recorded one."""
        if config.switch or self._source_control in (None, "position"):
            return recorded
        velocity = recorded * source_rate if self._source_control == "relative" else recorded
        if not config.is_positional:
            return velocity
        return create_target_space(config).add(positions, velocity / self._spec.rate)


def _list_angle_values(config: Config, sensor_values: Sequence[RunValue]) -> list[RunValue]:
    """Return each observed cosine, and each `continuous` joint or field."""
    if not config.robot:
        return []
    names = [name for sensor in config.robot.observations.values() for name in sensor.continuous]
    cosines = [value for value in sensor_values if value.name.endswith(".cos")]
    return [*cosines, *map(create_position_value, names)]


def _list_bindings(configs: Sequence[ActionConfig]) -> list[tuple[ActionConfig, slice]]:
    bindings, start = [], 0
    for config in configs:
        bindings.append((config, slice(start, start + len(config.names))))
        start += len(config.names)
    return bindings
