"""A run's episodes and scalar columns, kept up to date by reading only what is new."""

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from dagger_ros.core.errors import DaggerError
from dagger_ros.data import (
    columns,
    edited_steps,
    episode_edits,
    episode_summary,
    layout,
    visibility,
)
from dagger_ros.data.episode_edits import Edit
from dagger_ros.data.episode_summary import Episode
from dagger_ros.data.run import Run
from dagger_ros.data.view_steps import RecordedSteps

_SCALAR_COLUMNS = [name for name in columns.COMMON_COLUMNS if name != "originals"]


class EpisodeTable(NamedTuple):
    """A run's episodes at one moment. It is never modified, so any thread may read it.

    Attributes:
        revision: Increases when an episode begins, ends or is edited.
        numbers: Each episode's number, by its robot and its first stamp.
    """

    revision: int
    episodes: dict[int, Episode]
    numbers: dict[tuple[str, int], int]
    label_count: int
    hidden_label_count: int

    def get_episode(self, number: int) -> Episode:
        """Return episode `number`, or raise a `DaggerError`."""
        if number not in self.episodes:
            raise DaggerError(f"the run has no episode {number}")
        return self.episodes[number]


class RunIndex:
    """Reads a live or a finished run. Only one thread may call its methods.

    Attributes:
        steps: The dataset without observations and images, as far as `table` covers it.
        hidden_mask: Which of `steps` are hidden.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.table = EpisodeTable(0, {}, {}, 0, 0)
        self._open_run()

    def update(self, *, include_running: bool = False) -> None:
        """Read new steps and edits, and replace `table` if an episode began, ended or changed.

        Args:
            include_running: Also replace it if an episode has only become longer.
        """
        self._read_changes()
        if self._is_outdated or (include_running and self._new_steps):
            self._summarize_episodes()

    def read_steps_and_edits(self) -> tuple[pa.Table, list[Edit]]:
        """Return the current `steps`, and a copy of the list of edits."""
        self._read_changes()
        self._is_outdated |= bool(self._new_steps)
        self._merge_new_steps()
        return self.steps, list(self._edits)

    def read_episode_steps(self, episode: Episode) -> RecordedSteps:
        """Return every column of an episode's steps, with the spec of their recording."""
        episode_numbers = columns.to_array(self.steps["episode"])
        indices = (episode_numbers == episode.episode).nonzero()[0][: episode.steps]
        recorded = self._reader.read_range(int(indices[0]), int(indices[-1]) + 1)
        spec = recorded[0][0]
        steps = pa.concat_tables(table for item, table in recorded if item == spec)
        if len(steps) > episode.steps:  # A fleet's episodes interleave.
            steps = steps.filter(columns.to_array(steps["episode"]) == episode.episode)
        return spec, steps

    def _open_run(self) -> None:
        self.run = Run(self._path)
        self._log_inode = self._get_log_inode()
        self._reader = self.run.create_reader()
        self._edit_file_sizes: list[int] | None = None
        self._edits: list[Edit] = []
        self._new_steps: list[pa.Table] = []
        self._seen_episodes: set[int] = set()
        self._is_outdated = True
        self.steps = self.run.read_history(self._reader)[1].select(_SCALAR_COLUMNS).combine_chunks()

    def _get_log_inode(self) -> int | None:
        path = self._path / layout.COMMIT_LOG
        return path.stat().st_ino if path.exists() else None

    def _read_changes(self) -> None:
        if self._get_log_inode() != self._log_inode:  # A recovery may have renumbered the steps.
            self._open_run()
        # Before the steps, because a live run appends to both.
        file_sizes = episode_edits.get_file_sizes(self._path)
        if file_sizes != self._edit_file_sizes:
            self._edits = episode_edits.read_edits(self._path, self.run.read_rounds())
            self._edit_file_sizes = file_sizes
            self._is_outdated = True
        for _, steps in self._reader.read_recorded():
            self._new_steps.append(steps.select(_SCALAR_COLUMNS))
            episodes = set(columns.to_array(steps["episode"]).tolist())
            has_event = any(steps[name].null_count < len(steps) for name in ("ending", "hides"))
            self._is_outdated |= has_event or not episodes <= self._seen_episodes
            self._seen_episodes |= episodes

    def _merge_new_steps(self) -> None:
        if self._new_steps:
            self.steps = pa.concat_tables([self.steps, *self._new_steps]).combine_chunks()
            self._new_steps = []

    def _summarize_episodes(self) -> None:
        self._merge_new_steps()
        step_visibility = visibility.compute_visibility(self.steps, self._edits)
        edited = edited_steps.apply_outcomes(self.steps, self._edits)
        episodes = episode_summary.summarize_episodes(edited, step_visibility)
        self.hidden_mask = step_visibility.hidden_mask
        self.table = EpisodeTable(
            revision=self.table.revision + self._is_outdated,
            episodes={episode.episode: episode for episode in episodes},
            numbers={(episode.robot, episode.stamp): episode.episode for episode in episodes},
            label_count=sum(episode.labels for episode in episodes),
            hidden_label_count=sum(episode.hidden_labels for episode in episodes),
        )
        self._is_outdated = False
