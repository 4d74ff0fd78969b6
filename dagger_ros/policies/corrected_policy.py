"""A base policy and its corrector, as one policy."""

from collections.abc import Sequence
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from dagger_ros.core.full_observation import extract_readings, flatten_all_parts
from dagger_ros.core.model_names import BASE_MODEL
from dagger_ros.core.step import Proposal, Tick
from dagger_ros.core.tasks import is_known_task
from dagger_ros.policies.base.executor import BaseAction, BaseExecutor
from dagger_ros.policies.base.interface import BasePolicy
from dagger_ros.policies.policy import ChunkExecutor, Frame, Policy


def correct_action(corrector: ChunkExecutor | None, tick: Tick, base: BaseAction) -> Proposal:
    """Return the proposal for `tick`. Where `corrector` does not override, it is exactly `base`."""
    version = corrector.policy.version if corrector else BASE_MODEL
    action, uncertainty = base.action, 0.0
    if corrector and version != BASE_MODEL and is_known_task(corrector.policy.tasks, tick.task):
        proposal = corrector.propose(tick._replace(vector=np.append(tick.vector, base.action)))
        # The network computes in float32.
        is_unchanged = proposal.action == base.action.astype(np.float32)
        action = np.where(is_unchanged, base.action, proposal.action)
        uncertainty = proposal.uncertainty
    return Proposal(action, uncertainty, version, base.action, base.is_stale)


class CorrectedPolicy(Policy):
    """Runs `base`, and lets `corrector` override it.

    Attributes:
        base: The frozen policy.
        corrector: The trained model, whose observation ends with the base's action.
    """

    def __init__(self, corrector: Policy, base: BasePolicy) -> None:
        self.base = base
        self.corrector = corrector
        super().__init__(corrector.spec, corrector.version, corrector.design, corrector.scale)

    @property
    @override
    def tasks(self) -> tuple[str, ...]:
        """No task is refused: the base alone drives those that were never corrected."""
        return ()

    @override
    def create_executor(self) -> ChunkExecutor:
        return _CorrectedExecutor(self)

    @override
    def _create_tick(self, observation: Any, task: str) -> Tick:
        tick = super()._create_tick(observation, task)
        return tick._replace(
            readings=extract_readings(self.base.spec, observation),
            all_values=flatten_all_parts(self.base.spec, observation),
        )

    @override
    def _predict_members(self, window: Sequence[Frame]) -> NDArray[np.float32]:
        return self.corrector._predict_members(window)


class _CorrectedExecutor(ChunkExecutor):
    def __init__(self, policy: CorrectedPolicy) -> None:
        super().__init__(policy)
        self._base_executor = BaseExecutor(policy.base)
        self._corrector_executor = ChunkExecutor(policy.corrector)

    @override
    def propose(self, tick: Tick) -> Proposal:
        base_action = self._base_executor.select_action(tick)
        return correct_action(self._corrector_executor, tick, base_action)
