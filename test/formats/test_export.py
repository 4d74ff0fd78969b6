"""Exports for fine-tuning: resolution, names, tasks, timing, statistics and filters."""

import io
import json

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import dagger_ros
from dagger_ros.config import loader
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.step import Row
from dagger_ros.data.originals.encoder import OriginalsEncoder
from dagger_ros.data.originals.reader import OriginalsReader
from dagger_ros.data.run import Run, open_dataset_writer
from dagger_ros.formats.exporter import export_dataset
from dagger_ros.formats.importer import import_dataset
from dagger_ros.formats.lerobot import statistics, timeline
from dagger_ros.formats.step_selection import StepSelection
from dagger_ros.rollout.refit import fit_stored_steps
from support import create_step

HEIGHT, WIDTH, RATE = 120, 160, 10
JOINTS = ["shoulder_pan", "elbow"]
IMAGE = {"type": "sensor_msgs/msg/Image", "width": WIDTH, "height": HEIGHT}
SENSORS = {
    "joints": {"topic": "/joint_states", "type": "sensor_msgs/msg/JointState", "joints": JOINTS},
    "front": {"topic": "/front", **IMAGE},
    "depth": {"topic": "/depth", "depth": 4.0, **IMAGE},
}
ARM = {
    "topic": "/arm",
    "type": "std_msgs/msg/Float64MultiArray",
    "joints": JOINTS,
    "control": "position",
    "state": "joints",
    "low": -3,
    "high": 3,
    "max_change": 0.1,
}
SETTINGS = {
    "robot": {"observations": SENSORS, "actions": {"arm": ARM}},
    "expert": "joystick",
    "rate": RATE,
    "image_size": 16,
    "learner": {"updates": 1, "camera_effort": 1},
}
POLICY_STEP = {"driver": "policy", "label": None}


def create_readings(index):
    depth = np.random.default_rng(index).integers(65536, size=(HEIGHT, WIDTH, 1), dtype=np.uint16)
    image = np.full((HEIGHT, WIDTH, 3), 10 * index, np.uint8)
    image[:, ::8] = 255  # Stripes that the 16-pixel image loses.
    return {"front": image, "depth": depth}


def record_steps(path, step_changes, ticks=None, **overrides):
    """Store a step for each dictionary of `Step` fields, at the given ticks of the robot."""
    config = loader.apply_overrides(SETTINGS, overrides)
    spec = create_config_spec(config)
    encoder = OriginalsEncoder(spec)
    with open_dataset_writer(path, config, spec) as dataset:
        for index, changes in enumerate(step_changes):
            stamp = round(10**9 * (1 + (ticks[index] if ticks else index) / RATE))
            step = create_step(index, stamp=stamp, **changes)
            readings = create_readings(index)
            pixels = [camera.preprocess(readings[camera.name]) for camera in spec.cameras]
            originals = encoder.encode_readings(readings, step.episode)
            dataset.append(Row(np.full(2, index), step, np.concatenate(pixels), originals))
    return config


def export_frames(run, output_directory, **options):
    summary = export_dataset(Run(run), output_directory, "lerobot", **options)
    return summary, pq.read_table(output_directory / "data").to_pydict()


def list_trajectories(frames):
    step_indices = np.array(frames["observation.state"])[:, 0]
    boundaries = np.flatnonzero(np.diff(frames["episode_index"])) + 1
    return [part.tolist() for part in np.split(step_indices, boundaries)]


def assert_original_images(output_directory, frames):
    (path,) = output_directory.glob("videos/*/*/*.mp4")
    with av.open(path) as file:
        images = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
    rows = zip(frames["observation.state"], images, frames["observation.images.depth"], strict=True)
    for state, image, depth_file in rows:
        expected = create_readings(int(state[0]))
        assert np.abs(image.astype(int) - expected["front"]).mean() < 3
        depth = np.asarray(Image.open(io.BytesIO(depth_file["bytes"])))
        assert np.array_equal(depth, expected["depth"][..., 0])


