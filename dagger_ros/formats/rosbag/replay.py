"""Replays one recording through the live robot's bindings, and samples them at each tick."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from dagger_ros.config.action import ActionConfig
from dagger_ros.config.observation import ObservationConfig
from dagger_ros.config.robot import RobotConfig
from dagger_ros.config.schema import Config
from dagger_ros.config.twist_types import match_recorded_twists
from dagger_ros.core.camera import Pixels
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.readings import Readings
from dagger_ros.formats.options import DEFAULT_GAP, ImportOptions
from dagger_ros.formats.resampling import RATE_TOLERANCE
from dagger_ros.formats.rosbag.reader import BagReader
from dagger_ros.formats.rosbag.schedule import create_schedule, infer_gap
from dagger_ros.formats.rosbag.topic_reader import create_topic_readers
from dagger_ros.ros.bindings import ObservationBindings, to_absolute_topic
from dagger_ros.ros.outputs import ActionBinding, create_outputs

_INVALID_COMMAND = "a command is missing, too old or not finite"
_CLOCK_TOPIC = "/clock"
_CLOCK_TYPE = "rosgraph_msgs/msg/Clock"


class Sample(NamedTuple):
    """The state of the bindings at one tick, in the bag's units."""

    stamp: int
    starts_episode: bool
    values: list[float]
    commands: list[float]
    positions: list[float]
    ages: list[float]
    pixels: Pixels
    readings: Readings


class BagReplay:
    """Messages are ordered by log time, so a stamp cannot make one visible early.

    Attributes:
        command_rate: The typical number of commands per second.
    """

    def __init__(
        self, bag: BagReader, config: Config, options: ImportOptions, encoding: int
    ) -> None:
        """Raise if the bag lacks a topic that `config` binds, or has another type on it."""
        assert config.robot
        robot = match_recorded_twists(config.robot, bag.topic_types)
        self._bag = bag
        self._inputs = ObservationBindings(config.model_copy(update={"robot": robot}))
        self._inputs.set_encoding(encoding)
        self._outputs = create_outputs(robot, config.rate)
        states = [output.state for output in self._outputs if output.state]
        self._sensors = [*self._inputs.sensors, *states]
        self._readers = create_topic_readers(bag, self._sensors, self._outputs)
        self._sensor_readers = [reader for reader in self._readers.values() if reader.sensors]
        # The commands of this output delimit the episodes. A gripper's are sent on change.
        trigger = next(filter(_is_motion_output, self._outputs), self._outputs[0])
        topic = to_absolute_topic(trigger.config.topic)
        self._trigger_reader = self._readers[topic]
        command_times = bag.read_times(topic)
        gap = options.gap or infer_gap(command_times)
        self._schedule = create_schedule(command_times, config.rate, gap, bag.end_time)
        self.command_rate = self._schedule.command_rate
        self._timeouts = [
            math.inf if output is trigger else self._select_timeout(output, options)
            for output in self._outputs
        ]
        if abs(self.command_rate / config.rate - 1) > RATE_TOLERANCE:
            bag.notes.append(
                f"The commands on {topic}, at {self.command_rate:.2g} Hz, were resampled to the "
                f"config's rate of {config.rate:g} Hz."
            )
        if not options.gap and gap > DEFAULT_GAP:
            bag.notes.append(
                f"The commands on {topic} are sent on change, so each was held for up to {gap:.2g} "
                "s. If the robot stops sooner without one, give its timeout with --gap."
            )
        elif not options.gap and np.count_nonzero(self._schedule.starts_episode) > 1:
            bag.notes.append(
                f"Each pause of over {gap:g} s on {topic} ended an episode. If the robot kept "
                "executing the last command, raise --gap."
            )

    def read_samples(self, skipped: Counter[str]) -> Iterator[Sample]:
        """Yield a sample for each valid tick, and count the others in `skipped`."""
        bag, readers = self._bag, self._readers
        topics = set(readers)
        if bag.topic_types.get(_CLOCK_TOPIC) == _CLOCK_TYPE:
            topics.add(_CLOCK_TOPIC)
        records = bag.read_messages(topics)
        record, clock = next(records, None), None
        follows_sample = False
        schedule = self._schedule
        ticks = zip(
            map(int, schedule.times),
            map(int, schedule.command_times),
            map(bool, schedule.starts_episode),
            strict=True,
        )
        for tick_time, command_time, follows_gap in ticks:
            while record and record[1] <= tick_time:
                topic = record[0]
                if topic == _CLOCK_TOPIC:
                    clock = record
                if topic in readers:
                    readers[topic].receive((record[1] - bag.start_time) / 1e9, record, clock)
                record = next(records, None)
            starts_episode = follows_gap or not follows_sample
            result = self._sample_bindings(tick_time, starts_episode=starts_episode)
            if isinstance(result, Sample) and self._trigger_reader.command_time != command_time:
                result = _INVALID_COMMAND
            follows_sample = isinstance(result, Sample)
            if isinstance(result, Sample):
                yield result
            else:
                skipped[result] += 1

    def _sample_bindings(self, tick_time: int, *, starts_episode: bool) -> Sample | str:
        """Return the sample for a tick, or the reason that there is none."""
        now = (tick_time - self._bag.start_time) / 1e9
        inputs, outputs = self._inputs, self._outputs
        for reader in self._sensor_readers:
            if reader.pending:
                reader.deliver_pending()
        readings = inputs.get_readings()  # An image that cannot be decoded becomes a fault here.
        for sensor in self._sensors:
            if fault := sensor.get_fault(now):
                return fault
        commands: list[float] = []
        for output, timeout in zip(outputs, self._timeouts, strict=True):
            if (command := output.get_command(now, timeout)) is None:
                return _INVALID_COMMAND
            commands += command
        positions = list(chain.from_iterable(output.get_positions(now) for output in outputs))
        values, ages, pixels = inputs.get_all_values(), inputs.get_ages(now), inputs.get_pixels()
        return Sample(
            tick_time, starts_episode, values, commands, positions, ages, pixels, readings
        )

    def _select_timeout(self, output: ActionBinding, options: ImportOptions) -> float:
        """Return the seconds for which the robot keeps a command: a position target, forever."""
        if output.config.mode != "velocity":
            return math.inf
        topic = to_absolute_topic(output.config.topic)
        return options.gap or infer_gap(self._bag.read_times(topic))


