"""Runs comparison jobs as subprocesses, each pinned to its own core."""

import json
import os
import queue
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tqdm import tqdm

from benchmarks.common import OUTPUT_DIRECTORY, ROOT, create_clean_environment
from benchmarks.comparison import evaluator
from benchmarks.comparison.tasks import TASKS, get_task

_PEER_DEPENDENCIES = (
    "stable-baselines3~=2.0",
    "seals~=0.2.1",
    "huggingface-sb3~=3.0",
    "datasets",
    "matplotlib",
    "rich",
    "sacred",
    "scikit-learn",
    "tensorboard",
    "tqdm",
    f"torch=={version('torch')}",
)
# Meta-World needs Gymnasium 1, which `imitation` does not declare, so it has its own environment.
_SUITE_DEPENDENCIES = {
    "pybullet": (
        "pybullet==3.2.7",
        "panda-gym==3.0.7",
        "pybullet-envs-gymnasium==0.6.0",
        "gymnasium~=0.29",
    ),
    "metaworld": ("metaworld==3.1.2", "packaging"),
}
# Its declared dependencies include pygame, which has no wheel and is only used for rendering.
_PEER_REQUIREMENT = ("--no-deps", "imitation==1.0.1")
_ENVIRONMENT = create_clean_environment() | {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "HF_HUB_OFFLINE": "1",
}


def run_jobs(jobs: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return each job merged with its result. A job has a `side`, `task`, `seed` and `settings`."""
    free_cores: queue.Queue[int] = queue.Queue()
    for core in sorted(os.sched_getaffinity(0))[:2]:
        free_cores.put(core)
    interpreters = [_prepare_interpreter(job) for job in jobs]
    jobs = [job | {"reference_outcomes": _measure_reference_outcomes(job["task"])} for job in jobs]

    def run_on_free_core(job: dict[str, Any], interpreter: str) -> dict[str, Any]:
        core = free_cores.get()
        try:
            return job | _run_job(job, interpreter, core)
        finally:
            free_cores.put(core)

    with ThreadPoolExecutor(free_cores.qsize()) as pool:
        results = pool.map(run_on_free_core, jobs, interpreters)
        return list(tqdm(results, total=len(jobs), unit="run"))


def _run_job(job: dict[str, Any], interpreter: str, core: int) -> dict[str, Any]:
    with tempfile.NamedTemporaryFile() as output_file:
        module = f"benchmarks.comparison.{job['side']}_side"
        argument = json.dumps(job | {"output_path": output_file.name})
        command = ["taskset", "--cpu-list", str(core), interpreter, "-m", module, argument]
        process = subprocess.run(
            command, cwd=ROOT, env=_ENVIRONMENT, capture_output=True, text=True
        )
        if process.returncode:
            raise RuntimeError(f"{job} exited with {process.returncode}:\n{process.stderr[-3000:]}")
        return json.loads(Path(output_file.name).read_text())


@cache
def _measure_reference_outcomes(task_name: str) -> tuple[float, float]:
    """Return the mean outcomes of random actions and of the expert on the confirmation seeds."""
    task = get_task(task_name)
    if not task.is_normalised:
        return 0, 1
    _, episode_count = task.episode_counts
    first_seed = evaluator.FIRST_CONFIRMATION_SEED
    seeds = range(first_seed, first_seed + episode_count)

    def compute_mean_outcome(policy: evaluator.PolicyFunction) -> float:
        outcomes = [evaluator.evaluate_episode(task, env, policy, seed) for seed in seeds]
        return statistics.fmean(outcomes)

    with task.make_env() as env:
        env.action_space.seed(0)
        random_outcome = compute_mean_outcome(lambda _: env.action_space.sample())
        return random_outcome, compute_mean_outcome(task.expert)


def _prepare_interpreter(job: dict[str, Any]) -> str:
    """Return the job's Python. The virtual environment of `imitation` is created if missing."""
    if job["side"] == "our":
        return sys.executable
    suite = "pybullet" if job["task"] in TASKS else "metaworld"
    venv_directory = OUTPUT_DIRECTORY / f"imitation-{suite}-venv"
    interpreter = str(venv_directory / "bin" / "python")
    if not (venv_directory / ".ready").exists():
        subprocess.run([sys.executable, "-m", "venv", venv_directory], check=True, env=_ENVIRONMENT)
        for arguments in (_SUITE_DEPENDENCIES[suite] + _PEER_DEPENDENCIES, _PEER_REQUIREMENT):
            command = [interpreter, "-m", "pip", "install", "--quiet", *arguments]
            subprocess.run(command, check=True, env=_ENVIRONMENT)
        (venv_directory / ".ready").touch()
    return interpreter