def test_export_has_original_images_lerobot_names_tasks_and_quantiles(tmp_path):
    steps = [{"episode": index // 3, "task": ("stack", "pour")[index // 3]} for index in range(6)]
    record_steps(tmp_path / "run", steps)
    _, frames = export_frames(tmp_path / "run", tmp_path / "out", robot_type="so101")
    assert_original_images(tmp_path / "out", frames)
    info = json.loads((tmp_path / "out/meta/info.json").read_text())
    assert (info["robot_type"], info["fps"], info["total_tasks"]) == ("so101", RATE, 2)
    for key in ("observation.state", "action"):
        assert info["features"][key]["names"] == ["shoulder_pan.pos", "elbow.pos"]
    assert info["features"]["observation.images.front"]["shape"] == [HEIGHT, WIDTH, 3]
    tasks = pq.read_table(tmp_path / "out/meta/tasks.parquet")["task"].to_pylist()
    assert [tasks[index] for index in frames["task_index"]] == [step["task"] for step in steps]
    stats = json.loads((tmp_path / "out/meta/stats.json").read_text())
    assert stats["observation.state"]["q01"] == pytest.approx([0.05, 0.05])
    assert stats["observation.state"]["q99"] == pytest.approx([4.95, 4.95])
    assert np.shape(stats["observation.images.front"]["q50"]) == (3, 1, 1)


def test_export_after_a_refit_keeps_unobserved_sensors_at_full_size(tmp_path):
    record_steps(tmp_path / "run", [{}] * 4)
    run = Run(tmp_path / "run")
    config = run.load_config({"image_size": 8, "observations": ["depth"]})
    fit_stored_steps(run, config, on_round=lambda _: None)
    export_dataset(Run(run.path), tmp_path / "bag", "rosbag")
    import_dataset(tmp_path / "copy", tmp_path / "bag", config)
    for name in ("run", "copy"):
        _, frames = export_frames(tmp_path / name, tmp_path / f"{name}-out")
        assert list_trajectories(frames)[0][:4] == [0, 1, 2, 3]
        assert_original_images(tmp_path / f"{name}-out", frames)


def test_dropped_ticks_are_filled_in_and_long_gaps_split_the_episode(tmp_path):
    hold = {"driver": "hold", "label": None}
    record_steps(tmp_path / "run", [{}, hold, {}, {}, {}, {}], ticks=[0, 1.7, 2, 5, 73, 74])
    summary, frames = export_frames(tmp_path / "run", tmp_path / "out")
    assert list_trajectories(frames) == [[0, 1, 2, 2, 2, 3], [4, 5]]
    assert frames["timestamp"] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0, 0.1])
    assert np.flatnonzero(frames["repeated"]).tolist() == [3, 4]
    assert np.flatnonzero(np.logical_not(frames["labelled"])).tolist() == [1, 3, 4]
    assert len(summary["notes"]) == 2
    assert_original_images(tmp_path / "out", frames)


def test_filters_follow_edits_and_never_join_distant_frames(tmp_path):
    episode = [{}, {}, POLICY_STEP, {"ending": "terminated", "success": True}]
    record_steps(tmp_path / "run", [{"episode": n, **step} for n in range(3) for step in episode])
    dagger_ros.edit_episodes(tmp_path / "run", failure=0, discard=1)
    _, frames = export_frames(tmp_path / "run", tmp_path / "expert", expert_only=True)
    assert list_trajectories(frames) == [[0, 1], [3], [8, 9], [11]]
    assert frames["next.done"] == [False, False, True] * 2
    assert frames["next.success"] == [False] * 5 + [True]
    assert_original_images(tmp_path / "expert", frames)
    _, frames = export_frames(tmp_path / "run", tmp_path / "good", successful_only=True)
    assert list_trajectories(frames) == [[8, 9, 10, 11]]
    dagger_ros.edit_episodes(tmp_path / "run", failure=2)
    with pytest.raises(DaggerError, match=r"no steps to export.*8: not in a successful episode"):
        export_frames(tmp_path / "run", tmp_path / "none", successful_only=True)
    assert not list(tmp_path.glob("none*"))


@pytest.mark.parametrize("uses_bag", [False, True])
def test_copy_of_a_run_keeps_originals_tasks_and_edited_outcomes(tmp_path, uses_bag):
    source = tmp_path / "run"
    config = record_steps(source, [{"episode": index // 3, "task": "pour"} for index in range(9)])
    dagger_ros.edit_episodes(source, discard=0, success=1, failure=2)
    original = OriginalsReader(Run(source).read_steps(), Run(source).spec)
    if uses_bag:
        export_dataset(Run(source), tmp_path / "bag", "rosbag")
        source = tmp_path / "bag"
    import_dataset(tmp_path / "copy", source, config)
    episodes = dagger_ros.list_episodes(tmp_path / "copy")
    assert [(row.task, row.success) for row in episodes] == [("pour", True), ("pour", False)]
    copy = OriginalsReader(Run(tmp_path / "copy").read_steps(), Run(tmp_path / "copy").spec)
    for index in range(6):
        for name in ("front", "depth"):
            assert np.array_equal(
                copy.read_image(index, name), original.read_image(index + 3, name)
            )


@pytest.mark.parametrize(("rate", "fps"), [(20, 20), (12.5, 13), (0.5, 1)])
def test_every_step_is_exported_within_a_frame_of_its_time(rate, fps):
    tick_counts = np.random.default_rng(0).choice([1, 1, 1, 2, 3, 40], 500)
    seconds = np.cumsum(tick_counts) / rate
    selection = StepSelection(np.arange(500), np.arange(500) == 0, np.zeros(500, bool), {})
    frames = timeline.create_stamp_timeline(selection, (seconds * 1e9).astype(int), rate, fps)
    assert frames.indices[~frames.repeated_mask].tolist() == list(range(500))
    for episode in range(frames.episodes[-1] + 1):
        mask = frames.episodes == episode
        times = seconds[frames.indices[mask]]
        errors = np.arange(mask.sum()) / fps - (times - times[0])
        assert np.abs(errors[~frames.repeated_mask[mask]]).max() <= 1 / fps


def test_statistics_of_more_rows_than_are_sampled(monkeypatch):
    monkeypatch.setattr(statistics, "_MAX_SAMPLE_VALUES", 10_000)
    rows = np.sort(np.random.default_rng(0).random((50_000, 2)), axis=0)
    accumulator = statistics.ColumnStatistics()
    for block in np.array_split(rows, 37):
        accumulator.add_rows(block)
    summary = accumulator.summarize()
    assert summary["std"] == pytest.approx(rows.std(axis=0))
    assert summary["q90"] == pytest.approx([0.9, 0.9], abs=0.02)
