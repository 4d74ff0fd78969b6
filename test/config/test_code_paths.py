import json
import shutil
import sys
from pathlib import Path

import pytest

from dagger_ros.config import loader
from dagger_ros.core.errors import DaggerError
from dagger_ros.data.run import Run, initialize_run
from dagger_ros.loop import run_dagger
from support import SPEC, run_cli_json

TASK = """
import gymnasium as gym

class Task(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return [0.0], {}

    def step(self, action):
        return [0.0], 1.0, True, False, {}

def label(observation):
    return [0.5]
"""


def create_project(project, code_directory=".", run_format=2):
    """Create a project whose run is runs/first, and return the directory of its code."""
    code, run = (project / code_directory).resolve(), project / "runs" / "first"
    code.mkdir(parents=True)
    run.mkdir(parents=True)
    (code / "my_task.py").write_text(TASK)
    settings = {"env": "my_task:Task", "expert": "my_task:label", "code": [str(code)]}
    config = loader.apply_overrides(settings, {})
    if run_format == 1:
        (run / "run.json").write_text(json.dumps({"format": 1, "spec": SPEC.model_dump()}))
        (run / "config.yaml").write_bytes(loader.dump_config(config) + b"wake_early: 0.0025\n")
    else:
        initialize_run(run, config, SPEC)
    return code


def get_code(run, overrides=None):
    return list(map(Path, Run(run).load_config(overrides).code))


@pytest.mark.parametrize("run_format", [1, 2])
@pytest.mark.parametrize("code_directory", [".", "src"])
def test_copied_project_uses_its_own_code(tmp_path, run_format, code_directory):
    original, copy = tmp_path / "my_task", tmp_path / "elsewhere" / "copy"
    code = create_project(original, code_directory, run_format)
    shutil.copytree(original, copy)
    assert get_code(original / "runs/first") == [code]
    assert get_code(copy / "runs/first") == [copy / code_directory]
    shutil.rmtree(original)
    assert get_code(copy / "runs/first") == [copy / code_directory]


@pytest.mark.parametrize("run_format", [1, 2])
def test_run_moved_alone_uses_the_original_code_and_warns(tmp_path, caplog, run_format):
    code = create_project(tmp_path / "my_task", run_format=run_format)
    assert get_code(code / "runs/first") == [code]
    assert not caplog.text
    moved = shutil.move(code / "runs", tmp_path / "archive") / "first"
    assert get_code(moved) == [code]
    assert f"'my_task' from {code}" in caplog.text
    assert get_code(moved, {"code": [str(tmp_path)]}) == [tmp_path]


def test_run_uses_the_working_directory_if_its_code_is_gone(tmp_path, monkeypatch):
    code = create_project(tmp_path / "project")
    moved = shutil.move(code / "runs/first", tmp_path / "first")
    monkeypatch.chdir(code.rename(tmp_path / "renamed"))
    assert tmp_path / "renamed" in get_code(moved)


def test_other_copy_in_the_working_directory_is_reported(tmp_path, monkeypatch, caplog):
    code = create_project(tmp_path / "project")
    monkeypatch.chdir(shutil.copytree(code, tmp_path / "copy"))
    assert get_code(code / "runs/first") == [code]
    assert f"'my_task' from {code}" in caplog.text


def test_removed_key_is_dropped_from_a_stored_config_only(tmp_path):
    stored = create_project(tmp_path / "project", run_format=1) / "runs/first/config.yaml"
    assert loader.load_config(stored).env == "my_task:Task"
    with pytest.raises(DaggerError, match=r"wake_early.*[Dd]elete"):
        loader.load_config(shutil.copy(stored, tmp_path / "config.yaml"))


def test_eval_in_a_copy_runs_the_edited_task(tmp_path, monkeypatch):
    original, copy = tmp_path / "original", tmp_path / "copy"
    original.mkdir()
    (original / "my_task.py").write_text(TASK)
    (original / "task.yaml").write_text("env: my_task:Task\nexpert: my_task:label\nlabels: 5")
    monkeypatch.setattr(sys, "path", list(sys.path))
    config = loader.load_config(original / "task.yaml", {"learner.updates": 1})
    run_dagger(config, original / "run", on_round=lambda _: None)
    shutil.copytree(original, copy)
    (copy / "my_task.py").write_text(TASK.replace("1.0, True", "25.0, True"))
    assert run_cli_json("eval", copy / "run", "--episodes", 1)["mean_return"] == 25
