"""The training half of DAgger: fit the aggregated dataset, select a model, and store it."""

import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from dagger_ros.algorithms.schedules import compute_beta
from dagger_ros.config.schema import Config
from dagger_ros.core.base_policy import CORRECTOR_KIND
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.metrics import EpisodeResults, RoundMetrics
from dagger_ros.core.model_names import BASE_MODEL
from dagger_ros.core.step import IMPORTED
from dagger_ros.data import columns, edited_steps, step_categories, view_cache
from dagger_ros.data.replay_buffer import Indices, ReplayBuffer, subsample_evenly
from dagger_ros.data.round_tracker import compute_round_size
from dagger_ros.data.run import Run
from dagger_ros.learning import model_selection, risks
from dagger_ros.learning.learner import MAX_SAMPLE_COUNT, Learner
from dagger_ros.learning.model_history import ModelHistory
from dagger_ros.learning.progress import ProgressCallback
from dagger_ros.learning.task_conditioning import select_comparable_rounds
from dagger_ros.policies import checkpoint
from dagger_ros.policies.networks import Runtime
from dagger_ros.policies.trainable import TrainablePolicy

# Retraining from an older model repeats the updates of at most this many invalidated rounds.
_MAX_REPEATED_ROUNDS = 10
# No later round corrects the last model, so it gets the updates of this many rounds.
_LAST_ROUND_EFFORT = 5


