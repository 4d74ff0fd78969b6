"""The console node: shows the graph in a browser, whose keys and gamepad become Joy messages."""

import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from sensor_msgs.msg import Joy
from std_msgs.msg import String

from dagger_ros.console.fleet_view import FleetView
from dagger_ros.console.page_state import PageState
from dagger_ros.console.robot_setup import describe_setup
from dagger_ros.console.robot_view import RobotView
from dagger_ros.console.server import ConsoleServer
from dagger_ros.console.stored_run import StoredRun
from dagger_ros.core.commands import CommandRequest, CommandResult, EpisodeStatus
from dagger_ros.core.comparison import ComparisonStatus
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.operator_view import TaskDescription
from dagger_ros.core.spec import Spec
from dagger_ros.core.status import RobotStatus, TrainerStatus
from dagger_ros.core.step import AggregatorStatus
from dagger_ros.data.manifest import read_manifest
from dagger_ros.nodes.base import GraphNode
from dagger_ros.nodes.console_sensors import SensorSubscriptions
from dagger_ros.nodes.entry_point import run_node
from dagger_ros.ros import codecs, graph, topics
from dagger_ros.ros.heartbeat_monitor import HeartbeatMonitor
from dagger_ros.teleop.console import encode_controls

# The operator's input would wait 5 ms for the GIL several times while a large run is read.
_GIL_SWITCH_SECONDS = 0.001
_SILENT_POLLS = 20


