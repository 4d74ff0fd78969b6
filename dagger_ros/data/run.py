"""The run directory."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import Any

import pyarrow as pa

from dagger_ros.config import loader
from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.metrics import RoundMetrics, get_best_model, get_driving_model
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import Progress
from dagger_ros.data import (
    checksums,
    columns,
    commit_log,
    durable,
    episode_edits,
    journal,
    layout,
    lineage,
    manifest,
    metrics_file,
    migrations,
    model_checksum,
    stored_config,
    view_cache,
    view_selection,
    views,
)
from dagger_ros.data.checksums import CorruptionError
from dagger_ros.data.closing_step import store_closing_step
from dagger_ros.data.compatibility import require_compatible
from dagger_ros.data.dataset import DatasetReader, DatasetWriter
from dagger_ros.data.manifest import FORMAT, Manifest
from dagger_ros.data.progress import compute_progress
from dagger_ros.data.recoverability_file import read_recoverability
from dagger_ros.data.run_lock import lock_run
from dagger_ros.data.run_summary import summarize_run
from dagger_ros.data.view_steps import RecordedSteps


class Run:
    """An existing run directory. Reading takes no lock, never writes, and works on a live run.

    Every method raises CorruptionError for a file that it needs and that fails verification.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        _require_no_pending_recovery(self.path)
        stored = manifest.read_manifest(self.path)
        self._format, self.run_id = stored.format, stored.run_id
        self.manifest = stored._replace(spec=migrations.migrate_run_spec(stored.spec, self.path))

    @property
    def spec(self) -> Spec:
        """The spec of the current training view."""
        return self.manifest.spec

    def with_manifest(self, replacement: Manifest) -> Run:
        """Return the run as it would be with another manifest. Nothing is stored."""
        run = copy(self)
        run.manifest = replacement
        return run

    @property
    def format(self) -> int:
        """The format version. A writer may upgrade it while this object exists."""
        if self._format < FORMAT:
            self._format = manifest.read_manifest(self.path).format
        return self._format

    def load_config(self, overrides: dict[str, Any] | None = None) -> Config:
        """Return the settings the run was last started with."""
        path = self.path / layout.CONFIG
        if self.format > 1:
            stored_config.verify_config(self.path)
            return loader.load_config(path, overrides)
        try:
            return loader.load_config(path, overrides)
        except DaggerError:
            _require_valid_config(self.path)
            raise

    def create_reader(self) -> DatasetReader:
        """Return a reader at the start of the dataset."""
        log_path = self.path / layout.COMMIT_LOG
        if self.format > 1 and not log_path.exists():
            raise CorruptionError(self.path, f"{log_path} does not exist")
        return DatasetReader(self.path / layout.DATASET, self.spec, self.manifest.first_spec)

    def read_steps(self) -> pa.Table:
        """Return the whole dataset, without the observations that `read_view_steps` derives."""
        return self.read_history(self.create_reader())[1]

    def read_recorded_steps(self) -> list[RecordedSteps]:
        """Return each dataset file's steps as it stores them, with its recorded spec."""
        return self.create_reader().read_recorded()

    def read_view_steps(self, view: Spec | None = None) -> pa.Table:
        """Return the whole dataset under `view`, or the current view. This may write the cache."""
        rounds = self.read_rounds()
        steps = view_cache.derive_steps(self.read_recorded_steps(), view or self.spec, self.path)
        self._verify_history(rounds, steps)
        return steps

    def read_history(self, reader: DatasetReader) -> tuple[list[RoundMetrics], pa.Table]:
        """Return the rounds and all steps of a new `reader`, verified against each other."""
        rounds = self.read_rounds()  # Before the steps, because a live run appends to both.
        steps = reader.read()
        self._verify_history(rounds, steps)
        return rounds, steps

    def read_progress(self) -> Progress:
        """Return the totals of the dataset."""
        rounds, steps = self.read_history(self.create_reader())
        return compute_progress(steps, len(rounds))

    def read_rounds(self) -> list[RoundMetrics]:
        """Return the metrics of each round that has been trained on."""
        return views.mark_superseded_rounds(self._read_stored_rounds(), self.manifest.view_index)

    def read_current_rounds(self) -> list[RoundMetrics]:
        """Return the rounds, amended for discards and undos that the trainer has not yet seen."""
        rounds, steps = self.read_history(self.create_reader())
        edits = episode_edits.read_edits(self.path, rounds)
        return lineage.apply_visibility(rounds, steps, edits, has_base=self.has_base_policy())

    def has_stale_model(self) -> bool:
        """Return whether the newest model belongs to another view, or predates an episode edit."""
        rounds = self.read_rounds()
        edit_count = len(episode_edits.read_edits(self.path, rounds))
        return bool(rounds) and (rounds[-1].superseded or rounds[-1].edits < edit_count)

    def get_model_path(self, version: int) -> Path:
        """Return the checkpoint path of model `version`."""
        return layout.get_model_path(self.path, version)

    def has_base_policy(self) -> bool:
        """Return whether the run's models correct a base policy, which is model 0."""
        return self.get_model_path(0).exists()

    def get_model_round(self, rounds: list[RoundMetrics], version: int) -> RoundMetrics:
        """Return the one of `rounds` that trained model `version`, or raise if none did."""
        if not version:
            raise DaggerError(f"{self.path} has no `base_policy`, so it has no model `base` or 0")
        if not 0 < version <= len(rounds):
            extent = f"it has models 1 to {len(rounds)}" if rounds else "it has no models yet"
            raise DaggerError(f"{self.path} has no model {version}: {extent}")
        return rounds[version - 1]

    def get_verified_model_path(self, version: int) -> Path:
        """Return the checkpoint path of any of the run's models, after verifying its checksum."""
        is_base = not version and self.has_base_policy()
        if not is_base and self.get_model_round(self.read_rounds(), version).model_lost:
            raise DaggerError(f"{self.path} has lost model {version}: its file was damaged")
        self._verify_model_checksums([version])
        return self.get_model_path(version)

    def get_best_model_path(self) -> Path:
        """Return the checkpoint path of the best valid model, after verifying its checksum."""
        rounds = self.read_current_rounds()
        best = get_best_model(rounds)
        if best or self.has_base_policy():
            return self.get_verified_model_path(best)
        if self.manifest.views and not any(row.invalidated for row in rounds if not row.superseded):
            raise DaggerError(
                f"{self.path} has no usable model for its current training choices; resume the "
                "run, or return to earlier choices with `dagger-ros fit`"
            )
        if any(row.invalidated for row in rounds):
            raise DaggerError(
                f"{self.path} has no usable model: its models were trained on steps that are now "
                "hidden; resume the run, or retrain with `dagger-ros fit`"
            )
        raise DaggerError(f"{self.path} has no usable model yet")

    def select_model_path(self, version: int | None) -> Path:
        """Return the verified checkpoint path of model `version`, or by default of the best."""
        if version is None:
            return self.get_best_model_path()
        return self.get_verified_model_path(version)

    def verify_models(self, rounds: list[RoundMetrics]) -> None:
        """Raise unless every model exists, and those that a resumed run would load are intact."""
        versions = set(layout.list_model_versions(self.path))
        missing = [row.model for row in rounds if row.model not in versions and not row.model_lost]
        in_use = [row.model for row in rounds if row.is_trainable][-1:]
        if rounds:
            in_use += [rounds[-1].driving, rounds[-1].best, get_driving_model(rounds)]
        self._verify_model_checksums({*missing, *in_use} - {0})

    def add_model(self, version: int, data: bytes) -> None:
        """Store a checkpoint. It becomes part of the run once `add_round` stores its metrics."""
        durable.replace_file(self.get_model_path(version), data)

    def add_round(self, row: RoundMetrics) -> None:
        """Store a round's metrics."""
        metrics_file.append_round(self.path, row)

    def replace_rounds(self, rows: list[RoundMetrics]) -> None:
        """Rewrite the metrics of all rounds, for example after a rollback."""
        if any(row.superseded for row in rows):
            rows = views.restore_superseded_rounds(rows, self._read_stored_rounds())
        metrics_file.write_rounds(self.path, rows)

    def write_recoverability(self, json_object: bytes) -> None:
        """Store the result of `theory recover`."""
        data = checksums.add_checksum(json_object) + b"\n"
        durable.replace_file(self.path / layout.RECOVERABILITY, data)

    def read_recoverability(self) -> bytes | None:
        """Return the JSON object that `write_recoverability` stored, if there is one."""
        return read_recoverability(self.path, require_checksum=self.format > 1)

    @contextmanager
    def lock_for_training(self) -> Iterator[Run]:
        """Hold the trainer lock, which is required to add models and rounds."""
        with lock_run(self.path, "trainer"):
            _require_no_pending_recovery(self.path)
            with metrics_file.lock_metrics(self.path):
                self.replace_rounds(self.read_rounds())  # Completes an interrupted write.
            yield self

    def summarize(self) -> dict[str, Any]:
        """Return what `dagger-ros info` prints."""
        return summarize_run(self)

    def _read_stored_rounds(self) -> list[RoundMetrics]:
        return metrics_file.read_rounds(self.path, require_checksums=self.format > 1)

    def _verify_model_checksums(self, versions: Iterable[int]) -> None:
        for version in sorted(versions):
            if not model_checksum.is_model_intact(self.path, version):
                path = self.get_model_path(version)
                state = "is corrupt: its checksum is wrong" if path.exists() else "does not exist"
                raise CorruptionError(self.path, f"{path} {state}")

    def _verify_history(self, rounds: list[RoundMetrics], steps: pa.Table) -> None:
        if rounds and len(steps) < rounds[-1].steps:
            problem = (
                f"{self.path / layout.DATASET} or {layout.METRICS} is damaged: the dataset has "
                f"{len(steps)} steps, and the metrics record {rounds[-1].steps}"
            )
            raise CorruptionError(self.path, problem)
        if self.format == 1:
            self._verify_round_totals(rounds, steps)

    def _verify_round_totals(self, rounds: list[RoundMetrics], steps: pa.Table) -> None:
        """Compare rows that have no checksum with the dataset."""
        for row, totals in zip(rounds, columns.count_round_totals(steps, len(rounds)), strict=True):
            if (row.steps, row.labels, row.episodes) != totals:
                problem = (
                    f"{self.path / layout.METRICS} is damaged: the totals of round {row.round} "
                    "differ from the dataset's"
                )
                raise CorruptionError(self.path, problem)


