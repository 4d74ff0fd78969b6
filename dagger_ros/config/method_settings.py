"""The top-level settings of the method: drivers, labels, weights, rounds and model selection."""

from typing import Literal

from pydantic import Field

from dagger_ros.config import presets
from dagger_ros.config.section import ConfigSection


class MethodSettings(ConfigSection):
    """The part of `Config` that says how the policy is taught."""

    method: presets.Method = Field(
        "dagger",
        description="Preset that selects the driver, the states to label and the sample weights. "
        "With an operator, the default is `sirius`, or `guided` if `ask_share` or `weights` "
        "differs from that preset.",
    )
    labels: int = Field(
        2000,
        ge=1,
        le=100_000_000,
        description="Label budget: the total number of expert queries, excluding imported labels. "
        "With an operator, the default is 20,000.",
    )
    seed: int = Field(0, ge=0, lt=2**63, description="Random seed. The same seed reproduces a run.")
    beta: Literal["fading", "first", "exponential", "linear", "always"] = Field(
        "fading",
        description="Schedule of the probability that the expert drives a step of round t. It is "
        "1 in round 0. After that, with `fading` the expert drives the steps that it labels, and "
        "`first` is 0. The other schedules are `exponential`, `linear` and `always`.",
    )
    beta_decay: float = Field(
        0.5,
        ge=0,
        lt=1,
        description="With `beta: exponential`, the probability in round t is `beta_decay`^t.",
    )
    beta_rounds: int = Field(
        15,
        ge=1,
        le=1_000_000,
        description="Round in which `beta: linear` reaches 0, and from which `beta: fading` "
        "decays as 1/t.",
    )
    labelling: Literal["sparse", "discounted"] = Field(
        "sparse",
        description="Label sampling: `sparse`, or `discounted`, which samples the policy's "
        "discounted state distribution by labelling step t of an episode with probability "
        "`label_share` * `gamma`^t.",
    )
    gamma: float = Field(
        0.99,
        ge=0,
        lt=1,
        description="Discount factor of `labelling: discounted` and `dagger-ros theory recover`.",
    )
    label_share: float = Field(
        0.33, ge=0.001, le=1, description="Probability that a step of a long episode is labelled."
    )
    label_stride: int = Field(
        4,
        ge=1,
        le=100,
        description="With `beta: fading`, in a simulation without cameras and up to "
        "`early_labels`: while actions change slowly, the driver is chosen for up to this many "
        "steps at once. Only the first can be labelled, and the expert repeats that label. 1 "
        "disables it.",
    )
    favour_short: float = Field(
        4.0,
        ge=1,
        le=1000,
        description="Multiplier of the labelling odds while episodes last at most 40 steps. It "
        "decays towards 1 for longer episodes.",
    )
    follow_up: float = Field(
        0.5,
        ge=0,
        le=1,
        description="With `beta: fading`, the next step is also labelled if the expert drives a "
        "step and differs from the policy by more than this fraction of the action range. 1 "
        "disables it.",
    )
    noise: float = Field(
        0.0,
        ge=0,
        le=10,
        description="Scale of the DART noise on the expert's actions, in units of the policy's "
        "error.",
    )
    ask_share: float = Field(
        0.0,
        ge=0,
        le=0.5,
        description="Intervention budget: the fraction of its steps on which the policy may "
        "request an intervention.",
    )
    agreement: float = Field(
        0.3,
        gt=0,
        le=2,
        description="An intervention request ends once the uncertainty is low and the policy's "
        "action is within this distance of the operator's, in units of full deflection. At 2, low "
        "uncertainty suffices.",
    )
    weights: Literal["labels", "iwr", "sirius"] = Field(
        "labels",
        description="Training samples and their weights: `labels` uses only labelled steps; `iwr` "
        "and `sirius` add the policy's steps in which the operator did not intervene.",
    )
    reaction: float = Field(
        0.6,
        ge=0,
        le=60,
        description="Operator reaction time in seconds. Policy steps within this time before an "
        "intervention or a failure are excluded from training.",
    )
    round_labels: int = Field(
        50, ge=1, le=100_000_000, description="Minimum number of labels per round."
    )
    round_growth: float = Field(
        0.15,
        ge=0,
        le=10,
        description="Labels per round beyond `round_labels`, as a fraction of the labels so far.",
    )
    early_labels: int = Field(
        1000,
        ge=0,
        le=100_000_000,
        description="Up to this label count, rounds grow and truncate the current episode. Later "
        "rounds have a constant size and end with an episode.",
    )
    episode_steps: int = Field(
        10_000,
        ge=1,
        le=100_000_000,
        description="Maximum episode length in steps. Longer episodes are truncated.",
    )
    judge: Literal["doubt", "always"] = Field(
        "doubt",
        description="When a new model must pass trial episodes before it drives: `always`, or on "
        "`doubt`, when its loss indicates a regression. With an operator or a real robot, the "
        "loss on held-out labels is used instead.",
    )
    trials: int = Field(
        10,
        ge=2,
        le=10_000,
        description="Number of trial episodes per model. They consume no labels.",
    )