class Trainer:
    """Trains and selects a model for each collected round, in process or in the trainer node.

    Args:
        run: The run directory, locked for training.
        run_trials: Runs the trial episodes with the model in a file.
        restart: Whether the next round starts from an untrained network.
        on_progress: Called during a long round.

    Attributes:
        history: The stored rounds. Another thread may use it while `train_pending_rounds` trains.
    """

    def __init__(
        self,
        run: Run,
        config: Config,
        run_trials: Callable[[Path], EpisodeResults],
        runtime: Runtime | None = None,
        *,
        restart: bool = False,
        on_progress: ProgressCallback | None = None,
    ) -> None:
        self._restart = restart
        self._run = run
        self._config = config
        self._run_trials = lambda version: run_trials(run.get_model_path(version))
        self._runtime = runtime or Runtime.from_config(config)
        self._reader = run.create_reader()
        self.history = ModelHistory(run, config.labels)
        self._learner = Learner(run.spec, config, self._runtime, run.path)
        if on_progress:
            self._learner.on_progress = on_progress
        if config.base_policy:  # An untrained corrector leaves the base alone.
            self._learner.set_network(None)
            base_model = checkpoint.encode_checkpoint(self._learner.network, BASE_MODEL)
            run.add_model(BASE_MODEL, base_model)
        self._learner_version: int | None = None
        stored_steps = self._read_new_steps()
        rounds = self.history.rounds
        trained_step_count = rounds[-1].steps if rounds else 0
        self._replay_buffer = self._learner.replay_buffer
        self._edits = self.history.edits
        trained_steps = stored_steps.slice(0, trained_step_count)
        self._replay_buffer.add_steps(edited_steps.apply_edits(trained_steps, self._edits))
        self._untrained_steps = stored_steps.slice(trained_step_count)
        self._load_parent(rounds)

    def train_pending_rounds(self) -> Iterator[RoundMetrics]:
        """Train on each round that is stored but not yet trained on."""
        self._untrained_steps = pa.concat_tables([self._untrained_steps, self._read_new_steps()])
        while round_ends := columns.find_round_ends(self._untrained_steps):
            steps = self._untrained_steps.slice(0, round_ends[0])
            self._untrained_steps = self._untrained_steps.slice(round_ends[0])
            yield self._train_round(steps)

    def _read_new_steps(self) -> pa.Table:
        steps = view_cache.derive_steps(
            self._reader.read_recorded(), self._run.spec, self._run.path
        )
        self.history.check_steps(steps)
        return steps

    def _train_round(self, steps: pa.Table) -> RoundMetrics:
        start_time = time.perf_counter()
        rounds = self.history.begin_round()
        last_step = columns.get_last_step(steps)
        version = last_step.round + 1
        parent = self._load_parent(rounds)
        self._learner_version = version
        self._add_training_steps(steps)
        has_new_tasks = self._learner.update_tasks()
        if parent and self._learner.is_untrained:
            self._restart, parent = True, 0
        loss = self._fit_network(last_step.round, self._compute_effort(steps, rounds, parent))
        self._restart = False
        view_rounds = select_comparable_rounds(
            [row for row in rounds if not row.superseded],
            self._learner.network.design.tasks,
            has_new_tasks=has_new_tasks and math.isfinite(loss),
        )
        driving = rounds[-1].driving if rounds else 0
        if len(self._replay_buffer) and not math.isfinite(loss) and not driving:
            raise DaggerError("training diverged at once; lower learner.learning_rate")
        self._run.add_model(version, checkpoint.encode_checkpoint(self._learner.network, version))
        trained_time = time.perf_counter()

        end_index = last_step.index + 1
        first_index = end_index - len(steps)
        risk = self._compute_risk(rounds, first_index, end_index)
        # Validate on earlier rounds only: bad labels in this round would bias the loss.
        validation_indices = self._replay_buffer.get_held_out_indices(first_index)
        held_out = self._compute_loss(self._learner.network, validation_indices)
        if self._config.has_free_episodes:
            selection = model_selection.select_by_trials(
                self._config,
                view_rounds,
                version,
                loss,
                risk,
                self._run_trials,
                is_last_round=last_step.labels >= self._config.labels,
            )
        else:
            driving_loss = None
            has_incumbent = driving or self._config.base_policy
            if has_incumbent and len(validation_indices) and not has_new_tasks:
                driving_loss = self._compute_loss(self._load_network(driving), validation_indices)
            selection = model_selection.select_by_validation_loss(
                driving, version, loss, held_out, driving_loss
            )
        steps = columns.sort_by_episode(steps)
        episode_count = rounds[-1].episodes if rounds else 0
        interventions = {}
        if self._config.mode.has_operator:
            interventions = step_categories.count_interventions(steps)
        is_imported = last_step.robot == IMPORTED
        row = RoundMetrics(
            round=last_step.round,
            model=version,
            parent=parent,
            view=self._run.manifest.view_index,
            edits=len(self._edits),
            steps=end_index,
            labels=last_step.labels,
            episodes=max(episode_count, steps["episode"][-1].as_py() + 1),
            beta=1.0 if is_imported else compute_beta(self._config, last_step.round),
            loss=loss,
            risk=risk,
            risk_bias=None if risk is None else step_categories.get_risk_bias(steps, self._config),
            held_out=held_out,
            collected=columns.find_autonomous_episodes(steps, episode_count),
            interventions=interventions,
            warning=model_selection.check_intervention_rate(rounds, interventions),
            **selection._asdict(),
            train_seconds=trained_time - start_time,
            judge_seconds=time.perf_counter() - trained_time,
        )
        return self.history.add_round(row)

    def _add_training_steps(self, steps: pa.Table) -> None:
        """Add a round to the replay buffer, which is rebuilt if an episode edit changes it."""
        edits = self.history.edits
        if edits != self._edits or edited_steps.affects_steps(edits, steps):
            self._edits = edits
            self._replay_buffer = ReplayBuffer(self._run.spec, self._config)
            self._learner.replay_buffer = self._replay_buffer
            end_index = columns.get_last_step(steps).index + 1
            steps = edited_steps.apply_edits(self._run.read_view_steps().slice(0, end_index), edits)
        self._replay_buffer.add_steps(steps)

    def _compute_risk(
        self, rounds: list[RoundMetrics], first_index: int, end_index: int
    ) -> float | None:
        """Return the risk on a round's steps, except where the model is lost or superseded."""
        indices = risks.get_validation_indices(self._replay_buffer, first_index, end_index)
        lost_models = [row.model for row in rounds if row.model_lost or row.superseded]
        is_lost = np.isin(self._replay_buffer.get_model_versions(indices), lost_models)
        return risks.compute_round_risk(self._learner, indices[~is_lost], self._load_network)

    def _load_parent(self, rounds: list[RoundMetrics]) -> int:
        """Give the learner the newest model that training may continue from; return its version.

        Version 0 is the untrained network.
        """
        candidates = [] if self._restart else rounds
        parent = next((row.model for row in reversed(candidates) if row.is_trainable), 0)
        if parent != self._learner_version:
            self._learner.set_network(self._load_network(parent) if parent else None)
            self._learner_version = parent
        return parent

    def _compute_effort(self, steps: pa.Table, rounds: list[RoundMetrics], parent: int) -> float:
        """Return the updates for a round of `steps`, as a multiple of `learner.updates`."""
        new_label_count = len(steps) - steps["label"].null_count
        earlier_label_count = rounds[-1].labels if rounds else 0
        if step_categories.get_imported_mask(steps).any():
            earlier_label_count += new_label_count
        # A round that ran on to the end of a long episode gets the updates of several.
        effort = max(1, new_label_count / compute_round_size(self._config, earlier_label_count))
        config = self._config
        is_last_round = earlier_label_count < config.labels <= steps["labels"][-1].as_py()
        is_small_network = (
            config.learner.architecture in ("network", CORRECTOR_KIND)
            and not self._run.spec.cameras
        )
        if is_last_round and is_small_network and config.has_free_episodes:
            effort = max(effort, _LAST_ROUND_EFFORT)
        if self._restart or (rounds and rounds[-1].superseded):
            return max(effort, self._compute_refit_effort(rounds, parent))
        invalidated_count = sum(row.invalidated for row in rounds[parent:])
        return effort + min(invalidated_count, _MAX_REPEATED_ROUNDS)

    def _compute_refit_effort(self, rounds: list[RoundMetrics], parent: int) -> float:
        """Return the updates of the rounds that would collect the labels new to model `parent`."""
        first_index = rounds[parent - 1].steps if parent else 0
        label_count = len(self._replay_buffer.get_labelled_indices(first_index, rounds[-1].steps))
        start_count = collected_count = max(0, len(self._replay_buffer) - label_count)
        round_count = 0
        while collected_count < start_count + label_count:
            collected_count += compute_round_size(self._config, collected_count)
            round_count += 1
        return round_count

    def _fit_network(self, round_index: int, effort: float) -> float:
        """Train the learner's network, and return its loss: NaN if no label is visible."""
        if not len(self._replay_buffer):
            return math.nan
        self._learner.fit(round_index, effort)
        indices = self._replay_buffer.sample_indices(MAX_SAMPLE_COUNT)
        return float(self._learner.compute_losses(self._learner.network, indices).mean())

    def _compute_loss(self, network: TrainablePolicy, indices: Indices) -> float | None:
        if not len(indices):
            return None
        sampled_indices = subsample_evenly(indices, MAX_SAMPLE_COUNT)
        return float(self._learner.compute_losses(network, sampled_indices).mean())

    def _load_network(self, version: int) -> TrainablePolicy:
        path = self._run.get_model_path(version)
        return checkpoint.load_checkpoint(path, runtime=self._runtime).network
