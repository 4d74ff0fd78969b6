"""`dagger-ros recover` keeps every intact step, erases nothing, and leaves a usable run."""

import itertools
import random
import shutil
from pathlib import Path

import pytest
from stored_runs import (
    BATCH_SIZE,
    CONFIG,
    HIDES,
    STEP_COUNT,
    assert_consistent,
    convert_to_format1,
    create_row,
    flip_bit,
    list_original_indices,
    list_visible_indices,
    locate_batches,
    run_recovery,
)

from dagger_ros.core.errors import DaggerError
from dagger_ros.data import durable, layout, step_categories
from dagger_ros.data.checksums import CorruptionError
from dagger_ros.data.run import Run, open_dataset_writer
from dagger_ros.learning.model_commands import roll_back
from support import (
    SPEC,
    assert_clear_error,
    invoke_cli,
    invoke_cli_json,
    read_directory,
    write_toy_config,
)

HIDDEN_INDICES = {index for span in HIDES.values() for index in range(*span)}


def damage_batches(run_directory, first_indices):
    """Flip one bit in the body of each batch that begins at one of `first_indices`."""
    locations = locate_batches(run_directory)
    for index in first_indices:
        path, offset, header_length = locations[index]
        flip_bit(path, offset + header_length + 8 * BATCH_SIZE)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("first_indices", [(0,), (9,), (27,), (33,), (3, 6, 21), (12, 15, 18, 21)])
def test_only_damaged_batches_are_lost_and_hidden_steps_stay_hidden(
    run_directory, first_indices, version
):
    damage_batches(run_directory, first_indices)
    if version == 1:
        convert_to_format1(run_directory)
    original_files = set(read_directory(run_directory).values())
    lost = {first + n for first in first_indices for n in range(BATCH_SIZE)}
    kept = [index for index in range(STEP_COUNT) if index not in lost]

    report = run_recovery(run_directory)

    assert {index for span in report["lost_ranges"] for index in range(*span)} == lost
    assert report["lost_steps"] == len(lost)
    assert report["lost_labels"] == sum(index % 2 == 0 for index in lost)
    steps = Run(run_directory).read_steps()
    assert list_original_indices(steps) == kept
    assert steps["label"].to_pylist() == [
        label and pytest.approx(label) for label in (create_row(n).step.label for n in kept)
    ]
    assert list_visible_indices(steps) == [n for n in kept if n not in HIDDEN_INDICES]
    episodes = zip(kept, steps["episode"].to_pylist(), strict=True)
    for (index, episode), (next_index, next_episode) in itertools.pairwise(episodes):
        assert (episode == next_episode) == (next_index == index + 1 and next_index % 6 != 0)
    assert Run(run_directory).get_best_model_path().name == "000003.safetensors"
    assert original_files <= set(read_directory(run_directory).values())
    assert_consistent(run_directory)


@pytest.mark.parametrize("version", [1, 2])
def test_flip_in_a_header_or_schema_loses_no_step(run_directory, version):
    expected, locations = Run(run_directory).read_steps(), locate_batches(run_directory)
    if version == 1:
        convert_to_format1(run_directory)
    for path, offset in (locations[9][:2], locations[33][:2], (locations[0][0], 0)):
        flip_bit(path, offset + 6)
    assert run_recovery(run_directory)["lost_steps"] == 0
    assert Run(run_directory).read_steps().equals(expected)
    assert_consistent(run_directory)


def test_unreadable_format1_batch_hides_what_it_may_have_discarded(run_directory):
    path, offset, _ = locate_batches(run_directory)[27]
    convert_to_format1(run_directory)
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(200))
    report = run_recovery(run_directory)
    assert "steps 24 to 26 are now hidden" in report["notes"][0]
    visible = list_visible_indices(Run(run_directory).read_steps())
    assert visible == [index for index in range(STEP_COUNT) if index not in HIDDEN_INDICES]
    assert_consistent(run_directory)


def test_lost_hide_applies_only_to_its_own_robot(tmp_path):
    with open_dataset_writer(tmp_path, CONFIG, SPEC) as dataset:
        for index in range(8):
            row = create_row(index)
            row.step.robot, row.step.episode, row.step.ending = "ab"[index % 2], index % 2, None
            row.step.hides = (0, 5) if index == 4 else None
            dataset.append(row)
            dataset.sync()
    damage_batches(tmp_path, [4])
    run_recovery(tmp_path)
    assert list_visible_indices(Run(tmp_path).read_steps()) == [1, 3, 5, 6, 7]
    assert_consistent(tmp_path)


def test_any_deleted_file_is_reported_and_recovered(template, tmp_path):
    names = ["dataset/000000.arrows", "dataset/000001.arrows", "models/000002.safetensors"]
    names += [layout.MANIFEST, layout.CONFIG, layout.METRICS, layout.COMMIT_LOG]
    for number, name in enumerate(names):
        run_directory = shutil.copytree(template, tmp_path / str(number))
        (run_directory / name).unlink()
        with pytest.raises(CorruptionError, match=Path(name).name):
            Run(run_directory).summarize()
        lost_step_count = {names[0]: 24, names[1]: 12}.get(name, 0)
        assert run_recovery(run_directory)["lost_steps"] == lost_step_count
        run = Run(run_directory)
        assert run.run_id == Run(template).run_id
        assert (run.read_progress().rounds, run.get_best_model_path().stem) == (3, "000003")
        assert_consistent(run_directory)


