"""What the console lists, plays and edits of a run directory. This needs neither ROS nor torch."""

import shlex
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dagger_ros.console.playback import EpisodePlayback, StoredTakeover
from dagger_ros.console.resimulation import Resimulator, is_bundled
from dagger_ros.console.run_index import EpisodeTable, RunIndex
from dagger_ros.core.errors import DaggerError, format_error
from dagger_ros.core.operator_view import ScanGauge
from dagger_ros.data import review
from dagger_ros.data.comparisons.results import list_comparisons
from dagger_ros.data.episode_edits import EditKind
from dagger_ros.data.episode_summary import Episode
from dagger_ros.data.model_list import list_models
from dagger_ros.data.review import EditRequest
from dagger_ros.learning.model_commands import apply_model_command

_PAGE_SIZE = 50
_FILTERS: dict[str, Callable[[Episode], bool]] = {
    "all": lambda _: True,
    "success": lambda episode: episode.success is True,
    "failure": lambda episode: episode.success is False,
    "takeovers": lambda episode: episode.takeovers > 0,
    "hidden": lambda episode: episode.discarded or episode.hidden_labels > 0,
}


class StoredRun:
    """One thread calls the methods. Any thread may read `table` and `error`.

    Attributes:
        error: Why the run cannot be read, or "".
    """

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.error = ""
        self._index: RunIndex | None = None
        self._playback: tuple[Episode, EpisodePlayback] | None = None
        self._resimulator = Resimulator(self.path)

    @property
    def table(self) -> EpisodeTable | None:
        """The episodes, or None until the run has been read."""
        index = self._index
        return index.table if index and index.table.revision else None

    def refresh(self) -> None:
        """Read what has changed. After a failure, only `list_episodes` tries again."""
        if not self.error:
            try:
                self._update_index()
            except (DaggerError, OSError) as error:
                self.error = format_error(error)

    def list_episodes(self, filter_name: str, page: int) -> dict[str, Any]:
        """Return one page of the episodes that match a filter, newest first."""
        if filter_name not in _FILTERS:
            raise DaggerError(f"filter is {filter_name!r}; expected one of {', '.join(_FILTERS)}")
        episodes = self._update_index(include_running=True).table.episodes
        matches = list(filter(_FILTERS[filter_name], reversed(episodes.values())))
        page_count = max(1, -(-len(matches) // _PAGE_SIZE))
        page = min(page, page_count - 1)
        return {
            "count": len(matches),
            "page": page,
            "page_count": page_count,
            "episodes": list(map(asdict, matches[page * _PAGE_SIZE : (page + 1) * _PAGE_SIZE])),
        }

    def describe_episode(self, number: int) -> dict[str, Any]:
        """Return an episode's summary, timeline and plots."""
        index = self._update_index(include_running=True)
        episode = index.table.get_episode(number)
        config = index.run.load_config()
        playback = self._open_playback(episode)
        # Other episodes were not seeded by their number in the run.
        can_resimulate = bool(config.env) and not (config.robot or episode.robot)
        return playback.describe(index.hidden_mask) | {
            "summary": asdict(episode),
            "rate": playback.spec.rate or config.rate,
            "env": config.env if can_resimulate else "",
            "is_env_bundled": is_bundled(config.env),
        }

    def read_jpeg(self, number: int, row: int, camera: str) -> bytes:
        """Return a stored image."""
        return self._get_playback(number, row).read_jpeg(camera, row)

    def render_scene(self, number: int, row: int) -> Future[bytes]:
        """Start to render a simulated step again. This runs the environment's code."""
        return self._resimulator.render_jpeg(self._get_playback(number, row), row)

    def read_scan(self, number: int, row: int, name: str) -> ScanGauge:
        """Return a stored scan."""
        return self._get_playback(number, row).read_scan(name, row)

    def edit_episode(self, kind: EditKind, number: int, takeover_stamp: int | None = None) -> str:
        """Edit an episode or one of its takeovers, and return the acknowledgement."""
        index = self._update_index(include_running=True)
        episode = index.table.get_episode(number)
        requests = [EditRequest(kind, number)]
        subject = f"episode {number}"
        if takeover_stamp is not None:
            requests = self._create_takeover_requests(kind, episode, takeover_stamp)
            subject = f"a takeover in episode {number}"
        elif kind == "restore" and not episode.discarded:
            raise DaggerError(f"episode {number} is not discarded")
        review.store_edits(index.run, requests, lambda _: index.read_steps_and_edits())
        edited = self._update_index().table.get_episode(number)
        if kind in ("success", "failure"):
            return f"marked {subject} as a {kind}"
        change = abs(edited.hidden_labels - episode.hidden_labels)
        labels = "1 label is" if change == 1 else f"{change} labels are"
        if kind == "discard":
            return f"discarded {subject}: {labels} hidden"
        return f"restored {subject}: {labels} used again"

    def list_models(self) -> dict[str, Any]:
        """Return the models with their evidence, and the comparisons."""
        index = self._update_index(include_running=True)
        return {
            "models": list_models(index.run, index.steps),
            "comparisons": list_comparisons(self.path),
            "run_argument": shlex.quote(str(self.path)),
        }

    def apply_model_command(self, name: str, model: int | None) -> str:
        """Pin, unpin, roll back or restore a model, and return the acknowledgement."""
        index = self._update_index()
        return apply_model_command(index.run, name, model, lambda _: index.read_steps_and_edits())

    def close(self) -> None:
        """End the process that renders simulated episodes."""
        self._resimulator.close()

    def _update_index(self, *, include_running: bool = False) -> RunIndex:
        try:
            index = self._index = self._index or RunIndex(self.path)
            index.update(include_running=include_running)
        except DaggerError, OSError:
            self._index = self._playback = None  # Its reader stopped within a file.
            raise
        self.error = ""
        return index

    def _get_playback(self, number: int, row: int) -> EpisodePlayback:
        table = self.table or self._update_index().table
        playback = self._open_playback(table.get_episode(number))
        if not 0 <= row < len(playback.steps):
            raise DaggerError(f"row is {row}, but episode {number} has {len(playback.steps)} steps")
        return playback

    def _open_playback(self, episode: Episode) -> EpisodePlayback:
        assert self._index
        if self._playback is None or self._playback[0] != episode:
            self._playback = episode, EpisodePlayback(*self._index.read_episode_steps(episode))
        return self._playback[1]

    def _create_takeover_requests(
        self, kind: EditKind, episode: Episode, stamp: int
    ) -> list[EditRequest]:
        assert self._index
        playback = self._open_playback(episode)
        takeover = _find_takeover(playback, stamp)
        requests = [EditRequest(kind, episode.episode, takeover.index_range)]
        if kind != "restore":
            return requests
        if not self._index.hidden_mask[playback.indices[takeover.start : takeover.end]].any():
            raise DaggerError(f"that takeover in episode {episode.episode} is not hidden")
        if not episode.discarded:
            return requests
        drivers = playback.steps["driver"].to_pylist()
        if set(drivers[: takeover.start] + drivers[takeover.end :]) - {"hold"}:
            raise DaggerError(f"episode {episode.episode} is discarded: restore it first")
        # Undoing the only takeover of a demonstration has discarded the episode.
        return [*requests, EditRequest(kind, episode.episode)]


def _find_takeover(playback: EpisodePlayback, stamp: int) -> StoredTakeover:
    """Return the takeover that includes the step with `stamp`."""
    for takeover in playback.list_takeovers():
        if takeover.stamp <= stamp <= playback.steps["stamp"][takeover.end - 1].as_py():
            return takeover
    raise DaggerError(f"the episode has no stored takeover at stamp {stamp}")
