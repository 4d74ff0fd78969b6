"""The interface of a base policy, and the validation of its replies."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from dagger_ros.config.base_policy import REPLY_TIMEOUT_SECONDS
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.full_observation import restore_observation
from dagger_ros.core.spec import ActionSpec, Spec, Vector
from dagger_ros.core.step import Tick

MAX_CHUNK_LENGTH = 1000


class BasePolicy(ABC):
    """A frozen policy that is known only by its replies. One thread calls it at a time.

    Attributes:
        history: The number of consecutive ticks that it reads.
        timeout: The maximum duration of a call, in seconds.
    """

    history = 1
    timeout = REPLY_TIMEOUT_SECONDS

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def predict_chunk(self, window: Sequence[Tick], *, is_first: bool) -> Vector:
        """Return the actions from the last tick of `window` on, (steps, action size).

        Args:
            window: Up to `history` ticks, oldest first.
            is_first: Whether an episode has begun, or the expert has driven, since the last call.

        Raises:
            DaggerError: If the policy fails, or its reply is invalid.
        """
        return validate_chunk(self._query(window, is_first=is_first), self.spec.action)

    def connect(self) -> None:  # noqa: B027
        """Raise a `DaggerError` if the policy is known to be unreachable."""

    def close(self) -> None:  # noqa: B027
        """Release any connection. A later call opens it again."""

    def restore_observation(self, tick: Tick) -> Any:
        """Return a tick's observation with every sensor, and with its images at full size."""
        vector = tick.vector if tick.all_values is None else tick.all_values
        return restore_observation(self.spec, vector, tick.readings)

    @abstractmethod
    def _query(self, window: Sequence[Tick], *, is_first: bool) -> Any:
        """Return the policy's unvalidated action or chunk."""


def validate_chunk(reply: Any, action: ActionSpec) -> Vector:
    """Return an action or a chunk as (steps, action size), clipped to the limits, or raise."""
    try:
        array = np.asarray(reply)
    except (TypeError, ValueError, RuntimeError) as error:
        raise DaggerError(
            f"the base policy returned a {type(reply).__name__}, not an array: {error!s:.200}"
        ) from None
    if array.dtype.kind not in "biuf":
        raise DaggerError(f"the base policy returned {reply!r:.100}; expected an array of numbers")
    step_count = _count_steps(array.shape, action)
    if step_count > MAX_CHUNK_LENGTH:
        raise DaggerError(
            f"the base policy returned a chunk of {step_count:,} actions, over the limit of "
            f"{MAX_CHUNK_LENGTH:,}"
        )
    chunk = array.astype(np.float64).reshape(step_count, action.size)
    if not np.abs(chunk).max() <= np.finfo(np.float32).max:
        raise DaggerError("the base policy returned an action that is not finite")
    clipped = action.clip(chunk)
    if action.choices and not np.array_equal(chunk, clipped.round()):
        raise DaggerError(
            f"the base policy returned {reply!r:.100}; expected integers within the action's limits"
        )
    return clipped


def _count_steps(shape: tuple[int, ...], action: ActionSpec) -> int:
    """Return the length of the chunk with `shape`, which may have a batch dimension of 1."""
    action_shapes = (action.shape, (action.size,))
    if shape in action_shapes or (shape == () and action.size == 1):
        return 1
    for chunk_shape in (shape, shape[1:] if shape[:1] == (1,) else ()):
        if chunk_shape and chunk_shape[0] and chunk_shape[1:] in action_shapes:
            return chunk_shape[0]
    raise DaggerError(
        f"the base policy returned an array of shape {shape}; expected ({action.size},) for an "
        f"action, or (steps, {action.size}) for a chunk"
    )
