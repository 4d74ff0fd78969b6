"""Corruption is reported, and never read as a different or shorter run."""

import json
import random
from collections import Counter
from contextlib import suppress

import pyarrow as pa
import pytest
from stored_runs import (
    CONFIG,
    STEP_COUNT,
    assert_consistent,
    convert_to_format1,
    create_row,
    flip_bit,
    flip_bit_temporarily,
    locate_batches,
    run_recovery,
)

import dagger_ros
from dagger_ros.core.errors import DaggerError
from dagger_ros.data import columns, layout
from dagger_ros.data.checksums import CorruptionError
from dagger_ros.data.dataset import SegmentEncoder
from dagger_ros.data.run import Run, open_dataset_writer
from dagger_ros.policies import checkpoint, onnx_export
from support import SPEC, create_network, read_directory


def read_result(run_directory, path):
    """Return everything that the program derives from the file `path`."""
    if path.suffix in (".safetensors", ".onnx"):
        policy = dagger_ros.load_policy(path)
        return policy.version, policy.spec, policy([0.1, -0.2, 0.3]).tolist()
    run = Run(run_directory)
    if path.name == layout.CONFIG:
        return run.load_config()
    recoverability = json.loads(run.read_recoverability())
    return (
        run.run_id,
        run.spec,
        run.format,
        run.read_rounds(),
        recoverability,
        run.read_steps().to_pydict(),
    )


def test_1000_random_bit_flips_change_no_result_silently(run_directory):
    onnx_path = run_directory / "model.onnx"
    onnx_path.write_bytes(onnx_export.encode_onnx(checkpoint.TorchPolicy(create_network(), 1)))
    paths = sorted(path for path, data in read_directory(run_directory).items() if data)
    expected = {path: read_result(run_directory, path) for path in paths}
    generator, detected = random.Random(0), Counter()
    for number in range(1000):
        # Each file equally often, whatever its size. Half of the flips fall near a boundary.
        path = paths[number % len(paths)]
        size = path.stat().st_size
        near_boundary = generator.randrange(-40, 120) % size
        position = generator.choice([generator.randrange(size), near_boundary])
        with flip_bit_temporarily(path, position, generator.randrange(8)):
            try:
                assert read_result(run_directory, path) == expected[path], (path, position)
            except DaggerError as error:
                assert path == onnx_path or "dagger-ros recover" in str(error), (path, position)
                detected[path] += 1
    # A damaged second copy changes nothing, so only `recover` reports it.
    copies = {path for path in paths if path.parent.name == layout.JOURNAL}
    assert detected.keys() >= set(paths) - copies


