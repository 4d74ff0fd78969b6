"""Replays the `hides` values and the edits of a run, to find which steps are hidden, and when.

A step is hidden while its episode is discarded, or while it lies in an excluded range, such as an
undone correction. The two are independent: restoring an episode leaves an undo in effect.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dagger_ros.data import columns, commit_log, step_categories
from dagger_ros.data.commit_log import HiddenRange
from dagger_ros.data.episode_edits import Edit

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
_KEY_TYPE = np.dtype([("episode", np.int64), ("robot", np.int32), ("is_hold", np.bool_)])
# The episode and the robot of a step that a damaged dataset has lost.
_UNKNOWN = -1


class HideEvent(NamedTuple):
    """A discard or undo, with the steps that it turned from visible to hidden.

    Attributes:
        step_index: The step that carries it, or the dataset's length for an edit.
        start_index: The start of its range.
        first_new_index: The first of those steps that is hidden now. None if there is none.
        edit_number: The number of its edit. None for a `hides` value.
        visible_from_edit_count: The edit count from which those steps had been visible.
    """

    step_index: int
    start_index: int
    first_new_index: int | None
    edit_number: int | None = None
    visible_from_edit_count: int = 0


class Visibility(NamedTuple):
    """The result of a replay. The masks have shape (steps,).

    Attributes:
        discarded_mask: The steps that are hidden because their episode is discarded.
    """

    hidden_mask: Mask
    discarded_mask: Mask
    events: list[HideEvent]


class VisibilityLog:
    """Accumulates what a replay needs of a dataset: 13 bytes for each step.

    Attributes:
        step_count: The number of leading dataset steps that have been scanned.
        hidden_ranges: The `hides` values of those steps.
    """

    def __init__(self) -> None:
        self.step_count = 0
        self.hidden_ranges: list[HiddenRange] = []
        self._key_chunks: list[NDArray[Any]] = [np.empty(0, _KEY_TYPE)]
        self._robot_ids: dict[str, int] = {}

    def add_steps(self, steps: pa.Table) -> None:
        """Scan steps in index order, skipping those scanned before. Absent indices are lost."""
        indices = columns.to_array(steps["index"])
        first_row = int(np.searchsorted(indices, self.step_count))
        if first_row == len(steps):
            return
        steps = steps.slice(first_row)
        offsets = indices[first_row:] - self.step_count
        self.add_lost_steps(int(indices[-1]) + 1)
        keys = self._key_chunks[-1]
        keys["episode"][offsets] = columns.to_array(steps["episode"])
        keys["is_hold"][offsets] = step_categories.match_text(steps, "driver", "hold")
        for name, rows in columns.group_indices_by_robot(steps).items():
            keys["robot"][offsets[rows]] = self._get_robot_id(name)
        self.hidden_ranges += commit_log.list_hidden_ranges(steps)

    def add_lost_steps(self, step_count: int) -> None:
        """Extend the log to `step_count` steps, with steps that belong to every range."""
        lost_key = np.array((_UNKNOWN, _UNKNOWN, False), _KEY_TYPE)
        self._key_chunks.append(np.full(step_count - self.step_count, lost_key))
        self.step_count = step_count

    def replay(self, edits: Sequence[Edit]) -> Visibility:
        """Apply the `hides` values and `edits` in the order in which they were made."""
        keys = np.concatenate(self._key_chunks)
        self._key_chunks = [keys]
        state = _ReplayState(self.step_count)
        changes: list[Edit | HiddenRange] = [
            *(edit for edit in edits if edit.kind in ("discard", "restore")),
            *self.hidden_ranges,
        ]
        if not changes:
            return state.summarize()
        selector = _StepSelector(keys)
        for change in sorted(changes, key=_get_position):
            if isinstance(change, HiddenRange):
                event = HideEvent(change.step_index, change.start, None)
                robot_id = self._get_robot_id(change.robot)
                state.hide_steps(event, list(selector.split_range(change, robot_id)))
                continue
            selection = selector.select_edited_steps(change)
            if change.kind == "restore":
                state.restore_steps(change, selection)
            else:
                event = HideEvent(change.step_count, change.start, None, change.number)
                state.hide_steps(event, [selection])
        return state.summarize()

    def _get_robot_id(self, name: str) -> int:
        return self._robot_ids.setdefault(name, len(self._robot_ids))


def compute_visibility(steps: pa.Table, edits: Sequence[Edit]) -> Visibility:
    """Return the visibility of a dataset's leading `steps`."""
    log = VisibilityLog()
    log.add_steps(steps)
    return log.replay(edits)


