"""The stored rounds of a run, and which of their models may drive."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from dagger_ros.core import metrics
from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.core.status import TrainerStatus
from dagger_ros.data import episode_edits, lineage, metrics_file
from dagger_ros.data.episode_edits import Edit
from dagger_ros.data.run import Run
from dagger_ros.data.visibility import HideEvent, VisibilityLog
from dagger_ros.learning import model_commands


class ModelHistory:
    """Adds a run's rounds, and follows the pins and rollbacks that any thread or process stores.

    Args:
        run: The run directory, locked for training.
        label_budget: The label count at which the run is finished.

    Attributes:
        rounds: The metrics of each trained round. The list is replaced, never modified.
        edits: The episode edits that `rounds` reflect. It too is only replaced.
    """

    def __init__(self, run: Run, label_budget: int) -> None:
        self._run = run
        self._label_budget = label_budget
        self._lock = threading.Lock()
        self._visibility_log = VisibilityLog()
        self._hide_events: list[HideEvent] = []
        self._replayed_counts = (0, 0)
        self._edit_file_sizes = episode_edits.get_file_sizes(run.path)
        self._monitor_reader = run.create_reader()
        self._round_start_revision = 0
        self._publication = 0
        self._rollback_publication = 0
        self.rounds: list[RoundMetrics] = []
        self._metrics_signature = metrics_file.get_file_signature(run.path)
        self._set_rounds(run.read_rounds())
        self.edits: list[Edit] = episode_edits.read_edits(run.path, self.rounds)

    @property
    def active_version(self) -> int:
        """The version of the model that should drive; 0 if there is none."""
        return metrics.get_driving_model(self.rounds)

    @property
    def is_finished(self) -> bool:
        """Whether the whole label budget has been trained on."""
        rounds = self.rounds
        return bool(rounds) and rounds[-1].labels >= self._label_budget

    @property
    def is_outdated(self) -> bool:
        """Whether the newest model is invalidated, or was trained before an edit."""
        return lineage.is_outdated(self.rounds, self.edits)

    def get_status(self) -> TrainerStatus:
        """Return the status for the other nodes."""
        with self._lock:
            excluded_models = [row.model for row in self.rounds if _is_excluded(row)]
            return TrainerStatus(
                rounds=len(self.rounds),
                driving=self.active_version,
                published=self._publication,
                rolled_back=self._rollback_publication,
                excluded_models=tuple(excluded_models),
                checked_steps=self._visibility_log.step_count,
                outdated=self.is_outdated,
                encoding=self._run.spec.encoding,
                warning=self._get_warning(excluded_models),
                pinned=metrics.get_pinned_model(self.rounds),
                finished=self.is_finished,
            )

    def check_steps(self, steps: pa.Table) -> None:
        """Invalidate the models that were trained on what consecutive dataset `steps` hide."""
        with self._lock:
            self._visibility_log.add_steps(steps)
            self._apply_changes()

    def check_edits(self) -> None:
        """Follow new episode edits, and the model commands of other processes."""
        with self._lock:
            self._apply_changes()

    def check_stored_steps(self) -> None:
        """Apply `check_steps` to what has been stored since the last call, on one thread only."""
        self.check_steps(self._monitor_reader.read())

    def begin_round(self) -> list[RoundMetrics]:
        """Return the rounds so far."""
        with self._lock:
            self._apply_changes()
            self._round_start_revision = metrics.get_revision(self.rounds)
            return self.rounds

    def add_round(self, row: RoundMetrics) -> RoundMetrics:
        """Store and return `row`, amended for any model command or discard since `begin_round`."""
        with self._lock, self._lock_current_rounds():
            revision = metrics.get_revision(self.rounds)
            pinned = metrics.get_pinned_model(self.rounds)
            row = row.model_copy(update={"pinned": pinned, "revision": revision})
            if row.parent and (rollback := self.rounds[row.parent - 1].rollback):
                row = model_commands.mark_rolled_back(row, rollback.target)
            if revision != self._round_start_revision and not row.accepted:
                row = model_commands.inherit_selection(row, self.rounds)
            row = self._apply_hide_events([*self.rounds, row])[-1]
            self._run.add_round(row)
            self._set_rounds([*self.rounds, row])
            return row

    def execute_command(self, name: str, model: int | None) -> str:
        """Execute one of `MODEL_COMMANDS`, and return its acknowledgement."""
        self.check_stored_steps()
        with self._lock, self._lock_current_rounds():
            acknowledgement = model_commands.store_model_command(
                self._run, self.rounds, name, model
            )
            self._set_rounds(self._run.read_rounds())
            return acknowledgement

    def _apply_changes(self) -> None:
        """Bring `rounds` and `edits` up to date."""
        with self._lock_current_rounds():
            pass

    @contextmanager
    def _lock_current_rounds(self) -> Iterator[None]:
        """Keep other processes from changing the metrics, after reading what they have changed."""
        with metrics_file.lock_metrics(self._run.path):
            if metrics_file.get_file_signature(self._run.path) != self._metrics_signature:
                self._set_rounds(self._run.read_rounds())
            self._invalidate_models()
            yield
            self._metrics_signature = metrics_file.get_file_signature(self._run.path)

    def _invalidate_models(self) -> None:
        """Read any new edits, and invalidate the models that were trained on hidden steps."""
        file_sizes = episode_edits.get_file_sizes(self._run.path)
        if file_sizes != self._edit_file_sizes:
            self._edit_file_sizes = file_sizes
            self.edits = episode_edits.read_edits(self._run.path, self.rounds)
        counts = (len(self._visibility_log.hidden_ranges), len(self.edits))
        if counts == self._replayed_counts:
            return
        self._replayed_counts = counts
        self._hide_events = self._visibility_log.replay(self.edits).events
        amended_rounds = self._apply_hide_events(self.rounds)
        if amended_rounds != self.rounds:
            self._run.replace_rounds(amended_rounds)
            self._set_rounds(amended_rounds)

    def _apply_hide_events(self, rounds: list[RoundMetrics]) -> list[RoundMetrics]:
        has_base = self._run.has_base_policy()
        return lineage.invalidate_models(rounds, self._hide_events, has_base=has_base)

    def _set_rounds(self, rounds: list[RoundMetrics]) -> None:
        previous_driving = self.active_version
        self.rounds = rounds
        if not self.active_version:
            self._publication = self._rollback_publication = 0
        elif self.active_version != previous_driving:
            # This sum rises with every change of the driving model, also across restarts.
            self._publication = sum(1 + row.invalidated for row in rounds)
            self._publication += metrics.get_revision(rounds)
            if previous_driving and rounds[previous_driving - 1].rolled_back:
                self._rollback_publication = self._publication

    def _get_warning(self, excluded_models: list[int]) -> str:
        """Return the last round's warning, unless the model that it names no longer drives."""
        if not self.rounds or self.rounds[-1].rolled_back:
            return ""
        last_round = self.rounds[-1]
        warned_model = max(last_round.interventions, default=0)
        return "" if warned_model in excluded_models else last_round.warning


def _is_excluded(row: RoundMetrics) -> bool:
    return row.rolled_back or row.invalidated
