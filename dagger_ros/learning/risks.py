"""Each round's risk, and the regret of a run against its best model in hindsight."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dagger_ros.config.schema import Config
from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.data import columns, review
from dagger_ros.data.replay_buffer import Indices, ReplayBuffer, subsample_evenly
from dagger_ros.data.run import Run
from dagger_ros.learning.ftrl import solve_ftrl
from dagger_ros.learning.learner import MAX_SAMPLE_COUNT, Learner
from dagger_ros.policies import checkpoint
from dagger_ros.policies.linear import LinearPolicy
from dagger_ros.policies.networks import Runtime
from dagger_ros.policies.trainable import TrainablePolicy

# These limits bound the cost of a report.
_MAX_ROUNDS, _MAX_LABELS_PER_ROUND, _MAX_CANDIDATES = 60, 256, 6
# Small enough to leave the optimum unchanged, yet it keeps the solution unique.
_HINDSIGHT_REGULARISATION = 1e-6


@dataclass(frozen=True)
class Regret:
    """Losses on the labels collected under each round's policy, all in the last model's units.

    Attributes:
        rounds: The rounds in which a policy proposed actions, or an even sample of them.
        risks: That policy's loss on the round's labels, before it trained on them.
        losses: The loss on the same labels of the model that then trained on them.
        hindsight: The loss on them of the single model that is best over all the rounds.
        model: That model's version, or None for the exact optimum of a convex class.
    """

    rounds: list[int]
    risks: list[float]
    losses: list[float]
    hindsight: list[float]
    model: int | None

    @property
    def average(self) -> float:
        """The average regret."""
        return float(np.mean(self.risks) - np.mean(self.hindsight))


def get_validation_indices(
    replay_buffer: ReplayBuffer, start: int, end: int, max_count: int = MAX_SAMPLE_COUNT
) -> Indices:
    """Return the labelled steps from `start` to `end` for which a model proposed an action."""
    labelled = replay_buffer.get_labelled_indices(start, end)
    return subsample_evenly(labelled[replay_buffer.get_model_versions(labelled) > 0], max_count)


def compute_round_risk(
    learner: Learner, indices: Indices, load_network: Callable[[int], TrainablePolicy]
) -> float | None:
    """Return the mean loss at `indices`, each under the model that proposed its action.

    Each step is weighted by the inverse of its labelling probability, so that the choice of
    steps to label does not bias the mean.
    """
    if not len(indices):
        return None
    versions = learner.replay_buffer.get_model_versions(indices)
    weights = learner.replay_buffer.compute_importance_weights(indices)
    risk = 0.0
    for version in np.unique(versions).tolist():
        mask = versions == version
        risk += float(weights[mask] @ learner.compute_losses(load_network(version), indices[mask]))
    return risk


def regret(run: Run, config: Config) -> Regret | None:
    """Return the regret of a run, or None if no policy proposed an action in it."""
    rows = run.read_rounds()
    runtime = Runtime.from_config(config)
    finite_versions = [row.model for row in rows if np.isfinite(row.loss) and not row.superseded]
    learner = Learner(run.spec, config, runtime, run.path)
    learner.replay_buffer.add_steps(review.read_edited_steps(run).slice(0, rows[-1].steps))
    indices_by_round = _select_round_indices(learner.replay_buffer, rows)
    if not indices_by_round:
        return None

    def load_network(version: int) -> TrainablePolicy:
        return checkpoint.load_checkpoint(run.get_model_path(version), runtime=runtime).network

    def compute_loss(network: TrainablePolicy, indices: Indices) -> float:
        weights = learner.replay_buffer.compute_importance_weights(indices)
        return float(weights @ learner.compute_losses(network, indices))

    learner.set_network(load_network(finite_versions[-1]))
    round_indices = list(indices_by_round.values())
    candidates = _load_candidates(learner, finite_versions, round_indices, load_network)
    candidate_losses = {
        version: [compute_loss(network, indices) for indices in round_indices]
        for version, network in candidates.items()
    }
    best_version = min(candidate_losses, key=lambda version: sum(candidate_losses[version]))
    return Regret(
        rounds=list(indices_by_round),
        risks=[
            compute_round_risk(learner, indices, load_network) or 0.0 for indices in round_indices
        ],
        losses=[
            compute_loss(load_network(round_index + 1), indices)
            for round_index, indices in indices_by_round.items()
        ],
        hindsight=candidate_losses[best_version],
        model=best_version,
    )


def _select_round_indices(
    replay_buffer: ReplayBuffer, rows: list[RoundMetrics]
) -> dict[int, Indices]:
    """Return the steps to evaluate, for an even sample of the rounds that have any."""
    starts = [0, *(row.steps for row in rows)]
    lost_versions = [row.model for row in rows if row.model_lost or row.superseded]
    selected = []
    for start, row in zip(starts, rows, strict=False):
        indices = get_validation_indices(replay_buffer, start, row.steps, _MAX_LABELS_PER_ROUND)
        needs_lost_model = np.isin(replay_buffer.get_model_versions(indices), lost_versions).any()
        has_model = np.isfinite(row.loss) and not row.superseded
        if has_model and len(indices) and not needs_lost_model:
            selected.append((row.round, indices))
    sampled_indices = columns.select_evenly_spaced(len(selected), _MAX_ROUNDS)
    return dict(selected[index] for index in sampled_indices)


def _load_candidates(
    learner: Learner,
    versions: list[int],
    round_indices: list[Indices],
    load_network: Callable[[int], TrainablePolicy],
) -> dict[int | None, TrainablePolicy]:
    """Return the candidates for the best model in hindsight, by version."""
    latest = load_network(versions[-1])
    if isinstance(latest, LinearPolicy):
        indices = np.concatenate(round_indices)
        solve_ftrl(latest, learner.replay_buffer, indices, _HINDSIGHT_REGULARISATION)
        return {None: latest}
    ages = columns.select_evenly_spaced(len(versions), _MAX_CANDIDATES)
    sampled = [versions[-1 - age] for age in ages]
    return {version: load_network(version) for version in sampled}
