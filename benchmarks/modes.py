"""Policy heads on demonstrations that pass each obstacle on a random side."""

import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import Any

import torch

import dagger_ros
from benchmarks.common import SEEDS, format_range, print_table
from benchmarks.fork_env import ForkEnv
from dagger_ros.config.architectures import ARCHITECTURES
from dagger_ros.experts.drive import expert

ARCHITECTURES["flow"] = "benchmarks.flow_matching:FlowMatching"

_LABEL_COUNT = 3000
HEADS: dict[str, dict[str, Any]] = {
    "Regression": {},
    "Regression, `loss=squared`": {"learner": {"loss": "squared"}},
    "`modes=4`": {"learner": {"modes": 4}},
    "`modes=4 chunk=4`": {"learner": {"modes": 4, "chunk": 4}},
    "Flow matching": {
        "round_labels": _LABEL_COUNT,  # One round, so that every update draws on all the labels.
        "learner": {
            "kind": "flow",
            "members": 1,
            "hidden": [128, 128, 128],
            "batch": 256,
            "updates": 8000,
            "learning_rate": 0.13,
        },
    },
}


def main() -> None:
    """Clone 3,000 labels with each head, and evaluate it on 100 unseen episodes."""
    seeds = SEEDS[:3]
    jobs = list(product(HEADS, seeds))
    with ProcessPoolExecutor(2) as pool:
        results = dict(zip(jobs, pool.map(_train_and_evaluate, jobs), strict=True))
    rows = []
    for head in HEADS:
        success_rates, durations = zip(*(results[head, seed] for seed in seeds), strict=True)
        formatted_rates = ", ".join(f"{rate:.0%}" for rate in success_rates)
        rows.append([head, formatted_rates, format_range(durations, ".0f")])
    print_table(
        "Passing three pillars", ["Head", "Success rate by seed", "Training CPU time (s)"], rows
    )


def _train_and_evaluate(job: tuple[str, int]) -> tuple[float | None, float]:
    """Return the success rate, and the CPU seconds of collection and training."""
    head, seed = job
    torch.manual_seed(seed)  # Flow matching samples its actions.
    with ForkEnv(odometry=False) as env:
        start_time = time.process_time()
        result = dagger_ros.train(
            env, expert, method="bc", labels=_LABEL_COUNT, seed=seed, **HEADS[head]
        )
        duration = time.process_time() - start_time
        return dagger_ros.evaluate(result.policy, env, seed=seed).success_rate, duration
