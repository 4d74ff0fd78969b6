"""Prepares a run's steps as the frames of a LeRobot dataset."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dagger_ros.core.spec import Spec
from dagger_ros.core.spec_sensors import (
    find_recorded_camera,
    find_recorded_part,
    list_missing_sensors,
)
from dagger_ros.data import columns, edited_steps, episode_edits, step_categories, view_steps
from dagger_ros.data.base_actions import read_optional_actions
from dagger_ros.data.run import Run
from dagger_ros.data.view_derivation import ViewDerivation
from dagger_ros.data.view_steps import RecordedSteps
from dagger_ros.formats import step_selection
from dagger_ros.formats.lerobot import timeline
from dagger_ros.formats.recorded_sensors import RecordedSensors
from dagger_ros.formats.step_selection import StepFilter

_MAX_BLOCK_ROWS = 1024
_MAX_BLOCK_BYTES = 64_000_000
_COLUMN_NAMES = (
    *("index", "observation", "label", "action", "driver"),
    *("chance", "reward", "success", "task", "base_action"),
)


class RunFrames:
    """The selected steps of a run, with every sensor that all of its usable steps have.

    Attributes:
        spec: The run's spec, without the unobserved sensors that some of those steps lack.
        has_base_actions: Whether a base policy was queried for any step.
    """

    def __init__(self, run: Run, step_filter: StepFilter) -> None:
        edits = episode_edits.read_edits(run.path, run.read_rounds())
        recorded_steps = run.read_recorded_steps()
        self.sensors = RecordedSensors(recorded_steps)
        self.spec = _select_common_sensors(run.spec, recorded_steps)
        state_view = Spec(
            parts=self.spec.all_parts, action=self.spec.action, encoding=self.spec.encoding
        )
        tables = []
        complete_masks = [np.zeros(0, bool)]
        for recorded, steps in recorded_steps:
            is_usable = not list_missing_sensors(recorded, self.spec)
            table = _convert_state(steps, recorded, state_view, is_usable=is_usable)
            tables.append(table)
            complete_masks.append(view_steps.compute_complete_mask(table) & is_usable)
        steps = view_steps.concatenate_steps(tables, state_view)
        self._steps = edited_steps.apply_edits(steps, edits)
        self.has_base_actions = steps["base_action"].null_count < len(steps)
        self.selection = step_selection.select_steps(
            self._steps, np.concatenate(complete_masks), step_filter
        )

    def create_timeline(
        self, rate: float, *, follows_stamps: bool
    ) -> tuple[timeline.Timeline, int]:
        """Return the frames, and their rate: LeRobot's is an integer."""
        if not follows_stamps:
            return timeline.create_step_timeline(self.selection), max(1, round(rate))
        stamps = columns.to_array(self._steps["stamp"])[self.selection.indices]
        fps = math.ceil(rate)
        return timeline.create_stamp_timeline(self.selection, stamps, rate, fps), fps

    def iterate_blocks(self, frames: timeline.Timeline) -> Iterator[pa.Table]:
        """Yield consecutive frames, in blocks whose depth images fit in memory."""
        depth_cameras = [camera for camera in self.spec.all_cameras if camera.depth]
        value_counts = [part.size for part in self.spec.all_parts]
        value_counts += [math.prod(camera.source) for camera in depth_cameras]
        block_size = _MAX_BLOCK_BYTES // (4 * sum(value_counts) + 1)
        extra_columns = {
            "episode": frames.episodes,
            "repeated": frames.repeated_mask,
            "done": frames.done_mask,
        }
        return step_selection.iterate_blocks(
            self._steps.select(_COLUMN_NAMES),
            frames.indices,
            extra_columns,
            min(max(block_size, 1), _MAX_BLOCK_ROWS),
        )


def extract_features(block: pa.Table, spec: Spec) -> dict[str, NDArray[Any]]:
    """Return the features of a block that describe its actions and outcomes."""
    is_labelled = columns.to_bool_array(block["label"].is_valid())
    is_repeated = columns.to_bool_array(block["repeated"])
    is_expert = step_categories.match_text(block, "driver", "expert")
    actions = columns.to_matrix(block, "action").copy()
    actions[is_labelled] = columns.to_matrix(block.select(["label"]).filter(is_labelled), "label")
    # The last command stays in effect during a dropped tick, but a relative one is not repeated.
    relative_indices = np.flatnonzero(np.equal(spec.action.controls or "", "relative"))
    actions[np.flatnonzero(is_repeated)[:, None], relative_indices] = 0
    return {
        "action": actions,
        "intervention": is_expert,
        "labelled": is_labelled & ~is_repeated,
        "relabelled": is_labelled & ~is_repeated & ~is_expert,
        "repeated": is_repeated,
        "chance": columns.to_array(block["chance"]),
        "next.reward": (columns.to_array(block["reward"]) * ~is_repeated).astype(np.float32),
        "next.success": columns.to_bool_array(block["success"]),
        "next.done": columns.to_bool_array(block["done"]),
    }


def extract_base_features(block: pa.Table, actions: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Return the base policy's actions. LeRobot has no nulls, so `actions` fill in the gaps."""
    base_actions = read_optional_actions(block, "base_action")
    is_missing = np.isnan(base_actions)
    return {
        "base_action": np.where(is_missing, actions, base_actions),
        "has_base_action": ~is_missing[:, 0],
    }


def _select_common_sensors(view: Spec, recorded_steps: Sequence[RecordedSteps]) -> Spec:
    parts, cameras = view.available_parts, view.available_cameras
    for recorded, _ in recorded_steps:
        if not list_missing_sensors(recorded, view):
            parts = tuple(part for part in parts if find_recorded_part(recorded, part))
            cameras = tuple(camera for camera in cameras if find_recorded_camera(recorded, camera))
    return view.replace(available_parts=parts, available_cameras=cameras)


def _convert_state(steps: pa.Table, recorded: Spec, view: Spec, *, is_usable: bool) -> pa.Table:
    """Return `steps` in the columns of a `view` without cameras."""
    if recorded.parts == view.parts:
        return steps.select(columns.create_schema(view).names)
    if not is_usable:
        return view_steps.convert_table(steps, recorded, view)
    observations = ViewDerivation(steps, recorded, view).derive_observations(0, len(steps))
    return view_steps.replace_observations(steps, view, observations, None)
