"""Appends spooled steps to a run that may have changed since they were taken.

An import, `fit`, `recover` or another host changes a run's indices but never its stamps, so stamps
decide which spooled steps are stored already, and which steps a discard or an undo hides.
"""

from array import array
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from dagger_ros.config.schema import Config
from dagger_ros.core.step import Row
from dagger_ros.data import columns
from dagger_ros.data.dataset import DatasetReader
from dagger_ros.data.spool_format import SpooledStep, StepContext
from dagger_ros.data.step_sequencer import OpenEpisode, StepSequencer


class SpoolRenumbering:
    """Tracks the stamps and run indices of one robot's steps, in the order of storage.

    Args:
        reader: At the start of the dataset. All rows returned by `renumber` must be synced to it
            before the next call.
    """

    def __init__(self, config: Config, robot: str, reader: DatasetReader) -> None:
        self._config = config
        self._robot = robot
        self._reader = reader
        self._stamps = array("q")
        self._indices = array("q")
        self._open_episode: int | None = None
        self._round_first_index = 0

    def renumber(
        self, steps: list[SpooledStep], sequencer: StepSequencer, lost_count: int
    ) -> list[Row]:
        """Return the rows of `steps` that the run lacks, numbered by `sequencer`.

        Args:
            lost_count: The robot's total of lost steps in the run so far.
        """
        self._read_new_steps()
        sequencer.round_tracker.first_step_index = self._round_first_index
        stored_stamps = self._find_stored_stamps(
            [step.context.previous_stamp for step in steps[:1]]
        )
        stored_stamps |= self._find_stored_stamps([step.row.stamp for step in steps])
        rows = []
        for row, context in steps:
            if row.stamp in stored_stamps:
                continue
            if context.previous_stamp not in stored_stamps:
                lost_count += context.unreadable_count
            stored_stamps.add(row.stamp)
            lost_count = max(lost_count, row.step.lost)
            row.step.lost = lost_count
            row.step.robot = self._robot
            if not self._continues_episode(context, sequencer):
                self._open_episode = None
            rows += self._renumber_with_hidden_ranges(row, context, sequencer)
        sequencer.set_open_episode(self._robot, None)
        return rows

    def _read_new_steps(self) -> None:
        table = self._reader.read()
        if round_ends := columns.find_round_ends(table):
            self._round_first_index = table["index"][0].as_py() + round_ends[-1]
        table = table.select(["robot", "stamp", "index", "episode", "ending"])
        table = table.filter(pc.equal(table["robot"], self._robot))
        if self._indices:
            table = table.filter(pc.greater(table["index"], self._indices[-1]))
        if len(table):
            self._stamps.frombytes(table["stamp"].to_numpy().tobytes())
            self._indices.frombytes(table["index"].to_numpy().tobytes())
            has_ended = table["ending"][-1].is_valid
            self._open_episode = None if has_ended else table["episode"][-1].as_py()

    def _find_positions(self, first_stamp: int, last_stamp: int) -> list[int]:
        stamps = np.frombuffer(self._stamps, np.int64)
        positions: list[int] = np.flatnonzero(
            (stamps >= first_stamp) & (stamps <= last_stamp)
        ).tolist()
        return positions

    def _find_stored_stamps(self, stamps: list[int]) -> set[int]:
        """Return the stored stamps from the least to the greatest of `stamps`."""
        positions = self._find_positions(min(stamps), max(stamps))
        return {self._stamps[position] for position in positions}

    def _continues_episode(self, context: StepContext, sequencer: StepSequencer) -> bool:
        if not context.continues_episode or not self._stamps:
            return False
        # Only a fleet's episodes may be interleaved with other steps.
        is_adjacent = bool(self._config.fleet) or self._indices[-1] == sequencer.step_count - 1
        return is_adjacent and self._stamps[-1] == context.previous_stamp

    def _renumber_with_hidden_ranges(
        self, row: Row, context: StepContext, sequencer: StepSequencer
    ) -> list[Row]:
        """Renumber `row`, preceded by a hold step for each further range that it hides."""
        if context.hidden_stamps is None:
            return [self._renumber_row(row, sequencer, None)]
        first_stamp, last_stamp = context.hidden_stamps
        ranges = self._find_index_ranges(first_stamp, last_stamp)
        hides_itself = last_stamp == row.stamp
        if hides_itself and not (ranges and ranges[-1][1] == self._indices[-1] + 1):
            ranges.append((sequencer.step_count, sequencer.step_count))
        rows = []
        for offset, hidden_range in enumerate(ranges[:-1], 1 - len(ranges)):
            hold = replace(
                row.step,
                stamp=row.stamp + offset,
                driver="hold",
                reward=0.0,
                asked=False,
                label=None,
                ending=None,
                success=None,
            )
            rows.append(self._renumber_row(row._replace(step=hold), sequencer, hidden_range))
        own_range = ranges[-1] if ranges else None
        if own_range and hides_itself:
            own_range = own_range[0], sequencer.step_count + 1
        return [*rows, self._renumber_row(row, sequencer, own_range)]

    def _find_index_ranges(self, first_stamp: int, last_stamp: int) -> list[tuple[int, int]]:
        """Return the index ranges, end excluded, of the robot's steps with these stamps.

        There are several only if another process stored steps under the robot's name in between.
        """
        ranges: list[tuple[int, int]] = []
        previous_position = None
        for position in self._find_positions(first_stamp, last_stamp):
            index = self._indices[position]
            first_index = ranges.pop()[0] if previous_position == position - 1 else index
            ranges.append((first_index, index + 1))
            previous_position = position
        return ranges

    def _renumber_row(
        self, row: Row, sequencer: StepSequencer, hidden_range: tuple[int, int] | None
    ) -> Row:
        step = row.step
        open_episode = None
        if self._open_episode is not None:
            open_episode = OpenEpisode(step.episode, self._open_episode)
        sequencer.set_open_episode(self._robot, open_episode)
        sequencer.renumber_step(step)
        step.hides = hidden_range
        cuts_episode = not self._config.fleet
        sequencer.round_tracker.close_round_if_due(step, self._config, cuts_episode=cuts_episode)
        self._stamps.append(step.stamp)
        self._indices.append(step.index)
        self._open_episode = None if step.ending else step.episode
        return row
