"""Labels, steps and time to a normalised score of 0.95, for this package and for `imitation`."""

import math
import statistics
from itertools import product
from typing import Any

from matplotlib.figure import Figure

from benchmarks.common import OUTPUT_DIRECTORY, SEEDS, format_range, print_table, save_results
from benchmarks.comparison.runner import run_jobs
from benchmarks.comparison.tasks import TARGET_SCORE

type Results = list[dict[str, Any]]

TASKS = ("hopper", "ant", "panda")
OURS, PEER_TUNED, PEER_DEFAULTS = "dagger_ros", "imitation, tuned", "imitation, defaults"
LEARNERS: dict[str, dict[str, Any]] = {
    OURS: {
        "side": "our",
        "evaluates_checkpoints": True,
        "final_episode_share": 1,
        "settings": {"labels": 2000},
    },
    "dagger_ros, BC": {
        "side": "our",
        "evaluates_checkpoints": True,
        "final_episode_share": 0,
        "settings": {"labels": 3000, "method": "bc"},
    },
    PEER_TUNED: {"side": "imitation", "settings": {"tuned": True, "labels": 9000}},
    PEER_DEFAULTS: {"side": "imitation", "settings": {"tuned": False, "labels": 24_000}},
}
# With its defaults the peer does not learn `panda`, where each label also takes longest.
_JOB_OVERRIDES = {("panda", PEER_DEFAULTS): {"settings": {"tuned": False, "labels": 12_000}}}
# Costs vary severalfold between seeds, so the two closest learners run on more seeds.
_EXTENDED_SEEDS = range(SEEDS.start, SEEDS.stop + 4)
_COST_FORMATS = {"labels": ",.0f", "steps": ",.0f", "wall": ".1f", "cpu": ".1f"}
_AXIS_LABELS = {"labels": "Expert labels", "wall": "Wall time (s)"}
_COLOURS = ("#0b6bcb", "#8a94a3", "#d9730d", "#a23b72")


def main() -> None:
    """Run every learner on every task and seed, interleaved."""
    jobs = []
    for seed, task, name in product(_EXTENDED_SEEDS, TASKS, LEARNERS):
        if seed in SEEDS or name in (OURS, PEER_TUNED):
            job = {"name": name, "task": task, "seed": seed} | LEARNERS[name]
            jobs.append(job | _JOB_OVERRIDES.get((task, name), {}))
    results = run_jobs(jobs)
    save_results("peer", results)
    report_results(results)


def report_results(results: Results) -> None:
    """Print the tables, and plot the learning curves."""
    groups = {
        (task, name): [run for run in results if (run["task"], run["name"]) == (task, name)]
        for task, name in product(TASKS, LEARNERS)
    }
    _print_costs(groups)
    _print_ratios(groups)
    _plot_learning_curves(groups)


def _print_costs(groups: dict[tuple[str, str], Results]) -> None:
    rows = []
    for (task, name), runs in groups.items():
        reached_count = sum(run["crossing"] is not None for run in runs)
        cells = [format_range(get_costs(runs, key), spec) for key, spec in _COST_FORMATS.items()]
        rows.append([task, name, f"{reached_count}/{len(runs)}", *cells])
    print_table(
        f"Cost of a confirmed score of {TARGET_SCORE}: median (minimum to maximum)",
        ["Task", "Learner", "Runs that reached it", "Labels", "Steps", "Wall (s)", "CPU (s)"],
        rows,
    )


def _print_ratios(groups: dict[tuple[str, str], Results]) -> None:
    rows = []
    for task in TASKS:
        our_runs = groups[task, OURS]
        ratios = [
            format_ratio(groups[task, peer], our_runs, key)
            for peer, key in product((PEER_TUNED, PEER_DEFAULTS), ("labels", "wall"))
        ]
        final_scores = format_range((run["end"]["score"] for run in our_runs), ".2f")
        rows.append([task, *ratios, final_scores])
    ratio_headers = ["Labels, tuned", "Wall, tuned", "Labels, defaults", "Wall, defaults"]
    print_table(
        "Median cost of `imitation` over that of dagger_ros, and the final score of dagger_ros",
        ["Task", *ratio_headers, "Final score"],
        rows,
    )


def get_costs(runs: Results, key: str) -> list[float]:
    """Return each run's cost at the target score, or infinity if it never reached it."""
    return [run["crossing"][key] if run["crossing"] else math.inf for run in runs]


def format_ratio(peer_runs: Results, our_runs: Results, key: str) -> str:
    """Return the ratio of the median costs.

    A peer run that never reached the target counts with its total cost, so the ratio may be a
    lower bound.
    """
    peer_cost = statistics.median((run["crossing"] or run["end"])[key] for run in peer_runs)
    ratio = peer_cost / statistics.median(get_costs(our_runs, key))
    is_lower_bound = peer_cost < statistics.median(get_costs(peer_runs, key))
    return f"over {ratio:.1f}x" if is_lower_bound else f"{ratio:.1f}x"


def _plot_learning_curves(groups: dict[tuple[str, str], Results]) -> None:
    figure = Figure(figsize=(11, 6), layout="constrained")
    axes_grid = figure.subplots(len(_AXIS_LABELS), len(TASKS), sharey=True)
    colours = dict(zip(LEARNERS, _COLOURS, strict=True))
    legend_lines = {}
    for axes_row, (key, axis_label) in zip(axes_grid, _AXIS_LABELS.items(), strict=True):
        for (task, name), runs in groups.items():
            axes = axes_row[TASKS.index(task)]
            for run in runs:
                costs = [point[key] for point in run["curve"]]
                scores = [point["score"] for point in run["curve"]]
                lines = axes.plot(costs, scores, color=colours[name], linewidth=1, alpha=0.55)
                legend_lines[name] = lines[0]
                if crossing := run["crossing"]:
                    axes.plot(crossing[key], crossing["score"], "o", color=colours[name])
            axes.set(xscale="log", xlabel=axis_label, ylim=(-0.15, 1.15))
            axes.axhline(TARGET_SCORE, color="black", linewidth=0.5, linestyle=":")
        axes_row[0].set_ylabel("Normalised score")
    for axes, task in zip(axes_grid[0], TASKS, strict=True):
        axes.set_title(task)
    figure.legend(
        legend_lines.values(), legend_lines, loc="outside upper center", ncols=4, frameon=False
    )
    figure.savefig(OUTPUT_DIRECTORY / "peer.png", dpi=110)
