"""Reads what the console shows of an environment from its optional attributes."""

from typing import Any

from dagger_ros.config.schema import Config
from dagger_ros.core.errors import create_user_code_error
from dagger_ros.core.operator_view import Gauges, JointGauge, ScanGauge, TaskDescription
from dagger_ros.sim.simulation import GymnasiumRobot


def describe_task(simulation: GymnasiumRobot, config: Config) -> TaskDescription:
    """Return the current episode's task. Without a task text, the goal is `goal_text`."""
    env_spec = simulation.env.spec
    step_limits = (
        config.episode_steps,
        env_spec.max_episode_steps if env_spec else None,
        _get_attribute(simulation, "time_limit", None),
    )
    try:
        return TaskDescription(
            goal=simulation.get_task() or _get_attribute(simulation, "goal_text", ""),
            failure=_get_attribute(simulation, "failure_text", ""),
            directions=_get_attribute(simulation, "action_directions", ()),
            step_limit=min(limit for limit in step_limits if isinstance(limit, int)),
        )
    except ValueError as error:
        raise create_user_code_error("the environment's description", error) from error


def has_gauges(simulation: GymnasiumRobot) -> bool:
    """Return whether the environment describes any joint or scan."""
    return any(map(simulation.env.has_wrapper_attr, ("read_joints", "scan_geometry")))


def read_gauges(simulation: GymnasiumRobot) -> Gauges:
    """Return the environment's joints, and the scans among its observation's parts."""
    geometry = _get_attribute(simulation, "scan_geometry", {})
    values = simulation.observe_all_parts()
    scans = []
    start = 0
    try:
        for part in simulation.spec.all_parts:
            if part.name in geometry:
                angles, max_range = geometry[part.name]
                ranges = values[start : start + part.size]
                scans.append(ScanGauge.from_beams(part.name, angles, ranges, max_range))
            start += part.size
        joints = _get_attribute(simulation, "read_joints", dict)()
        joint_gauges = [
            JointGauge(name=name, position=position, limits=(low, high))
            for name, (position, low, high) in joints.items()
        ]
    except Exception as error:
        raise create_user_code_error("the environment's joints or scans", error) from error
    return Gauges(joints=tuple(joint_gauges), scans=tuple(scans))


def _get_attribute(simulation: GymnasiumRobot, name: str, default: Any) -> Any:
    env = simulation.env
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else default