@contextmanager
def lock_for_writing(
    path: Path,
    config: Config,
    spec: Spec,
    on_read: Callable[[pa.Table], None] | None = None,
    *,
    may_change_view: bool = False,
) -> Iterator[Progress]:
    """Hold the writer lock and yield the stored totals. A new directory is not yet a run.

    If the run is rejected, no file changes. A format-1 run is upgraded by `initialize_run`, or
    when the block succeeds.

    Args:
        on_read: Called with the steps of an existing run, in the columns of `spec`.
        may_change_view: If false, `spec` must have every sensor that the run's policy sees.
    """
    _require_no_pending_recovery(path)
    if not (path / layout.MANIFEST).exists():
        _require_unused(path)
    path.mkdir(parents=True, exist_ok=True)
    with lock_run(path, "writer"):
        is_run = (path / layout.MANIFEST).exists()
        progress = Progress()
        if is_run:
            progress = _prepare_resume(Run(path), config, spec, may_change_view)
            if on_read:
                on_read(Run(path).read_view_steps(spec))
        for partial_file in (path / layout.DATASET).glob(f"*{durable.PARTIAL_SUFFIX}"):
            partial_file.unlink()
        yield progress
        if is_run:
            journal.upgrade_format(Run(path))


def initialize_run(path: Path, config: Config, spec: Spec) -> None:
    """Store the config, and select the view of `spec`. The caller must hold `lock_for_writing`."""
    for name in (layout.DATASET, layout.MODELS, layout.JOURNAL):
        durable.create_directory(path / name)
    config_data = stored_config.add_config_checksum(loader.dump_config(config, path))
    if (path / layout.MANIFEST).exists():
        run = Run(path)
        journal.upgrade_format(run)
        # The spec first: a format-1 spec takes its meaning from the config that is replaced.
        store_manifest(path, view_selection.select_view(run, config, spec))
        journal.write_both_copies(path, layout.CONFIG, config_data)
    else:
        # The manifest last: it makes the directory a run.
        commit_log.append_commits(path, [])
        journal.write_both_copies(path, layout.CONFIG, config_data)
        spec = spec.replace(is_from_dataset=config.spec_from_dataset)
        store_manifest(path, Manifest(FORMAT, uuid.uuid4().hex, spec))


