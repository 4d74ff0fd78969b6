"""The policy node's model for one episode of a blind comparison."""

from pathlib import Path

from dagger_ros.core.status import PolicyStatus
from dagger_ros.core.step import Tick
from dagger_ros.policies.model_slot import ModelSlot, Reply


class TrialSlot:
    """Answers the ticks whose `episode` is the negated token of its trial, and reveals no model."""

    def __init__(self, slot: ModelSlot) -> None:
        self._slot = slot
        self._token = 0
        self.problem = ""

    def stage_model(self, path: Path, token: int) -> None:
        """Load the model of a trial. If it is rejected, no trial has a model."""
        self._token = 0
        self._slot.stage_model(path, 0)
        self.problem = self._slot.status.problem
        if not self.problem:
            self._token = token

    def add_to_status(self, status: PolicyStatus) -> PolicyStatus:
        """Return the policy node's status with the loaded trial."""
        if not (self._token or self.problem):
            return status
        return status.model_copy(update={"trial": self._token, "trial_problem": self.problem})

    def answer_tick(self, tick: Tick) -> Reply | None:
        """Return the reply without its model's version, its uncertainty or the base's action."""
        reply = self._slot.answer_tick(tick) if tick.episode == -self._token else None
        if reply is None or reply.proposal is None:
            return reply
        proposal = reply.proposal._replace(uncertainty=0.0, model=0)
        if proposal.base_action is not None:
            proposal = proposal._replace(base_action=proposal.action)
        return reply._replace(proposal=proposal)
