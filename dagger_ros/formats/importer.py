"""Appends the new steps of a recording to a run, atomically."""

from collections.abc import Iterator
from contextlib import closing
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.config.schema import Config
from dagger_ros.config.training_choices import get_model_choices
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import ActionSpec, Spec
from dagger_ros.core.step import IMPORTED, Row
from dagger_ros.data import columns, dataset
from dagger_ros.data.manifest import has_run_data
from dagger_ros.data.run import Run, initialize_run, lock_for_writing, remove_empty_run
from dagger_ros.data.run_encoding import read_run_encoding
from dagger_ros.data.step_sequencer import StepSequencer
from dagger_ros.formats.blocks import batch_rows, compute_block_size
from dagger_ros.formats.dataset_source import FrameSource, open_reader
from dagger_ros.formats.options import CONVERSION_OPTIONS, ImportOptions
from dagger_ros.formats.plausibility import LabelClipper
from dagger_ros.formats.source import DatasetSource, DeferredRow, SourceRow

_DUPLICATE_REASON = "already in the run"
_DEFAULT_OPTIONS = ImportOptions()


def import_dataset(
    path: Path, origin: Path, config: Config, options: ImportOptions = _DEFAULT_OPTIONS
) -> dict[str, Any]:
    """Import the recording at `origin` as one round of the run in `path`; return a summary."""
    config = config.bind_to_robot(config.fleet[0]) if len(config.fleet) == 1 else config
    has_robot = bool(config.env or config.robot)
    spec = create_spec(config, read_run_encoding(path)) if has_robot else None
    with closing(_open_source(origin, config, spec, options)) as source:
        if spec is None:
            if source.stored_spec:
                choices = get_model_choices(config, source.stored_spec)
                unstated_keys = choices.keys() - config.model_fields_set
                config = config.model_copy(update={key: choices[key] for key in unstated_keys})
            spec = _derive_spec(path, origin, config, source)
            config = config.model_copy(update={"rate": spec.rate})
        elif source.stored_spec:
            if any(camera.array_shape for camera in spec.cameras):
                # An earlier encoding stores these cameras as part of the observation vector.
                spec = create_spec(config, source.stored_spec.encoding)
            spec.require_compatible(source.stored_spec, source_name=str(origin), check_limits=False)
        spec = _select_encoding(spec, source, path)
        rows = source.read_rows(spec)
        if source.stored_spec and has_robot:
            rows = _clip_actions(rows, spec.action, source, options.max_clipped)
        first_row = next(rows, None)
        if first_row is None:
            reasons = "".join(
                f"; skipped {count}: {reason}" for reason, count in source.skipped.items()
            )
            notes = " ".join(source.notes)
            raise DaggerError(f"{origin} has no usable step{reasons}. {notes}".strip())
        return _store_rows(path, config, spec, source, chain([first_row], rows))


def _store_rows(
    path: Path, config: Config, spec: Spec, source: DatasetSource, rows: Iterator[SourceRow]
) -> dict[str, Any]:
    """Append the rows that the run lacks, creating the run if necessary."""
    run_existed = (path / "run.json").exists()
    block_size = compute_block_size(spec)
    stored_tables: list[pa.Table] = []
    # An import does not change the settings or the label budget of an existing run.
    run_config = Run(path).load_config() if run_existed else config
    with lock_for_writing(path, run_config, spec, on_read=stored_tables.append) as progress:
        known_keys = None
        if progress.steps:
            _require_same_encoding(spec, Run(path))
            known_keys = _compute_sorted_keys(stored_tables.pop(), block_size)
        sequencer = StepSequencer(progress)
        new_rows = _skip_duplicate_rows(source, rows, known_keys)
        try:
            if not (progress.steps or progress.rounds):
                initialize_run(path, config, spec)
            blocks = batch_rows(_renumber_rows(new_rows, sequencer, config.task), block_size)
            dataset.append_atomically(path / "dataset", spec, blocks)
            if progress.steps and not (run_config.env or run_config.robot):
                initialize_run(path, run_config, Run(path).spec.replace(action=spec.action))
        except BaseException:
            if not run_existed:
                remove_empty_run(path)
            raise
    return {
        "run": str(path),
        "steps": sequencer.step_count - progress.steps,
        "episodes": sequencer.episode_count - progress.episodes,
        "skipped": dict(source.skipped),
        "notes": source.notes,
    }


def _derive_spec(path: Path, origin: Path, config: Config, source: DatasetSource) -> Spec:
    """Return the spec of a run without a robot, with the action limits that the source needs."""
    spec = source.stored_spec
    if spec is None:
        assert isinstance(source, FrameSource)
        spec = Run(path).spec if has_run_data(path) else source.create_spec()
        if config.rate and config.rate != spec.rate:
            raise DaggerError(f"{path} has rate={spec.rate:g}, not {config.rate:g}")
        return source.fit_limits(_apply_view(spec, config))
    if config.rate and config.rate != spec.rate:
        raise DaggerError(f"{origin} was recorded with rate={spec.rate:g}, not {config.rate:g}")
    return _apply_view(spec, config) if isinstance(source, FrameSource) else spec


def _apply_view(spec: Spec, config: Config) -> Spec:
    return spec.resize_images(config.image_size).select_observations(config.observations)


def _select_encoding(spec: Spec, source: DatasetSource, path: Path) -> Spec:
    """Return `spec` in the encoding that the source has, or else in that of the run's steps."""
    if source.stored_spec:
        return spec.with_encoding(source.stored_spec.encoding)
    if (path / "run.json").exists() and any(path.glob("dataset/*.arrows")):
        return spec.with_encoding(Run(path).spec.encoding)
    return spec


