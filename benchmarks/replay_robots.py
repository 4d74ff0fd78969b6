"""Robots that send synthetic steps through a real `SendBuffer`: `CONFIG SECONDS NAME...`."""

import json
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.publisher import Publisher
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future
from std_msgs.msg import String

from benchmarks.null_env import OBSERVATION_SIZE, NullEnv, compute_expert_action
from dagger_ros.config import loader
from dagger_ros.config.schema import Config
from dagger_ros.core.status import Announcement
from dagger_ros.core.step import AggregatorStatus, Row
from dagger_ros.data.send_buffer import SendBuffer
from dagger_ros.formats.source import create_demonstration_step
from dagger_ros.ros import codecs, topics
from dagger_ros.ros.executor import spin_until_complete
from dagger_ros.sim.simulation import GymnasiumRobot

_EPISODE_STEP_COUNT = 200
_MAX_STEPS_PER_TICK = 5
_MAX_RESENT_STEPS_PER_POLL = 40


@dataclass
class ReplayStatistics:
    """What the replay sent, and how long it took."""

    steps_per_robot: int = 0
    seconds: float = 0.0
    max_unacknowledged_seconds: float = 0.0
    resent_count: int = 0


class FleetReplay:
    """One node that sends `seconds` of steps for each robot, at the config's rate."""

    def __init__(self, config: Config, seconds: float, robot_names: Sequence[str]) -> None:
        self._node = rclpy.create_node("replay", namespace="/dagger")
        self._rate = config.rate
        self._step_count = round(config.rate * seconds)
        self._observations = np.random.default_rng(0).normal(size=(997, OBSERVATION_SIZE))
        self._statistics = ReplayStatistics()
        self._start_time: float | None = None
        self._writer_id = ""
        self._done = Future()
        self._heartbeat_publisher = self._advertise(topics.DIAGNOSTICS)
        self._robot_publishers: list[Publisher] = []
        self._send_buffers: dict[str, SendBuffer] = {}

        spec = GymnasiumRobot(config, NullEnv).spec
        announcement = codecs.encode_announcement(Announcement.from_config(spec, config))
        for name in robot_names:
            batch_publisher = self._advertise(topics.BATCH.for_robot(name))
            spec_publisher = self._advertise(topics.SPEC.for_robot(name))
            spec_publisher.publish(announcement)
            self._robot_publishers += [batch_publisher, spec_publisher]
            self._send_buffers[name] = SendBuffer(partial(self._send, batch_publisher), spec.size)

    def run(self) -> ReplayStatistics:
        """Spin until the aggregator has acknowledged every step."""
        topic = topics.AGGREGATOR_STATUS
        self._node.create_subscription(topic.type, topic.name, self._on_status, topic.qos)
        self._node.create_timer(1 / self._rate, self._send_due_steps)
        self._node.create_timer(0.1, self._poll)
        spin_until_complete(self._node, self._done)
        return self._statistics

    def _advertise(self, topic: topics.Topic) -> Publisher:
        return self._node.create_publisher(topic.type, topic.name, topic.qos)

    def _send(self, publisher: Publisher, rows: Sequence[Row], is_resend: bool) -> None:
        if is_resend:
            self._statistics.resent_count += len(rows)
        publisher.publish(codecs.encode_batch(rows, self._writer_id))

    def _send_due_steps(self) -> None:
        if self._start_time is None:
            if all(publisher.get_subscription_count() for publisher in self._robot_publishers):
                self._start_time = time.monotonic() + 1
            return
        due_count = int((time.monotonic() - self._start_time) * self._rate)
        first_index = self._statistics.steps_per_robot
        end_index = min(due_count, self._step_count, first_index + _MAX_STEPS_PER_TICK)
        for index in range(first_index, end_index):
            for send_buffer in self._send_buffers.values():
                send_buffer.add(self._create_row(index))
                send_buffer.flush()
            self._statistics.steps_per_robot = index + 1
            self._statistics.seconds = time.monotonic() - self._start_time

    def _create_row(self, index: int) -> Row:
        """Return a synthetic step. Every third one has a label."""
        observation = self._observations[index % len(self._observations)]
        episode, episode_step_index = divmod(index, _EPISODE_STEP_COUNT)
        action = compute_expert_action(observation).tolist()
        step = create_demonstration_step(time.time_ns(), episode, action)
        step.index = index
        step.policy_action = action
        step.asked = index % 3 == 0
        if not step.asked:
            step.label = None
        if episode_step_index == _EPISODE_STEP_COUNT - 1:
            step.ending = "truncated"
        return Row(observation, step)

    def _poll(self) -> None:
        """Publish the heartbeats, resend overdue steps, and detect completion."""
        heartbeats = [DiagnosticStatus(name=f"/dagger/{name}/robot") for name in self._send_buffers]
        self._heartbeat_publisher.publish(DiagnosticArray(status=heartbeats))
        statistics, send_buffers = self._statistics, self._send_buffers.values()
        ages = [send_buffer.age for send_buffer in send_buffers]
        statistics.max_unacknowledged_seconds = max(statistics.max_unacknowledged_seconds, *ages)
        for send_buffer in send_buffers:
            send_buffer.resend_overdue(_MAX_RESENT_STEPS_PER_POLL)
        if statistics.steps_per_robot == self._step_count and not any(map(len, send_buffers)):
            self._done.set_result(None)

    def _on_status(self, message: String) -> None:
        status = AggregatorStatus.model_validate_json(message.data)
        self._writer_id = status.writer_id
        for name, send_buffer in self._send_buffers.items():
            send_buffer.acknowledge(status.get_robot_totals(name).steps)


if __name__ == "__main__":
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    replay = FleetReplay(loader.load_config(sys.argv[1]), float(sys.argv[2]), sys.argv[3:])
    print(json.dumps(asdict(replay.run())))