def store_manifest(path: Path, contents: Manifest) -> None:
    """Replace run.json. The caller must hold `lock_for_writing`."""
    journal.write_both_copies(path, layout.MANIFEST, manifest.encode_manifest(contents))


def remove_empty_run(path: Path) -> None:
    """Undo `initialize_run`, unless the dataset has any files."""
    if any((path / layout.DATASET).glob("*")):
        return
    for name in (layout.MANIFEST, layout.CONFIG):
        (path / name).unlink(missing_ok=True)
        (path / layout.JOURNAL / name).unlink(missing_ok=True)
    for name in (layout.COMMIT_LOG, ".writer.lock"):
        (path / name).unlink(missing_ok=True)
    for directory in (path / layout.DATASET, path / layout.MODELS, path / layout.JOURNAL, path):
        with suppress(OSError):
            directory.rmdir()


@contextmanager
def open_dataset_writer(
    path: Path, config: Config, spec: Spec, on_sync: Callable[[Progress], None] = lambda _: None
) -> Iterator[DatasetWriter]:
    """Create or resume a run directory, as the only writer of its dataset.

    If the newest model belongs to another view, a round is closed so that a new one is trained.
    """
    with lock_for_writing(path, config, spec, may_change_view=True) as progress:
        initialize_run(path, config, spec)
        run = Run(path)  # Its limits may be wider than those of `spec`, and its encoding older.
        rounds = run.read_rounds()
        if rounds and rounds[-1].superseded and progress.rounds == len(rounds):
            progress = store_closing_step(run, progress)
        with closing(DatasetWriter(path / layout.DATASET, run.spec, progress, on_sync)) as writer:
            yield writer


