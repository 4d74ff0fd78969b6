"""Merges the steps of several sources into the single sequence of a run."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from dagger_ros.core.step import Progress, Step
from dagger_ros.data.round_tracker import RoundTracker


class OpenEpisode(NamedTuple):
    """The numbers of an unfinished episode in its source and in the run."""

    source_episode: int
    run_episode: int


class StepSequencer:
    """Renumbers the steps of robots, workers or imports. Each source's steps arrive in order.

    Args:
        run_indices: For each robot, the run index of each of its stored steps. If None, the
            `hides` range of every step is dropped.
    """

    def __init__(
        self, progress: Progress, run_indices: Mapping[str, Iterable[int]] | None = None
    ) -> None:
        self.step_count = progress.steps
        self.label_count = progress.labels
        self.episode_count = progress.episodes
        self.round_tracker = RoundTracker.from_progress(progress)
        self._run_indices: dict[str, array[int]] | None = None
        if run_indices is not None:
            stored = {robot: array("q", indices) for robot, indices in run_indices.items()}
            self._run_indices = defaultdict(lambda: array("q"), stored)
        self._open_episodes: dict[str, OpenEpisode] = {}

    def renumber_step(self, step: Step) -> None:
        """Replace the step's index, round, episode, label count and `hides` with the run's."""
        self.label_count += step.asked
        step.episode = self._map_episode(step)
        step.hides = self._map_hidden_range(step)
        step.index = self.step_count
        step.round = self.round_tracker.index
        step.labels = self.label_count
        step.ends_round = False
        self.step_count += 1

    def set_open_episode(self, robot: str, episode: OpenEpisode | None) -> None:
        """Set the episode that the next step of `robot` may continue."""
        if episode is None:
            self._open_episodes.pop(robot, None)
        else:
            self._open_episodes[robot] = episode

    def close_round(self, step: Step) -> None:
        """Close the round with `step`, which must be the last step that was renumbered."""
        self.round_tracker.close_round(step)

    def _map_episode(self, step: Step) -> int:
        """Return the run's number for the step's episode, allocating one for a new episode."""
        episode = self._open_episodes.pop(step.robot, None)
        if episode is None or episode.source_episode != step.episode:
            episode = OpenEpisode(step.episode, self.episode_count)
            self.episode_count += 1
        if not step.ending:
            self._open_episodes[step.robot] = episode
        return episode.run_episode

    def _map_hidden_range(self, step: Step) -> tuple[int, int] | None:
        """Record the step's run index, and return its `hides` range in run indices."""
        if self._run_indices is None:
            return None
        run_indices = self._run_indices[step.robot]
        run_indices.append(self.step_count)
        if step.hides is None:
            return None
        start, end = step.hides
        if not 0 <= start < end <= len(run_indices):
            return None
        return run_indices[start], run_indices[end - 1] + 1
