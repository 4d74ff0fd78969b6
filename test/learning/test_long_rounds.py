"""A long round reports progress, ends when its loss converges, and resumes after Ctrl-C."""

import io

import numpy as np
import pyarrow as pa
import pytest
import torch

from dagger_ros.config import loader
from dagger_ros.core.step import Row
from dagger_ros.data import columns
from dagger_ros.learning import round_plan, snapshot, update_loop
from dagger_ros.learning.augmentation import shift_images
from dagger_ros.learning.learner import Learner
from dagger_ros.learning.progress import TrainingProgress
from dagger_ros.learning.schedule import Schedule
from dagger_ros.policies.networks import Runtime
from dagger_ros.policies.policy import Design
from dagger_ros.policies.threads import use_single_thread
from dagger_ros.report.training_progress import ProgressPrinter
from dagger_ros.sim.spaces import create_env_spec
from support import SPEC, create_step
from toy_envs import CameraReach


@pytest.fixture(autouse=True)
def _report_every_update(monkeypatch):
    monkeypatch.setattr(round_plan, "_LONG_ROUND_UPDATE_COUNT", 20)
    monkeypatch.setattr(update_loop, "_REPORT_INTERVAL_SECONDS", 0)


def fit_linear_task(directory, effort, *, interrupt_at=None, label_count=200):
    """Return the progress reports of one round of at most 10 * `effort` updates."""
    settings = {"members": 1, "hidden": [16], "updates": 10, "batch": 32}
    config = loader.apply_overrides({"env": "e", "expert": "x", "learner": settings}, {})
    learner = Learner(SPEC, config, Runtime(None, "cpu"), directory)
    learner.set_network(None)
    vectors = np.random.default_rng(0).uniform(-1, 1, (label_count, 3))
    rows = [Row(row, create_step(index, label=row[:2] / 2)) for index, row in enumerate(vectors)]
    batch = columns.to_batch(columns.create_schema(SPEC), rows)
    learner.replay_buffer.add_steps(pa.Table.from_batches([batch]))
    reports = []

    def record_progress(progress):
        reports.append(progress)
        if progress.update == interrupt_at:
            raise KeyboardInterrupt

    learner.on_progress = record_progress
    with use_single_thread():
        learner.fit(0, effort)
    return reports


def test_an_easy_task_ends_far_below_its_update_budget(tmp_path):
    reports = fit_linear_task(tmp_path, effort=10_000)
    assert reports[0].update_count == 100_000
    assert reports[-1].update == reports[-1].update_count <= 2000
    assert reports[-1].loss < 0.005


def test_a_falling_loss_keeps_the_whole_budget():
    schedule = Schedule(update_count=10_000, min_update_count=100)
    while schedule.check_update < 10_000:
        schedule = schedule.check_convergence(schedule.check_update**-0.2)
    assert schedule.update_count == 10_000


def test_convergence_starts_the_decay_without_a_jump_in_the_learning_rate():
    schedule = Schedule(update_count=10_000, min_update_count=100, check_update=600)
    schedule = schedule.check_convergence(0.5).check_convergence(0.499)
    assert schedule.update_count == 4000
    assert schedule.get_rate_factor(1200) == pytest.approx(1)


def test_an_interrupted_round_resumes_from_its_weights(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit_linear_task(tmp_path, effort=6, interrupt_at=50)
    reports = fit_linear_task(tmp_path, effort=6)
    assert [report.update for report in reports] == list(range(50, 61))
    assert reports[1].loss < 0.1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("change", ["labels", "corruption"])
def test_a_snapshot_that_does_not_match_the_round_is_ignored(tmp_path, change):
    with pytest.raises(KeyboardInterrupt):
        fit_linear_task(tmp_path, effort=3, interrupt_at=10)
    path = tmp_path / snapshot.FILE_NAME
    if change == "corruption":
        path.write_bytes(path.read_bytes()[:-4] + b"1234")
    reports = fit_linear_task(tmp_path, effort=3, label_count=150 if change == "labels" else 200)
    assert reports[0].update == 0


def test_the_log_names_the_design_the_time_left_and_an_early_stop():
    stream = io.StringIO()
    print_progress = ProgressPrinter(stream)
    design = Design(members=1, chunk=8, origins=(None, 2))
    print_progress(TrainingProgress(SPEC, design, 0, 4000))
    print_progress(TrainingProgress(SPEC, design, 400, 4000, 0.25, 125.0))
    print_progress(TrainingProgress(SPEC, design, 500, 4000, 0.25, 120.0))
    print_progress(TrainingProgress(SPEC, design, 2000, 2000, 0.125, 0.0))
    design_line, _, first_line, last_line = stream.getvalue().splitlines()
    assert "chunk=8" in design_line
    assert f"offsets=true ({SPEC.action.names[1]} from {SPEC.names[2]})" in design_line
    assert first_line == " 10%  update 400/4000  loss 0.250  2:05 left"
    assert "stopped early" in last_line


def test_a_shifted_image_is_a_crop_of_the_image_with_repeated_edges():
    spec = create_env_spec(CameraReach(), 64)
    image = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)
    padded = np.pad(image, ((2, 2), (2, 2), (0, 0)), "edge")
    expected = {padded[y : y + 24, x : x + 32].tobytes() for y in range(5) for x in range(5)}
    pixels = torch.from_numpy(image.ravel()).expand(400, -1)
    shifted = shift_images(spec, pixels, 1, 2, np.random.default_rng(0))
    assert {row.tobytes() for row in shifted.numpy()} == expected
