"""Assembles what the page shows, from the robots' views and the stored run."""

from collections import deque
from itertools import count, islice
from typing import Any, NamedTuple

from dagger_ros.console.fleet_view import FleetView
from dagger_ros.console.robot_view import MAX_LISTED_EPISODES, RobotView
from dagger_ros.console.run_index import EpisodeTable
from dagger_ros.console.stored_run import StoredRun
from dagger_ros.core.commands import CommandResult, RecentEpisode
from dagger_ros.core.comparison import ComparisonStatus
from dagger_ros.core.status import TrainerStatus

_MAX_RESULT_COUNT = 8
_CHART_FIELDS = ("episode", "takeovers", "model", "success", "discarded")
# During a blind comparison the page receives these fields and no others.
_BLIND_FIELDS = frozenset(
    {
        *("mode", "setup", "health", "finished", "comparison", "results", "robots", "selected"),
        *("state", "reason", "asking", "gone", "driver", "operator_action", "task", "gauges"),
        *("running_episode", "last_episode", "target"),
    }
)
_END_TEXTS = {
    "operator": "you ended it",
    "task": "the task ended it",
    "time_limit": "the time ran out",
    "discard": "you discarded it",
    "interruption": "a change of model or task, or the end of the label budget, interrupted it",
}


class Frame(NamedTuple):
    """A JPEG image of one of a robot's cameras. The name of a simulation's scene is ""."""

    robot: str
    name: str
    jpeg: bytes


