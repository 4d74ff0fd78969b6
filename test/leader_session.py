"""An operator's devices, the scheduler and the command filter, on simulated servos and time."""

from types import SimpleNamespace

import numpy as np

from dagger_ros.config import loader
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.control.action_adapters import HAND_BACK_SECONDS
from dagger_ros.control.collector import Collector
from dagger_ros.control.command_filter import Channel, CommandFilter
from dagger_ros.control.delay import UNKNOWN_ORIGIN
from dagger_ros.control.joint_monitor import JointMonitor
from dagger_ros.control.real_time_scheduler import RealTimeScheduler
from dagger_ros.control.robot import Robot, StepResult
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.status import PolicyStatus, TrainerStatus
from dagger_ros.core.step import Progress, Proposal
from dagger_ros.ros.outputs import create_outputs
from dagger_ros.teleop.interface import TickContext
from dagger_ros.teleop.operator_devices import OperatorDevices
from support import RecordingTransport

RATE, MAX_STEP = 20, 0.1
_ARRAY = {"type": "std_msgs/msg/Float64MultiArray"}
_ARM = _ARRAY | {"topic": "/arm", "joints": ["a", "b", "c"]}
_GRIPPER = _ARRAY | {"topic": "/gripper", "joints": ["finger"]}
ARMS = {
    "position": _ARM | {"control": "position", "low": -2, "high": 2, "max_change": MAX_STEP * RATE},
    "relative": _ARM
    | {"control": "relative", "low": -MAX_STEP, "high": MAX_STEP, "max_change": 100}
    | {"position_low": -2, "position_high": 2},
}
GRIPPERS = {
    "position": _GRIPPER | {"control": "position", "low": 0, "high": 1, "max_change": 2},
    "switch": _GRIPPER | {"switch": [0, 1]},
}


def create_config(arm="position", gripper="position", settings=None):
    observation = {"topic": "/x", "type": "std_msgs/msg/Float64", "fields": ["data"]}
    actions = {"arm": ARMS[arm], "gripper": GRIPPERS[gripper]}
    values = {
        "rate": RATE,
        "method": "hg-dagger",
        "labels": 10**7,
        "robot": {"observations": {"x": observation}, "actions": actions},
        "expert": {"joystick": {"take_over": 0, "arm": 1}, "leader": {}},
    }
    return loader.apply_overrides(values, settings or {})


class Follower(Robot):
    """Servos that lag and droop. `commands` has the targets after each publication."""

    def __init__(self, config):
        self.spec = create_config_spec(config)
        self.now, self.commands = 0.0, []
        self.targets = np.full(self.spec.action.size, 0.5)
        self.positions = self.targets.copy()
        self.droop, self.gain = -0.01, 0.6
        self.fault, self.reset_count, self.reset_result = "", 0, True
        self._channels = []
        for output in create_outputs(config.robot, RATE):
            joints = None
            if output.state:
                joints = JointMonitor(output.name, output.config, RATE, 1, lambda: self.now)
            self._channels.append(Channel(output.adapter, output.span, joints))
        blend_ticks = config.seconds_to_ticks(HAND_BACK_SECONDS)
        self.command_filter = CommandFilter(self.spec.action, self._channels, blend_ticks)
        self.positions += self.droop
        self.advance()

    def advance(self):
        self.now += 1 / RATE
        self.positions += self.gain * (self.targets + self.droop - self.positions)
        for channel in self._channels:
            if channel.joints:
                channel.joints.update(self.positions[channel.span], self.now)

    def reset(self, seed):
        self.episode_step_count = 0

    def observe(self):
        return np.zeros(1)

    def get_privileged_state(self):
        return np.zeros(1)

    def get_fault(self):
        return self.fault or self.command_filter.get_fault()

    def request_scene_reset(self):
        self.reset_count += 1

    def poll_scene_reset(self):
        if isinstance(self.reset_result, DaggerError):
            raise self.reset_result
        return self.reset_result

    def apply(self, command):
        for channel, values in zip(self._channels, command.values, strict=True):
            if values is not None:
                self.targets[channel.span] = values
        if any(values is not None for values in command.values):
            self.commands.append(self.targets.copy())
        return StepResult(0.0, None, None)


class LeaderSession:
    """Each tick publishes `leader`, the pedal and any `extra_messages`, and runs the scheduler."""

    def __init__(self, config, model=1):
        self.config, self.robot = config, Follower(config)
        self.transport = RecordingTransport()
        collector = Collector(config, self.robot, Progress(), privileged=False)
        self.scheduler = RealTimeScheduler(config, collector, self.transport)
        # The scheduler's tick timeout uses the wall clock, which a stalled machine would exceed.
        get_fault = self.scheduler.faults.get_fault
        self.scheduler.faults.get_fault = lambda **options: (
            self.scheduler.faults.record_tick() or get_fault(**options)
        )
        trainer = TrainerStatus(rounds=model, driving=model, published=model)
        self.scheduler.on_status(Progress(), trainer, PolicyStatus(model=model, handled=model))
        self.devices = OperatorDevices(config, self.robot.spec.action)
        self.topics = {topic.name: topic for topic in self.devices.list_topics()}
        self.leader = dict.fromkeys(["a", "b", "c", "finger"] if config.leader else [], 0.5)
        self.is_pressed, self.extra_messages = False, {}
        self.policy_action = np.zeros(self.robot.spec.action.size)
        self.run_ticks(2)

    @property
    def status(self):
        return self.scheduler.get_status()

    def publish(self, topic, **fields):
        message = SimpleNamespace(**fields)
        self.topics[topic].receive(message, self.robot.now, UNKNOWN_ORIGIN)

    def run_ticks(self, tick_count=1):
        for _ in range(tick_count):
            self.robot.advance()
            if self.leader:
                names, positions = zip(*self.leader.items(), strict=True)
                self.publish("/leader/joint_states", name=names, position=positions)
            for topic, fields in self.extra_messages.items():
                self.publish(topic, **fields)
            if "/joy" in self.topics:
                self.publish("/joy", axes=[], buttons=[int(self.is_pressed), 0])
            self.scheduler.on_deadline()
            query, now = self.transport.queries[-1], self.robot.now
            self.scheduler.on_proposal(query.stamp, Proposal(self.policy_action, 0.1, 1))
            self.scheduler.faults.teleop_fault = self.devices.get_fault(now)
            operator_input = self.devices.read_input(TickContext(query, now))
            self.scheduler.on_operator_input(query.stamp, operator_input)

    def move_leader(self, tick_count=20, **changes):
        for _ in range(tick_count):
            for name, change in changes.items():
                self.leader[name] += change / tick_count
            self.run_ticks()

    def arm(self):
        self.scheduler.execute_command("arm")
        return self

    def run_policy(self, action, tick_count=30):
        self.is_pressed, self.policy_action = False, np.array(action, float)
        self.run_ticks(tick_count)

    def take_over(self, **leader):
        self.leader |= leader
        self.is_pressed = True
        self.run_ticks()
