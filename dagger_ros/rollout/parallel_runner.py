"""Runs episodes in worker processes. The seed and the worker count determine the run."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from threading import Event
from typing import override

import cloudpickle
import gymnasium

from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.interrupts import defer_interrupt
from dagger_ros.core.metrics import EpisodeResults
from dagger_ros.core.seeds import SeedStream, derive_seed
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import Row
from dagger_ros.data.dataset import DatasetWriter
from dagger_ros.data.round_tracker import can_cut_episode, compute_round_size
from dagger_ros.data.step_sequencer import StepSequencer
from dagger_ros.rollout import pools, worker
from dagger_ros.rollout.local_runner import LocalRunner
from dagger_ros.rollout.runner import Runner, UserCode
from dagger_ros.rollout.worker import RolloutTask, WorkerConfig

# A shard with fewer labels would sample only the first steps of an episode.
_MIN_LABELS_PER_SHARD = 25
_QUEUED_EVALUATIONS_PER_WORKER = 8


@dataclass
class _Shard:
    """The part of a round that one `RolloutTask` collects, one episode per worker call.

    Attributes:
        future: The call in progress, or None once the shard is complete.
        episodes: Collected episodes that are not stored yet.
    """

    target_label_count: int
    future: Future[tuple[list[Row], RolloutTask]] | None
    episodes: deque[list[Row]] = field(default_factory=deque)


class ParallelRunner(Runner):
    """Distributes episodes over a process pool or a Ray cluster."""

    def __init__(self, config: Config, code: UserCode) -> None:
        if isinstance(code.env, gymnasium.Env):
            raise DaggerError(
                f"with workers={config.workers} each worker creates its own environment: "
                "give a callable or an id as make_env, not an instance"
            )
        super().__init__(config, code)
        self._encoding = 0
        try:
            self._serialized_code = cloudpickle.dumps(code)
        except Exception as error:
            raise DaggerError(
                f"cannot serialise the env, expert or module for the workers: {error}"
            ) from None

    @override
    def prepare(self, encoding: int = 0) -> Spec:
        self._encoding = encoding
        with closing(LocalRunner(self._config, self._code)) as local_runner:
            spec = local_runner.prepare(encoding)
        worker_config = self._create_worker_config(None)
        futures = [
            self._pool.submit(worker.create_spec, worker_config)
            for _ in range(self._config.workers)
        ]
        for future in futures:
            spec.require_compatible(future.result(), source_name="a worker's environment")
        return spec

    @override
    def collect_round(self, model_path: Path | None, dataset: DatasetWriter) -> None:
        worker_config = self._create_worker_config(model_path)
        sequencer = StepSequencer(dataset.synced_progress)
        with defer_interrupt() as interrupted:
            shards = self._start_shards(worker_config, sequencer)
            for row, is_last_row in self._iterate_rows(shards, worker_config, interrupted):
                sequencer.renumber_step(row.step)
                # An interrupted round stays open, unless it has used the whole budget.
                is_complete = is_last_row and not interrupted.is_set()
                if is_complete or sequencer.label_count >= self._config.labels:
                    sequencer.close_round(row.step)
                dataset.append(row)

    @override
    def evaluate_model(
        self, model_path: Path, *, episodes: int, seed: int, stream: SeedStream
    ) -> EpisodeResults:
        worker_config = self._create_worker_config(model_path)
        episode_seeds = (derive_seed(seed, stream, index) for index in range(episodes))
        submissions = (
            self._pool.submit(worker.evaluate_episode, worker_config, episode_seed, stream)
            for episode_seed in episode_seeds
        )
        futures = deque(islice(submissions, _QUEUED_EVALUATIONS_PER_WORKER * self._config.workers))
        outcomes = []
        while futures:
            outcomes.append(futures.popleft().result())
            futures.extend(islice(submissions, 1))
        return EpisodeResults.from_outcomes(outcomes)

    @override
    def close(self) -> None:
        if "_pool" in vars(self):
            self._pool.close()

    @cached_property
    def _pool(self) -> pools.WorkerPool:
        if self._config.ray:
            return pools.RayPool(self._config.workers, self._config.ray)
        return pools.ProcessPool(self._config.workers)

    def _create_worker_config(self, model_path: Path | None) -> WorkerConfig:
        checkpoint = model_path.read_bytes() if model_path else b""
        return WorkerConfig(
            self._config.model_dump_json(), self._serialized_code, checkpoint, self._encoding
        )

    def _start_shards(self, worker_config: WorkerConfig, sequencer: StepSequencer) -> list[_Shard]:
        """Split the round's labels into shards whose limits sum to at most the remaining budget."""
        config = self._config
        start_label_count = sequencer.round_tracker.start_label_count
        end_label_count = start_label_count + compute_round_size(config, start_label_count)
        remaining_budget = config.labels - sequencer.label_count
        target_label_count = min(remaining_budget, max(1, end_label_count - sequencer.label_count))
        can_cut = can_cut_episode(config, start_label_count)
        label_limit = target_label_count if can_cut else remaining_budget
        max_shard_count = pools.CALLS_PER_WORKER * config.workers
        shard_count = max(1, min(max_shard_count, target_label_count // _MIN_LABELS_PER_SHARD))
        shards = []
        for index in range(shard_count):
            task = RolloutTask(
                round_index=sequencer.round_tracker.index,
                seed=derive_seed(config.seed, SeedStream.WORKER, sequencer.step_count + index),
                label_limit=(label_limit + index) // shard_count,
            )
            future = self._pool.submit(worker.collect_episode, worker_config, task)
            shards.append(_Shard((target_label_count + index) // shard_count, future))
        return shards

    def _iterate_rows(
        self, shards: list[_Shard], worker_config: WorkerConfig, interrupted: Event
    ) -> Iterator[tuple[Row, bool]]:
        """Yield each row, and whether it is the last.

        Episodes are taken from the shards in round-robin order, independent of worker timing.
        """
        queue = deque(shards)
        while queue:
            shard = queue.popleft()
            while not shard.episodes:
                self._receive_episodes(shards, worker_config, is_stopping=interrupted.is_set())
            rows = shard.episodes.popleft()
            if shard.episodes or shard.future:
                queue.append(shard)
            for row in rows:
                yield row, not queue and row is rows[-1]

    def _receive_episodes(
        self, shards: list[_Shard], worker_config: WorkerConfig, *, is_stopping: bool
    ) -> None:
        """Wait for at least one episode, and submit the next episode of each incomplete shard."""
        wait([shard.future for shard in shards if shard.future], return_when=FIRST_COMPLETED)
        for shard in shards:
            if shard.future and shard.future.done():
                rows, task = shard.future.result()
                shard.episodes.append(rows)
                shard.future = None
                if task.label_count < shard.target_label_count and not is_stopping:
                    shard.future = self._pool.submit(worker.collect_episode, worker_config, task)
