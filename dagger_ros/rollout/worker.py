"""The functions that workers run. Each call runs one episode, so a crash loses at most one."""

import tempfile
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import cloudpickle
import torch

from dagger_ros.algorithms.dart_noise import DartNoise
from dagger_ros.algorithms.label_sampler import LabelSampler
from dagger_ros.config import plugins
from dagger_ros.config.schema import Config
from dagger_ros.control.collector import Collector
from dagger_ros.core.metrics import EpisodeOutcome
from dagger_ros.core.seeds import SeedStream
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import Progress, Row
from dagger_ros.policies.policy import Policy
from dagger_ros.rollout import collection, evaluation
from dagger_ros.rollout.local_runner import LocalRunner


@dataclass(frozen=True)
class WorkerConfig:
    """A worker's inputs. They are sent with each call, so any process can run any call.

    Attributes:
        serialized_code: The `UserCode`. Deserialising it needs `config.code` on the import path.
        checkpoint: The contents of a model file, or empty if there is no model.
        encoding: The run's `Spec.encoding`, or 0 for a new run.
    """

    config_json: str
    serialized_code: bytes
    checkpoint: bytes
    encoding: int


@dataclass(frozen=True)
class RolloutTask:
    """The state of one shard of a round, between two of its episodes.

    Attributes:
        seed: Replaces the run's seed.
        label_limit: The label count at which the current episode is cut.
        label_sampler: The sampler's state after the previous episode; None before the first.
        noise: The DART noise's state after the previous episode, if there is any.
    """

    round_index: int
    seed: int
    label_limit: int
    label_count: int = 0
    episode_count: int = 0
    label_sampler: LabelSampler | None = None
    noise: DartNoise | None = None


def create_spec(worker_config: WorkerConfig) -> Spec:
    """Create the simulation and the expert, and return the simulation's spec."""
    _, runner = _load_runner(worker_config.config_json, worker_config.serialized_code)
    return runner.prepare(worker_config.encoding)


def collect_episode(
    worker_config: WorkerConfig, task: RolloutTask
) -> tuple[list[Row], RolloutTask]:
    """Run the next episode of `task`, and return its rows and the updated task."""
    config, runner = _load_runner(worker_config.config_json, worker_config.serialized_code)
    policy = _load_policy(runner, worker_config.checkpoint) if worker_config.checkpoint else None
    runner.simulation.set_encoding(worker_config.encoding)
    collector = Collector(
        config.model_copy(update={"seed": task.seed, "labels": task.label_limit}),
        runner.simulation,
        Progress(rounds=task.round_index, labels=task.label_count, episodes=task.episode_count),
        privileged=runner.expert.is_privileged,
        owns_rounds=False,
    )
    if task.label_sampler:
        collector.label_sampler = task.label_sampler
        collector.noise = task.noise
    rows = list(collection.collect_episode(collector, policy, runner.expert))
    updated_task = replace(
        task,
        label_count=collector.label_count,
        episode_count=task.episode_count + 1,
        label_sampler=collector.label_sampler,
        noise=collector.noise,
    )
    return rows, updated_task


def evaluate_episode(worker_config: WorkerConfig, seed: int, stream: SeedStream) -> EpisodeOutcome:
    """Run the checkpoint for one episode without the expert."""
    _, runner = _load_runner(worker_config.config_json, worker_config.serialized_code)
    policy = _load_policy(runner, worker_config.checkpoint)
    return evaluation.evaluate_episode(runner.simulation, policy, seed, stream)


@lru_cache(1)
def _load_runner(config_json: str, serialized_code: bytes) -> tuple[Config, LocalRunner]:
    torch.set_num_threads(1)
    config = Config.model_validate_json(config_json)
    plugins.add_import_directories(config.code)
    return config, LocalRunner(config, cloudpickle.loads(serialized_code))


@lru_cache(1)
def _load_policy(runner: LocalRunner, checkpoint: bytes) -> Policy:
    with tempfile.NamedTemporaryFile() as file:
        model_path = Path(file.name)
        model_path.write_bytes(checkpoint)
        return runner.load_model(model_path)
