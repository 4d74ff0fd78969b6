"""Passes each of a page's commands to the robot, the trainer or the run directory."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, cast, get_args

from dagger_ros.console.page_state import PageState
from dagger_ros.console.requests import MODEL_COMMANDS, ROBOT_COMMANDS, PageRequest
from dagger_ros.console.stored_run import StoredRun
from dagger_ros.core.commands import CommandRequest, CommandResult, RecentEpisode
from dagger_ros.core.comparison import ComparisonRequest
from dagger_ros.core.errors import DaggerError
from dagger_ros.data.episode_edits import EditKind

_STORAGE_POLL_COUNT = 16
_STORAGE_POLL_SECONDS = 0.25


class GraphLink(Protocol):
    """The console's connection to a running graph. Its methods run on the server's thread."""

    def send_controls(self, controls: dict[str, float] | None) -> None:
        """Forward gamepad controls by name, or None when the client releases control."""

    def send_robot_command(self, robot: str, request: CommandRequest) -> None:
        """Send a command to one robot, which publishes the result."""

    def send_trainer_command(self, request: CommandRequest) -> None:
        """Send a command to the trainer, which publishes the result."""

    def publish_selection(self, robot: str) -> None:
        """Route the operator's input to a robot of the fleet."""


class _ComparisonCommand(CommandRequest, ComparisonRequest):
    """A command with a comparison's arguments."""


class Dispatcher:
    """Reads and edits the run on one worker thread, so that the operator's input never waits.

    Args:
        graph: None when a run is reviewed without a graph.
    """

    def __init__(self, state: PageState, graph: GraphLink | None) -> None:
        self._state = state
        self._graph = graph
        self._worker = ThreadPoolExecutor(1)

    async def call_stored_run[ResultT](self, function: Callable[[StoredRun], ResultT]) -> ResultT:
        """Return `function(stored_run)`, or raise a `DaggerError` if the page may not use it."""
        self._require_not_blind()
        if self._state.stored_run is None:
            raise DaggerError(
                "this console has no run directory; run `dagger-ros review DIR` where it is stored"
            )
        result = await asyncio.wrap_future(self._worker.submit(function, self._state.stored_run))
        self._require_not_blind()
        return result

    def send_controls(self, controls: dict[str, float] | None) -> None:
        """Forward the driver's input, or None when they leave the controls."""
        if self._graph:
            self._graph.send_controls(controls)

    async def execute_request(self, request: PageRequest) -> None:
        """Execute or forward a command, or raise a `DaggerError` to refuse it."""
        if request.kind == "select":
            self._select_robot(request.robot)
        elif request.kind == "command":
            await self._send_robot_command(request)
        elif request.kind == "edit":
            await self._edit_episode(request, request.target)
        elif request.kind == "model":
            await self._apply_model_command(request)
        else:
            self._send_comparison_command(request)

    def close(self) -> None:
        """Finish the edit in progress, and close the run."""
        if self._state.stored_run:
            self._state.stored_run.close()
        self._worker.shutdown(cancel_futures=True)

    def _get_graph(self) -> GraphLink:
        if self._graph is None:
            raise DaggerError("no robot is connected to this console")
        return self._graph

    def _require_not_blind(self) -> None:
        if self._state.is_blind:
            raise DaggerError("the run's episodes and models are hidden during a blind comparison")

    def _select_robot(self, robot: str) -> None:
        if robot not in self._state.fleet:
            raise DaggerError(f"there is no robot {robot!r}")
        if not self._state.fleet.select_robot(robot):
            raise DaggerError("let go of this robot first")
        self._get_graph().publish_selection(robot)

    async def _send_robot_command(self, request: PageRequest) -> None:
        """Send `disarm` to every robot, and other commands to the robot that the page named."""
        _require_name(request, ROBOT_COMMANDS)
        fleet = self._state.fleet
        robots = fleet.robot_names if request.name == "disarm" else [request.robot]
        if request.name != "disarm" and request.robot != fleet.selected_robot:
            raise DaggerError(f"the robot {request.robot!r} is no longer selected")
        if episode := self._find_episode_to_remark(request):
            number = await self._wait_for_stored_number(request.robot, episode)
            await self._edit_episode(request, number)
            return
        command = CommandRequest(name=request.name, id=request.id, target=request.target)
        graph = self._get_graph()
        for robot in robots:
            graph.send_robot_command(robot, command)

    def _find_episode_to_remark(self, request: PageRequest) -> RecentEpisode | None:
        """Return the target if it has ended, `request` sets its outcome, and the run is here."""
        state = self._state
        view = state.fleet.find_robot_view(request.robot)
        is_recorded = state.stored_run and state.has_trainer and not state.is_blind
        if view and is_recorded and request.name in ("success", "failure"):
            for episode in view.episode_status.episodes:
                if episode.number == request.target and episode.end_cause:
                    return episode
        return None

    async def _wait_for_stored_number(self, robot: str, episode: RecentEpisode) -> int:
        """Return the run's number of an episode whose steps may still be in transit."""
        for _ in range(_STORAGE_POLL_COUNT):
            await self.call_stored_run(lambda run: run.refresh())
            number = self._state.find_stored_number(robot, episode.stamp)
            if number is not None:
                return number
            await asyncio.sleep(_STORAGE_POLL_SECONDS)
        raise DaggerError(f"episode {episode.number} has ended, but is not stored yet")

    async def _edit_episode(self, request: PageRequest, number: int | None) -> None:
        _require_name(request, get_args(EditKind))
        if number is None:
            raise DaggerError(f"'{request.name}' needs an episode's number as its target")
        kind = cast(EditKind, request.name)
        message = await self.call_stored_run(
            lambda run: run.edit_episode(kind, number, request.takeover)
        )
        self._acknowledge(request, message)

    async def _apply_model_command(self, request: PageRequest) -> None:
        _require_name(request, MODEL_COMMANDS)
        self._require_not_blind()
        if self._state.has_trainer:
            command = CommandRequest(name=request.name, id=request.id, target=request.target)
            self._get_graph().send_trainer_command(command)
            return
        message = await self.call_stored_run(
            lambda run: run.apply_model_command(request.name, request.target)
        )
        self._acknowledge(request, message)

    def _send_comparison_command(self, request: PageRequest) -> None:
        _require_name(request, ("compare", "stop_comparison"))
        fields = request.model_dump(include={"name", "id", "models", "episodes"})
        command = _ComparisonCommand.model_validate(fields)
        self._get_graph().send_trainer_command(command)

    def _acknowledge(self, request: PageRequest, message: str) -> None:
        result = CommandResult(name=request.name, id=request.id, accepted=True, message=message)
        self._state.add_result(result)


def _require_name(request: PageRequest, names: tuple[str, ...]) -> None:
    if request.name not in names:
        raise DaggerError(f"name is {request.name!r}; expected one of {', '.join(names)}")
