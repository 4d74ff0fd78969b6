"""Success rates of DAgger and behaviour cloning on the camera tasks, with a time breakdown."""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import product

from tqdm import tqdm

from benchmarks.common import SEEDS, format_range, print_records, run_cli, save_results
from dagger_ros.config import loader
from dagger_ros.core.step import Tick
from dagger_ros.data.run import Run
from dagger_ros.experts.scripted import ScriptedExpert
from dagger_ros.sim.simulation import GymnasiumRobot

TASKS = ("drive-camera", "pick-camera")
METHODS = ("dagger", "bc")


def main() -> None:
    """Train two runs at a time, one on each core, and evaluate each on 100 unseen episodes."""
    seeds = SEEDS[:3]
    jobs = list(product(TASKS, METHODS, seeds))
    with ThreadPoolExecutor(2) as pool:
        progress = tqdm(pool.map(_train_and_evaluate, jobs), total=len(jobs))
        results = dict(zip(jobs, progress, strict=True))
    save_results("cameras", [[*job, result] for job, result in results.items()])
    records = [
        _summarize_runs(task, method, [results[task, method, seed] for seed in seeds])
        for task, method in product(TASKS, METHODS)
    ]
    print_records("Camera tasks", records)


def _summarize_runs(task: str, method: str, runs: list[dict[str, float]]) -> dict[str, object]:
    vector_task = task.removesuffix("-camera")
    render_seconds = _measure_step_seconds(task) - _measure_step_seconds(vector_task)
    total_seconds = sum(run["seconds"] for run in runs)
    train_seconds = sum(run["train_seconds"] for run in runs)
    step_count = sum(run["step_count"] for run in runs)
    return {
        "Task": task,
        "Method": method,
        "Success rate by seed": ", ".join(f"{run['success_rate']:.0%}" for run in runs),
        "Wall time (s)": format_range((run["seconds"] for run in runs), ".0f"),
        "Training share": f"{train_seconds / total_seconds:.0%}",
        "Rendering share": f"{render_seconds * step_count / total_seconds:.0%}",
        "Render time (ms)": f"{1000 * render_seconds:.2f}",
    }


def _train_and_evaluate(job: tuple[str, str, int]) -> dict[str, float]:
    task, method, seed = job
    with tempfile.TemporaryDirectory() as run_directory:
        start_time = time.perf_counter()
        summary = run_cli("train", task, f"method={method}", f"seed={seed}", "--run", run_directory)
        seconds = time.perf_counter() - start_time
        rounds = Run(run_directory).read_rounds()
        evaluation = run_cli("eval", run_directory, "--episodes", 100, "--seed", seed)
    trial_step_count = sum(trial.steps for metrics in rounds for trial in metrics.trials.values())
    return {
        "success_rate": evaluation["success_rate"],
        "seconds": seconds,
        "train_seconds": sum(metrics.train_seconds for metrics in rounds),
        "step_count": summary["steps"] + trial_step_count,
    }


def _measure_step_seconds(task: str) -> float:
    """Return the median duration of one simulation step under the expert's actions."""
    config = loader.load_config(task)
    expert = ScriptedExpert.from_config(config)
    durations = []
    with closing(GymnasiumRobot(config)) as simulation:
        for seed in range(4):
            simulation.reset(seed)
            for _ in range(35):
                query = Tick(0, 0, simulation.get_privileged_state())
                action = expert.compute_label(query, simulation.spec)
                start_time = time.perf_counter()
                simulation.step(action)
                durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)
