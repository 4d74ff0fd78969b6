"""The inference interface of a trained model, and the execution of its action chunks."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dagger_ros.core.base_policy import CORRECTOR_KIND
from dagger_ros.core.camera import NO_PIXELS, Pixels
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.record import Record
from dagger_ros.core.spec import Spec, Vector
from dagger_ros.core.step import Proposal, Tick
from dagger_ros.core.tasks import encode_task, require_known_task

# Chunks whose actions differ by more than this many standard deviations follow different modes.
_MODE_DISTANCE = 0.5
# Probabilities are compared at this resolution, so that every runtime breaks a tie alike.
PROBABILITY_LEVELS = 100_000


class Design(Record):
    """A model's hyperparameters.

    `kind` is a key of `ARCHITECTURES`. Each other field is the `learner` setting of that name,
    except that `encoder` is empty without a pretrained backbone. `origins` is empty without
    offsets, and otherwise holds each action value's origin: an index in the observation, or None.
    With `outputs_uncertainty`, the single member appends its own uncertainty to its chunk.
    `tasks` lists the task texts that it was trained on, as `core.tasks` describes.
    """

    kind: str = "network"
    members: int
    history: int = 1
    chunk: int = 1
    recency: float = 1.0
    modes: int = 1
    encoder: str = ""
    spatial_softmax: bool = False
    edges: bool = False
    hidden: tuple[int, ...] = ()
    features: int = 0
    differences: int = 0
    origins: tuple[int | None, ...] = ()
    outputs_uncertainty: bool = False
    tasks: tuple[str, ...] = ()

    @property
    def is_corrector(self) -> bool:
        """Whether each observation of the model ends with a base policy's action."""
        return self.kind == CORRECTOR_KIND


@dataclass(slots=True)
class Frame:
    """One observation of a window. A policy may cache its image features in `features`."""

    vector: NDArray[np.float32]
    pixels: Pixels
    features: Any = None


class ActionChunk(NamedTuple):
    """Actions or probabilities for the next ticks, (chunk, values), and their uncertainty."""

    values: Vector
    uncertainty: float


class Policy(ABC):
    """Call it with an environment's observation to get that environment's action.

    Attributes:
        version: The model's number in its run.
        scale: The standard deviation of each action value's labels; 1 for a constant value.
        constant_actions: The action values whose labels were all equal, by index. The policy
            returns exactly these values.
    """

    def __init__(
        self,
        spec: Spec,
        version: int,
        design: Design,
        scale: NDArray[Any],
        constant_actions: Mapping[int, float] | None = None,
    ) -> None:
        self.spec = spec
        self.version = version
        self.design = design
        self.scale = scale
        self.constant_actions = dict(constant_actions or {})
        # One row for each member: at this size broadcasting costs more than the arithmetic.
        self._low, self._high, self._scale = (
            np.array([row] * design.members, np.float32)
            for row in (spec.action.low, spec.action.high, scale)
        )
        self._member_weights = np.full(design.members, 1 / design.members)
        self._uncertainty_value_count = spec.action.size
        if spec.action.choices:
            self._uncertainty_value_count = sum(spec.action.choice_counts)
        elif len(self.constant_actions) < spec.action.size:
            # Constant values are excluded from the uncertainty. If all are constant they are kept,
            # or the policy could never request help in a novel state.
            self._uncertainty_value_count -= len(self.constant_actions)
            for index in self.constant_actions:
                self._low[:, index] = self._high[:, index] = 0
        self.reset()

    @property
    def tasks(self) -> tuple[str, ...]:
        """The task texts that the model was trained on. With several, each call must give one."""
        return self.design.tasks

    def __call__(self, observation: Any, task: str = "") -> Any:
        """Return the action for `task`, within the environment's bounds."""
        self._call_count += 1
        action = self._executor.propose(self._create_tick(observation, task)).action
        return self.spec.action.unflatten(self.spec.action.clip(action))

    def reset(self) -> None:
        """Begin an episode: clear the observation window and the pending chunks."""
        self._executor = self.create_executor()
        self._call_count = 0

    def create_executor(self) -> ChunkExecutor:
        """Return an executor for a new episode, independent of the state that `reset` clears."""
        return ChunkExecutor(self)

    def propose(self, observation: Vector, pixels: Pixels = NO_PIXELS, task: str = "") -> Proposal:
        """Return the proposal for a flat observation, as if it were the first of an episode."""
        return self.create_executor().propose(Tick(0, 0, observation, pixels, task=task))

    def predict_chunk(self, window: Sequence[Frame]) -> ActionChunk:
        """Return the ensemble's mean chunk for a window of frames, oldest first.

        An ensemble's uncertainty is the members' standard deviation on the first step: of the
        clipped actions divided by `scale`, or of the probabilities of a discrete action.
        """
        members = self._predict_members(window)
        if self.design.outputs_uncertainty:
            chunk = members[0, :-1].astype(np.float64).reshape(self.design.chunk, -1)
            self.apply_constant_actions(chunk)
            return ActionChunk(chunk, float(members[0, -1]))
        # At this size `dot` has less call overhead than `@`, `mean` or `std`.
        chunk = self._member_weights.dot(members).reshape(self.design.chunk, -1)
        first_step = members[:, : chunk.shape[1]]
        if not self.spec.action.choices:
            self.apply_constant_actions(chunk)
            first_step = np.minimum(np.maximum(first_step, self._low), self._high) / self._scale
        first_step = first_step.astype(np.float64)
        deviations = (first_step - self._member_weights.dot(first_step)).ravel()
        variance = deviations.dot(deviations) / (len(members) * self._uncertainty_value_count)
        return ActionChunk(chunk, math.sqrt(variance))

    def apply_constant_actions(self, actions: Vector) -> None:
        """Write the constant values into `actions`, (..., action size)."""
        for index, value in self.constant_actions.items():
            actions[..., index] = value

    def check_inference(self, name: str) -> None:
        """Raise unless one inference gives finite outputs, which a non-finite weight prevents."""
        pixels = np.zeros(self.spec.pixel_count, np.uint8)
        task = self.tasks[0] if self.tasks else ""
        size = self.spec.action.size
        vector = np.zeros(self.spec.size + size * self.design.is_corrector)
        action, uncertainty, *_ = self.propose(vector, pixels, task)
        if not (self.spec.action.is_valid(action) and math.isfinite(uncertainty)):
            raise DaggerError(f"{name} does not give {size} finite number(s) as its action")

    def _create_tick(self, observation: Any, task: str) -> Tick:
        vector, pixels = self.spec.flatten(observation), self.spec.extract_pixels(observation)
        return Tick(0, 0, vector, pixels, self._call_count, task=task)

    @abstractmethod
    def _predict_members(self, window: Sequence[Frame]) -> NDArray[np.float32]:
        """Return each member's chunk of actions or probabilities, (members, chunk * values)."""


