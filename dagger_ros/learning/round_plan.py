"""The number of updates, the batch size, the optimiser and the learning rate of one round."""

import math
from typing import NamedTuple

from dagger_ros.config.learner import LearnerConfig
from dagger_ros.learning.muon import ResidualMuon
from dagger_ros.learning.optimiser import Optimiser, create_optimiser
from dagger_ros.learning.schedule import Schedule
from dagger_ros.policies.chunked import ChunkedPolicy
from dagger_ros.policies.landmarks import LandmarkPolicy
from dagger_ros.policies.trainable import TrainablePolicy

# Beyond this label count the learning rate falls, or gradient noise would limit the fit.
_FULL_RATE_LABEL_COUNT = 1000
# Convergence never ends a round sooner. A longer round reports progress and can be resumed.
_LONG_ROUND_UPDATE_COUNT = 1000
# `ChunkedPolicy` uses these values when `learner.batch` and `learning_rate` have their defaults,
# and scales them in proportion to those settings.
_CHUNKED_BATCH_SIZE, _CHUNKED_CAMERA_BATCH_SIZE, _CHUNKED_LEARNING_RATE = 512, 128, 0.005
# The update budget of `ChunkedPolicy` grows with the new labels up to this count.
_MAX_BUDGET_LABEL_COUNT = 30_000
_CAMERA_EPOCH_FACTOR = 0.25


class RoundPlan(NamedTuple):
    """How one round is trained. `batch_size` is for each member."""

    schedule: Schedule
    batch_size: int
    optimiser: Optimiser
    peak_rate: float

    @property
    def is_long(self) -> bool:
        """Whether the round reports progress, can be resumed, and may end early."""
        return self.schedule.update_count > _LONG_ROUND_UPDATE_COUNT


def plan_round(
    network: TrainablePolicy, config: LearnerConfig, label_count: int, effort: float
) -> RoundPlan:
    """Return the plan for at most `effort` times `learner.updates`, on `label_count` labels."""
    multiplier = config.camera_effort if network.is_compute_heavy(network.spec) else 1
    schedule = Schedule(
        update_count=round(config.updates * effort * multiplier),
        min_update_count=max(config.updates * multiplier, _LONG_ROUND_UPDATE_COUNT),
    )
    batch_size = math.ceil(config.batch / 2) if network.spec.cameras else config.batch
    rate_factor = min(1, _FULL_RATE_LABEL_COUNT / label_count) ** 0.5
    optimiser = create_optimiser(network, config)
    return RoundPlan(schedule, batch_size, optimiser, config.learning_rate * rate_factor)


def plan_chunked_round(
    network: ChunkedPolicy, config: LearnerConfig, label_count: int, new_label_count: int
) -> RoundPlan:
    """Return the plan for at most `learner.epochs` passes over `new_label_count` labels."""
    defaults = LearnerConfig()
    batch_size = _CHUNKED_BATCH_SIZE
    sample_count: float = config.epochs * min(new_label_count, _MAX_BUDGET_LABEL_COUNT)
    if network.spec.cameras and not isinstance(network, LandmarkPolicy):
        batch_size = _CHUNKED_CAMERA_BATCH_SIZE
        sample_count *= _CAMERA_EPOCH_FACTOR
    batch_size = math.ceil(batch_size * config.batch / defaults.batch)
    schedule = Schedule(
        update_count=max(config.updates, round(sample_count / batch_size)),
        min_update_count=max(config.updates, _LONG_ROUND_UPDATE_COUNT),
    )
    peak_rate = _CHUNKED_LEARNING_RATE * config.learning_rate / defaults.learning_rate
    # A short round at the full rate would undo the long round that came before it.
    rate_factor = (new_label_count / label_count) ** 0.5
    return RoundPlan(schedule, batch_size, ResidualMuon(network), peak_rate * rate_factor)
