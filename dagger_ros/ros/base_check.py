"""The doctor's check of a base policy: it queries the base with a real observation."""

import time
from contextlib import closing

import numpy as np
import rclpy
from rclpy.signals import SignalHandlerOptions

from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.step import Tick
from dagger_ros.policies.base.diagnosis import diagnose_base
from dagger_ros.ros import subscriptions
from dagger_ros.ros.bindings import ObservationBindings
from dagger_ros.ros.service_names import NAMESPACE
from dagger_ros.ros.topic_base import BaseFactory, TopicBase, create_graph_base_policy

# DDS repeats a missed discovery announcement every three seconds.
_DISCOVERY_SECONDS = 7.0


def diagnose_base_policy(config: Config, create_base: BaseFactory) -> list[str]:
    """Return the problems of the base policy of `config`. No command is published."""
    try:
        if config.robot is None:
            return _diagnose_in_simulation(config, create_base)
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        try:
            problems = [
                problem
                for robot in config.fleet or [""]
                for problem in _diagnose_on_robot(config.bind_to_robot(robot), create_base)
            ]
            return list(dict.fromkeys(problems))
        finally:
            rclpy.try_shutdown()
    except DaggerError as error:
        return [f"{error}."]


def _diagnose_in_simulation(config: Config, create_base: BaseFactory) -> list[str]:
    from dagger_ros.sim.episodes import observe_simulation
    from dagger_ros.sim.simulation import GymnasiumRobot

    with closing(GymnasiumRobot(config)) as simulation:
        simulation.reset(config.seed)
        tick = observe_simulation(simulation, config.task or simulation.get_task())
        with closing(create_base(config, simulation.spec)) as base:
            return diagnose_base(base, tick, config.rate)


def _diagnose_on_robot(config: Config, create_base: BaseFactory) -> list[str]:
    node = rclpy.create_node("doctor", namespace=NAMESPACE, enable_rosout=False)
    bindings = ObservationBindings(config)
    subscriptions.subscribe_sensors(node, bindings.sensors)
    spec = create_config_spec(config)
    with closing(create_graph_base_policy(node, config, spec, create_base)) as base:

        def list_silent_sensors() -> list[str]:
            now = time.monotonic()
            return [sensor.name for sensor in bindings.sensors if sensor.get_fault(now)]

        def is_ready() -> bool:
            has_command = not isinstance(base, TopicBase) or base.has_command()
            return has_command and not list_silent_sensors()

        deadline = time.monotonic() + _DISCOVERY_SECONDS
        while time.monotonic() < deadline and not is_ready():
            rclpy.spin_once(node, timeout_sec=0.1)
        base.connect()
        if silent_sensors := list_silent_sensors():
            return [
                f"The base policy was not queried: {', '.join(silent_sensors)} gave no reading."
            ]
        tick = Tick(
            stamp=0,
            episode=0,
            vector=np.array(bindings.get_all_values()),
            readings=bindings.get_readings(),
            task=config.task,
        )
        return diagnose_base(base, tick, config.rate)
