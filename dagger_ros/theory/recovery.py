"""Estimates in simulation how well an expert recovers from one wrong action."""

import math
from collections.abc import Sequence

import numpy as np

from dagger_ros.core.record import Record
from dagger_ros.core.seeds import SeedStream, derive_seed
from dagger_ros.core.spec import ActionSpec, Vector
from dagger_ros.experts.scripted import ScriptedExpert
from dagger_ros.sim.simulation import GymnasiumRobot
from dagger_ros.theory.mdp import performance_bound
from dagger_ros.theory.recovery_probes import Probe, ProbedPolicy, ProbeRunner

# A continuous action is a mistake if a value differs by more than this fraction of its range.
TOLERANCE = 0.1
_PHASE_COUNT = 5
_CANDIDATE_COUNT = 6
_CANDIDATE_SAMPLE_COUNT = 24
_FINAL_SAMPLE_COUNT = 96


class Estimate(Record):
    """A mean, and its standard error."""

    value: float
    error: float

    @classmethod
    def from_samples(cls, values: Sequence[float] | Vector) -> Estimate:
        """Return the estimate from at least two independent samples."""
        return cls(value=np.mean(values), error=np.std(values, ddof=1) / math.sqrt(len(values)))

    def __str__(self) -> str:
        return f"{self.value:.3g} ± {self.error:.2g}"


class Phase(Record):
    """The probes between `start` and `end`, which are fractions of the episode length.

    Attributes:
        fatal: The number of probes that turned the expert's success into a failure. If the task
            reports no success, the number that terminated the episode early with a lower return.
    """

    start: float
    end: float
    probes: int
    mean_cost: float
    worst_cost: float
    fatal: int


class Recoverability(Record):
    """The result of `dagger-ros theory recover`. docs/theory.md describes each field."""

    gamma: float
    probes: int
    max_advantage: Estimate
    worst_step: int
    worst_action: list[float]
    expert_value: Estimate
    most_to_lose: float
    phases: list[Phase]
    model: int | None = None
    error: Estimate | None = None
    bound: float | None = None
    gap: Estimate | None = None


def measure(
    simulation: GymnasiumRobot,
    expert: ScriptedExpert,
    policy: ProbedPolicy | None,
    *,
    gamma: float,
    horizon: int,
    probes: int = 150,
    episodes: int = 20,
    seed: int = 0,
) -> Recoverability:
    """Measure the cost of wrong actions in states that the expert and `policy` visit.

    Args:
        horizon: The number of steps after which discounted rewards are negligible.
        probes: The number of states in which a wrong action is taken.
        episodes: The number of episodes that the expert, and the policy, each drive.
    """
    if policy:
        simulation.adopt_view(policy.spec, f"model {policy.version}")
    runner = ProbeRunner(simulation, expert, gamma=gamma, horizon=horizon, tolerance=TOLERANCE)
    random = np.random.default_rng(derive_seed(seed, SeedStream.PROBE, 0))
    episode_seeds = [derive_seed(seed, SeedStream.EVALUATION, index) for index in range(episodes)]
    expert_episodes = [runner.record_episode(episode_seed, None) for episode_seed in episode_seeds]
    policy_episodes = []
    if policy:
        policy_episodes = [
            runner.record_episode(episode_seed, policy) for episode_seed in episode_seeds
        ]
    all_episodes = expert_episodes + policy_episodes
    states = [state for episode in all_episodes for state in episode.states]
    sampled_states = [states[index] for index in random.integers(len(states), size=probes)]
    sampled_probes = [
        Probe(state, _sample_wrong_action(simulation.spec.action, state.label, random))
        for state in sampled_states
    ]
    costs, fatal_flags = np.array([runner.sample_cost(probe, random) for probe in sampled_probes]).T

    # The maximum of noisy costs is biased upwards, so the worst probe is sampled again.
    candidates = [sampled_probes[index] for index in np.argsort(-np.abs(costs))[:_CANDIDATE_COUNT]]
    candidate_costs = [
        abs(_estimate_cost(runner, probe, _CANDIDATE_SAMPLE_COUNT, random).value)
        for probe in candidates
    ]
    worst_probe = candidates[int(np.argmax(candidate_costs))]
    worst_cost = _estimate_cost(runner, worst_probe, _FINAL_SAMPLE_COUNT, random)
    expert_returns = [episode.discounted_return for episode in expert_episodes]
    policy_returns = [episode.discounted_return for episode in policy_episodes]
    expert_value = Estimate.from_samples(expert_returns)
    phases = np.array([state.phase for state in sampled_states])
    result = Recoverability(
        gamma=gamma,
        probes=probes,
        max_advantage=Estimate(value=abs(worst_cost.value), error=worst_cost.error),
        worst_step=len(worst_probe.state.actions),
        worst_action=worst_probe.action.tolist(),
        expert_value=expert_value,
        most_to_lose=expert_value.value - min(0, *expert_returns, *policy_returns),
        phases=_summarize_phases(phases, costs, fatal_flags),
    )
    if policy is None:
        return result
    error_rate = Estimate.from_samples(
        [(1 - gamma) * episode.discounted_mistake_count for episode in policy_episodes]
    )
    policy_fields = {
        "model": policy.version,
        "error": error_rate,
        "bound": performance_bound(result.max_advantage.value, gamma, error_rate.value),
        "gap": Estimate.from_samples(np.subtract(expert_returns, policy_returns)),
    }
    return result.model_copy(update=policy_fields)


def _estimate_cost(
    runner: ProbeRunner, probe: Probe, sample_count: int, random: np.random.Generator
) -> Estimate:
    """Return the mean cost. Sampling stops early if the first third of the samples are equal."""
    costs = [runner.sample_cost(probe, random)[0] for _ in range(sample_count // 3)]
    if np.ptp(costs):
        costs += [runner.sample_cost(probe, random)[0] for _ in range(sample_count - len(costs))]
    return Estimate.from_samples(costs)


def _sample_wrong_action(spec: ActionSpec, label: Vector, random: np.random.Generator) -> Vector:
    """Return another discrete action, or a corner of the box: usually the furthest from `label`."""
    low, high = np.array([spec.low, spec.high])
    if spec.choices:
        offsets = np.array([random.integers(1, max(count, 2)) for count in spec.choice_counts])
        action: Vector = low + (label - low + offsets) % np.array(spec.choice_counts)
        return action
    is_high_further = label < (low + high) / 2
    is_flipped = random.random(spec.size) < 0.25
    return np.asarray(np.where(is_high_further ^ is_flipped, high, low))


def _summarize_phases(phases: Vector, costs: Vector, fatal_flags: Vector) -> list[Phase]:
    """Group the probes by phase. Each argument has shape (probes,)."""
    phase_indices = (phases * _PHASE_COUNT).astype(int)
    summaries = []
    for index in np.unique(phase_indices).tolist():
        mask = phase_indices == index
        summaries.append(
            Phase(
                start=index / _PHASE_COUNT,
                end=(index + 1) / _PHASE_COUNT,
                probes=mask.sum(),
                mean_cost=costs[mask].mean(),
                worst_cost=costs[mask].max(),
                fatal=int(fatal_flags[mask].sum()),
            )
        )
    return summaries