def require_matching_model(policy: Policy, *, has_base: bool) -> None:
    """Raise unless `policy` is a corrector exactly if there is a base policy."""
    if policy.design.is_corrector and not has_base:
        raise DaggerError(
            "the model is a corrector, which drives only together with its base; give base_policy"
        )
    if has_base and not policy.design.is_corrector:
        raise DaggerError("the model was trained without a base policy; remove base_policy")


class ChunkExecutor:
    """Executes one policy for one episode: keeps the observation window and blends the chunks.

    A chunk starts at its tick's cursor. An intervention advances the cursor past the end of
    every chunk, including those that are still being computed.
    """

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._window: deque[Frame] = deque(maxlen=policy.design.history)
        self._chunks: dict[int, ActionChunk] = {}
        self._task: str | None = None

    def propose(self, tick: Tick) -> Proposal:
        """Add `tick` to the window, predict a chunk, and return the proposal for that tick."""
        window = self.update_window(tick)
        self.add_chunk(tick.cursor, self.policy.predict_chunk(window))
        proposal = self.get_proposal(tick.cursor)
        assert proposal
        return proposal

    def update_window(self, tick: Tick) -> tuple[Frame, ...]:
        """Add `tick` to the window and return the window. An episode's first frame fills it."""
        # A format-1 model lacks the trailing cameras that hold a source's fourth channel.
        pixels = tick.pixels[: self.policy.spec.pixel_count]
        frame = Frame(tick.vector.astype(np.float32), pixels)
        if tick.task != self._task:
            self._begin_task(tick.task)
        if self._task_input.size:
            frame.vector = np.concatenate([frame.vector, self._task_input])
        repeat_count = 1 if self._window else self.policy.design.history
        self._window.extend([frame] * repeat_count)
        return tuple(self._window)

    def add_chunk(self, cursor: int, chunk: ActionChunk) -> None:
        """Add a chunk that starts at `cursor`."""
        self._chunks[cursor] = chunk

    def get_proposal(self, cursor: int) -> Proposal | None:
        """Return the weighted mean of the chunks that cover `cursor`, or None if none does."""
        policy = self.policy
        chunks = self._chunks
        expired = [start for start in chunks if not 0 <= cursor - start < policy.design.chunk]
        for start in expired:
            del chunks[start]
        if not chunks:
            return None
        values = [chunk.values[cursor - start] for start, chunk in chunks.items()]
        action = self._blend_actions(np.array(values)) if len(values) > 1 else values[0]
        if policy.spec.action.choices:
            probabilities = action.reshape(-1, policy.spec.action.choices)
            levels = (probabilities * PROBABILITY_LEVELS).round()
            action = np.add(policy.spec.action.low, levels.argmax(axis=1))
        policy.apply_constant_actions(action)  # A weighted mean of equal values can round.
        newest_chunk = next(reversed(chunks.values()))
        return Proposal(action, newest_chunk.uncertainty, policy.version)

    def _begin_task(self, task: str) -> None:
        """Encode `task`, and drop the frames and chunks of any previous task."""
        require_known_task(self.policy.tasks, task)
        self._task = task
        self._task_input = encode_task(self.policy.tasks, task)
        self._window.clear()
        self._chunks.clear()

    def _blend_actions(self, values: Vector) -> Vector:
        """Return the recency-weighted mean of `values`, (chunks, values), oldest first."""
        weights = np.exp(self.policy.design.recency * np.arange(1 - len(values), 1))
        if self.policy.design.modes > 1:
            # The mean of two modes belongs to neither, so only the newest chunk's mode counts.
            distances = np.abs(values - values[-1]) / self.policy.scale
            weights[distances.max(axis=1) > _MODE_DISTANCE] = 0
        blended: Vector = weights @ values / weights.sum()
        return blended