def _require_same_encoding(spec: Spec, run: Run) -> None:
    if spec.encoding != run.spec.encoding:
        raise DaggerError(
            f"the source does not fit {run.path}: its scans, quaternions or four-channel images "
            f"have encoding {spec.encoding}, and the run's have encoding {run.spec.encoding}. "
            "Import it into a new run directory."
        )


def _clip_actions(
    rows: Iterator[SourceRow], action: ActionSpec, source: DatasetSource, max_clipped: float
) -> Iterator[SourceRow]:
    """Clip labels and actions that were recorded under wider limits than the robot's."""
    assert source.stored_spec
    stored = source.stored_spec.action
    stored_limits = np.array([stored.low, stored.high])
    if np.array_equal(action.clip(stored_limits), stored_limits):
        yield from rows
        return
    clipper = LabelClipper(action, max_clipped)
    for row in rows:
        step = row.step
        clipped = clipper.clip_labels(np.array([step.label or step.action]))
        step.action = action.clip(np.array(step.action)).tolist()
        if step.label:
            step.label = clipped[0].tolist()
        yield row
    source.notes += clipper.finish()


def create_spec(config: Config, encoding: int = 0) -> Spec:
    """Return the spec of the robot or the simulation that `config` describes.

    Args:
        encoding: The `Spec.encoding` that a simulation adopts, or 0 for the current one.
    """
    if config.robot:
        return create_config_spec(config)
    from dagger_ros.sim.simulation import GymnasiumRobot  # A real robot needs no simulator.

    with closing(GymnasiumRobot(config)) as simulation:
        simulation.set_encoding(encoding)
        return simulation.spec


def _open_source(
    origin: Path, config: Config, spec: Spec | None, options: ImportOptions
) -> DatasetSource:
    """Return the reader for `origin`. The readers are slow to import, so imports are local."""
    if not origin.exists():
        raise DaggerError(f"there is no {origin}: expected a run, a dataset or a bag")
    if (origin / "run.json").is_file():
        from dagger_ros.formats.run_source import RunSource

        options.reject_options(CONVERSION_OPTIONS, "a run")
        return RunSource(Run(origin))
    if reader := open_reader(origin, options):
        return FrameSource(reader, config, options, spec)
    if spec is None:
        raise DaggerError(
            f"{origin} is not a run, a LeRobot dataset (meta/info.json) or HDF5 (*.hdf5, *.h5). "
            "If it is a bag, give the robot's --config."
        )
    from dagger_ros.formats.rosbag.source import BagSource

    return BagSource(origin, config, options)


def _skip_duplicate_rows(
    source: DatasetSource, rows: Iterator[SourceRow], known_keys: NDArray[np.uint64] | None
) -> Iterator[Row]:
    """Yield the rows whose keys are not in the sorted `known_keys`, with their originals.

    A skipped row splits its episode in two.
    """
    segment_index = 0
    source_episode = None
    for row in rows:
        step = row.step
        is_duplicate = known_keys is not None and _is_known(row, known_keys)
        if is_duplicate or step.episode != source_episode:
            segment_index += 1
        source_episode, step.episode = step.episode, segment_index
        if is_duplicate:
            source.skipped[_DUPLICATE_REASON] += 1
        elif isinstance(row, DeferredRow):
            yield Row(row.observation, step, row.pixels, row.encode_originals(segment_index))
        else:
            yield row


def _is_known(row: SourceRow, known_keys: NDArray[np.uint64]) -> bool:
    (key,) = _compute_keys([row.step.stamp], np.array([row.observation]))
    index = known_keys.searchsorted(key)
    return bool(index < len(known_keys) and known_keys[index] == key)


def _renumber_rows(rows: Iterator[Row], sequencer: StepSequencer, task: str) -> Iterator[Row]:
    """Renumber the rows as one closed round. Imported labels do not count towards the budget."""
    row = next(rows, None)
    while row:
        next_row = next(rows, None)
        step = row.step
        if next_row is None or next_row.step.episode != step.episode:
            step.ending = step.ending or "cut"
        else:
            step.ending = None
        step.task = step.task or task
        step.robot = IMPORTED
        step.asked = False
        step.model = None
        step.lost = 0
        sequencer.renumber_step(step)
        if next_row is None:
            sequencer.close_round(step)
        yield row
        row = next_row


def _compute_sorted_keys(steps: pa.Table, block_size: int) -> NDArray[np.uint64]:
    key_columns = steps.select(["stamp", "observation"])
    blocks = (key_columns.slice(start, block_size) for start in range(0, len(steps), block_size))
    keys = [
        _compute_keys(block["stamp"].to_numpy(), columns.to_matrix(block, "observation"))
        for block in blocks
    ]
    return np.sort(np.concatenate(keys))


def _compute_keys(stamps: Any, observations: NDArray[Any]) -> NDArray[np.uint64]:
    """Hash each step's stamp and observation, which identify it in any file format."""
    words = observations.astype(np.float32).view(np.uint32).astype(np.uint64)
    factors = _create_hash_factors(words.shape[1])
    keys: NDArray[np.uint64] = words @ factors + np.array(stamps, np.int64).view(np.uint64)
    return keys


@cache
def _create_hash_factors(count: int) -> NDArray[np.uint64]:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64) | 1
