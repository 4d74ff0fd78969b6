"""The base class of the nodes: parameters, subscriptions, peer monitoring and shutdown."""

import gc
import os
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger

from dagger_ros.control.observation_assembler import ObservationAssembler
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.record import Record
from dagger_ros.core.spec import Spec
from dagger_ros.core.status import Announcement, TrainerStatus
from dagger_ros.core.step import Row, Tick
from dagger_ros.nodes.heartbeat import HeartbeatPublisher, require_same_protocol
from dagger_ros.ros import codecs, graph, isolation, local_graphs, parameters, topics
from dagger_ros.ros.executor import spin_until_complete
from dagger_ros.ros.heartbeat_monitor import HeartbeatMonitor
from dagger_ros.ros.output_relay import relay_output
from dagger_ros.ros.service_names import NAMESPACE
from dagger_ros.ros.topics import Topic

POLL_SECONDS = 0.1
# The longest delay between a stop request and the exit, for the last steps to be stored.
_STOP_TIMEOUT_SECONDS = 3.0
_POLLS_PER_REMINDER = 100


class GraphNode(Node):
    """A node of the graph. It exits with the run, on a signal, or if a simulation's node dies.

    Attributes:
        robot_name: The fleet robot that this node belongs to, from its namespace; otherwise "".
        optional_run_directory: The `run` parameter, or None if it is not set.
        peers: The roles of the other nodes that it depends on.
        active_robots: For a node that serves a whole fleet, the robots with a recent heartbeat.
        resources: Closed when the node exits, before its last heartbeat.
        outcome: Set to None for a normal exit, or to the exception that ends the node.
    """

    role: str

    def __init__(self) -> None:
        super().__init__(
            self.role, namespace=NAMESPACE, automatically_declare_parameters_from_overrides=True
        )
        self.config, self.optional_run_directory = parameters.read_parameters(self)
        if self.config.robot and isolation.is_loopback_only():
            self.destroy_node()
            rclpy.shutdown()
            isolation.restore_network_settings()
        self._serves_fleet = bool(self.config.fleet) and self.role in graph.SHARED_ROLES
        self._own_namespace = self.get_namespace().rstrip("/")
        self._shared_namespace, self.robot_name = self._split_namespace()
        roles = set(graph.list_nodes(self.config)) - {self.role}
        self.peers = roles & set(graph.SHARED_ROLES) if self._serves_fleet else roles
        self.active_robots: set[str] = set()
        self.resources = ExitStack()
        self.spec: Spec | None = None
        self.finished = False
        self.stop_requested_at: float | None = None
        self.outcome = Future()
        domain = self.context.get_domain_id()
        node_name = self.get_fully_qualified_name()
        self._name_locks = [isolation.lock_domain_name(domain, node_name)]
        if isolation.is_loopback_only():
            self._name_locks.append(local_graphs.mark_loopback_node(domain, node_name))
        timeout_polls = round(self.config.timeout / POLL_SECONDS)
        self.heartbeat_monitor = HeartbeatMonitor(self.peers, timeout_polls=timeout_polls)
        self._fleet_monitor = HeartbeatMonitor((), timeout_polls=timeout_polls)
        self._timed_out_peers: list[str] = []
        self._refused_robots: set[str] = set()
        self._poll_count = 0
        self._malformed_count = 0
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._heartbeat = HeartbeatPublisher(
            self,
            f"{self._own_namespace}/{self.role}",
            get_values=lambda: {**self.get_diagnostics(), "malformed": self._malformed_count},
            get_warning=lambda: self.get_warning() or self._format_peer_timeout(),
        )
        self.subscribe(topics.DIAGNOSTICS, lambda message: message, self._on_diagnostics)
        announcer = "aggregator" if self._serves_fleet else "robot"
        decode = partial(codecs.decode_announcement, sender=announcer)
        self.subscribe(topics.SPEC, decode, self.on_announcement)
        self.subscribe_status(topics.TRAINER_STATUS, TrainerStatus, self.on_trainer_status)
        self.start_timer(POLL_SECONDS, self._on_poll_timer)

    @property
    def run_directory(self) -> Path:
        """The `run` parameter, for the nodes that require it."""
        if self.optional_run_directory is None:
            raise DaggerError("the parameter 'run' is missing; add --ros-args -p run:=DIR")
        return self.optional_run_directory

    @property
    def uses_sim_time(self) -> bool:
        """Whether the node's clock follows /clock."""
        return bool(self.get_parameter("use_sim_time").value)

    def setup(self) -> None:
        """Create the role's publishers, subscriptions and resources."""

    def on_spec(self, spec: Spec) -> None:
        """Start work that needs the robot's spec. Called once."""

    def on_robot_joined(self, robot: str) -> None:
        """Start to serve a robot that has joined the fleet. Called once for each name."""

    def on_trainer_status(self, status: TrainerStatus) -> None:
        """Record whether the run has finished."""
        self.finished = status.finished

    def poll(self) -> None:
        """Do the role's periodic work. Called every `POLL_SECONDS`."""

    def spin_until_done(self) -> None:
        """Run the node's callbacks until `outcome` is set."""
        spin_until_complete(self, self.outcome)

    def get_diagnostics(self) -> Mapping[str, object]:
        """Return the role's values for /diagnostics. Called from the heartbeat's thread."""
        return {}

    def get_warning(self) -> str:
        """Return a warning for /diagnostics, or "". Called from the heartbeat's thread."""
        return ""

    def publish_diagnostics(self) -> None:
        """Publish to /diagnostics without waiting for the next heartbeat."""
        self._heartbeat.publish()

    def can_exit(self) -> bool:
        """Return whether the node can exit now without losing data."""
        return self.finished or "robot" not in self.heartbeat_monitor.active_peers

    def request_stop(self) -> None:
        """Exit as soon as `can_exit` allows. Called from a signal handler."""
        if self.stop_requested_at is None:
            self.stop_requested_at = time.monotonic()

    def lower_priority(self, niceness: int) -> None:
        """Set the niceness of every thread, including DDS's: Linux keeps one per thread."""
        for thread in Path("/proc/self/task").iterdir():
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, int(thread.name), niceness)

    def advertise(self, topic: Topic) -> Any:
        """Return a new publisher of `topic`."""
        return self.create_publisher(topic.type, self._resolve_topic(topic), topic.qos)

    def subscribe(
        self, topic: Topic, decode: Callable[[Any], Any], handle: Callable[[Any], None]
    ) -> Any:
        """Return a new subscription. If `decode` raises ValueError, the message is dropped."""

        def on_message(message: Any) -> None:
            try:
                value = decode(message)
            except ValueError:
                self._malformed_count += 1
            else:
                handle(value)

        return self.create_subscription(
            topic.type, self._resolve_topic(topic), self.guard_callback(on_message), topic.qos
        )

    def subscribe_images[ItemT: (Tick, Row)](
        self, handle: Callable[[ItemT], None], robot: str = ""
    ) -> Callable[[ItemT], None]:
        """Subscribe to a robot's cameras.

        Returns:
            A callback for items without images. It passes each to `handle` with its images.
        """
        assert self.spec
        if not self.spec.cameras:
            return handle
        assembler = ObservationAssembler(self.spec, handle)
        for index, camera in enumerate(self.spec.cameras):
            self.subscribe(
                topics.get_camera_topic(index).for_robot(robot),
                partial(codecs.decode_image, camera),
                partial(assembler.add_image, index),
            )
        return assembler.add_vector

    def subscribe_status[RecordT: Record](
        self, topic: Topic, record_type: type[RecordT], handle: Callable[[RecordT], None]
    ) -> None:
        """Subscribe to a topic whose messages hold a `record_type` as JSON."""
        self.subscribe(topic, lambda message: record_type.model_validate_json(message.data), handle)

    def create_trigger_service(self, name: str, handle: Callable[[], str | None]) -> None:
        """Offer a Trigger service. `handle` returns the message, or raises a `DaggerError`."""

        def respond(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            try:
                response.message = handle() or ""
                response.success = True
            except DaggerError as error:
                response.message = str(error)
            return response

        self.create_service(Trigger, name, respond)

    def start_timer(
        self, seconds: float, callback: Callable[[], None], *, steady: bool = True
    ) -> None:
        """Start a timer. With `steady=False` it follows /clock under `use_sim_time`."""
        clock = self.get_clock() if self.uses_sim_time and not steady else self._steady_clock
        guarded = self.guard_callback(callback)
        # rclpy passes a TimerInfo to any callback that accepts an argument.
        self.create_timer(seconds, lambda: guarded(), clock=clock)

    def run_until_done(self) -> None:
        """Run until `outcome` is set, and raise it if it is an exception."""
        with self._heartbeat.run_in_background(), relay_output(), self.resources:
            self.setup()
            self.spin_until_done()
            if error := self.outcome.result():
                raise error

    def guard_callback(self, callback: Callable[..., None]) -> Callable[..., None]:
        """Wrap `callback` so that an exception ends the node, under every executor."""

        def guarded(*arguments: Any) -> None:
            if self.outcome.done():
                return
            try:
                callback(*arguments)
            except BaseException as error:
                self.outcome.set_result(error)

        return guarded

    def schedule_callback(self, callback: Callable[[], None]) -> None:
        """Run `callback` on the executor's thread. Any thread may call this."""
        if executor := self.executor:
            executor.create_task(self.guard_callback(callback))

    def on_announcement(self, announcement: Announcement) -> None:
        """Adopt the robot's spec, or raise if the spec or the settings are incompatible."""
        announcement.require_same_settings(self.config)
        if self.spec is None:
            self.spec = announcement.spec
            self.on_spec(self.spec)
            gc.freeze()  # A full collection over the libraries' objects would take many ticks.
        announcement.spec.require_compatible(self.spec, source_name="the run so far")

    def _split_namespace(self) -> tuple[str, str]:
        """Return the namespace of the shared topics, and the name of this node's fleet robot."""
        if not self.config.fleet or self._serves_fleet:
            return self._own_namespace, ""
        shared_namespace, _, robot_name = self._own_namespace.rpartition("/")
        if not shared_namespace:
            raise DaggerError(
                f"a fleet's node needs its robot's name: add --ros-args -r __ns:={NAMESPACE}/NAME"
            )
        return shared_namespace, robot_name

    def _resolve_topic(self, topic: Topic) -> str:
        return f"{self._shared_namespace}/{topic.name}" if topic.shared else topic.name

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            namespace, _, role = status.name.rpartition("/")
            parent_namespace, _, robot = namespace.rpartition("/")
            is_leaving = status.level == DiagnosticStatus.STALE
            is_shared = role in graph.SHARED_ROLES
            peer_namespace = self._shared_namespace if is_shared else self._own_namespace
            is_fleet_robot = role == "robot" and parent_namespace == self._shared_namespace
            if namespace == peer_namespace:
                if role in self.peers:
                    require_same_protocol(role, status)
                self.heartbeat_monitor.record_heartbeat(role, is_leaving=is_leaving)
            elif self._serves_fleet and is_fleet_robot and self._accept_protocol(robot, status):
                if self._fleet_monitor.add_peer(robot):
                    self.on_robot_joined(robot)
                self._fleet_monitor.record_heartbeat(robot, is_leaving=is_leaving)

    def _accept_protocol(self, robot: str, heartbeat: DiagnosticStatus) -> bool:
        """Return whether a fleet's robot has this protocol. A mismatch is logged once."""
        try:
            require_same_protocol(f"{robot}/robot", heartbeat)
        except DaggerError as error:
            if robot not in self._refused_robots:
                self._refused_robots.add(robot)
                self.get_logger().error(f"refused the robot {robot}: {error}")
            return False
        self._refused_robots.discard(robot)
        return True

    def _on_poll_timer(self) -> None:
        self.active_robots = self._fleet_monitor.active_peers - set(self._fleet_monitor.poll())
        self.poll()
        previously_timed_out = self._timed_out_peers
        self._timed_out_peers = self.heartbeat_monitor.poll()
        if self.finished or self.stop_requested_at:
            if self.can_exit() or self._is_stop_overdue() or self._timed_out_peers:
                self.outcome.set_result(None)
        elif self._timed_out_peers and not self.config.robot:
            raise DaggerError(self._format_peer_timeout())
        elif self._timed_out_peers != previously_timed_out:
            # A real robot's nodes keep running through a network outage.
            self.get_logger().warning(self._format_peer_timeout() or "all nodes are reachable")
        self._poll_count += 1
        pending_peers = self.heartbeat_monitor.pending_peers
        if pending_peers and self._poll_count % _POLLS_PER_REMINDER == 0:
            self.get_logger().info(f"waiting for {', '.join(pending_peers)} to start")

    def _is_stop_overdue(self) -> bool:
        if self.stop_requested_at is None:
            return False
        return time.monotonic() - self.stop_requested_at > _STOP_TIMEOUT_SECONDS

    def _format_peer_timeout(self) -> str:
        """Return a message that names the peers without a recent heartbeat, or ""."""
        peer_names = " and ".join(self._timed_out_peers)
        if not peer_names:
            return ""
        return f"the {peer_names} node has been silent for {self.config.timeout:g} s"