def rename_joints(robot: RobotConfig, names: Mapping[str, str]) -> RobotConfig:
    """Return `robot` with each joint under its name in the bag."""
    sections: dict[str, Mapping[str, ObservationConfig | ActionConfig]] = {
        "observations": robot.observations,
        "actions": robot.actions,
    }
    bindings = [binding for section in sections.values() for binding in section.values()]
    joints = {joint for binding in bindings for joint in binding.joints}
    if unknown_names := names.keys() - joints:
        raise DaggerError(
            f"--map {min(unknown_names)}: a bag takes only the config's joints, which are "
            f"[{', '.join(sorted(joints))}]. To read another topic, override the binding's `topic`."
        )
    if len({names.get(joint, joint) for joint in joints}) < len(joints):
        raise DaggerError("--map gives two joints the same name")
    renamed = {
        section: {
            key: _rename_binding_joints(binding, names) for key, binding in section_bindings.items()
        }
        for section, section_bindings in sections.items()
    }
    return robot.model_copy(update=renamed)


def _rename_binding_joints(
    binding: ObservationConfig | ActionConfig, names: Mapping[str, str]
) -> ObservationConfig | ActionConfig:
    changes = {"joints": [names.get(joint, joint) for joint in binding.joints]}
    if isinstance(binding, ObservationConfig):
        changes["continuous"] = [names.get(joint, joint) for joint in binding.continuous]
    else:
        gripper_joints = compress(changes["joints"], binding.get_gripper_mask())
        changes["grippers"] = list(gripper_joints)
    return binding.model_copy(update=changes)


def _is_motion_output(output: ActionBinding) -> bool:
    config = output.config
    return not (config.switch or (config.joints and all(config.get_gripper_mask())))