def _prepare_resume(run: Run, config: Config, spec: Spec, may_change_view: bool) -> Progress:
    """Verify the run against `config` and `spec`, and then complete its commit log."""
    reader = run.create_reader()
    rounds, steps = run.read_history(reader)
    progress = compute_progress(steps, len(rounds))
    if progress.steps or progress.rounds:
        require_compatible(run, config, spec, progress, may_change_view=may_change_view)
    run.verify_models(rounds)
    run.read_recoverability()
    episode_edits.read_edits(run.path, rounds)
    if run.format > 1:
        journal.complete_commit_log(run, reader)
    return progress


def _require_valid_config(run_directory: Path) -> None:
    try:
        loader.load_settings(run_directory / layout.CONFIG)
    except DaggerError as error:
        raise stored_config.create_config_error(run_directory, str(error)) from None


def _require_no_pending_recovery(path: Path) -> None:
    if (path / layout.RECOVERY_PLAN).exists():
        raise CorruptionError(path, f"a recovery of {path} has not finished")


def _require_unused(path: Path) -> None:
    """Raise if `path` holds other files, unless an interrupted `initialize_run` left them."""
    if not path.exists():
        return
    if manifest.has_run_data(path):
        raise CorruptionError(path, f"{path / layout.MANIFEST} does not exist")
    is_incomplete_run = (path / ".writer.lock").exists() and not any(path.glob("dataset/*"))
    if not path.is_dir() or (any(path.iterdir()) and not is_incomplete_run):
        raise DaggerError(f"{path} is neither a run directory nor empty; choose another path")
