"""Rebuilds the episode edits from the intact lines of both copies, and renumbers them."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.data import checksums, columns, episode_edits, lineage
from dagger_ros.data.commit_log import HiddenRange
from dagger_ros.data.episode_edits import Edit
from dagger_ros.data.visibility import VisibilityLog

# A newline, or the start of an edit whose preceding newline is damaged.
_EDIT_BOUNDARY = re.compile(rb'\n|(?=\{"number":)')


class EditsSalvage:
    """Scans a run's edits on construction.

    Args:
        rounds: The run's metrics, which prove how many edits there were at least.

    Attributes:
        edits: The intact edits. Their numbers have gaps where an edit is lost.
    """

    def __init__(self, run_directory: Path, rounds: Sequence[RoundMetrics]) -> None:
        self.problems: list[str] = []
        self.notes: list[str] = []
        edits_by_number: dict[int, Edit] = {}
        has_damaged_copy = False
        for path in episode_edits.list_copy_paths(run_directory):
            data = checksums.read_optional_file(path)
            edits_by_number |= _read_intact_edits(data)
            try:
                episode_edits.decode_edits(data)
            except ValueError as error:
                self.problems.append(f"{path} is damaged: {error}")
                has_damaged_copy = True
        self.edits = [edits_by_number[number] for number in sorted(edits_by_number)]
        known_counts = [number + 1 for number in edits_by_number] + [row.edits for row in rounds]
        lost_count = max(known_counts, default=0) - len(self.edits)
        if lost_count:
            self.problems.append(f"{path} lacks {lost_count} edits")
        if lost_count or has_damaged_copy:
            self.notes.append(
                f"{len(self.edits)} episode edits are intact; check `dagger-ros episodes`, and "
                "repeat any that is missing"
            )


def record_invalidations(
    rounds: Sequence[RoundMetrics],
    steps: pa.Table,
    lost_ranges: Sequence[HiddenRange],
    edits: Sequence[Edit],
    step_count: int,
) -> list[RoundMetrics]:
    """Flag the models trained on hidden steps, before renumbering removes the evidence.

    Args:
        steps: The intact ones of `step_count` steps.
        lost_ranges: What the lost steps hid.
    """
    log = VisibilityLog()
    log.add_steps(steps)
    log.add_lost_steps(max(step_count, log.step_count))
    log.hidden_ranges += lost_ranges
    return lineage.invalidate_models(rounds, log.replay(edits).events)


def renumber_edits(
    edits: Sequence[Edit],
    rounds: Sequence[RoundMetrics],
    old_steps: pa.Table,
    new_steps: pa.Table,
) -> tuple[list[Edit], list[RoundMetrics]]:
    """Return the edits and the rounds for `new_steps`, which renumber `old_steps` row by row.

    An episode that a gap has split gets a discard or restore for each part, and an outcome for
    the last.
    """
    old_indices = columns.to_array(old_steps["index"])
    old_episodes = columns.to_array(old_steps["episode"])
    new_episodes = columns.to_array(new_steps["episode"])
    new_edits: list[Edit] = []
    old_numbers: list[int] = []
    for edit in edits:
        rows = np.flatnonzero(old_episodes == edit.episode)
        if edit.end is not None:
            rows = rows[(old_indices[rows] >= edit.start) & (old_indices[rows] < edit.end)]
        episodes = np.unique(new_episodes[rows]).tolist()
        for episode in episodes if edit.kind in ("discard", "restore") else episodes[-1:]:
            episode_rows = rows[new_episodes[rows] == episode]
            update = {
                "number": len(new_edits),
                "episode": episode,
                "start": int(episode_rows[0]),
                "end": None if edit.end is None else int(episode_rows[-1]) + 1,
                "step_count": int(np.searchsorted(old_indices, edit.step_count)),
            }
            new_edits.append(edit.model_copy(update=update))
            old_numbers.append(edit.number)
    new_rounds = [
        row.model_copy(update={"edits": bisect_left(old_numbers, row.edits)}) for row in rounds
    ]
    return new_edits, new_rounds


def _read_intact_edits(data: bytes) -> dict[int, Edit]:
    edits = {}
    for text in _EDIT_BOUNDARY.split(data):
        line = text[: text.rfind(b"}") + 1]
        with suppress(ValueError):
            if checksums.has_valid_checksum(line):
                edit = Edit.model_validate_json(line)
                edits[edit.number] = edit
    return edits
