"""Labels and time to 90% mean success on Meta-World, for this package and for `imitation`."""

import statistics
from itertools import product

from benchmarks.common import SEEDS, print_table, save_results
from benchmarks.comparison.metaworld_tasks import TUNING_TASKS
from benchmarks.comparison.runner import run_jobs
from benchmarks.peer import OURS, PEER_TUNED, Results

type Point = dict[str, float]

_TARGET_SUCCESS_RATE = 0.9
# This package trains longer in its last round, so each of its budgets is a separate run.
_OUR_BUDGETS = (350, 500)
_PEER_BUDGETS = (1000, 2000, 3000, 4000)
_LEARNERS = [
    *(
        {
            "name": OURS,
            "side": "our",
            "settings": {"labels": budget},
            "evaluates_checkpoints": False,
            "final_episode_share": 1,
        }
        for budget in _OUR_BUDGETS
    ),
    {
        "name": PEER_TUNED,
        "side": "imitation",
        "settings": {"tuned": True, "labels": _PEER_BUDGETS[-1]},
        "scored_label_counts": _PEER_BUDGETS,
    },
]


def main() -> None:
    """Run both learners on each tuning task, interleaved."""
    jobs = [
        {"task": task, "seed": SEEDS.start} | learner
        for task, learner in product(TUNING_TASKS, _LEARNERS)
    ]
    results = run_jobs(jobs)
    save_results("metaworld_peer", results)
    report_results(results)


def report_results(results: Results) -> None:
    """Print the mean costs and success rate at each budget, and the ratios at the target."""
    curves = {name: _compute_mean_curve(results, name) for name in (OURS, PEER_TUNED)}
    rows = [
        [name, f"{point['labels']:,.0f}", f"{point['cpu']:.1f}", f"{point['score']:.1%}"]
        for name, curve in curves.items()
        for point in curve
    ]
    print_table("Means over the tuning tasks", ["Learner", "Labels", "CPU (s)", "Success"], rows)
    our_point, peer_point = (_find_crossing(curves[name]) for name in (OURS, PEER_TUNED))
    if our_point is None:
        print(f"\n{OURS} did not reach {_TARGET_SUCCESS_RATE:.0%}.")
        return
    prefix = "" if peer_point else "over "
    peer_point = peer_point or curves[PEER_TUNED][-1]
    print_table(
        f"Cost of {_TARGET_SUCCESS_RATE:.0%} mean success: `imitation` over {OURS}",
        ["Labels", "CPU time"],
        [[f"{prefix}{peer_point[key] / our_point[key]:.1f}x" for key in ("labels", "cpu")]],
    )


def _compute_mean_curve(results: Results, name: str) -> list[Point]:
    """Return the mean over the tasks of a learner's costs and score, for each of its budgets."""
    points_by_task: dict[str, list[Point]] = {}
    for run in results:
        if run["name"] == name:
            points_by_task.setdefault(run["task"], []).extend(run["curve"] or [run["end"]])
    return [
        {key: statistics.fmean(point[key] for point in points) for key in points[0]}
        for points in zip(*points_by_task.values(), strict=True)
    ]


def _find_crossing(curve: list[Point]) -> Point | None:
    return next(
        (point for point in curve if round(point["score"], 6) >= _TARGET_SUCCESS_RATE), None
    )