@pytest.mark.parametrize("version", [1, 2])
def test_flipped_length_is_corruption_in_every_batch(run_directory, version):
    locations = locate_batches(run_directory)
    lengths = [locations[0][:2], locations[33][:2], (locations[33][0], 0)]
    if version == 1:
        convert_to_format1(run_directory)
    for path, offset in lengths:
        for bit_index in range(64):
            flipped = flip_bit_temporarily(path, offset + bit_index // 8, bit_index % 8)
            with flipped, pytest.raises(CorruptionError, match=path.name):
                Run(run_directory).create_reader().read()


def test_flips_in_format1_dataset_change_no_step_silently(run_directory):
    path, offset, _ = locate_batches(run_directory)[33]
    convert_to_format1(run_directory)
    expected, generator = Run(run_directory).read_steps(), random.Random(0)
    for number in range(300):  # Mostly in the last batch, where a torn tail is possible.
        position = generator.randrange(offset if number % 4 else 0, path.stat().st_size)
        with (
            flip_bit_temporarily(path, position, generator.randrange(8)),
            suppress(CorruptionError),
        ):
            assert Run(run_directory).create_reader().read().equals(expected), position


@pytest.mark.parametrize("version", [1, 2])
def test_flipped_newline_in_metrics_is_corruption(run_directory, version):
    if version == 1:
        convert_to_format1(run_directory)
    path = run_directory / layout.METRICS
    newlines = [position for position, byte in enumerate(path.read_bytes()) if byte == ord("\n")]
    assert len(newlines) == 3
    for position in newlines:
        for bit in range(8):
            with flip_bit_temporarily(path, position, bit), pytest.raises(CorruptionError):
                Run(run_directory).read_rounds()


def test_flipped_last_byte_of_a_json_file_is_corruption(run_directory):
    for path in (run_directory / layout.MANIFEST, run_directory / layout.RECOVERABILITY):
        for bit in range(8):
            with (
                flip_bit_temporarily(path, path.stat().st_size - 1, bit),
                pytest.raises(CorruptionError),
            ):
                Run(run_directory).read_recoverability()


@pytest.mark.parametrize(
    ("stored", "damaged"),
    [
        ('"best":3', '"best":1'),
        ('"driving":2', '"driving":3'),
        ('"labels":12', '"labels":13'),
        ('"steps":24', '"steps":20'),
        ('"rolled_back"', '"rolled_bacj"'),
    ],
)
def test_format1_metrics_are_checked_against_the_rest_of_the_run(run_directory, stored, damaged):
    convert_to_format1(run_directory)
    path = run_directory / layout.METRICS
    path.write_text(path.read_text().replace(stored, damaged, 1))
    with pytest.raises(CorruptionError, match=r"metrics\.jsonl is damaged"):
        Run(run_directory).summarize()
    assert run_recovery(run_directory)["lost_steps"] == 0
    assert_consistent(run_directory)


@pytest.mark.parametrize("removed_byte_count", [1, 100, "last batch", "all"])
def test_shortened_file_is_corruption_though_no_round_covers_it(tmp_path, removed_byte_count):
    with open_dataset_writer(tmp_path, CONFIG, SPEC) as dataset:
        for index in range(2):
            dataset.append(create_row(index))
            dataset.sync()
    path, offset, _ = locate_batches(tmp_path)[1]
    end = {"last batch": offset, "all": 0}.get(removed_byte_count)
    path.write_bytes(path.read_bytes()[: -removed_byte_count if end is None else end])
    with pytest.raises(CorruptionError, match=r"000000\.arrows is damaged"):
        Run(tmp_path).read_steps()


def test_edited_config_names_the_setting_and_both_remedies(run_directory):
    path = run_directory / layout.CONFIG
    path.write_text(path.read_text() + "# A comment changes no setting.\n")
    assert Run(run_directory).load_config().seed == 0
    path.write_text(path.read_text().replace("seed: 0", "seed: 7"))
    with pytest.raises(CorruptionError, match=r"seed is 7, not 0.*dagger-ros recover.*--config"):
        Run(run_directory).summarize()
    assert "seed is 7, not 0" in run_recovery(run_directory, str(path))["notes"][0]
    assert Run(run_directory).load_config().seed == 7
    assert_consistent(run_directory)


def test_resume_upgrades_format1_and_keeps_its_data_files(run_directory):
    convert_to_format1(run_directory)
    files, before = read_directory(run_directory), Run(run_directory)
    assert before.summarize()["format"] == 1
    steps, rounds = before.read_steps(), before.read_rounds()
    assert read_directory(run_directory) == files
    with open_dataset_writer(run_directory, CONFIG, SPEC):
        pass
    after = Run(run_directory)
    assert (before.format, after.format, after.run_id) == (2, 2, before.run_id)
    assert after.read_steps().equals(steps)
    assert after.read_rounds() == rounds
    for path in (*run_directory.glob("dataset/*"), *run_directory.glob("models/*")):
        assert path.read_bytes() == files[path]
    assert len(locate_batches(run_directory)) == 12
    assert_consistent(run_directory)


@pytest.mark.parametrize("reason", ["seed=0, not 1", "000003.safetensors is corrupt"])
def test_refused_resume_of_format1_writes_nothing(run_directory, reason):
    convert_to_format1(run_directory)
    (run_directory / ".writer.lock").unlink()
    seed = int("seed" in reason)
    if not seed:
        flip_bit(Run(run_directory).get_model_path(3), 8 + 40)
    files, config = read_directory(run_directory), CONFIG.model_copy(update={"seed": seed})
    with pytest.raises(DaggerError, match=reason), open_dataset_writer(run_directory, config, SPEC):
        pass
    assert read_directory(run_directory) == files


def test_run_id_is_unique_and_survives_reopening(tmp_path):
    run_ids = []
    for name in ("first", "first", "second"):
        with open_dataset_writer(tmp_path / name, CONFIG, SPEC):
            run_ids.append(Run(tmp_path / name).run_id)
    assert run_ids[0] == run_ids[1] != run_ids[2]


def test_file_written_before_a_column_existed_is_filled_with_the_default(tmp_path):
    with open_dataset_writer(tmp_path, CONFIG, SPEC):
        pass
    expected = columns.to_batch(
        columns.create_schema(SPEC), [create_row(n) for n in range(STEP_COUNT)]
    )
    added_columns = ["robot", "task", "engaged", "base_action", "originals"]
    old_batch = expected.slice(0, 9).drop_columns(added_columns)
    data = SegmentEncoder(0, old_batch.schema).encode_batch(old_batch)
    layout.get_segment_path(tmp_path, 0).write_bytes(data)
    with open_dataset_writer(tmp_path, CONFIG, SPEC) as dataset:
        for index in range(9, STEP_COUNT):
            dataset.append(create_row(index))
    assert Run(tmp_path).read_steps().equals(pa.Table.from_batches([expected]))
    flip_bit(layout.get_segment_path(tmp_path, 0), 4)  # Its columns must now be inferred.
    assert run_recovery(tmp_path)["lost_steps"] == 0
    assert Run(tmp_path).read_steps().equals(pa.Table.from_batches([expected]))
