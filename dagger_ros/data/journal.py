"""Maintains a run's journal directory, and adds one to a format-1 run."""

from pathlib import Path
from typing import TYPE_CHECKING

from dagger_ros.data import checksums, commit_log, durable, layout, manifest, stored_config
from dagger_ros.data.dataset import DatasetReader
from dagger_ros.data.manifest import FORMAT
from dagger_ros.data.run_lock import lock_run

if TYPE_CHECKING:
    from dagger_ros.data.run import Run


def write_both_copies(run_directory: Path, name: str, data: bytes) -> None:
    """Write the file `name` to the journal and then to the run directory, unless unchanged."""
    for path in (run_directory / layout.JOURNAL / name, run_directory / name):
        if checksums.read_optional_file(path) != data:
            durable.replace_file(path, data)


def complete_commit_log(run: Run, reader: DatasetReader) -> None:
    """Log the batches that `reader` found in the dataset but not in the commit log."""
    commit_log.remove_torn_line(run.path)
    commit_log.append_commits(run.path, reader.unlogged_commits)


def upgrade_format(run: Run) -> None:
    """Add checksums and the journal to a format-1 run. No dataset or model file changes.

    Every intermediate state is a valid format-1 run, and the manifest is replaced last.
    """
    if run.format == FORMAT:
        return
    with lock_run(run.path, "trainer"):
        reader = run.create_reader()
        rounds, _ = run.read_history(reader)
        durable.create_directory(run.path / layout.JOURNAL)
        complete_commit_log(run, reader)
        run.replace_rounds(rounds)
        if recoverability := run.read_recoverability():
            run.write_recoverability(recoverability)
        config_data = stored_config.add_config_checksum(
            checksums.read_optional_file(run.path / layout.CONFIG)
        )
        write_both_copies(run.path, layout.CONFIG, config_data)
        manifest_data = manifest.encode_manifest(run.manifest)
        write_both_copies(run.path, layout.MANIFEST, manifest_data)
