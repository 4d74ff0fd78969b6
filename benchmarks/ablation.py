"""Ablation of the defaults: the score at a fixed label count, with one setting changed."""

import statistics
from itertools import product
from typing import Any

from benchmarks.common import SEEDS, print_table, save_results
from benchmarks.comparison.runner import run_jobs

# Near the label count at which each task reaches the target score, where a change has most effect.
LABEL_COUNTS = {"hopper": 252, "ant": 692, "panda": 340}
# Scores at these label counts vary by 0.2 between seeds.
_EXTENDED_SEEDS = range(SEEDS.start, SEEDS.stop + 10)
VARIANTS: dict[str, dict[str, Any]] = {
    "Defaults": {},
    "`method=plain-dagger`": {"method": "plain-dagger"},
    "`beta=first`": {"beta": "first"},
    "`favour_short=1`": {"favour_short": 1},
    "`follow_up=1`": {"follow_up": 1},
    "`learner.differences=0`": {"learner": {"differences": 0}},
    "`learner.orthogonalise=0`": {"learner": {"orthogonalise": 0}},
    "`learner.relevance=0 learner.pruning=0`": {"learner": {"relevance": 0, "pruning": 0}},
    "`learner.loss=squared`": {"learner": {"loss": "squared"}},
    "`learner.members=1`": {"learner": {"members": 1}},
}


def main() -> None:
    """Run each variant on each task and seed."""
    jobs = [
        {
            "side": "our",
            "name": name,
            "task": task,
            "seed": seed,
            "settings": VARIANTS[name] | {"labels": LABEL_COUNTS[task]},
            "evaluates_checkpoints": False,
            "final_episode_share": 0.25,
        }
        for seed, task, name in product(_EXTENDED_SEEDS, LABEL_COUNTS, VARIANTS)
    ]
    results = run_jobs(jobs)
    save_results("ablation", results)

    def format_cell(name: str, task: str) -> str:
        points = [run["end"] for run in results if (run["name"], run["task"]) == (name, task)]
        scores = [point["score"] for point in points]
        standard_error = statistics.stdev(scores) / len(scores) ** 0.5
        seconds = statistics.median(point["wall"] for point in points)
        return f"{statistics.fmean(scores):.2f} ± {standard_error:.2f}, {seconds:.1f} s"

    print_table(
        "Mean score ± standard error, and median wall time",
        ["Variant", *(f"{task}, {count} labels" for task, count in LABEL_COUNTS.items())],
        [[name, *(format_cell(name, task) for task in LABEL_COUNTS)] for name in VARIANTS],
    )
