"""The robot node's messages for the console: the task, the episodes and the robot's images."""

from functools import partial
from typing import TYPE_CHECKING

from dagger_ros.config.schema import Config
from dagger_ros.control.collector import Collector
from dagger_ros.control.robot import Robot
from dagger_ros.core.commands import EpisodeStatus
from dagger_ros.core.operator_view import TaskDescription
from dagger_ros.nodes.base import GraphNode
from dagger_ros.nodes.camera_view import CameraView
from dagger_ros.ros import codecs, topics

if TYPE_CHECKING:
    from dagger_ros.nodes.simulation_view import SimulationView


class RobotDisplay:
    """Publishes after a tick's command, and compresses images off the control thread."""

    def __init__(self, node: GraphNode, robot: Robot) -> None:
        config = node.config
        self._episode_publisher = node.advertise(topics.EPISODE_STATUS)
        self._task_publisher = node.advertise(topics.TASK)
        self._published_status: EpisodeStatus | None = None
        self._published_task: TaskDescription | None = None
        self._shown_reset: tuple[Collector, int] | None = None
        self._view: SimulationView | None = None
        self._describe_task = partial(_describe_real_task, robot, config)
        self._camera_view = CameraView(node, robot) if config.robot else None
        if config.robot:
            return
        # Deferred: a real robot's node never imports a simulator.
        from dagger_ros.nodes import simulation_view
        from dagger_ros.sim.operator_view import describe_task
        from dagger_ros.sim.simulation import GymnasiumRobot

        assert isinstance(robot, GymnasiumRobot)
        self._view = simulation_view.SimulationView(node, robot)
        self._describe_task = partial(describe_task, robot, config)

    def on_step(self, collector: Collector) -> None:
        """Publish the state after a step."""
        self._publish_episodes(collector)
        if self._view:
            self._view.on_state_change()

    def poll(self, collector: Collector) -> None:
        """Publish what has changed without a step, such as a simulation's new scene."""
        self._publish_episodes(collector)
        if self._view is None:
            self._publish_task()
            return
        latest_reset = (collector, collector.reset_count)
        if latest_reset != self._shown_reset:
            self._shown_reset = latest_reset
            self._publish_task()
            if collector.reset_count and not collector.in_episode:
                self._view.on_state_change()
        self._view.poll()

    def close(self) -> None:
        """Stop rendering."""
        if view := self._view or self._camera_view:
            view.close()

    def _publish_task(self) -> None:
        task = self._describe_task()
        if task != self._published_task:
            self._published_task = task
            self._task_publisher.publish(codecs.encode_record(task))

    def _publish_episodes(self, collector: Collector) -> None:
        status = collector.annotations.get_status()
        if status != self._published_status:
            self._published_status = status
            self._episode_publisher.publish(codecs.encode_record(status))


def _describe_real_task(robot: Robot, config: Config) -> TaskDescription:
    step_limit = 0 if config.mode.is_deployment else config.episode_steps
    return TaskDescription(goal=robot.get_task(), step_limit=step_limit)
