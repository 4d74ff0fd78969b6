"""Runs episodes in this process."""

from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import override

from dagger_ros.config.schema import Config
from dagger_ros.control.collector import Collector
from dagger_ros.core.interrupts import defer_interrupt
from dagger_ros.core.metrics import EpisodeResults
from dagger_ros.core.seeds import SeedStream
from dagger_ros.core.spec import Spec
from dagger_ros.data.dataset import DatasetWriter
from dagger_ros.experts.scripted import ScriptedExpert
from dagger_ros.policies import checkpoint
from dagger_ros.policies.base.interface import BasePolicy
from dagger_ros.policies.base.loading import attach_base, create_base_policy
from dagger_ros.policies.policy import Policy
from dagger_ros.rollout.collection import collect_episode
from dagger_ros.rollout.evaluation import evaluate_policy
from dagger_ros.rollout.runner import Runner, UserCode
from dagger_ros.sim.simulation import GymnasiumRobot, get_window_render_mode
from dagger_ros.teleop.interface import Teleoperator
from dagger_ros.teleop.simulated_operator import SimulatedOperator


class LocalRunner(Runner):
    """Creates the simulation, the expert and the collector on first use."""

    def __init__(self, config: Config, code: UserCode) -> None:
        super().__init__(config, code)
        self._resources = ExitStack()
        self._collector: Collector | None = None

    @cached_property
    def simulation(self) -> GymnasiumRobot:
        """The simulation that collection and evaluation share, one episode at a time."""
        render_mode = get_window_render_mode(self._config)
        simulation = GymnasiumRobot(self._config, self._code.env, render_mode=render_mode)
        return self._resources.enter_context(closing(simulation))

    @cached_property
    def expert(self) -> ScriptedExpert:
        """The expert in the user's code, or else the one that the config names."""
        if self._code.expert:
            return ScriptedExpert(self._code.expert)
        return ScriptedExpert.from_config(self._config)

    @cached_property
    def base(self) -> BasePolicy | None:
        """The base policy in the user's code or the config, if there is one."""
        if not self._config.base_policy:
            return None
        base = create_base_policy(self._config, self.simulation.spec, self._code.base_policy)
        self._resources.enter_context(closing(base))
        base.connect()
        return base

    @override
    def prepare(self, encoding: int = 0) -> Spec:
        _ = self.expert
        self.simulation.set_encoding(encoding)
        _ = self.base
        return self.simulation.spec

    def load_model(self, model_path: Path) -> Policy:
        """Load a checkpoint with this runner's device, user module and base policy."""
        return attach_base(checkpoint.load_checkpoint(model_path, runtime=self.runtime), self.base)

    @override
    def collect_round(self, model_path: Path | None, dataset: DatasetWriter) -> None:
        if self._collector is None:
            self._collector = Collector(
                self._config,
                self.simulation,
                dataset.synced_progress,
                privileged=self.expert.is_privileged,
            )
        label_source = self._label_source
        policy = self.load_model(model_path) if model_path else None
        round_index = self._collector.round_index
        with defer_interrupt() as interrupted:
            while self._collector.round_index == round_index:
                for row in collect_episode(self._collector, policy, label_source):
                    dataset.append(row)
                    if interrupted.is_set():
                        return

    @override
    def evaluate_model(
        self, model_path: Path, *, episodes: int, seed: int, stream: SeedStream
    ) -> EpisodeResults:
        policy = self.load_model(model_path)
        return evaluate_policy(self.simulation, policy, episodes=episodes, seed=seed, stream=stream)

    @override
    def close(self) -> None:
        self._resources.close()

    @override
    def _get_trial_runner(self) -> Runner:
        return self._headless_runner if self._config.gui else self

    @cached_property
    def _headless_runner(self) -> LocalRunner:
        runner = LocalRunner(self._config.model_copy(update={"gui": False}), self._code)
        return self._resources.enter_context(closing(runner))

    @cached_property
    def _label_source(self) -> ScriptedExpert | Teleoperator:
        config = self._config
        if config.operator:
            return SimulatedOperator(config, config.operator, self.simulation.spec, self.expert)
        return self.expert
