"""200 SIGKILLs at random times, sent to the nodes of a live graph and to the importers."""

import random
import subprocess
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from benchmarks.common import CLI, ROOT, Sandbox, measure_command, print_table, run_cli
from benchmarks.exchange import write_turtlebot_bag
from dagger_ros.data import columns, layout
from dagger_ros.data.run import Run

NODE_KILL_COUNT, IMPORTER_KILL_COUNT = 155, 45
_IMPORT_ATTEMPTS_PER_RUN = 5
_PROGRESS_TIMEOUT_SECONDS = 90
_ROLES = ("robot", "policy", "expert", "aggregator", "trainer")
_IMPORT_COMMAND = (*CLI, "import", "--config", "turtlebot", "--run")
_CONFIG = {
    "env": "toy_envs:Reach",
    "expert": "toy_envs:reach_expert",
    "code": [str(ROOT / "test")],
    "labels": 10**8,
    "timeout": 600,
    "env_args": {"pause": 0.002},
    "learner": {"updates": 10, "hidden": [16]},
}


class SoakResult(NamedTuple):
    """One row of the table."""

    processes: str
    kill_count: int
    final_step_count: int
    lost_count: int
    duplicate_count: int


def main() -> None:
    """Verify after each kill that every stored step is still stored, exactly once."""
    random.seed(0)
    headers = ["Killed processes", "Kills", "Final steps", "Lost steps", "Duplicated steps"]
    print_table("Soak test", headers, [_kill_nodes(), _kill_importers()])


def _kill_nodes() -> SoakResult:
    kill_counts = Counter[str]()
    lost_count = 0
    with Sandbox() as sandbox:
        config_path = sandbox.write_config(_CONFIG)
        run_directory = sandbox.directory / "run"
        nodes = {role: sandbox.start_node(role, config_path, run_directory) for role in _ROLES}
        for kill_index in tqdm(range(NODE_KILL_COUNT)):
            if kill_index % 2 == 0:  # The other kills occur during start-up and resynchronisation.
                _wait_for_new_steps(run_directory, nodes, kill_counts)
            time.sleep(random.uniform(0, 0.8))
            role = random.choice(_ROLES)
            steps_before = _read_steps(run_directory)
            nodes[role].kill()
            nodes[role].wait()
            kill_counts[role] += 1
            lost_count += _count_lost_steps(steps_before, _read_steps(run_directory))
            nodes[role] = sandbox.start_node(role, config_path, run_directory)
        _wait_for_new_steps(run_directory, nodes, kill_counts)
        steps = _read_steps(run_directory)
        return SoakResult(
            processes=", ".join(f"{role} {kill_counts[role]}" for role in _ROLES),
            kill_count=NODE_KILL_COUNT,
            final_step_count=len(steps),
            lost_count=lost_count + _count_discontinuities(steps),
            duplicate_count=_count_duplicate_steps(steps),
        )


def _kill_importers() -> SoakResult:
    """Kill imports of one recording in several formats. Each run must contain it exactly once."""
    kill_count = lost_count = duplicate_count = run_count = 0
    with Sandbox() as sandbox:
        bag_path = sandbox.directory / "bag"
        reference_run = sandbox.directory / "reference"
        exported_bag = sandbox.directory / "exported_bag"
        exported_dataset = sandbox.directory / "lerobot"
        write_turtlebot_bag(bag_path, 600)
        import_seconds = measure_command(*_IMPORT_COMMAND, reference_run, bag_path).seconds
        run_cli("export", reference_run, "--to", "rosbag", exported_bag)
        run_cli("export", reference_run, "--to", "lerobot", exported_dataset)
        expected_step_count = len(_read_steps(reference_run))
        while kill_count < IMPORTER_KILL_COUNT:
            run_count += 1
            run_directory = sandbox.directory / f"run{run_count}"
            uses_lerobot = run_count % 3 == 0
            sources = (
                [exported_dataset] if uses_lerobot else [bag_path, reference_run, exported_bag]
            )
            for _ in range(min(_IMPORT_ATTEMPTS_PER_RUN, IMPORTER_KILL_COUNT - kill_count)):
                steps_before = _read_steps(run_directory)
                source = random.choice(sources)
                importer = sandbox.start_process(*_IMPORT_COMMAND, run_directory, source)
                try:
                    importer.wait(random.uniform(0.3, 1.1) * import_seconds)
                except subprocess.TimeoutExpired:
                    importer.kill()
                    importer.wait()
                    kill_count += 1
                lost_count += _count_lost_steps(steps_before, _read_steps(run_directory))
            measure_command(*_IMPORT_COMMAND, run_directory, sources[0])
            steps = _read_steps(run_directory)
            lost_count += max(0, expected_step_count - len(steps))
            duplicate_count += _count_duplicate_steps(steps)
    processes = "Importers of bags, runs and LeRobot datasets"
    return SoakResult(processes, kill_count, len(steps), lost_count, duplicate_count)


def _wait_for_new_steps(
    run_directory: Path, nodes: dict[str, subprocess.Popen[bytes]], kill_counts: Counter[str]
) -> None:
    step_count = len(_read_steps(run_directory))
    deadline = time.monotonic() + _PROGRESS_TIMEOUT_SECONDS
    while len(_read_steps(run_directory)) <= step_count:
        exited_roles = [role for role, node in nodes.items() if node.poll() is not None]
        if exited_roles:
            raise RuntimeError(f"the nodes {exited_roles} exited unexpectedly")
        if time.monotonic() > deadline:
            raise RuntimeError(f"no new step in {_PROGRESS_TIMEOUT_SECONDS} s; {kill_counts=}")
        time.sleep(0.2)


def _read_steps(run_directory: Path) -> pa.Table:
    if not (run_directory / layout.MANIFEST).exists():
        return pa.table({"stamp": pa.array([], "int64")})
    return Run(run_directory).read_steps()


def _count_lost_steps(before: pa.Table, after: pa.Table) -> int:
    """Return 0 if `before` is a prefix of `after`, and otherwise the length of `before`."""
    return 0 if after.slice(0, len(before)).equals(before) else len(before)


def _count_duplicate_steps(steps: pa.Table) -> int:
    return len(steps) - len(np.unique(steps["stamp"].to_numpy()))


def _count_discontinuities(steps: pa.Table) -> int:
    """Count transitions that violate the dynamics of `Reach`. Each indicates a missing step."""
    positions = columns.to_matrix(steps, "observation")[:, 2:]
    expected_displacements = 0.1 * columns.to_matrix(steps, "action")[:-1]
    errors = np.abs(np.diff(positions, axis=0) - expected_displacements).max(axis=1)
    is_same_episode = np.diff(steps["episode"].to_numpy()) == 0
    return int(((errors > 1e-4) & is_same_episode).sum())
