"""Simulated episodes that are not recorded in a dataset."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

from dagger_ros.control.episode_loop import iterate_episode
from dagger_ros.control.robot import StepResult
from dagger_ros.core.spec import Vector
from dagger_ros.core.step import Proposal, Tick
from dagger_ros.sim.simulation import GymnasiumRobot

type ActionSelector = Callable[[Tick], Vector]


class Executor(Protocol):
    """A policy's state during one episode."""

    def propose(self, tick: Tick) -> Proposal:
        """Return the policy's proposal for `tick`."""


def create_policy_selector(simulation: GymnasiumRobot, executor: Executor) -> ActionSelector:
    """Return a selector that passes each proposal through the simulation's command filter."""

    def select_action(tick: Tick) -> Vector:
        return simulation.command_filter.apply("policy", executor.propose(tick).action).action

    return select_action


def observe_simulation(simulation: GymnasiumRobot, task: str) -> Tick:
    """Return the current observation, with every sensor that a base policy may read."""
    return Tick(
        stamp=0,
        episode=0,
        vector=simulation.observe(),
        pixels=simulation.get_pixels(),
        cursor=simulation.episode_step_count,
        readings=simulation.get_readings(),
        task=task,
        all_values=simulation.observe_all_parts() if simulation.spec.unobserved_parts else None,
    )


def iterate_simulation_steps(
    simulation: GymnasiumRobot, select_action: ActionSelector
) -> Iterator[tuple[Tick, StepResult]]:
    """Run `simulation` from its current state to the end of the episode."""
    observe = partial(observe_simulation, simulation, simulation.get_task())
    return iterate_episode(observe, lambda tick: simulation.step(select_action(tick)))
