import re
import resource
import signal
import subprocess
import sys

import pytest

import dagger_ros
from dagger_ros.data.run import Run
from dagger_ros.report import page
from support import (
    CLI,
    QUICK_SETTINGS,
    assert_clear_error,
    assert_dataset_consistent,
    count_stored_steps,
    invoke_cli,
    invoke_cli_json,
    run_cli,
    run_cli_json,
    wait_until,
    write_toy_config,
)
from toy_envs import Reach, reach_expert


@pytest.fixture(scope="module")
def drive_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("cli") / "<b>my run é"
    assert (
        invoke_cli_json("train", "drive", "labels=120", "trials=2", "--run", run)["labels"] == 120
    )
    return run


def test_info_totals_match_the_dataset(drive_run):
    results = invoke_cli_json("info", drive_run)
    steps = Run(drive_run).read_steps().to_pydict()
    assert results["steps"] == len(steps["index"])
    assert results["labels"] == sum(label is not None for label in steps["label"])
    assert results["episodes"] == len(set(steps["episode"]))
    assert results["rounds"] == len(set(steps["round"]))
    assert results["finished"]


def test_eval_matches_the_python_api(drive_run):
    results = invoke_cli_json("eval", drive_run, "--episodes", 3, "--seed", 5)
    policy = dagger_ros.load_policy(drive_run)
    evaluation = dagger_ros.evaluate(policy, "dagger_ros.sim.drive:DriveEnv", episodes=3, seed=5)
    assert results["mean_return"] == evaluation.mean_return
    assert results["success_rate"] == evaluation.success_rate


def test_report_embeds_the_baseline_and_animations_in_one_file(drive_run):
    results = invoke_cli_json("report", drive_run, "--bc", "--episodes", 2)
    html = (drive_run / "report.html").read_text()
    assert f"{results['bc_success_rate']:.0%} success" in html
    assert Run(drive_run / "bc").read_progress().steps == 120
    links = re.findall(r'(?:src|href)="([^;"]*)', html)
    assert sorted(links) == ["data:image/gif"] * 2 + ["data:image/png"] * 3
    assert "&lt;b&gt;my run é" in html
    assert "<b>" not in html


def test_report_without_an_importable_env_names_the_omitted_parts(tmp_path):
    dagger_ros.train(lambda: Reach(), reach_expert, labels=50, run=tmp_path, **QUICK_SETTINGS)
    results = page.write_report(Run(tmp_path), Run(tmp_path).load_config(), episodes=2)
    assert "env=module:name" in results["left_out"]
    assert "States visited" in (tmp_path / "report.html").read_text()


def test_light_commands_never_import_torch(drive_run):
    for arguments in (["--help"], ["info", drive_run]):
        command = [sys.executable, "-X", "importtime", *CLI[1:], *arguments]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "typer" in imports
        assert "torch" not in imports


@pytest.mark.parametrize(
    ("module", "slow_modules"),
    [
        ("ros.supervisor", {"torch", "pyarrow", "gymnasium"}),
        ("ros.service_client", {"torch", "pyarrow", "dagger_ros.config"}),
        ("nodes.robot", {"torch", "pyarrow", "gymnasium"}),
    ],
)
def test_start_up_does_not_import_unneeded_modules(module, slow_modules):
    command = [sys.executable, "-c", f"import sys, dagger_ros.{module}; print(*sys.modules)"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert f"dagger_ros.{module}" in imported
    assert not slow_modules.intersection(imported)


def test_config_imports_modules_from_its_own_directory(tmp_path):
    (tmp_path / "task").mkdir()
    (tmp_path / "task" / "mine.py").write_text("print('hello')\ndef expert(o): return o[2] > 0")
    (tmp_path / "task" / "a.yaml").write_text("env: CartPole-v1\nexpert: mine:expert\nlabels: 30")
    assert run_cli_json("train", "task/a.yaml", "--run", "run", cwd=tmp_path)["labels"] == 30


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["train", "drive", "lables=5"], "did you mean 'labels'"),
        (["launch", "drive", "lables=5"], "did you mean 'labels'"),
        (["train", "drive", "expert=nowhere:f"], "No module named 'nowhere'"),
        (["train", "drive", "env=CartPol-v1"], "CartPole"),
    ],
)
def test_invalid_settings_create_no_run_directory(tmp_path, arguments, phrase):
    assert_clear_error(invoke_cli(*arguments, "--run", tmp_path / "run"), phrase)
    assert not (tmp_path / "run").exists()


def test_eval_rejects_a_directory_that_is_not_a_run(tmp_path):
    assert_clear_error(run_cli("eval", tmp_path), "not a run directory")


def test_run_resumes_after_sigkill_and_after_a_full_disk(tmp_path, start_job):
    run = tmp_path / "run"
    config = write_toy_config(tmp_path, labels=500, env_args={"pause": 0.001})
    job = start_job(*CLI, "train", config, "--run", run, use_fork_server=True)
    wait_until(lambda: count_stored_steps(run) > 100)
    stored_count = count_stored_steps(run)
    job.signal_process_group(signal.SIGKILL)
    job.wait()
    assert count_stored_steps(run) >= stored_count

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    failed_run = run_cli("train", config, "--run", run, preexec_fn=limit_file_size)
    assert_clear_error(failed_run, "cannot write", "File too large")
    stored_steps = Run(run).read_steps()
    assert invoke_cli_json("train", config, "--run", run)["labels"] == 500
    assert Run(run).read_steps().slice(0, len(stored_steps)).equals(stored_steps)
    assert_dataset_consistent(run)
