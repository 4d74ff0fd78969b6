"""Start-up time of every command, and the duration of every command and API call at two sizes."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import typer.main

import dagger_ros
from benchmarks.common import (
    CLI,
    ROOT,
    Sandbox,
    format_range,
    measure_command,
    print_table,
    run_cli,
    wait_for_file,
)
from dagger_ros.cli import app
from dagger_ros.data import layout
from dagger_ros.experts.drive import expert
from dagger_ros.sim.drive import DriveEnv

LABEL_COUNTS = (1000, 10_000)
_REPEAT_COUNT = 5
_LIVE_GRAPH_CONFIG = {
    "env": "benchmarks.null_env:NullEnv",
    "expert": "benchmarks.null_env:compute_expert_action",
    "code": [str(ROOT)],
    "rate": 20,
    "labels": 1_000_000,
}


def main() -> None:
    """Print the start-up times, and then time each command once on `drive` without trials."""
    print_startup_times()
    columns = [_measure_run(label_count) for label_count in LABEL_COUNTS]
    rows = [[name, *(f"{column[name]:.2f}" for column in columns)] for name in columns[0]]
    print_table("Wall time (s)", ["Command", *(f"{n:,} labels" for n in LABEL_COUNTS)], rows)


def print_startup_times() -> None:
    """Time `COMMAND --help` for every command, `info`, and `call` on a live robot node."""
    rows = []
    for command in _list_commands(typer.main.get_command(app)):
        arguments = [*command, "--help"]
        rows.append([f"`{' '.join(arguments)}`", _time_repeatedly(*arguments)])
    with tempfile.TemporaryDirectory() as run_directory:
        run_cli("train", "drive", "labels=100", "judge=doubt", "--run", run_directory)
        rows.append(["`info`", _time_repeatedly("info", run_directory)])
    with Sandbox() as sandbox:
        config_path = sandbox.write_config(_LIVE_GRAPH_CONFIG)
        run_directory = sandbox.directory / "run"
        for role in ("robot", "policy", "expert", "trainer"):
            sandbox.start_node(role, config_path, run_directory)
        aggregator = sandbox.start_node("aggregator", config_path, run_directory)
        wait_for_file(run_directory / layout.COMMIT_LOG, aggregator)
        call_seconds = _time_repeatedly("call", "disarm", env=sandbox.environment)
        rows.append(["`call disarm`, with discovery", call_seconds])
    print_table("Start-up time (s): median (minimum to maximum)", ["Command", "Wall time"], rows)


def _list_commands(command: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Yield the argument path of a Typer command, and of each subcommand under it."""
    yield path
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _list_commands(subcommand, (*path, name))


def _time_repeatedly(*arguments: object, env: dict[str, str] | None = None) -> str:
    costs = [measure_command(*CLI, *arguments, env=env) for _ in range(_REPEAT_COUNT)]
    return format_range((cost.seconds for cost in costs), ".2f")


def _measure_run(label_count: int) -> dict[str, float]:
    """Return the seconds of each command and API call on a run of `label_count` labels."""
    durations = {}
    with tempfile.TemporaryDirectory() as directory:
        run_directory = Path(directory, "run")
        for name, arguments in _create_commands(run_directory, label_count).items():
            durations[f"`{name}`"] = measure_command(*CLI, *arguments).seconds
        policy = dagger_ros.load_policy(run_directory)
        api_calls = {
            "train": partial(dagger_ros.train, DriveEnv, expert, labels=label_count),
            "load_policy": partial(dagger_ros.load_policy, run_directory),
            "read_steps": partial(dagger_ros.read_steps, run_directory),
            "evaluate": partial(dagger_ros.evaluate, policy, DriveEnv),
        }
        for name, api_call in api_calls.items():
            start_time = time.perf_counter()
            api_call()
            durations[f"`dagger_ros.{name}`"] = time.perf_counter() - start_time
    return durations


def _create_commands(run_directory: Path, label_count: int) -> dict[str, list[object]]:
    """Return the arguments of each command, in an order in which their inputs exist."""
    output_directory = run_directory.with_name("output")
    copy_directory = run_directory.with_name("copy")
    config_path = run_directory / layout.CONFIG
    settings = ["drive", f"labels={label_count}", "judge=doubt"]
    export = ["export", run_directory, "--to"]
    return {
        "train": ["train", *settings, "--run", run_directory],
        "train, on a finished run": ["train", *settings, "--run", run_directory],
        "launch": ["launch", *settings, "--run", output_directory / "graph"],
        "info": ["info", run_directory],
        "eval": ["eval", run_directory],
        "report": ["report", run_directory],
        "recover": ["recover", run_directory],
        "theory recover": ["theory", "recover", run_directory],
        "export --to onnx": [*export, "onnx", output_directory / "model.onnx"],
        "export --to lerobot": [*export, "lerobot", output_directory / "lerobot"],
        "export --to rosbag": [*export, "rosbag", output_directory / "bag"],
        "import": ["import", run_directory, "--config", config_path, "--run", copy_directory],
        "fit": ["fit", copy_directory],
    }
