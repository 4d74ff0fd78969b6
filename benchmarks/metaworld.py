"""Success on Meta-World at 500 labels, for DAgger and for behaviour cloning."""

import statistics
from collections.abc import Sequence
from itertools import product

from benchmarks.common import SEEDS, print_table, save_results
from benchmarks.comparison.metaworld_tasks import TUNING_TASKS, list_task_names
from benchmarks.comparison.runner import run_jobs

_LABEL_COUNT = 500
_METHODS = ("dagger", "bc")


def main() -> None:
    """Run the tuning tasks on three seeds, and the other tasks on one."""
    other_tasks = [task for task in list_task_names() if task not in TUNING_TASKS]
    measure_success("tuning", TUNING_TASKS, SEEDS[:3])
    measure_success("other", other_tasks, SEEDS[:1])


def measure_success(set_name: str, tasks: Sequence[str], seeds: Sequence[int]) -> None:
    """Print each method's success rate on unseen episodes, and save the raw results."""
    jobs = [
        {
            "side": "our",
            "name": method,
            "task": task,
            "seed": seed,
            "settings": {"method": method, "labels": _LABEL_COUNT},
            "evaluates_checkpoints": False,
            "final_episode_share": 1,
        }
        for seed, task, method in product(seeds, tasks, _METHODS)
    ]
    results = run_jobs(jobs)
    save_results(f"metaworld-{set_name}", results)

    def format_mean(method: str, selected_tasks: Sequence[str]) -> str:
        runs = [run for run in results if run["name"] == method and run["task"] in selected_tasks]
        return f"{statistics.fmean(run['end']['score'] for run in runs):.1%}"

    rows = [[task, *(format_mean(method, [task]) for method in _METHODS)] for task in tasks]
    rows.append(["Mean", *(format_mean(method, tasks) for method in _METHODS)])
    print_table(
        f"Success rate at {_LABEL_COUNT} labels on the {len(tasks)} {set_name} tasks",
        ["Task", "DAgger", "Behaviour cloning"],
        rows,
    )
