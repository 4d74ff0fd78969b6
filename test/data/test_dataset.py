import os

import numpy as np
import pyarrow as pa
import pytest

from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.step import Row
from dagger_ros.data import layout
from dagger_ros.data.run import Run, open_dataset_writer, remove_empty_run
from support import SPEC, create_step, read_directory, wait_until

CONFIG = Config(env="e", expert="x")


def record_steps(path, indices, config=CONFIG, spec=SPEC):
    """Store each step as a batch of its own."""
    with open_dataset_writer(path, config, spec) as dataset:
        for index in indices:
            dataset.append(Row(np.full(3, index), create_step(index, ends_round=True)))


def test_file_truncated_at_any_byte_yields_its_complete_batches(tmp_path):
    record_steps(tmp_path, range(3))
    (tmp_path / layout.COMMIT_LOG).write_bytes(b"")  # A torn batch is never committed.
    segment = tmp_path / "dataset" / "000000.arrows"
    run, step_counts = Run(tmp_path), []
    for length in range(segment.stat().st_size, -1, -1):
        os.truncate(segment, length)
        step_counts.insert(0, len(run.create_reader().read()))
    assert step_counts == sorted(step_counts)
    assert set(step_counts) == {0, 1, 2, 3}


@pytest.mark.parametrize("tail", [b"", b"\0" * 5000])
def test_recording_resumes_after_torn_tail(tmp_path, tail):
    record_steps(tmp_path, range(2))
    segment = tmp_path / "dataset" / "000000.arrows"
    intact_data, commits = segment.read_bytes(), (tmp_path / layout.COMMIT_LOG).read_bytes()
    record_steps(tmp_path / "longer", range(3))
    longer_data = (tmp_path / "longer" / "dataset" / segment.name).read_bytes()
    for length in range(len(intact_data), len(longer_data) - 20, 97):
        segment.write_bytes(longer_data[:length] + tail)
        record_steps(tmp_path, range(2, 4))
        assert Run(tmp_path).read_steps()["observation"].to_pylist() == [
            [index] * 3 for index in range(4)
        ]
        segment.with_stem("000001").unlink()
        (tmp_path / layout.COMMIT_LOG).write_bytes(commits)


@pytest.mark.parametrize("relative_offset", [0.4, 0.5, 0.6])
def test_corruption_in_middle_of_file_raises(tmp_path, relative_offset):
    record_steps(tmp_path, range(6))
    segment = tmp_path / "dataset" / "000000.arrows"
    data = bytearray(segment.read_bytes())
    start = int(len(data) * relative_offset)
    data[start : start + 600] = b"\x07" * 600
    segment.write_bytes(data)
    with pytest.raises(DaggerError, match="damaged"):
        Run(tmp_path).read_steps()


def test_flipped_bit_in_observation_fails_checksum(tmp_path):
    record_steps(tmp_path, range(6))
    segment = tmp_path / "dataset" / "000000.arrows"
    original, corrupted = np.float32(3).tobytes(), np.float32(3.5).tobytes()
    segment.write_bytes(segment.read_bytes().replace(original * 3, original * 2 + corrupted))
    with pytest.raises(DaggerError, match="checksum"):
        Run(tmp_path).read_steps()


def test_missing_segment_raises(tmp_path):
    record_steps(tmp_path, range(2))
    record_steps(tmp_path, range(2, 4))
    (tmp_path / "dataset" / "000000.arrows").unlink()
    with pytest.raises(DaggerError, match="step 0 is missing"):
        Run(tmp_path).read_steps()


def test_idle_writer_syncs_appended_step(tmp_path):
    with open_dataset_writer(tmp_path, CONFIG, SPEC) as dataset:
        dataset.append(Row(np.zeros(3), create_step(0)))
        assert wait_until(lambda: Run(tmp_path).read_progress().steps) == 1


def test_segment_is_standard_arrow_stream(tmp_path):
    record_steps(tmp_path, range(2))
    table = pa.ipc.open_stream(tmp_path / "dataset" / "000000.arrows").read_all()
    assert table["label"].to_pylist() == [[0.5, -0.5]] * 2


def test_remove_empty_run_keeps_run_with_steps(tmp_path):
    with open_dataset_writer(tmp_path, Config(env="e", expert="x"), SPEC) as dataset:
        dataset.append(Row(np.zeros(3), create_step(0)))
    remove_empty_run(tmp_path)
    assert len(Run(tmp_path).read_steps()) == 1


def test_second_writer_is_rejected(tmp_path):
    with open_dataset_writer(tmp_path, CONFIG, SPEC):
        before = read_directory(tmp_path)
        with pytest.raises(DaggerError, match="in use by another writer"):
            record_steps(tmp_path, [0])
        assert read_directory(tmp_path) == before


@pytest.mark.parametrize(
    ("overrides", "spec", "message"),
    [
        ({"seed": 1}, SPEC, "seed=0, not 1"),
        ({"method": "bc"}, SPEC, "method=dagger, not bc"),
        ({"labels": 2}, SPEC, "labels=3 or more"),
        ({}, SPEC.replace(parts=[{"shape": (6,)}]), "does not fit this robot"),
    ],
)
def test_incompatible_config_raises_and_leaves_run_unchanged(tmp_path, overrides, spec, message):
    record_steps(tmp_path, range(3))
    before = read_directory(tmp_path)
    with pytest.raises(DaggerError, match=message):
        record_steps(tmp_path, [3], Config(env="e", expert="x", **overrides), spec)
    assert read_directory(tmp_path) == before


def test_unrelated_directory_is_rejected_and_unchanged(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(DaggerError, match="neither a run directory nor empty"):
        record_steps(tmp_path, [0])
    assert read_directory(tmp_path) == {tmp_path / "config.yaml": b"mine"}


def test_newer_format_is_rejected(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 99}')
    with pytest.raises(DaggerError, match="format 99"):
        Run(tmp_path)
