"""Evaluates a policy on episodes without an expert."""

from collections.abc import Iterator

from dagger_ros.control.robot import StepResult
from dagger_ros.core.metrics import EpisodeOutcome, EpisodeResults
from dagger_ros.core.seeds import SeedStream, derive_seed
from dagger_ros.core.step import Tick
from dagger_ros.core.tasks import is_known_task
from dagger_ros.policies.policy import Policy
from dagger_ros.sim.episodes import create_policy_selector, iterate_simulation_steps
from dagger_ros.sim.simulation import GymnasiumRobot


def iterate_policy_steps(
    simulation: GymnasiumRobot, policy: Policy, seed: int
) -> Iterator[tuple[Tick, StepResult]]:
    """Reset `simulation` with `seed`, and return an iterator over the policy's episode."""
    simulation.adopt_view(policy.spec, f"model {policy.version}")
    simulation.reset(seed)
    select_action = create_policy_selector(simulation, policy.create_executor())
    return iterate_simulation_steps(simulation, select_action)


def evaluate_episode(
    simulation: GymnasiumRobot,
    policy: Policy,
    seed: int,
    stream: SeedStream = SeedStream.EVALUATION,
) -> EpisodeOutcome:
    """Run one episode, and return its undiscounted return, success flag and length.

    A task that `policy` lacks is an error, except in a trial, which is then an empty episode.
    """
    steps = iterate_policy_steps(simulation, policy, seed)
    if stream is SeedStream.TRIAL and not is_known_task(policy.tasks, simulation.get_task()):
        return EpisodeOutcome(0.0, None, 0)
    results = [result for _, result in steps]
    episode_return = sum(result.reward for result in results)
    return EpisodeOutcome(episode_return, results[-1].success, len(results))


def evaluate_policy(
    simulation: GymnasiumRobot, policy: Policy, *, episodes: int, seed: int, stream: SeedStream
) -> EpisodeResults:
    """Run one episode for each of the first `episodes` seeds of `stream`."""
    episode_seeds = [derive_seed(seed, stream, index) for index in range(episodes)]
    return EpisodeResults.from_outcomes(
        [
            evaluate_episode(simulation, policy, episode_seed, stream)
            for episode_seed in episode_seeds
        ]
    )
