"""Converts the episodes of a frame-based dataset to a run's steps."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dagger_ros.config.schema import Config
from dagger_ros.core import quaternions
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import RAW_ENCODING, Spec
from dagger_ros.formats.conversion import Matrix, StepConverter
from dagger_ros.formats.matching import Column, ColumnMatcher, Feature
from dagger_ros.formats.options import DEFAULT_GAP, ImportOptions
from dagger_ros.formats.resampling import compute_tick_times, split_at_gaps
from dagger_ros.formats.value_names import list_action_values, list_part_values, split_quantity

_MAX_MAGNITUDE = 1e38  # Within the range of float32.
# The largest relative difference between the stated rate and that of the timestamps.
_MAX_RATE_ERROR = 0.2
_MAX_UPSAMPLING = 100
# A source without a rate still needs distinct times, for a run whose steps have no duration.
_NOMINAL_RATE = 10.0


class Ticks(NamedTuple):
    """An episode's steps. Each array has one row for each step.

    Attributes:
        frames: The index of the step's frame. It never decreases.
        times: Seconds from the episode's first frame.
        segments: Increases at each gap and each skipped frame, where a new episode begins.
        unobserved: The dataset's vector sensors that the policy does not see, by name.
    """

    frames: NDArray[np.intp]
    times: NDArray[np.float64]
    segments: NDArray[np.intp]
    observations: Matrix
    actions: Matrix
    unobserved: dict[str, Matrix]


class FramePipeline[FeatureT: Feature]:
    """Matches by name, resamples to the run's rate, and converts commands to actions.

    Args:
        source_rate: The dataset's frames per second, or 0 if it states none.
        has_actions: Whether the dataset is an export, which holds this spec's actions.

    Attributes:
        observation_features: The features of `observations` that the run needs.
        notes: Warnings for the user, complete after `finish`.
        skipped: The number of skipped steps, by reason.
    """

    def __init__(
        self,
        spec: Spec,
        config: Config,
        options: ImportOptions,
        *,
        observations: Sequence[FeatureT],
        actions: Sequence[FeatureT],
        source_rate: float,
        has_actions: bool = False,
    ) -> None:
        self._spec, self._config, self._options = spec, config, options
        self._has_actions = has_actions
        self.notes: list[str] = []
        self.skipped: Counter[str] = Counter()
        self._source_rate = self._select_source_rate(source_rate)
        self._converter = StepConverter(spec, config, options, has_actions=has_actions)
        self._frame_count = self._tick_count = 0
        sensor_matcher = ColumnMatcher(observations, options, "observation")
        action_matcher = ColumnMatcher(actions, options, "action")
        sensor_columns = self._match_sensors(sensor_matcher)
        action_columns = self._match_action(action_matcher)
        position_columns = self._match_positions(sensor_matcher, sensor_columns)
        self._check_matches(sensor_matcher, action_matcher)
        used = {column.feature_index for column in (*sensor_columns, *position_columns) if column}
        self.observation_features = [observations[index] for index in sorted(used)]
        self._sensor_indices = _to_indices(sensor_columns, observations, sorted(used))
        self._position_indices = _to_indices(position_columns, observations, sorted(used))
        self._action_indices = _to_indices(action_columns, actions, range(len(actions)))

    def convert_episode(
        self, observations: Matrix, commands: Matrix, times: NDArray[np.float64] | None = None
    ) -> Ticks:
        """Convert one episode.

        Args:
            observations: (frames, values), the concatenated `observation_features`.
            commands: (frames, values), the concatenated action features.
            times: The time of each frame in seconds, or None if they are evenly spaced.
        """
        frames, tick_times, segments = self._resample_frames(len(commands), times)
        self._frame_count += len(commands)
        self._tick_count += len(frames)
        used_indices = np.r_[self._sensor_indices, self._position_indices]
        used_values = observations[:, used_indices[used_indices >= 0]]
        commands = commands[:, self._action_indices]
        is_finite = (np.abs(np.hstack([used_values, commands])) < _MAX_MAGNITUDE).all(axis=1)
        is_kept = is_finite[frames]
        if not is_kept.all():
            self.skipped["a value is not finite"] += int((~is_kept).sum())
        segments = segments + np.cumsum(~is_kept)
        frames = frames[is_kept]
        # The index -1 selects this column, for the values that the dataset lacks.
        padded = np.hstack([observations[frames], np.full((len(frames), 1), np.nan)])
        steps = self._converter.convert_steps(
            padded[:, self._sensor_indices],
            commands[frames],
            padded[:, self._position_indices],
            self._source_rate,
        )
        if self._spec.encoding != RAW_ENCODING and not self._has_actions:
            _canonicalize_quaternions(steps.observations, self._spec)
        unobserved = {
            name: values for name, values in steps.unobserved.items() if not np.isnan(values).any()
        }
        return Ticks(
            frames,
            tick_times[is_kept],
            segments[is_kept],
            steps.observations,
            steps.actions,
            unobserved,
        )

    def finish(self) -> None:
        """Raise if the episodes were implausible for this robot, or else complete `notes`."""
        self.notes += self._converter.finish()
        if self._tick_count != self._frame_count:
            self.notes.append(
                f"{self._frame_count} frames at {self._source_rate:g} Hz were resampled to "
                f"{self._tick_count} steps at {self._spec.rate:g} Hz."
            )

    def _select_source_rate(self, stated_rate: float) -> float:
        source_rate, rate = self._options.source_rate or stated_rate, self._spec.rate
        if rate and not source_rate:
            raise DaggerError(
                f"the dataset does not state its frame rate, and the robot's `rate` is {rate:g}. "
                "Give the dataset's with --source-rate HZ."
            )
        if rate > _MAX_UPSAMPLING * source_rate:
            raise DaggerError(
                f"the robot's `rate` is {rate:g}, over {_MAX_UPSAMPLING} times the dataset's "
                f"{source_rate:g} frames per second. Correct that with --source-rate HZ."
            )
        return source_rate or _NOMINAL_RATE

    def _match_sensors(self, matcher: ColumnMatcher) -> list[Column | None]:
        """Return a column for each value of `spec.all_parts`; None for an absent, unused one."""
        spec = self._spec
        all_size = sum(part.size for part in spec.all_parts)
        if self._has_actions and (
            columns := matcher.list_leading_columns(all_size, is_forced=True)
        ):
            return list(columns)
        observed = iter(matcher.match_groups([list_part_values(part) for part in spec.parts]))
        matched: list[Column | None] = []
        for part in spec.all_parts:
            if part in spec.parts:
                matched += [next(observed) for _ in range(part.size)]
                continue
            found = matcher.match_group(list_part_values(part))
            matched += found if all(found) else [None] * part.size
        return matched

    def _match_action(self, matcher: ColumnMatcher) -> list[Column]:
        values = list_action_values(self._spec)
        if self._has_actions and (
            columns := matcher.list_leading_columns(len(values), is_forced=True)
        ):
            return columns
        groups = [list(group) for _, group in groupby(values, key=lambda value: value.groups)]
        columns = matcher.match_groups(groups)
        for value, column in zip(values, columns, strict=True):
            quantity = split_quantity(column.name)[1]
            is_conflict = quantity and value.quantity and quantity != value.quantity
            if is_conflict and not self._options.source_control:
                raise DaggerError(
                    f"the dataset's action {column.name} is a {quantity}, and the command for "
                    f"{value.name} is a {value.quantity}. Change the config's `control`, or state "
                    "what the dataset's actions are with --source-control."
                )
        return columns

    def _match_positions(
        self, matcher: ColumnMatcher, sensor_columns: Sequence[Column | None]
    ) -> list[Column | None]:
        converter = self._converter
        observed = dict(zip(converter.sensor_values, sensor_columns, strict=True))
        columns = [
            (observed.get(value) or matcher.find_column(value)) if value else None
            for value in converter.position_values
        ]
        for index in converter.list_required_positions():
            if columns[index] is None:
                joint = self._spec.action.names[index].partition(".")[2]
                raise DaggerError(
                    f"the action needs the measured position of {joint}, which the dataset lacks. "
                    f"Name it with --map {joint}.position=SOURCE_NAME, or state what the "
                    "dataset's actions are with --source-control."
                )
        return columns

    def _check_matches(self, *matchers: ColumnMatcher) -> None:
        """Refuse an unused `--map`, and a match by index where other names showed another order."""
        camera_names = {camera.name for camera in self._spec.all_cameras}
        used_names = camera_names.union(*(matcher.used_names for matcher in matchers))
        for name in self._options.names.keys() - used_names:
            raise DaggerError(
                f"--map {name}={self._options.names[name]} matches nothing; expected a joint, "
                "value, sensor or camera of the run, then its name in the dataset"
            )
        index_matched = ", ".join(name for matcher in matchers for name in matcher.index_matched)
        if not index_matched:
            return
        if any(matcher.is_reordered for matcher in matchers) and not self._options.match_by_index:
            raise DaggerError(
                f"the dataset's named values are in another order than the robot's, and those of "
                f"{index_matched} have no matching names. Name each with --map "
                "RUN_NAME=FEATURE[INDEX], or pass --match-by-index if they have the robot's order."
            )
        self.notes.append(f"The values of {index_matched} were matched by index.")

    def _resample_frames(
        self, frame_count: int, times: NDArray[np.float64] | None
    ) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.intp]]:
        """Return the frame, the time in seconds and the segment of each tick."""
        rate = self._spec.rate
        if times is None or self._options.source_rate or not rate or frame_count < 2:
            times = np.arange(frame_count) / self._source_rate
        else:
            times = times - times[0]
            self._require_consistent_times(times)
        if not (rate and frame_count):
            return np.arange(frame_count), times, np.zeros(frame_count, np.intp)
        frame_times = np.rint(times * 1e9).astype(np.int64)
        gap = self._options.gap or max(DEFAULT_GAP, 2 / self._source_rate)
        ticks = [compute_tick_times(part, rate) for part in split_at_gaps(frame_times, gap)]
        segments = np.repeat(np.arange(len(ticks)), [len(part) for part in ticks])
        tick_times = np.concatenate(ticks)
        frames = np.searchsorted(frame_times, tick_times, side="right") - 1
        return frames, tick_times / 1e9, segments

    def _require_consistent_times(self, times: NDArray[np.float64]) -> None:
        intervals, rate = np.diff(times), self._source_rate
        if not ((intervals >= 0).all() and times[-1] < 1e9):
            problem = "are not finite and ascending"
        elif self._has_actions or abs(np.median(intervals) * rate - 1) <= _MAX_RATE_ERROR:
            return  # An export's rate is exact, and its timestamps show the dropped ticks.
        else:
            problem = f"are {np.median(intervals):.4g} s apart"
        raise DaggerError(
            f"the dataset states {rate:g} frames per second, and an episode's "
            f"timestamps {problem}. Give the true rate with --source-rate HZ."
        )


def _to_indices(
    columns: Sequence[Column | None], features: Sequence[Feature], feature_indices: Sequence[int]
) -> NDArray[np.intp]:
    """Return each column's index in the concatenation of some features, or -1 for None."""
    starts, start = {}, 0
    for index in feature_indices:
        starts[index] = start
        start += features[index].size
    indices = [starts[item.feature_index] + item.value_index if item else -1 for item in columns]
    return np.array(indices, np.intp)


def _canonicalize_quaternions(observations: Matrix, spec: Spec) -> None:
    """Give each quaternion in `observations`, (steps, size), the live robot's sign, in place."""
    for part, values in zip(spec.parts, spec.split_parts(observations), strict=True):
        for indices in quaternions.find_quaternions(part.names).values():
            components = [quaternions.COMPONENTS.index(part.names[index][-1]) for index in indices]
            # A component that is not observed counts as 0, as x and y are for a planar robot.
            full = np.zeros((len(values), 4))
            full[:, components] = values[:, indices]
            signs = np.array([quaternions.compute_sign(row) for row in full.tolist()])
            values[:, indices] = signs[:, None] * values[:, indices] + 0.0