def _get_position(change: Edit | HiddenRange) -> int:
    """Return a sort key. An edit precedes the step whose index is its `step_count`."""
    if isinstance(change, HiddenRange):
        return 2 * change.step_index + 1
    return 2 * change.step_count


class _Selection(NamedTuple):
    indices: Indices
    is_whole_episode: bool


class _StepSelector:
    """Finds the steps of a range or of an episode, in time proportional to their number."""

    def __init__(self, keys: NDArray[Any]) -> None:
        self._keys = keys
        self._order = np.argsort(keys["episode"], kind="stable")
        self._sorted_episodes = keys["episode"][self._order]

    def select_edited_steps(self, edit: Edit) -> _Selection:
        indices = self._find_episode(edit.episode)
        if edit.end is not None:
            indices = indices[(indices >= edit.start) & (indices < edit.end)]
        if edit.start < len(self._keys):  # The first step may be lost, and its episode unknown.
            indices = np.union1d(indices, [edit.start])
        return _Selection(indices, edit.end is None)

    def split_range(self, hidden: HiddenRange, robot_id: int) -> Iterator[_Selection]:
        """Yield the range's steps by episode. It discards one whose driven steps it all covers."""
        keys = self._keys[hidden.start : hidden.end]
        is_selected = np.isin(keys["robot"], (robot_id, _UNKNOWN))
        indices = hidden.start + np.flatnonzero(is_selected)
        episodes = keys["episode"][is_selected]
        for episode in np.unique(episodes):
            episode_indices = self._find_episode(episode)
            driven_indices = episode_indices[~self._keys["is_hold"][episode_indices]]
            is_covered = (driven_indices >= hidden.start) & (driven_indices < hidden.end)
            yield _Selection(indices[episodes == episode], bool(is_covered.all()))

    def _find_episode(self, episode: int) -> Indices:
        start, end = np.searchsorted(self._sorted_episodes, (episode, episode + 1))
        return self._order[start:end]


class _ReplayState:
    """The masks during a replay, and the steps that each event has hidden."""

    def __init__(self, step_count: int) -> None:
        self._discarded_mask = np.zeros(step_count, bool)
        self._excluded_mask = np.zeros(step_count, bool)
        self._visible_from_edit_counts = np.zeros(step_count, np.int32)
        self._transitions: list[tuple[HideEvent, Indices]] = []

    def hide_steps(self, event: HideEvent, selections: Sequence[_Selection]) -> None:
        indices = np.concatenate([np.empty(0, np.int64), *(part.indices for part in selections)])
        visible_indices = indices[~self._is_hidden(indices)]
        edit_counts = self._visible_from_edit_counts[visible_indices]
        for edit_count in {0, *edit_counts.tolist()}:
            group_event = event._replace(visible_from_edit_count=edit_count)
            self._transitions.append((group_event, visible_indices[edit_counts == edit_count]))
        for selection in selections:
            self._get_mask(selection)[selection.indices] = True

    def restore_steps(self, edit: Edit, selection: _Selection) -> None:
        hidden_indices = selection.indices[self._is_hidden(selection.indices)]
        self._visible_from_edit_counts[hidden_indices] = edit.number + 1
        self._get_mask(selection)[selection.indices] = False

    def summarize(self) -> Visibility:
        hidden_mask = self._discarded_mask | self._excluded_mask
        events = []
        for event, indices in self._transitions:
            hidden_indices = indices[hidden_mask[indices]]
            first_index = int(hidden_indices.min()) if len(hidden_indices) else None
            events.append(event._replace(first_new_index=first_index))
        return Visibility(hidden_mask, self._discarded_mask, events)

    def _is_hidden(self, indices: Indices) -> Mask:
        return self._discarded_mask[indices] | self._excluded_mask[indices]

    def _get_mask(self, selection: _Selection) -> Mask:
        return self._discarded_mask if selection.is_whole_episode else self._excluded_mask
