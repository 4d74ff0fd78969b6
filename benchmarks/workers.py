"""Collection throughput of one process and of two workers on `pick`."""

import statistics
import tempfile
import time
from collections import defaultdict
from itertools import product
from typing import Any

import dagger_ros
from benchmarks.common import SEEDS, format_range, print_table
from dagger_ros.experts.pick import expert
from dagger_ros.sim.pick import PickEnv

_CASES = {
    "Rounds of 3,000 labels": {"labels": 6000, "round_labels": 3000, "early_labels": 0},
    "Default rounds": {"labels": 2000},
}


def main() -> None:
    """Measure each case with each seed and worker count, interleaved."""
    step_rates = defaultdict(list)
    for seed, name, worker_count in product(SEEDS, _CASES, (1, 2)):
        settings = _CASES[name] | {"seed": seed, "workers": worker_count}
        step_rates[name, worker_count].append(_measure_step_rate(settings))
    rows = []
    for name in _CASES:
        serial_rates, parallel_rates = step_rates[name, 1], step_rates[name, 2]
        speedup = statistics.median(parallel_rates) / statistics.median(serial_rates)
        cells = [format_range(serial_rates, ",.0f"), format_range(parallel_rates, ",.0f")]
        rows.append([name, *cells, f"{speedup:.2f}x"])
    headers = ["Case", "One process", "Two workers", "Speed-up"]
    print_table("Collection throughput (steps/s)", headers, rows)


def _measure_step_rate(settings: dict[str, Any]) -> float:
    """Return steps per second after the first round, excluding training and model selection."""
    round_end_times: list[float] = []

    def record_round_end(_: object) -> None:
        round_end_times.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as run_directory:
        result = dagger_ros.train(
            PickEnv, expert, run=run_directory, on_round=record_round_end, **settings
        )
    rounds = result.rounds
    trainer_seconds = sum(metrics.train_seconds + metrics.judge_seconds for metrics in rounds[1:])
    collection_seconds = round_end_times[-1] - round_end_times[0] - trainer_seconds
    return (rounds[-1].steps - rounds[0].steps) / collection_seconds
