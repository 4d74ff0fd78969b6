"""The interface between the DAgger loop and the processes that run episodes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from dagger_ros.config.schema import Config
from dagger_ros.core.metrics import EpisodeResults
from dagger_ros.core.seeds import SeedStream
from dagger_ros.core.spec import Spec
from dagger_ros.data.dataset import DatasetWriter
from dagger_ros.policies.networks import Runtime
from dagger_ros.policies.trainable import ModuleFactory
from dagger_ros.sim.simulation import EnvSource


class UserCode(NamedTuple):
    """Python objects that override the code that a config names."""

    env: EnvSource | None = None
    expert: Callable[..., Any] | None = None
    module: ModuleFactory | None = None
    base_policy: Callable[..., Any] | None = None


class Runner(ABC):
    """Runs the collection and evaluation episodes of a simulation."""

    def __init__(self, config: Config, code: UserCode) -> None:
        self._config = config
        self._code = code
        self.runtime = Runtime.from_config(config, code.module)

    @abstractmethod
    def prepare(self, encoding: int = 0) -> Spec:
        """Check that the simulation and the expert can be created, and return the spec.

        Args:
            encoding: The `Spec.encoding` of the run to resume, or 0 for a new run.
        """

    @abstractmethod
    def collect_round(self, model_path: Path | None, dataset: DatasetWriter) -> None:
        """Append one round to `dataset`. If `model_path` is None, the expert always drives."""

    @abstractmethod
    def evaluate_model(
        self, model_path: Path, *, episodes: int, seed: int, stream: SeedStream
    ) -> EpisodeResults:
        """Run a checkpoint without the expert. The results are the same for every runner."""

    @abstractmethod
    def close(self) -> None:
        """Release the simulations and the worker processes."""

    def run_trials(self, model_path: Path) -> EpisodeResults:
        """Evaluate a checkpoint on the `trials` episodes that model selection uses."""
        return self._get_trial_runner().evaluate_model(
            model_path,
            episodes=self._config.trials,
            seed=self._config.seed,
            stream=SeedStream.TRIAL,
        )

    def _get_trial_runner(self) -> Runner:
        return self
