"""Corrects frozen Meta-World policies with 250 labels, beside learning from scratch."""

import tempfile
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any
from unittest import mock

import numpy as np

import dagger_ros
from benchmarks.common import SEEDS, print_table, save_results
from benchmarks.comparison.frozen_bases import (
    BASE_KINDS,
    LAYOUT_SEEDS,
    LayoutEnv,
    load_base,
    run_episode,
)
from benchmarks.comparison.metaworld_tasks import TUNING_TASKS, compute_expert_action
from dagger_ros.config.architectures import ARCHITECTURES
from dagger_ros.core.base_policy import CORRECTOR_KIND
from dagger_ros.data.run import Run

# The tasks of FlowDAgger's table.
TASKS = tuple(task for task in TUNING_TASKS if task != "disassemble")
DESIGN_TASKS = ("assembly", "bin-picking", "dial-turn")
DESIGNS = {
    "gated replacement": ARCHITECTURES[CORRECTOR_KIND],
    "gated residual": "benchmarks.corrector_designs:GatedResidual",
    "plain residual": "benchmarks.corrector_designs:PlainResidual",
}
DEFAULT_DESIGN = "gated replacement"
_LABEL_COUNT = 250


def main() -> None:
    """Run every task with the default design, and a few with the others."""
    cases = [
        *product(TASKS, BASE_KINDS, [DEFAULT_DESIGN]),
        *product(DESIGN_TASKS, BASE_KINDS, DESIGNS.keys() - {DEFAULT_DESIGN}),
    ]
    results = [measure_corrector(*case) for case in cases]
    scratch = {task: train_and_evaluate(task) for task in TASKS}
    save_results("corrector", {"corrected": results, "scratch": scratch})
    print_results(results, scratch)


def measure_corrector(task: str, kind: str, design: str) -> dict[str, Any]:
    """Return the outcome on each layout, before and after the correction of one base."""
    base = load_base(task, kind)
    with mock.patch.dict(ARCHITECTURES, {CORRECTOR_KIND: DESIGNS[design]}):
        successes = train_and_evaluate(task, base.path)
    case = {"task": task, "kind": kind, "design": design}
    return case | {"before": base.successes, "after": successes}


def train_and_evaluate(task: str, base_policy: str | None = None) -> list[bool]:
    """Return the outcomes of the last round's model. Trials do not select it, so two suffice."""
    env = LayoutEnv(task)
    settings = {"labels": _LABEL_COUNT, "seed": SEEDS[0], "trials": 2}
    with tempfile.TemporaryDirectory() as run:
        expert = partial(compute_expert_action, task)
        result = dagger_ros.train(env, expert, base_policy=base_policy, run=run, **settings)
        model_path = Run(run).get_model_path(result.rounds[-1].model)
        policy = dagger_ros.load_policy(model_path, base_policy=base_policy)
    return [run_episode(policy, env, seed) for seed in LAYOUT_SEEDS]


def print_results(results: Sequence[dict[str, Any]], scratch: dict[str, list[bool]]) -> None:
    """Print the success by task, by kind of base, and by design."""

    def summarize(tasks: Sequence[str], kinds: Sequence[str], design: str) -> list[str]:
        selected = [
            result
            for result in results
            if result["task"] in tasks and result["kind"] in kinds and result["design"] == design
        ]
        before, after = (np.array([row[key] for row in selected]) for key in ("before", "after"))
        from_scratch = np.mean([scratch[task] for task in tasks])
        rates = (before.mean(), after.mean(), from_scratch, 1 - after[before].mean())
        return [f"{rate:.1%}" for rate in rates]

    headers = ["Base", "Corrected", "From scratch", "Lost where the base succeeded"]
    tables = {
        "Task": [[task, *summarize([task], BASE_KINDS, DEFAULT_DESIGN)] for task in TASKS],
        "Kind": [[kind, *summarize(TASKS, [kind], DEFAULT_DESIGN)] for kind in BASE_KINDS],
        "Design": [[name, *summarize(DESIGN_TASKS, BASE_KINDS, name)] for name in DESIGNS],
    }
    for key, rows in tables.items():
        print_table(f"Success at {_LABEL_COUNT} labels, by {key.lower()}", [key, *headers], rows)
