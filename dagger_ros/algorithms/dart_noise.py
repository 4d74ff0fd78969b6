"""DART: noise on the expert's actions, with the distribution of the policy's errors."""

from collections import deque

import numpy as np

from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.seeds import SeedStream, derive_seed
from dagger_ros.core.spec import ActionSpec, Vector

_ERROR_WINDOW_STEPS = 500


class DartNoise:
    """Gaussian noise with the covariance of the policy's recent errors on untrained states."""

    def __init__(self, config: Config, spec: ActionSpec, step_index: int) -> None:
        if spec.choices:
            raise DaggerError(
                f"noise={config.noise} (DART) needs continuous actions; use method=bc"
            )
        self._scale = config.noise
        self._errors: deque[Vector] = deque(maxlen=_ERROR_WINDOW_STEPS)
        self._random = np.random.default_rng(derive_seed(config.seed, SeedStream.NOISE, step_index))

    def perturb_label(self, label: Vector, policy_action: Vector | None) -> Vector:
        """Record the policy's error, and return the noisy action to execute instead of `label`."""
        if policy_action is not None and np.isfinite(policy_action).all():
            self._errors.append(policy_action - label)
        if not self._errors:
            return label
        weights = self._random.normal(size=len(self._errors)) / len(self._errors) ** 0.5
        noise: Vector = weights @ np.array(self._errors)
        return label + self._scale * noise
