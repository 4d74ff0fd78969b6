"""The console without a graph, which has only its Review and Models pages."""

from pathlib import Path

from dagger_ros.config.console import ConsoleConfig
from dagger_ros.console.fleet_view import FleetView
from dagger_ros.console.page_state import PageState
from dagger_ros.console.robot_view import RobotView
from dagger_ros.console.server import ConsoleServer
from dagger_ros.console.stored_run import StoredRun
from dagger_ros.data.run import Run


def create_review_server(run_directory: Path, port: int = 0) -> ConsoleServer:
    """Serve a live or a finished run on loopback, or raise if the directory is not a run."""
    stored_run = StoredRun(Run(run_directory).path)
    state = PageState(FleetView(RobotView(mode="review")), stored_run)
    return ConsoleServer(ConsoleConfig(port=port), state, graph=None)
