"""Small synthetic runs, and functions that corrupt and inspect them."""

import json
import shutil
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from dagger_ros.config import loader
from dagger_ros.config.schema import Config
from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.core.step import Row
from dagger_ros.data import columns, commit_log, layout, step_categories
from dagger_ros.data.recovery.recover import recover_run
from dagger_ros.data.run import Run, open_dataset_writer
from dagger_ros.policies import checkpoint
from dagger_ros.sim.simulation import GymnasiumRobot
from support import SPEC, create_network, create_step

CONFIG = Config(env="e", expert="x", rate=10, code=["."])
# Three rounds of two episodes, each of two batches of three steps. The last round is a second file.
BATCH_SIZE, EPISODE_LENGTH, ROUND_LENGTH, STEP_COUNT = 3, 6, 12, 36
FIRST_STAMP = 1000
# Step 9 undoes steps 6 and 7, and step 29 discards its episode.
HIDES = {9: (6, 8), 29: (24, 30)}


def create_row(index):
    asked = index % 2 == 0
    changes = {
        "round": index // ROUND_LENGTH,
        "episode": index // EPISODE_LENGTH,
        "asked": asked,
        "label": [0.5, index / 100] if asked else None,
        "labels": index // 2 + 1,
        "ending": "truncated" if (index + 1) % EPISODE_LENGTH == 0 else None,
        "ends_round": (index + 1) % ROUND_LENGTH == 0,
        "hides": HIDES.get(index),
    }
    return Row(np.full(3, index + 0.25), create_step(index, **changes))


def create_round(index):
    step_count = (index + 1) * ROUND_LENGTH
    return RoundMetrics(
        **dict.fromkeys(("model", "driving", "best"), index + 1),
        **dict.fromkeys(("risk", "risk_bias", "held_out", "collected")),
        **dict.fromkeys(("beta", "loss", "train_seconds", "judge_seconds"), 0.25),
        round=index,
        steps=step_count,
        labels=step_count // 2,
        episodes=step_count // EPISODE_LENGTH,
        interventions={},
        warning="",
        trials={},
        accepted=True,
    )


def create_run(run_directory):
    for start, end in ((0, 2 * ROUND_LENGTH), (2 * ROUND_LENGTH, STEP_COUNT)):
        with open_dataset_writer(run_directory, CONFIG, SPEC) as dataset:
            for first in range(start, end, BATCH_SIZE):
                rows = [create_row(index) for index in range(first, first + BATCH_SIZE)]
                with dataset._sync_lock:  # The periodic sync must not split a batch.
                    dataset._rows += rows
                dataset.sync()
    with Run(run_directory).lock_for_training() as run:
        for index in range(STEP_COUNT // ROUND_LENGTH):
            run.add_model(
                index + 1, checkpoint.encode_checkpoint(create_network(seed=index), index + 1)
            )
            run.add_round(create_round(index))
    run.write_recoverability(b'{"probes": 150, "gamma": 0.99}')
    return run_directory


def create_opposed_models(config_path, run_directory):
    """Create a run whose models 1 and 2 move in opposite, constant directions."""
    settings = loader.load_config(config_path)
    spec = GymnasiumRobot(settings).spec
    with open_dataset_writer(run_directory, settings, spec) as dataset:
        for index in range(2):
            step = create_step(index, round=index, episode=index, ending="cut", ends_round=True)
            dataset.append(Row(np.zeros(spec.size), step))
    run = Run(run_directory)
    for version, value in ((1, -0.5), (2, 0.5)):
        network = create_network(spec, members=600)  # Its file takes several messages.
        network.output_normaliser.scale.fill_(1e-3)
        network.output_normaliser.offset.fill_(value)
        run.add_model(version, checkpoint.encode_checkpoint(network, version))
        totals = dict.fromkeys(("steps", "labels", "episodes"), version)
        run.add_round(create_round(version - 1).model_copy(update=totals))


def convert_to_format1(run_directory):
    """Remove everything that format 2 adds."""
    shutil.rmtree(run_directory / layout.JOURNAL)
    for name in (layout.MANIFEST, layout.RECOVERABILITY, layout.METRICS):
        path = run_directory / name
        texts = path.read_text().splitlines() if name == layout.METRICS else [path.read_text()]
        objects = [json.loads(text) for text in texts]
        for values in objects:
            del values["crc32"]
            if values.pop("run_id", None):
                values["format"] = 1
        lines = [json.dumps(values, separators=(",", ":")) + "\n" for values in objects]
        path.write_text("".join(lines))
    config = run_directory / layout.CONFIG
    config.write_text(config.read_text().partition("\n")[2])


def locate_batches(run_directory):
    """Return the file, offset and header length of each batch, by the index of its first step."""
    locations = {}
    for commit in commit_log.read_commits(run_directory, 0)[0]:
        path = layout.get_segment_path(run_directory, commit.segment)
        length = int.from_bytes(path.read_bytes()[commit.offset + 4 :][:4], "little")
        locations[commit.index] = path, commit.offset, 8 + length
    return locations


def flip_bit(path, position, bit=0):
    with path.open("r+b") as file:
        file.seek(position)
        value = file.read(1)[0]
        file.seek(position)
        file.write(bytes([value ^ 1 << bit]))


@contextmanager
def flip_bit_temporarily(path, position, bit):
    flip_bit(path, position, bit)
    try:
        yield
    finally:
        flip_bit(path, position, bit)


def run_recovery(run_directory, config_source=None):
    return recover_run(run_directory, lambda _: SPEC, config_source)


def list_original_indices(steps):
    return [stamp - FIRST_STAMP for stamp in steps["stamp"].to_pylist()]


def list_visible_indices(steps):
    return list_original_indices(steps.filter(step_categories.compute_visible_mask(steps)))


def assert_consistent(run_directory):
    """Assert the invariants of a run, and that a further recovery finds nothing to do."""
    run = Run(run_directory)
    steps, rounds = run.read_steps(), run.read_rounds()
    assert run.summarize()["steps"] == len(steps)
    assert steps["labels"].to_pylist() == np.cumsum(steps["asked"].to_pylist()).tolist()
    totals = [(row.steps, row.labels, row.episodes) for row in rounds]
    assert totals == columns.count_round_totals(steps, len(rounds))
    assert {row.steps for row in rounds} - {0} <= set(columns.find_round_ends(steps))
    assert run.read_progress().rounds >= len(rounds)
    for hidden in commit_log.list_hidden_ranges(steps):
        assert 0 <= hidden.start < hidden.end <= hidden.step_index + 1
    for path in sorted(run_directory.glob("dataset/*.arrows")):
        pa.ipc.open_stream(path).read_all().validate(full=True)
    assert run_recovery(run_directory)["status"] == "intact"
