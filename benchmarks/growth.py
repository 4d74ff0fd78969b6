"""The duration of a round, a resume and `info`, as the number of stored steps grows."""

import statistics
import tempfile
import time
from functools import partial

import numpy as np

from benchmarks.common import print_records, run_cli
from benchmarks.null_env import NullEnv, compute_expert_action
from dagger_ros import train

STEP_COUNTS = (10_000, 100_000, 1_000_000)


def main() -> None:
    """Store labelled steps as one long round, and then resume with the default settings."""
    print_records("Wall time (s)", [_measure_run(step_count) for step_count in STEP_COUNTS])


def _measure_run(step_count: int) -> dict[str, object]:
    round_end_times: list[float] = []

    def record_round_end(_: object) -> None:
        round_end_times.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as run_directory:
        resume_run = partial(train, NullEnv, compute_expert_action, run=run_directory)
        resume_run(labels=step_count, round_labels=step_count)
        start_time = time.perf_counter()
        resume_run(labels=step_count)
        resume_end_time = time.perf_counter()
        run_cli("info", run_directory)
        info_end_time = time.perf_counter()
        resume_run(labels=step_count + 4000, on_round=record_round_end)
    return {
        "Stored steps": f"{step_count:,}",
        "One round": f"{statistics.median(np.diff(round_end_times)):.3f}",
        "Resume": f"{resume_end_time - start_time:.3f}",
        "`dagger-ros info`": f"{info_end_time - resume_end_time:.3f}",
    }
