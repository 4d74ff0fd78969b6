"""The review page's response times on a run of 2,000 episodes, stored in real-time batches."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.common import print_table
from dagger_ros.config.schema import Config
from dagger_ros.console.stored_run import StoredRun
from dagger_ros.core.spec import ActionSpec, ObservationPart, Spec
from dagger_ros.core.step import Row, Step
from dagger_ros.data import dataset, layout
from dagger_ros.data.run import open_dataset_writer

EPISODE_COUNT, EPISODE_STEPS, BATCH_STEPS, JOINT_COUNT = 2000, 100, 5, 7
_TAKEOVER_ROWS = range(40, 60)
_SPEC = Spec(
    parts=(ObservationPart(shape=(JOINT_COUNT,)),),
    action=ActionSpec(
        names=tuple(f"joint{index}" for index in range(JOINT_COUNT)),
        shape=(JOINT_COUNT,),
        low=(-1,) * JOINT_COUNT,
        high=(1,) * JOINT_COUNT,
    ),
)


def main() -> None:
    """Time each of the server's operations once."""
    with tempfile.TemporaryDirectory() as directory:
        run_directory = Path(directory) / "run"
        create_run(run_directory)
        with closing(StoredRun(run_directory)) as run:
            episode = EPISODE_COUNT // 2
            operations: dict[str, Callable[[], object]] = {
                "Read and verify the run, once": run.refresh,
                "List a page of episodes": lambda: run.list_episodes("takeovers", 20),
                "Open an episode": lambda: run.describe_episode(episode),
                "Discard it": lambda: run.edit_episode("discard", episode),
                "Restore it": lambda: run.edit_episode("restore", episode),
                "List the models": run.list_models,
                "Poll for changes": run.refresh,
            }
            rows = [[name, *_measure_milliseconds(call)] for name, call in operations.items()]
    title = f"Review of {EPISODE_COUNT} episodes of {EPISODE_STEPS} steps, without images"
    print_table(title, ["Operation", "Wall time (ms)", "CPU time (ms)"], rows)


def create_run(run_directory: Path) -> None:
    """Store the episodes in batches of the size that a 20 Hz robot produces."""
    with open_dataset_writer(run_directory, Config(env="none", expert="none", rate=20), _SPEC):
        pass
    dataset.append_atomically(run_directory / layout.DATASET, _SPEC, _iterate_batches())


def _measure_milliseconds(call: Callable[[], object]) -> list[str]:
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    call()
    durations = time.perf_counter() - wall_start, time.process_time() - cpu_start
    return [f"{1000 * seconds:.0f}" for seconds in durations]


def _iterate_batches() -> Iterator[list[Row]]:
    label_count = 0
    rows = []
    for index in range(EPISODE_COUNT * EPISODE_STEPS):
        label_count += index % EPISODE_STEPS in _TAKEOVER_ROWS
        rows.append(Row(np.zeros(JOINT_COUNT), _create_step(index, label_count)))
        if len(rows) == BATCH_STEPS:
            yield rows
            rows = []


def _create_step(index: int, label_count: int) -> Step:
    episode, row = divmod(index, EPISODE_STEPS)
    is_takeover, is_last = row in _TAKEOVER_ROWS, row == EPISODE_STEPS - 1
    action = [row / EPISODE_STEPS] * JOINT_COUNT
    return Step(
        index=index,
        stamp=index + 1,
        round=0,
        episode=episode,
        ages=None,
        model=None,
        policy_action=action,
        uncertainty=0.1,
        asking=False,
        asked=is_takeover,
        chance=float(is_takeover),
        label=action if is_takeover else None,
        labels=label_count,
        driver="expert" if is_takeover else "policy",
        action=action,
        reward=0.0,
        success=is_last or None,
        ending="terminated" if is_last else None,
        hides=None,
        lost=0,
        ends_round=False,
        engaged=is_takeover,
    )