class PageState:
    """The node's thread replaces the attributes, and the server's thread reads them.

    Attributes:
        stored_run: The run directory, if this host has it.
        closed_round_count: The rounds whose steps are stored, trained or not.
        frames: The latest image of each camera, by name.
        viewer_count: The number of connected pages.
    """

    def __init__(self, fleet: FleetView, stored_run: StoredRun | None = None) -> None:
        self.fleet = fleet
        self.stored_run = stored_run
        self.trainer_status: TrainerStatus | None = None
        self.comparison: ComparisonStatus | None = None
        self.closed_round_count = 0
        self.frames: dict[str, Frame] = {}
        self.viewer_count = 0
        self._results: deque[tuple[int, CommandResult]] = deque(maxlen=_MAX_RESULT_COUNT)
        self._result_numbers = count(1)

    @property
    def is_blind(self) -> bool:
        """Whether the page must not learn which model drives."""
        comparison = self.comparison
        return comparison is not None and comparison.is_running and comparison.is_blind

    @property
    def has_trainer(self) -> bool:
        """Whether the console belongs to a graph that trains."""
        setup = self.fleet.shared.state.get("setup")
        return setup is not None and not setup["is_deployment"]

    def set_frame(self, frame: Frame) -> None:
        """Replace a camera's image."""
        self.frames = self.frames | {frame.name: frame}

    def add_result(self, result: CommandResult) -> None:
        """Show a command's result on every page. Any thread may call this."""
        self._results.append((next(self._result_numbers), result))

    def find_stored_number(self, robot: str, stamp: int) -> int | None:
        """Return the run's number of an episode. In a fleet it differs from the robot's."""
        table = self._get_table()
        return table.numbers.get((robot, stamp)) if table else None

    def get_fields(self) -> dict[str, Any]:
        """Return the page's state."""
        robot = self.fleet.selected_robot
        view = self.fleet.find_robot_view(robot) or RobotView()
        fields = self.fleet.state | self._describe_episodes(robot, view)
        fields |= self._describe_stored_run(view) | self._describe_models(view)
        fields["task"] = view.task
        if self.comparison:
            fields["comparison"] = self.comparison.model_copy(update={"trial": None})
        fields["results"] = [self._describe_result(*item) for item in list(self._results)]
        if self.is_blind:
            return {name: value for name, value in fields.items() if name in _BLIND_FIELDS}
        return fields

    def _get_table(self) -> EpisodeTable | None:
        return self.stored_run.table if self.stored_run else None

    def _describe_episodes(self, robot: str, view: RobotView) -> dict[str, Any]:
        status = view.episode_status
        fields: dict[str, Any] = {}
        for episode in status.episodes:
            description = self._describe_episode(robot, view, episode)
            fields["last_episode" if episode.end_cause else "running_episode"] = description
            if episode.number == status.target:
                fields["target"] = description
        if takeover := status.takeover:
            stored_number = self.find_stored_number(robot, takeover.episode_stamp)
            fields["takeover"] = {
                "start_index": takeover.start_index,
                "episode": takeover.episode if stored_number is None else stored_number,
                "labels": takeover.label_count,
            }
        return fields

    def _describe_episode(
        self, robot: str, view: RobotView, episode: RecentEpisode
    ) -> dict[str, Any]:
        """Return an episode with its stored outcome, which includes later edits."""
        session_episode = view.session_episodes.get(episode.number, {})
        description = {
            "robot_episode": episode.number,
            "episode": episode.number,
            "steps": episode.step_count,
            "success": session_episode.get("success"),
            "discarded": session_episode.get("discarded", False),
            "ending": _END_TEXTS[episode.end_cause] if episode.end_cause else "",
        }
        if episode.end_cause == "task" and episode.success is False and view.task.failure:
            description["ending"] = view.task.failure
        table = self._get_table()
        if table and (robot, episode.stamp) in table.numbers:
            stored = table.episodes[table.numbers[robot, episode.stamp]]
            description["episode"] = stored.episode
            if stored.ending:
                description |= {"success": stored.success, "discarded": stored.discarded}
        return description

    def _describe_stored_run(self, view: RobotView) -> dict[str, Any]:
        if self.stored_run is None:
            return {"episodes": list(view.session_episodes.values())}
        run = {"directory": str(self.stored_run.path), "error": self.stored_run.error}
        table = self._get_table()
        if table is None:
            return {"run": run}
        newest_episodes = list(islice(reversed(table.episodes.values()), MAX_LISTED_EPISODES))
        totals = {
            "revision": table.revision,
            "episodes": len(table.episodes),
            "labels": table.label_count,
            "hidden_labels": table.hidden_label_count,
        }
        return {
            "run": run | totals,
            "episodes": [
                {name: getattr(episode, name) for name in _CHART_FIELDS}
                for episode in reversed(newest_episodes)
            ],
        }

    def _describe_models(self, view: RobotView) -> dict[str, Any]:
        """Return the selected robot's model, the one that follows it, and the one to roll back."""
        trainer = self.trainer_status
        if trainer is None or not self.has_trainer:
            return {"model": view.episode_model}
        has_model = trainer.driving or self.fleet.shared.state["setup"]["has_base"]
        next_model = trainer.driving if has_model else None
        episodes = view.episode_status.episodes
        is_running = bool(episodes) and not episodes[-1].end_cause
        is_watched_model_usable = view.episode_model not in (None, 0, *trainer.excluded_models)
        return {
            "model": view.episode_model if is_running else next_model,
            "next_model": next_model,
            "rollback_model": view.episode_model if is_watched_model_usable else trainer.driving,
            "notice": trainer.warning,
            "training": {
                "rounds": trainer.rounds,
                "pending_rounds": max(0, self.closed_round_count - trainer.rounds),
                "progress": trainer.progress,
                "pinned": trainer.pinned,
                "excluded_models": trainer.excluded_models,
            },
        }

    def _describe_result(self, number: int, result: CommandResult) -> dict[str, Any]:
        """Return a result in the run's episode numbers, with the edit that reverses it."""
        description = result.model_dump(exclude={"hidden"}) | {"number": number}
        hidden = result.hidden
        episode = self.find_stored_number(result.robot, hidden.episode_stamp) if hidden else None
        if hidden and episode is not None:
            robot_text = f"episode {hidden.episode}:"
            description["message"] = result.message.replace(robot_text, f"episode {episode}:")
            takeover = str(hidden.takeover_stamp) if hidden.takeover_stamp else None
            description["restore"] = {"target": episode, "takeover": takeover}
        return description
