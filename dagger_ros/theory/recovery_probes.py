"""Runs the simulated episodes that measure the cost of one wrong action."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from dagger_ros.control.robot import StepResult
from dagger_ros.core.camera import NO_PIXELS
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec, Vector
from dagger_ros.core.step import Tick
from dagger_ros.experts.scripted import ScriptedExpert
from dagger_ros.sim.episodes import (
    ActionSelector,
    Executor,
    create_policy_selector,
    iterate_simulation_steps,
)
from dagger_ros.sim.simulation import GymnasiumRobot


class ProbedPolicy(Protocol):
    """The part of a `Policy` that the measurement uses."""

    spec: Spec
    version: int

    def create_executor(self) -> Executor:
        """Return the policy's state for a new episode."""


class SavedState(NamedTuple):
    """A simulation state, stored as the seed and the actions that reproduce it.

    Attributes:
        phase: The state's step index as a fraction of its episode's length.
    """

    seed: int
    actions: list[Vector]
    observation: Vector
    label: Vector
    phase: float


class Probe(NamedTuple):
    """A state, and the wrong action to take in it."""

    state: SavedState
    action: Vector


class RecordedEpisode(NamedTuple):
    """An episode's states, its discounted return, and its discounted count of mistakes."""

    states: list[SavedState]
    discounted_return: float
    discounted_mistake_count: float


class ProbeRunner:
    """Records episodes, and replays them with one action replaced.

    Args:
        horizon: The maximum number of steps to run from any state.
        tolerance: The fraction of its range by which a continuous action value may differ from
            the label without being a mistake.
    """

    def __init__(
        self,
        simulation: GymnasiumRobot,
        expert: ScriptedExpert,
        *,
        gamma: float,
        horizon: int,
        tolerance: float,
    ) -> None:
        self._simulation = simulation
        self._expert = expert
        self._gamma = gamma
        self._horizon = horizon
        spec = simulation.spec.action
        if not np.isfinite([spec.low, spec.high]).all():
            raise DaggerError(
                f"the action space has no limits (low={spec.low}, high={spec.high}), so the cost "
                "of a wrong action is unbounded"
            )
        self._max_error = 0.5 if spec.choices else tolerance * np.subtract(spec.high, spec.low)

    def record_episode(self, seed: int, policy: ProbedPolicy | None) -> RecordedEpisode:
        """Run and label one episode. The expert drives if `policy` is None."""
        simulation = self._simulation
        simulation.reset(seed)
        select_policy_action = None
        if policy:
            select_policy_action = create_policy_selector(simulation, policy.create_executor())
        labels: list[Vector] = []
        actions: list[Vector] = []

        def select_action(tick: Tick) -> Vector:
            label = self._compute_label()
            action = select_policy_action(tick) if select_policy_action else label
            labels.append(label)
            actions.append(action)
            return action

        steps = self._run_to_horizon(select_action)
        states = [
            SavedState(seed, actions[:index], tick.vector, labels[index], index / len(steps))
            for index, (tick, _) in enumerate(steps)
        ]
        mistake_flags = (np.abs(np.subtract(actions, labels)) > self._max_error).any(axis=1)
        discounted_return = self._sum_discounted(result.reward for _, result in steps)
        return RecordedEpisode(states, discounted_return, self._sum_discounted(mistake_flags))

    def sample_cost(self, probe: Probe, random: np.random.Generator) -> tuple[float, bool]:
        """Return one sample of -A*, and whether the wrong action was fatal.

        Both branches use the same random numbers, which reduces the variance of their difference.
        """
        noise_seed = int(random.integers(2**31))
        expert_return, expert_result = self._run_branch(probe.state, probe.state.label, noise_seed)
        probe_return, probe_result = self._run_branch(probe.state, probe.action, noise_seed)
        if expert_result.success is None:
            ends_early = (
                probe_result.ending == "terminated" and expert_result.ending != "terminated"
            )
            is_fatal = ends_early and probe_return < expert_return
        else:
            is_fatal = expert_result.success and not probe_result.success
        return expert_return - probe_return, is_fatal

    def _run_branch(
        self, state: SavedState, first_action: Vector, noise_seed: int
    ) -> tuple[float, StepResult]:
        """Return the discounted return and last result of `first_action`, then the expert."""
        self._restore_state(state)
        self._simulation.env.unwrapped.np_random = np.random.default_rng(noise_seed)

        def select_action(tick: Tick) -> Vector:
            is_first_step = tick.cursor == len(state.actions)
            return first_action if is_first_step else self._compute_label()

        results = [result for _, result in self._run_to_horizon(select_action)]
        return self._sum_discounted(result.reward for result in results), results[-1]

    def _restore_state(self, state: SavedState) -> None:
        self._simulation.reset(state.seed)
        for action in state.actions:
            self._simulation.step(action)
        if not np.allclose(self._simulation.observe(), state.observation, rtol=1e-3, atol=1e-4):
            raise DaggerError(
                "the environment does not repeat an episode from its seed and actions, so its "
                "state cannot be saved; draw all its randomness from self.np_random"
            )

    def _run_to_horizon(self, select_action: ActionSelector) -> list[tuple[Tick, StepResult]]:
        steps = islice(iterate_simulation_steps(self._simulation, select_action), self._horizon)
        # The images are dropped, so that memory does not grow with them.
        return [(tick._replace(pixels=NO_PIXELS), result) for tick, result in steps]

    def _sum_discounted(self, values: Iterable[float]) -> float:
        total = 0.0
        for index, value in enumerate(values):
            total += self._gamma**index * value
        return total

    def _compute_label(self) -> Vector:
        simulation = self._simulation
        if self._expert.is_privileged:
            vector = simulation.get_privileged_state()
        else:
            vector = simulation.observe_all_parts()
        query = Tick(0, 0, vector, readings=simulation.get_readings(), task=simulation.get_task())
        return self._expert.compute_label(query, simulation.spec)
