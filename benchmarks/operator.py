"""A simulated operator's total time under each method, until 90% autonomous success."""

import math
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from itertools import product
from pathlib import Path

import numpy as np
from tqdm import tqdm

from benchmarks.common import SEEDS, format_range, print_table, save_results
from benchmarks.comparison import metaworld_tasks
from benchmarks.comparison.tasks import get_task
from dagger_ros import load_policy
from dagger_ros.config import loader
from dagger_ros.config.schema import Config, validate_config
from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.core.seeds import SeedStream, derive_seed
from dagger_ros.data import step_categories
from dagger_ros.data.run import Run
from dagger_ros.loop import run_dagger
from dagger_ros.policies.policy import Policy
from dagger_ros.rollout import UserCode
from dagger_ros.rollout.evaluation import evaluate_episode
from dagger_ros.sim.simulation import GymnasiumRobot

type Job = tuple[str, str, int]
type Cost = dict[str, float]

BUNDLED_TASKS = ("drive", "pick")
# Of the tuning tasks on which a scripted expert's DAgger reaches 90% with 500 labels, the four on
# which cloning is weakest.
METAWORLD_TASKS = ("pick-place", "hand-insert", "lever-pull", "disassemble")
METHODS = ("bc", "dart", "hg-dagger", "iwr", "sirius", "robot-gated", "guided")
_BUNDLED_EPISODE_COUNT, _METAWORLD_EPISODE_COUNT = 50, 20
_METAWORLD_EPISODE_STEPS = 200
# Models are evaluated only within this range of session times.
_MIN_SESSION_SECONDS, _MAX_SESSION_SECONDS = 35, 300
# A model is evaluated if the session has grown by this factor since the last evaluated one, so a
# method with more rounds gets no more attempts.
_EVALUATION_GROWTH = 1.15
_COST_HEADERS = {
    "session_seconds": "Total time (s)",
    "operator_seconds": "In control (s)",
    "takeover_count": "Takeovers",
}


class _EarlyStopError(Exception):
    """Raised from `on_round` to end a run early."""


def main() -> None:
    """Run each method on each task and seed."""
    jobs = list(product((*BUNDLED_TASKS, *METAWORLD_TASKS), METHODS, SEEDS))
    with ProcessPoolExecutor(2) as pool:
        progress = tqdm(pool.map(measure_cost, jobs), total=len(jobs))
        costs = dict(zip(jobs, progress, strict=True))
    save_results("operator", [[*job, cost] for job, cost in costs.items()])
    report_costs(costs)


def report_costs(costs: dict[Job, Cost]) -> None:
    """Print each method's costs, and its median total time relative to that of `bc`."""
    groups: dict[tuple[str, str], list[Cost]] = {}
    for (task, method, _), cost in costs.items():
        groups.setdefault((task, method), []).append(cost)
    median_seconds = {
        key: statistics.median(cost["session_seconds"] for cost in group)
        for key, group in groups.items()
    }
    rows = []
    for (task, method), group in groups.items():
        cells = [format_range((cost[key] for cost in group), ".0f") for key in _COST_HEADERS]
        ratio = median_seconds[task, method] / median_seconds[task, "bc"]
        rows.append([task, f"`{method}`", *cells, f"{ratio:.2f}" if 0 < ratio < math.inf else ""])
    print_table(
        "Cost of 90% autonomous success, with a simulated operator: median (minimum to maximum)",
        ["Task", "Method", *_COST_HEADERS.values(), "Total time / `bc`"],
        rows,
    )


def measure_cost(job: Job) -> Cost:
    """Return the cost up to the first model that reaches the success rate, or infinite costs."""
    task, method, seed = job
    config, code = _create_config(task, {"method": method, "seed": seed})
    assert config.operator
    period = config.operator.period
    episode_count = _BUNDLED_EPISODE_COUNT if task in BUNDLED_TASKS else _METAWORLD_EPISODE_COUNT
    episode_seeds = [
        derive_seed(seed, SeedStream.EVALUATION, episode) for episode in range(episode_count)
    ]
    cost = dict.fromkeys(_COST_HEADERS, math.inf)
    evaluated_step_count = 0

    def on_round(metrics: RoundMetrics) -> None:
        nonlocal evaluated_step_count
        if period * metrics.steps > _MAX_SESSION_SECONDS:
            raise _EarlyStopError
        if not metrics.accepted or metrics.steps < _EVALUATION_GROWTH * evaluated_step_count:
            return
        evaluated_step_count = metrics.steps
        if period * metrics.steps < _MIN_SESSION_SECONDS:
            return
        if _reaches_success_rate(simulation, load_policy(run_directory), episode_seeds):
            steps = Run(run_directory).read_steps().slice(0, metrics.steps)
            # Hold steps count too: the robot holds only while it waits for the operator.
            is_operator_step = np.array(steps["driver"]) != "policy"
            cost["operator_seconds"] = period * is_operator_step.sum()
            cost["takeover_count"] = float(step_categories.compute_intervention_mask(steps).sum())
            cost["session_seconds"] = period * len(steps)
            raise _EarlyStopError

    with (
        tempfile.TemporaryDirectory() as run_directory,
        closing(GymnasiumRobot(config)) as simulation,
        suppress(_EarlyStopError),
    ):
        run_dagger(config, Path(run_directory), on_round=on_round, code=code)
    return cost


def _create_config(task: str, settings: dict[str, object]) -> tuple[Config, UserCode | None]:
    if task in BUNDLED_TASKS:
        return loader.load_config(task, settings | {"expert": "operator", "labels": 20_000}), None
    module = metaworld_tasks.__name__
    task_settings = {
        "env": f"{module}:MetaWorldEnv",
        "env_args": {"name": task},
        "episode_steps": _METAWORLD_EPISODE_STEPS,
        "expert": {"operator": {"script": f"{module}:compute_expert_action"}},
    }
    return validate_config(settings | task_settings), UserCode(expert=get_task(task).expert)


def _reaches_success_rate(
    simulation: GymnasiumRobot, policy: Policy, episode_seeds: list[int]
) -> bool:
    """Return whether at most a tenth of the episodes fail.

    Failed seeds move to the front of `episode_seeds`, so that the next model is rejected sooner.
    """
    failure_count = 0
    for episode_seed in episode_seeds.copy():
        if evaluate_episode(simulation, policy, episode_seed).success:
            continue
        episode_seeds.remove(episode_seed)
        episode_seeds.insert(0, episode_seed)
        failure_count += 1
        if failure_count > len(episode_seeds) // 10:
            return False
    return True
