"""Plans the slow motion to `robot.home`, one tick at a time."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dagger_ros.config.schema import Config
from dagger_ros.control.command_filter import CommandFilter
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Vector

_MAX_RATE_LIMIT_FRACTION = 0.5
# Homing fails after twice its planned duration, plus this many seconds.
_TIMEOUT_MARGIN_SECONDS = 5.0
_TARGET_TOLERANCE = 1e-6


class Homing:
    """Moves the joints along a straight line, and the grippers independently.

    Every vector attribute has one value for each value of the action.
    """

    def __init__(self, config: Config, command_filter: CommandFilter) -> None:
        assert config.robot
        self._config, self._filter = config, command_filter
        self._names: list[str] = []
        home: list[float] = []
        speeds: list[float] = []
        tolerances: list[float] = []
        is_gripper: list[bool] = []
        for name, action in config.robot.actions.items():
            size = len(action.names)
            self._names += action.names
            home += config.robot.home.get(name, [math.nan] * size)
            if action.switch or name not in config.robot.home:
                speeds += [math.inf] * size
                tolerances += [math.inf] * size
                is_gripper += [True] * size
                continue
            low, high = action.get_position_limits()
            mask = action.get_gripper_mask()
            slow_speeds = np.where(mask, math.inf, config.robot.home_speed * np.subtract(high, low))
            max_speeds = _MAX_RATE_LIMIT_FRACTION * np.array(action.get_max_speeds(config.rate))
            speeds += np.minimum(slow_speeds, max_speeds).tolist()
            tolerances += action.get_following_tolerances()
            is_gripper += mask
        self._home, self._tolerances = np.array(home), np.array(tolerances)
        self._max_step = np.array(speeds) / config.rate
        self._is_joint = np.logical_not(is_gripper)

    def iterate_actions(self) -> Iterator[Vector]:
        """Yield each tick's action until the robot has arrived.

        Raises:
            DaggerError: If it does not arrive in time.
        """
        planned_ticks = self._count_remaining_ticks(self._filter.get_targets()).max()
        margin_ticks = self._config.seconds_to_ticks(_TIMEOUT_MARGIN_SECONDS)
        for _ in range(math.ceil(2 * planned_ticks) + margin_ticks):
            previous = self._filter.get_targets()
            yield self._compute_action(previous)
            targets = self._filter.get_targets()
            # A gripper may stop short of its home position, on an object.
            is_moving = np.abs(targets - previous) > _TARGET_TOLERANCE
            is_pending = self._find_pending_joints(targets) | (is_moving & ~np.isnan(self._home))
            if not is_pending.any():
                return
        index = int(is_pending.argmax())
        raise DaggerError(
            f"{self._names[index]} did not reach its home position, {self._home[index]:g}, in time"
        )

    def _count_remaining_ticks(self, targets: Vector) -> Vector:
        return np.nan_to_num(np.abs(self._home - targets)) / self._max_step

    def _compute_action(self, targets: Vector) -> Vector:
        tick_counts = self._count_remaining_ticks(targets)
        tick_counts[self._is_joint] = tick_counts[self._is_joint].max(initial=0)
        step = (self._home - targets) / np.maximum(tick_counts, 1)
        next_targets = np.where(tick_counts <= 1, self._home, targets + step)
        is_homed = ~np.isnan(self._home)
        action = self._filter.convert_targets(np.where(is_homed, next_targets, targets))
        return np.where(is_homed, action, self._filter.convert_stick(np.zeros_like(action)))

    def _find_pending_joints(self, targets: Vector) -> NDArray[np.bool_]:
        is_far = np.abs(self._filter.get_positions() - self._home) > self._tolerances
        is_unfinished = np.abs(targets - self._home) > _TARGET_TOLERANCE
        return self._is_joint & (is_far | is_unfinished)