class ConsoleNode(GraphNode):
    """Connects a `ConsoleServer` to the topics."""

    role = "console"
    _sensors: SensorSubscriptions | None = None

    def setup(self) -> None:
        """Create the page's state, the publishers and the subscriptions."""
        sys.setswitchinterval(_GIL_SWITCH_SECONDS)
        self._shared_view = RobotView(mode="live")
        self._fleet_view = FleetView(self._shared_view)
        self._state = PageState(self._fleet_view)
        if self.config.mode.is_comparison:
            self._state.comparison = ComparisonStatus(is_running=True)
            self._state.stored_run = StoredRun(Path(self.config.comparison.directory).expanduser())
        self._roles = graph.list_nodes(self.config)
        self._node_monitor = HeartbeatMonitor(
            set(self._roles) & set(graph.SHARED_ROLES), timeout_polls=_SILENT_POLLS
        )
        self._joy_publisher = self.advertise(topics.CONSOLE_JOY)
        self._selection_publisher = self.advertise(topics.SELECTED)
        self._trainer_publisher = self.advertise(topics.TRAINER_COMMAND)
        self._command_publishers: dict[str, Any] = {}
        self.subscribe(topics.DIAGNOSTICS, lambda message: message, self._on_heartbeats)
        self.subscribe_status(topics.AGGREGATOR_STATUS, AggregatorStatus, self._on_stored_totals)
        self.subscribe_status(topics.COMMAND_RESULT, CommandResult, self._on_command_result)
        self.subscribe_status(topics.COMPARISON_STATUS, ComparisonStatus, self._on_comparison)
        if not self.config.fleet:
            self.on_robot_joined("")

    def on_robot_joined(self, robot: str) -> None:
        """Subscribe to the robot's steps and status. The first robot is selected."""
        view = self._fleet_view.get_robot_view(robot)
        # A new dictionary, since the server's thread may be reading the old one.
        publisher = self.advertise(topics.COMMAND.for_robot(robot))
        self._command_publishers = self._command_publishers | {robot: publisher}
        self.subscribe(topics.STEP.for_robot(robot), codecs.decode_step, view.on_step)
        self.subscribe_status(topics.TASK.for_robot(robot), TaskDescription, view.on_task)
        self.subscribe_status(
            topics.EPISODE_STATUS.for_robot(robot), EpisodeStatus, view.on_episode_status
        )
        self.subscribe_status(
            topics.ROBOT_STATUS.for_robot(robot),
            RobotStatus,
            lambda status: view.update(
                state=status.state, reason=status.reason, asking=status.asking
            ),
        )
        for role in set(self._roles) - set(graph.SHARED_ROLES):
            self._node_monitor.add_peer(str(graph.NodeDescription(role, robot)))
        if robot and not self._fleet_view.selected_robot:
            self._fleet_view.select_robot(robot)
            self.publish_selection(robot)

    def on_spec(self, spec: Spec) -> None:
        """Start serving, now that the controls are known."""
        self._shared_view.update(setup=describe_setup(self.config, spec))
        server = ConsoleServer(self.config.console, self._state, self)
        self.resources.enter_context(closing(server))
        print(f"Open the console at {server.url}", flush=True)

    def on_trainer_status(self, status: TrainerStatus) -> None:
        """Show the models and the training."""
        super().on_trainer_status(status)
        self._state.trainer_status = status
        self._shared_view.update(finished=status.finished)

    def poll(self) -> None:
        """Update the sensors' subscriptions, and mark unreachable nodes and robots."""
        self._update_sensors()
        self._shared_view.update(health=self._describe_health())
        for robot in filter(None, self._fleet_view.robot_names):
            self._fleet_view.get_robot_view(robot).update(gone=robot not in self.active_robots)

    def can_exit(self) -> bool:
        """After a comparison with a winner, stay while a page is open, so that it can be pinned."""
        comparison = self._state.comparison
        has_winner = comparison and comparison.result and comparison.result.winner is not None
        if has_winner and self.config.mode.is_comparison and not self.stop_requested_at:
            self.heartbeat_monitor = HeartbeatMonitor((), timeout_polls=0)  # The peers may exit.
            return not self._state.viewer_count
        return super().can_exit()

    def send_controls(self, controls: dict[str, float] | None) -> None:
        """Publish `controls` as a Joy message. None gives an empty one, which means no input."""
        joy = Joy()
        if controls is not None:
            joy.axes, joy.buttons = encode_controls(controls)
        self._joy_publisher.publish(joy)

    def send_robot_command(self, robot: str, request: CommandRequest) -> None:
        """Publish a command for `robot`, unless it is only just joining."""
        if publisher := self._command_publishers.get(robot):
            publisher.publish(codecs.encode_record(request))

    def send_trainer_command(self, request: CommandRequest) -> None:
        """Publish a command for the trainer."""
        self._trainer_publisher.publish(codecs.encode_record(request))

    def publish_selection(self, robot: str) -> None:
        """Route the operator's input to `robot`."""
        self._selection_publisher.publish(String(data=robot))

    def _on_stored_totals(self, status: AggregatorStatus) -> None:
        """Show the totals, and open the run directory if this host has it."""
        self._state.closed_round_count = status.rounds
        self._shared_view.update(labels=status.labels)
        if self._state.stored_run is None and status.run_directory:
            directory = Path(status.run_directory)
            with suppress(DaggerError, OSError):
                if read_manifest(directory).run_id == status.run_id:
                    self._state.stored_run = StoredRun(directory)

    def _on_command_result(self, result: CommandResult) -> None:
        self._state.add_result(result)
        view = self._fleet_view.find_robot_view(result.robot)
        if view and result.hidden:
            view.on_steps_hidden(result.hidden)

    def _on_comparison(self, status: ComparisonStatus) -> None:
        self._state.comparison = status

    def _update_sensors(self) -> None:
        """Subscribe only while a page is open, since a subscriber makes a simulation render."""
        robot = self._fleet_view.selected_robot
        is_watched = self._state.viewer_count > 0 and robot in self._fleet_view
        if self._sensors and not (is_watched and self._sensors.robot_name == robot):
            self._sensors.close()
            self._sensors = None
        if is_watched and self.spec:
            self._sensors = self._sensors or SensorSubscriptions(
                self, self.spec, robot, self._state
            )
            self._sensors.poll()

    def _on_heartbeats(self, message: DiagnosticArray) -> None:
        for status in message.status:
            name = status.name.removeprefix(f"{self.get_namespace()}/")
            is_leaving = status.level == DiagnosticStatus.STALE
            self._node_monitor.record_heartbeat(name, is_leaving=is_leaving)

    def _describe_health(self) -> dict[str, str]:
        """Return the state of every node of every robot, by name."""
        monitor = self._node_monitor
        silent_nodes, active_nodes = monitor.poll(), monitor.active_peers
        health = dict.fromkeys(monitor.peers, "stopped")
        health |= dict.fromkeys(monitor.pending_peers, "starting")
        health |= dict.fromkeys(active_nodes, "running")
        return health | dict.fromkeys(active_nodes.intersection(silent_nodes), "silent")


def main() -> None:
    """Run the node."""
    run_node(ConsoleNode)
