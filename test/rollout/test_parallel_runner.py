import signal
import socket
from contextlib import closing

import psutil
import pytest

import dagger_ros
from dagger_ros.core.seeds import SeedStream
from dagger_ros.data.run import Run
from dagger_ros.rollout import create_runner
from support import (
    CLI,
    QUICK_SETTINGS,
    count_stored_steps,
    invoke_cli_json,
    is_alive,
    read_step_rows,
    wait_until,
    write_toy_config,
)
from toy_envs import Reach, crashing_expert, reach_expert


def test_worker_crash_leaves_dataset_unchanged_and_budget_exact(tmp_path, monkeypatch):
    monkeypatch.setenv("DOOM", str(tmp_path / "doom"))
    settings = QUICK_SETTINGS | {"labels": 251, "workers": 2, "early_labels": 100, "learner": {}}
    for name in ("killed", "reference"):
        result = dagger_ros.train(lambda: Reach(), crashing_expert, run=tmp_path / name, **settings)
    rows = read_step_rows(tmp_path / "killed")
    assert (tmp_path / "doom").exists()
    assert rows == read_step_rows(tmp_path / "reference")
    assert sum(row["asked"] for row in rows) == result.labels == 251
    first_rows = [
        row for row, previous_row in zip(rows[1:], rows, strict=False) if previous_row["ending"]
    ]
    assert [row["episode"] for row in first_rows] == list(range(1, len(first_rows) + 1))
    assert len({tuple(row["observation"]) for row in first_rows}) == len(first_rows)

    run = Run(tmp_path / "killed")
    with closing(create_runner(run.load_config({"env": "toy_envs:Reach"}))) as runner:
        results = runner.evaluate_model(
            run.get_best_model_path(), episodes=20, seed=3, stream=SeedStream.EVALUATION
        )
    assert results == dagger_ros.evaluate(result.policy, Reach, episodes=20, seed=3)
    assert results.success_rate >= 0.8


def test_sigint_stores_every_label_and_stops_all_workers(tmp_path, start_job):
    run, calls = tmp_path / "run", tmp_path / "calls"
    config = write_toy_config(
        tmp_path,
        expert="toy_envs:logged_expert",
        labels=10**6,
        workers=2,
        env_args={"pause": 0.005},
    )
    job = start_job(*CLI, "train", config, "--run", run, env={"CALLS": str(calls)})
    wait_until(lambda: count_stored_steps(run) > 60)
    workers = psutil.Process(job.process.pid).children()
    job.signal_process_group(signal.SIGINT)
    job.wait()
    assert "Traceback" not in job.stderr
    assert Run(run).read_progress().labels == calls.stat().st_size
    wait_until(lambda: not any(map(is_alive, workers)), 20)


def test_unreachable_ray_address_raises_immediately():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(dagger_ros.DaggerError, match="cannot connect to ray="):
            dagger_ros.train(Reach, reach_expert, ray=f"127.0.0.1:{unused.getsockname()[1]}")


def test_environment_instance_is_rejected_with_multiple_workers():
    with pytest.raises(dagger_ros.DaggerError, match="give a callable"):
        dagger_ros.train(Reach(), reach_expert, workers=2)


def test_local_ray_reproduces_run_and_listens_only_on_loopback(tmp_path, hosts, start_job):
    pytest.importorskip("ray")
    config = write_toy_config(tmp_path, workers=2, env_args={"pause": 0.002})
    job = start_job(*hosts[0], *CLI, "train", config, "ray=local", "--run", tmp_path / "ray")
    wait_until(lambda: count_stored_steps(tmp_path / "ray") or job.process.poll() is not None)
    sockets = start_job(*hosts[0], "ss", "--listening", "--tcp", "--numeric", "--no-header")
    sockets.wait_for_success()
    job.wait_for_success()
    addresses = [line.split()[3] for line in sockets.stderr.splitlines()]
    assert addresses
    assert all("127.0.0.1" in address or "[::1]" in address for address in addresses), addresses
    invoke_cli_json("train", config, "--run", tmp_path / "plain")
    assert read_step_rows(tmp_path / "ray") == read_step_rows(tmp_path / "plain")
