"""A Python callable, or one of this package's models, as a base policy."""

from collections.abc import Callable, Sequence
from typing import Any, override

from dagger_ros.core.errors import create_user_code_error
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import Tick
from dagger_ros.core.tasks import normalise_task
from dagger_ros.experts.scripted import has_required_task_parameter
from dagger_ros.policies.base.interface import BasePolicy
from dagger_ros.policies.policy import Policy


class CallableBase(BasePolicy):
    """Calls a function with the observation that a scripted expert would receive.

    If the function has a `reset` method, it is called before each first query.
    """

    def __init__(self, spec: Spec, function: Callable[..., Any]) -> None:
        super().__init__(spec)
        self._function = function
        self._reset = getattr(function, "reset", None)
        self._requires_task = isinstance(function, Policy) or has_required_task_parameter(function)

    @override
    def _query(self, window: Sequence[Tick], *, is_first: bool) -> Any:
        tick = window[-1]
        observation = self.restore_observation(tick)
        arguments = {"task": normalise_task(tick.task)} if self._requires_task else {}
        try:
            if is_first and self._reset:
                self._reset()
            reply = self._function(observation, **arguments)
        except Exception as error:
            raise create_user_code_error("the base policy", error) from error
        # NumPy cannot read a torch tensor that requires a gradient, or that is on a GPU.
        return reply.detach().cpu() if hasattr(reply, "detach") else reply