def test_damaged_metrics_keep_a_rollback(run_directory):
    run = Run(run_directory)
    run.replace_rounds(expected := roll_back(run.read_rounds(), 3))
    flip_bit(run_directory / layout.METRICS, (run_directory / layout.METRICS).stat().st_size - 60)
    run_recovery(run_directory)
    assert run.read_rounds() == expected


def test_format1_manifest_is_restored_from_a_model(run_directory):
    convert_to_format1(run_directory)
    path = run_directory / layout.MANIFEST
    path.write_text(path.read_text().replace('"high":[1.0', '"high":[9.0'))
    with pytest.raises(CorruptionError, match=r"run\.json is damaged"):
        Run(run_directory)
    run_recovery(run_directory)
    assert Run(run_directory).spec == SPEC
    assert_consistent(run_directory)


def test_config_without_an_intact_copy_must_be_given(run_directory, template):
    for path in run_directory.rglob(layout.CONFIG):
        path.unlink()
    files = read_directory(run_directory)
    with pytest.raises(DaggerError, match="--config FILE"):
        run_recovery(run_directory)
    assert read_directory(run_directory) == files
    run_recovery(run_directory, str(template / layout.CONFIG))
    assert_consistent(run_directory)


def test_intact_run_is_not_changed(run_directory):
    convert_to_format1(run_directory)
    files = read_directory(run_directory)
    assert run_recovery(run_directory)["status"] == "intact"
    assert read_directory(run_directory) == files


def test_random_damage_to_several_files_leaves_a_consistent_run(template, tmp_path):
    generator = random.Random(0)
    for number in range(10):
        run_directory = shutil.copytree(template, tmp_path / str(number))
        paths = [path for path, data in sorted(read_directory(run_directory).items()) if data]
        paths.remove(run_directory / layout.JOURNAL / layout.CONFIG)
        for path in generator.sample(paths, 4):
            flip_bit(path, generator.randrange(path.stat().st_size), generator.randrange(8))
        report = run_recovery(run_directory)
        steps = Run(run_directory).read_steps()
        assert len(steps) == STEP_COUNT - report["lost_steps"] >= STEP_COUNT - 2 * BATCH_SIZE
        assert not HIDDEN_INDICES & set(list_visible_indices(steps))
        assert_consistent(run_directory)


def test_recovery_interrupted_at_any_write_finishes_when_repeated(
    run_directory, tmp_path, monkeypatch
):
    damage_batches(run_directory, [9])
    original_files = set(read_directory(run_directory).values())
    reference = shutil.copytree(run_directory, tmp_path / "reference")
    run_recovery(reference)
    for interrupted_call in itertools.count():
        copy = shutil.copytree(run_directory, tmp_path / str(interrupted_call))
        calls = itertools.count()

        def sync_directory(_, calls=calls, interrupted_call=interrupted_call):
            if next(calls) == 2 * interrupted_call:
                raise KeyboardInterrupt

        monkeypatch.setattr(durable, "_sync_directory", sync_directory)
        try:
            run_recovery(copy)
            break
        except KeyboardInterrupt:
            with pytest.raises(CorruptionError):
                Run(copy).read_steps()
        assert run_recovery(copy)["lost_steps"] == BATCH_SIZE
        assert Run(copy).read_steps().equals(Run(reference).read_steps())
        assert Run(copy).read_rounds() == Run(reference).read_rounds()
        assert original_files <= set(read_directory(copy).values())
    assert interrupted_call > 10


def test_commands_work_on_a_recovered_run(tmp_path):
    config, run_directory = write_toy_config(tmp_path, trials=2), tmp_path / "run"
    for label_count in (120, 200):
        invoke_cli_json("train", config, f"labels={label_count}", "--run", run_directory)
    run = Run(run_directory)
    rounds = run.read_rounds()
    damage_batches(run_directory, [rounds[0].steps])
    for version in (1, len(rounds)):
        flip_bit(run.get_model_path(version), run.get_model_path(version).stat().st_size - 1)
    assert_clear_error(invoke_cli("info", run_directory), f"dagger-ros recover {run_directory}")

    report = invoke_cli_json("recover", run_directory)

    assert report["lost_models"] == [1, len(rounds)]
    assert run.summarize()["labels"] == 200 - report["lost_labels"] < 200
    invoke_cli_json("export", run_directory, "--to", "lerobot", tmp_path / "exported")
    invoke_cli_json("import", run_directory, "--config", config, "--run", tmp_path / "copy")
    assert (
        len(Run(tmp_path / "copy").read_steps())
        == step_categories.compute_visible_mask(run.read_steps()).sum()
    )
    invoke_cli_json("fit", run_directory)
    assert len(run.read_rounds()) == len(rounds)
    invoke_cli_json("train", config, "labels=200", "--run", run_directory)
    assert run.summarize()["finished"]
    assert_consistent(run_directory)
