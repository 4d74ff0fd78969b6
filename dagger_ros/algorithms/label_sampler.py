"""Samples the driver of each step, and the steps that a scripted expert labels."""

import numpy as np

from dagger_ros.algorithms.label_stride import StrideEstimator
from dagger_ros.algorithms.schedules import compute_beta
from dagger_ros.config.schema import Config
from dagger_ros.core.seeds import SeedStream, derive_seed
from dagger_ros.core.spec import ActionSpec, Spec, Vector
from dagger_ros.core.step import Driver, DriverChoice, Step

# `favour_short` applies in full up to this mean episode length.
_SHORT_EPISODE_STEPS = 40


class LabelSampler:
    """Samples the choices of one round, starting at the step with index `step_index`.

    A choice never depends on the proposal for the same tick, so the policy and the expert can be
    queried concurrently.

    Args:
        max_stride: The maximum number of steps for which a choice lasts. Only the first of them
            can be labelled.

    Attributes:
        repeated_label: The earlier label that the expert executes on the chosen step, if any.
    """

    def __init__(
        self,
        config: Config,
        action: ActionSpec,
        *,
        round_index: int,
        step_index: int,
        max_stride: int = 1,
    ) -> None:
        self._config = config
        self._action_spec = action
        self._beta = compute_beta(config, round_index)
        self._random = np.random.default_rng(
            derive_seed(config.seed, SeedStream.LABEL_SAMPLER, step_index)
        )
        self._has_follow_ups = config.beta == "fading" and config.follow_up < 1
        self._follow_up_fraction = max(config.follow_up, 1e-9)
        # With a range of 0, any difference between two discrete actions is a large error.
        self._action_ranges = 0 if action.choices else np.subtract(action.high, action.low)
        self._episode_count = 0
        self._step_count = 0
        self._accumulated_probability = 0.0
        self._needs_follow_up = False
        self._choice: DriverChoice | None = None
        self._stride_estimator = StrideEstimator(action, max_stride)
        self._remaining_stride_steps = 0
        self.repeated_label: Vector | None = None

    def choose_driver(self, *, episode_step_index: int) -> DriverChoice:
        """Return the driver of the next step, and whether the expert labels that step."""
        config = self._config
        if config.mode.is_deployment:
            return DriverChoice("policy", asked=False, chance=0.0)
        self._step_count += 1
        if episode_step_index == 0:
            self._episode_count += 1
        if self._choice is None or episode_step_index == 0:
            self._accumulated_probability = self._random.random()
            self._remaining_stride_steps = 0
        if self._choice is not None and self._remaining_stride_steps:
            self._remaining_stride_steps -= 1
            driver: Driver = "policy" if self.repeated_label is None else "expert"
            return self._choice._replace(driver=driver, asked=False)
        self.repeated_label = None
        # A chunk is trained on consecutive labels, so each choice lasts for a whole chunk.
        if self._choice is None or episode_step_index % config.learner.chunk == 0:
            stride = self._stride_estimator.compute_stride()
            self._remaining_stride_steps = stride - 1
            self._choice = self._sample_choice(episode_step_index, stride)
        return self._choice

    def record_step(self, step: Step) -> None:
        """Request a follow-up label if the expert corrected a large policy error on `step`."""
        self._stride_estimator.record_step(step)
        if self.repeated_label is not None and not step.ending:
            return
        self._needs_follow_up = False
        if self._remaining_stride_steps and step.driver == "expert" and step.label:
            self.repeated_label = np.array(step.label)
        if not self._has_follow_ups or step.driver != "expert" or step.ending:
            return
        if step.label and step.policy_action:
            errors = np.abs(self._action_spec.clip(np.array(step.policy_action)) - step.label)
            is_large_error = errors / self._follow_up_fraction > self._action_ranges
            self._needs_follow_up = bool(is_large_error.any())

    def _sample_choice(self, episode_step_index: int, stride: int) -> DriverChoice:
        config = self._config
        # Short episodes give more initial states per step, so they are labelled more densely.
        finished_episode_count = max(self._episode_count - 1, 0)
        exponent = min(1, _SHORT_EPISODE_STEPS * finished_episode_count / self._step_count)
        odds_ratio = config.favour_short**exponent
        beta = _scale_odds(self._beta, odds_ratio) if config.beta == "fading" else self._beta
        if config.labelling == "discounted":
            label_share = config.label_share * config.gamma**episode_step_index
        else:
            label_share = _scale_odds(config.label_share, odds_ratio)
        probability = max(beta, label_share)
        # Systematic sampling: label a step whenever the accumulated probability passes 1. The
        # random offset preserves each step's probability, and the labels are evenly spaced.
        carry, self._accumulated_probability = divmod(
            self._accumulated_probability + probability, 1
        )
        # The state after a large correction, such as a closing gripper, is otherwise rare.
        is_labelled = bool(carry) or self._needs_follow_up
        is_expert_driving = is_labelled and self._random.random() * probability < beta
        return DriverChoice(
            "expert" if is_expert_driving else "policy",
            asked=is_labelled,
            chance=(1.0 if self._needs_follow_up else probability) / stride,
        )


def get_max_stride(config: Config, spec: Spec, start_label_count: int) -> int:
    """Return the maximum stride of a round that starts at `start_label_count` labels."""
    # A stride trades labels for steps, which must be cheap: simulated, and without rendering.
    has_cheap_steps = config.has_free_episodes and not spec.cameras
    has_sparse_labels = config.beta == "fading" and config.label_share < 1
    is_early_round = start_label_count < config.early_labels
    # A chunk is trained on consecutive labels, and discounted labelling fixes each probability.
    allows_gaps = config.learner.chunk == 1 and config.labelling == "sparse"
    if has_cheap_steps and has_sparse_labels and is_early_round and allows_gaps:
        return config.label_stride
    return 1


def _scale_odds(probability: float, odds_ratio: float) -> float:
    """Return the probability whose odds are `odds_ratio` times those of `probability`."""
    return probability * odds_ratio / (probability * odds_ratio + (1 - probability))
