"""The data types of one control tick, and the progress counters of a run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from dagger_ros.core.camera import NO_PIXELS, Pixels
from dagger_ros.core.readings import NO_READINGS, Readings
from dagger_ros.core.record import Record
from dagger_ros.core.spec import Vector

Driver = Literal["policy", "expert", "hold"]
Ending = Literal["terminated", "truncated", "cut"]
# The `robot` value of imported steps. It is not a valid name for a robot in a fleet.
IMPORTED = "(imported)"


class Tick(NamedTuple):
    """An observation under a unique and increasing stamp (ns), or a reply that echoes the stamp.

    Attributes:
        cursor: The position in the policy's action chunks. It increases by 1 for each step that
            the policy drives, and by the maximum chunk length on an intervention.
        readings: The full-size images and whole scans from which the observation was computed.
        task: The episode's task text.
        all_values: For a base policy, the values of `Spec.all_parts` if `vector` omits some.
    """

    stamp: int
    episode: int
    vector: Vector
    pixels: Pixels = NO_PIXELS
    cursor: int = 0
    readings: Readings = NO_READINGS
    task: str = ""
    all_values: Vector | None = None


class Proposal(NamedTuple):
    """A model's action, the disagreement of its ensemble members, and the model's version.

    Attributes:
        base_action: The action of the base policy, if the model is its corrector.
        is_stale: Whether it derives from an observation before the latest hand-back, so that it
            is recorded but never executed.
    """

    action: Vector
    uncertainty: float
    model: int
    base_action: Vector | None = None
    is_stale: bool = False


class OperatorInput(NamedTuple):
    """Whether the operator holds the take-over button, and each axis value in [-1, 1].

    Attributes:
        positions: With a leader arm, its position for each value of the action that it drives.
        press_count: With a leader arm, the number of presses of the take-over button so far.
    """

    engaged: bool
    stick: Vector
    positions: Vector | None = None
    press_count: int = 0


class DriverChoice(NamedTuple):
    """A step's driver, whether the expert is queried, and the probability of that query."""

    driver: Driver
    asked: bool
    chance: float


@dataclass(slots=True)
class Step:
    """The record of one tick. The fields are the dataset's columns, except the observation."""

    __pydantic_config__ = Record.model_config

    index: int
    stamp: int
    round: int
    episode: int
    ages: list[float] | None
    model: int | None
    policy_action: list[float] | None
    uncertainty: float | None
    asking: bool
    asked: bool
    chance: float
    label: list[float] | None
    labels: int
    driver: Driver
    action: list[float]
    reward: float
    success: bool | None
    ending: Ending | None
    hides: tuple[int, int] | None
    lost: int
    ends_round: bool
    robot: str = ""
    task: str = ""
    engaged: bool = False
    base_action: list[float] | None = None

    @property
    def is_overriding(self) -> bool:
        """Whether a corrector proposed another action than its base policy."""
        return self.base_action is not None and self.policy_action != self.base_action

    def to_json(self) -> str:
        """Serialise the step for a ROS message."""
        return _STEP_ADAPTER.dump_json(self).decode()

    @staticmethod
    def from_json(text: str) -> Step:
        """Parse the output of `to_json`, or raise ValueError."""
        return _STEP_ADAPTER.validate_json(text)


_STEP_ADAPTER = TypeAdapter(Step)


def begins_intervention[MaskT: (bool, NDArray[np.bool_])](
    *, is_expert_step: MaskT, follows_expert_step: MaskT, continues_episode: MaskT
) -> MaskT:
    """Return whether a step is the first of consecutive expert-driven steps in one episode.

    The arguments are booleans for one step, or masks of shape (steps,).
    """
    continues_intervention = is_expert_step & follows_expert_step & continues_episode
    return is_expert_step ^ continues_intervention


class Row(NamedTuple):
    """A step with its observation, as the dataset stores it.

    Attributes:
        originals: The sensors' readings, from an `OriginalsEncoder`.
    """

    observation: Vector | list[float]
    step: Step
    pixels: Pixels = NO_PIXELS
    originals: bytes = b""

    @property
    def stamp(self) -> int:
        """The stamp of the step's tick."""
        return self.step.stamp


class RobotTotals(Record):
    """One robot's counts of stored and lost steps, and its last stamp (ns)."""

    steps: int = 0
    lost: int = 0
    stamp: int = 0


class Progress(Record):
    """The counters of a run, which suffice for a robot to resume it.

    Attributes:
        episodes: Episodes started. An interrupted episode is not continued.
        rounds: Rounds whose collection is complete.
        round_began: The label count at the end of the last complete round.
        robots: The totals by robot name. The name is "" for a robot that is not in a fleet.
    """

    steps: int = 0
    labels: int = 0
    episodes: int = 0
    rounds: int = 0
    round_open: bool = False
    round_began: int = 0
    robots: dict[str, RobotTotals] = {}  # noqa: RUF012

    @property
    def lost(self) -> int:
        """Steps that real robots took while their spool's disk was full or failing."""
        return sum(totals.lost for totals in self.robots.values())

    def get_robot_totals(self, robot: str) -> RobotTotals:
        """Return a robot's totals. Outside a fleet, its step count is the run's."""
        totals = self.robots.get(robot, RobotTotals())
        if robot:
            return totals
        return RobotTotals(steps=self.steps, lost=totals.lost, stamp=totals.stamp)

    def add_steps(self, steps: Sequence[Step]) -> Progress:
        """Return the totals once these steps are stored."""
        last_step = steps[-1]
        step_counts = Counter(step.robot for step in steps)
        last_steps = {step.robot: step for step in steps}
        round_end_label_counts = [step.labels for step in steps if step.ends_round]
        robots = {
            name: RobotTotals(
                steps=self.robots.get(name, RobotTotals()).steps + step_counts[name],
                lost=step.lost,
                stamp=step.stamp,
            )
            for name, step in last_steps.items()
        }
        return Progress(
            steps=last_step.index + 1,
            labels=last_step.labels,
            episodes=max(self.episodes, *(step.episode + 1 for step in steps)),
            rounds=last_step.round + last_step.ends_round,
            round_open=not last_step.ends_round,
            round_began=max([self.round_began, *round_end_label_counts]),
            robots=self.robots | robots,
        )


class AggregatorStatus(Progress):
    """A run's totals, with what identifies the run and its writer.

    Attributes:
        writer_id: New for each aggregator process. A robot tags its batches with it only after
            checking that they continue that process's dataset, and other batches are dropped.
    """

    run_id: str = ""
    run_directory: str = ""
    writer_id: str = ""
