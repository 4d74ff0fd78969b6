"""Runs, datasets and models that the release stored (format 1) still give the same results."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory

import dagger_ros
from support import CLI, invoke_cli_json, read_directory

FIXTURES = Path(__file__).parent / "fixtures" / "format1"
SIMULATIONS = ("reach", "drive", "discrete", "camera", "ftrl", "module")
ROBOTS = ("arm", "base")
RUNS = (*SIMULATIONS, *ROBOTS)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A copy of the fixtures, as the working directory."""
    directory = shutil.copytree(FIXTURES, tmp_path / "project")
    monkeypatch.chdir(directory)
    monkeypatch.syspath_prepend(directory)
    return directory


def load_expected_arrays(name, group):
    with np.load(FIXTURES / "expected" / f"{name}.npz") as arrays:
        keys = [key for key in arrays if key.startswith(f"{group}/")]
        return {key.removeprefix(f"{group}/"): arrays[key] for key in keys}


def load_expected_info(name):
    return json.loads((FIXTURES / "expected" / f"{name}.json").read_text())


def load_expected_steps(name):
    return pq.read_table(FIXTURES / "expected" / f"{name}.parquet")


def assert_same_steps(steps, expected):
    """Columns that were added since the release are not compared."""
    for column in expected.column_names:
        assert steps[column].to_pylist() == expected[column].to_pylist(), column


def assert_same_actions(policy, name, model_file_name):
    observations = load_expected_arrays(name, "observations")
    expected = load_expected_arrays(name, "actions")[model_file_name]
    policy.reset()
    actions = [
        policy({key: values[index] for key, values in observations.items()})
        for index in range(len(expected))
    ]
    np.testing.assert_allclose(actions, expected, atol=1e-5, err_msg=model_file_name)


def get_best_model_file_name(name):
    return Path(load_expected_info(name)["best_model_file"]).name


def assert_released_models_unchanged(name):
    from format1_module import WindowNetwork

    module = WindowNetwork if name == "module" else None
    for path in (FIXTURES / "runs" / name).glob("models/*.safetensors"):
        policy = dagger_ros.load_policy(Path("runs", name, "models", path.name), module=module)
        assert_same_actions(policy, name, path.name)


def assert_resumed(name, label_count):
    expected, run = load_expected_steps(name), Path("runs", name)
    steps = dagger_ros.read_steps(run)
    assert_same_steps(steps.slice(0, len(expected)), expected)
    assert steps["index"].to_pylist() == list(range(len(steps)))
    assert steps["labels"][-1].as_py() == label_count
    assert steps["episode"][len(expected)].as_py() == expected["episode"][-1].as_py() + 1
    assert len(list(run.glob("models/*.safetensors"))) > load_expected_info(name)["rounds"]
    assert_released_models_unchanged(name)


@pytest.mark.parametrize("name", RUNS)
def test_opening_gives_the_released_steps_info_and_actions_and_changes_no_byte(project, name):
    run = Path("runs", name)
    files_before = read_directory(run)

    assert_same_steps(dagger_ros.read_steps(run), load_expected_steps(name))
    info, expected_info = invoke_cli_json("info", run), load_expected_info(name)
    assert {key: info[key] for key in expected_info} == expected_info
    assert_same_actions(dagger_ros.load_policy(run), name, get_best_model_file_name(name))
    assert_released_models_unchanged(name)
    assert_same_actions(dagger_ros.load_policy(f"onnx/{name}.onnx"), name, f"{name}.onnx")
    assert read_directory(run) == files_before


@pytest.mark.parametrize("name", RUNS)
def test_onnx_export_gives_the_released_actions(project, name):
    invoke_cli_json("export", Path("runs", name), "--to", "onnx", "model.onnx")
    assert_same_actions(dagger_ros.load_policy("model.onnx"), name, get_best_model_file_name(name))


@pytest.mark.parametrize("name", RUNS)
def test_dataset_exports_hold_the_released_steps(project, name):
    run, expected = Path("runs", name), load_expected_arrays(name, "export")
    files_before = read_directory(run)

    invoke_cli_json("export", run, "--to", "lerobot", "lerobot")
    frames = pq.read_table("lerobot/data")
    for column, values in expected.items():
        np.testing.assert_array_equal(frames[column].to_pylist(), values, err_msg=column)

    invoke_cli_json("export", run, "--to", "rosbag", "bag")
    with Path("bag/bag.mcap").open("rb") as file:
        reader = make_reader(file, decoder_factories=[DecoderFactory()])
        for topic, column in (("observation", "observation.state"), ("action", "action")):
            messages = reader.iter_decoded_messages(topics=[f"/dagger_run/{topic}"])
            positions = [message.decoded_message.position for message in messages]
            np.testing.assert_array_equal(np.ravel(positions), expected[column].ravel())
    assert read_directory(run) == files_before


@pytest.mark.parametrize(("name", "export_format"), [("arm", "rosbag"), ("camera", "lerobot")])
def test_released_exports_import_as_the_released_steps(project, name, export_format):
    dataset = f"{name}-{export_format}"
    invoke_cli_json("import", Path("datasets", dataset), "--config", f"{name}.yaml", "--run", "new")
    columns = ["index", "episode", "observation", "label", "action", "driver"]
    steps, expected = dagger_ros.read_steps("new"), load_expected_steps(dataset)
    assert_same_steps(steps, expected.select(columns))
    # The release dropped a LeRobot episode's outcome, and so marked every episode as cut.
    for step, expected_ending in zip(
        steps.to_pylist(), expected["ending"].to_pylist(), strict=True
    ):
        has_outcome = export_format == "lerobot" and step["success"] is not None
        assert step["ending"] == ("terminated" if has_outcome else expected_ending)
        assert bool(step["ending"]) == bool(expected_ending)


@pytest.mark.parametrize("name", SIMULATIONS)
def test_simulation_run_resumes_after_the_released_steps(project, name):
    label_count = load_expected_info(name)["labels"] + 10
    invoke_cli_json("train", f"{name}.yaml", f"labels={label_count}", "--run", Path("runs", name))
    assert_resumed(name, label_count)


@pytest.mark.real_time
@pytest.mark.parametrize("name", ROBOTS)
def test_robot_run_resumes_after_the_released_steps(project, start_job, name):
    label_count = load_expected_info(name)["labels"] + 10
    start_job(sys.executable, "format1_robots.py", name)
    start_job(
        *CLI, "launch", f"{name}.yaml", f"labels={label_count}", "--run", f"runs/{name}"
    ).wait_for_success()
    assert_resumed(name, label_count)
