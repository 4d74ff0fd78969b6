"""Imports of LeRobot, ALOHA and robomimic datasets store the right values, or are refused."""

import json
import math
import shutil

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from dataset_files import (
    CAMERA_KEY,
    HEIGHT,
    WIDTH,
    create_episode,
    create_images,
    identify_image,
    write_aloha,
    write_lerobot,
    write_robomimic,
    write_video,
)

import dagger_ros
from dagger_ros.core.errors import DaggerError
from dagger_ros.data.originals.reader import OriginalsReader
from dagger_ros.data.run import Run
from support import assert_clear_error, invoke_cli, invoke_cli_json, read_directory, read_step_rows

VERSIONS = ("v2.0", "v2.1", "v3.0")


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


def create_arm_settings(joints=("elbow", "shoulder"), rate=10, has_camera=False, **action):
    joints = list(joints)
    observations = {
        "joints": {"topic": "/joint_states", "type": "sensor_msgs/msg/JointState", "joints": joints}
    }
    if has_camera:
        size = {"width": WIDTH, "height": HEIGHT}
        observations["front"] = {"topic": "/image", "type": "sensor_msgs/msg/Image"} | size
    arm = {"topic": "/arm", "type": "std_msgs/msg/Float64MultiArray", "joints": joints}
    arm |= {"control": "position", "low": -3.14, "high": 3.14, "max_change": 1} | action
    robot = {"observations": observations, "actions": {"arm": arm}}
    return {"robot": robot, "expert": "joystick", "rate": rate}


def import_rows(source, run, settings=None, **options):
    dagger_ros.import_dataset(source, run=run, settings=settings, **options)
    return read_step_rows(run)


def get_column(rows, name):
    return np.array([row[name] for row in rows])


def read_originals(run, name):
    steps = Run(run).read_steps()
    reader = OriginalsReader(steps, Run(run).spec)
    return [reader.read_original(index, name) for index in range(len(steps))]


def edit_info(source, edit):
    path = source / "meta" / "info.json"
    info = json.loads(path.read_text())
    edit(info)
    path.write_text(json.dumps(info))


def edit_episode_metadata(source, **columns):
    path = source / "meta/episodes/chunk-000/file-000.parquet"
    pq.write_table(pa.table(pq.read_table(path).to_pydict() | columns), path)


@pytest.mark.parametrize("camera", ["video", "image"])
@pytest.mark.parametrize("version", VERSIONS)
def test_lerobot_keeps_values_tasks_outcomes_and_full_size_images(source, run, version, camera):
    episodes = [
        create_episode(index) | {"next.success": [False] * 3 + [index == 1, False]}
        for index in range(3)
    ]
    rows = import_rows(write_lerobot(source, episodes, version, camera=camera), run)
    for name, key in (("observation", "observation.state"), ("label", "action")):
        expected = np.concatenate([episode[key] for episode in episodes])
        assert get_column(rows, name) == pytest.approx(expected)
    listed = [(episode.task, episode.success) for episode in dagger_ros.list_episodes(run)]
    assert listed == [("lift", False), ("pour", True), ("lift", False)]
    expected_frames = [(episode, frame) for episode in range(3) for frame in range(5)]
    originals = read_originals(run, "front")
    assert {image.shape for image in originals} == {(HEIGHT, WIDTH, 3)}
    assert list(map(identify_image, originals)) == expected_frames
    pixels = [np.frombuffer(row["pixels"], np.uint8) for row in rows]
    assert list(map(identify_image, pixels)) == expected_frames
    assert dagger_ros.import_dataset(source, run=run)["skipped"] == {"already in the run": 15}


def test_dataset_without_config_imports_trains_and_exports(source, run, tmp_path):
    write_lerobot(source, [create_episode(0), create_episode(1)], fps=30)
    assert invoke_cli_json("import", source, "--run", run)["steps"] == 10
    spec = Run(run).spec
    assert (spec.rate, spec.parts[0].name) == (30, "state")
    assert spec.parts[0].names == spec.action.names == ("shoulder.pos", "elbow.pos")
    assert [*spec.action.low, *spec.action.high] == pytest.approx([0.95, 2, 0.99, 2.1])
    header = invoke_cli("episodes", run).stdout.splitlines()[0].split()
    assert header[:2] == ["episode", "robot"]  # A dataset has no start times.

    # The columns of a second dataset are in another order, and have a wider range.
    swapped = {key: 2 * values[:, ::-1] for key, values in create_episode(0).items()}
    write_lerobot(tmp_path / "second", [swapped], fps=30, names=["elbow.pos", "shoulder.pos"])
    assert import_rows(tmp_path / "second", run)[10]["label"] == pytest.approx([1.98, 4])
    assert Run(run).spec.action.high == pytest.approx([1.98, 4], abs=0.01)

    assert (
        invoke_cli_json("fit", run, "learner.updates=2", "learner.kind=network")["best_model"] == 2
    )
    invoke_cli_json("export", run, "--to", "lerobot", tmp_path / "export")
    for copied_source in (tmp_path / "export", run):
        rows = import_rows(copied_source, tmp_path / f"from_{copied_source.name}")
        for name in ("observation", "label", "task"):
            assert (get_column(rows, name) == get_column(read_step_rows(run), name)).all()


def test_unobserved_features_are_recorded_and_units_apply_without_config(source, run):
    episode = create_episode(0) | {"observation.force": np.full((5, 2), 7.0)}
    write_lerobot(source, [episode], names=None, camera="image")
    rows = import_rows(source, run, {"observations": ["state"]}, scale={"action": 10})
    assert (rows[0]["observation"], rows[0]["label"]) == ([1, 2], pytest.approx([9.9, 20]))
    assert read_originals(run, "force")[0].tolist() == [7, 7]
    assert identify_image(read_originals(run, "front")[4]) == (0, 4)


@pytest.mark.parametrize(
    "names",
    [
        ["shoulder.pos", "elbow.pos"],
        [["shoulder", "elbow"]],
        {"motors": ["shoulder", "elbow"]},
        {"elbow": 1, "shoulder": 0},
    ],
)
def test_observations_and_actions_match_by_name(source, run, names):
    episode = {"state": [[1.0, 2.0]], "actions": [[1.0, 2.0]]}
    (row,) = import_rows(write_lerobot(source, [episode], names=names), run, create_arm_settings())
    assert row["observation"] == row["label"] == [2, 1]


def test_absolute_targets_become_relative_actions(source, run):
    limits = {"low": -0.02, "high": 0.02, "position_low": -3, "position_high": 3}
    settings = create_arm_settings(control="relative", **limits)
    rows = import_rows(write_lerobot(source, [create_episode(0)]), run, settings)
    assert get_column(rows, "label") == pytest.approx(np.tile([0, -0.01], (5, 1)), abs=1e-6)


def test_degrees_are_refused_until_a_scale_is_stated(source, run, tmp_path):
    episode = {key: np.degrees(values) for key, values in create_episode(0).items()}
    write_lerobot(source, [episode])
    config = tmp_path / "arm.yaml"
    config.write_text(json.dumps(create_arm_settings()))
    arguments = ("import", source, "--run", run, "--config", config)
    assert_clear_error(invoke_cli(*arguments), "--scale")
    assert not run.exists()
    invoke_cli_json(*arguments, "--scale", "deg", "--offset", "elbow=-1")
    row = read_step_rows(run)[0]
    assert [*row["observation"], *row["label"]] == pytest.approx([1, 1, 1, 0.99])


@pytest.mark.parametrize(
    ("rate", "expected_frames"), [(10, [0, 3, 6]), (60, [index // 2 for index in range(17)])]
)
def test_resampling_keeps_images_with_their_values_and_preserves_the_return(
    source, run, rate, expected_frames
):
    episode = create_episode(0, 9) | {"next.reward": np.ones(9), "next.success": np.arange(9) == 8}
    write_lerobot(source, [episode], fps=30, camera="video")
    rows = import_rows(source, run, create_arm_settings(rate=rate, has_camera=True))
    assert [round(100 * (1 - row["observation"][1])) for row in rows] == expected_frames
    assert [identify_image(image)[1] for image in read_originals(run, "front")] == expected_frames
    assert (get_column(rows, "reward").sum(), rows[-1]["success"]) == (9, True)


def test_data_files_are_read_whatever_indices_the_metadata_lists(source, run):
    write_lerobot(source, [create_episode(index) for index in range(5)])
    table = pq.read_table(source / "data/chunk-000/file-000.parquet")
    for index in range(5):
        pq.write_table(
            table.slice(5 * index, 5), source / f"data/chunk-000/file-{index:03d}.parquet"
        )
    (source / "data/chunk-000/._file-000.parquet").write_bytes(b"resource fork")
    edit_episode_metadata(source, **{"data/file_index": [0, 0, 0, 1, 1]})
    assert dagger_ros.import_dataset(source, run=run)["episodes"] == 5


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_video_span_that_differs_from_the_rows_is_named(source, run, version):
    write_lerobot(source, [create_episode(0), create_episode(1)], version, camera="video")
    if version == "v3.0":
        edit_episode_metadata(source, **{f"videos/{CAMERA_KEY}/to_timestamp": [1.2, 0.8]})
    else:
        for index, frame_count in enumerate((12, 3)):
            path = source / f"videos/chunk-000/{CAMERA_KEY}/episode_{index:06d}.mp4"
            write_video(path, create_images(index, frame_count), 10)
    summary = dagger_ros.import_dataset(source, run=run)
    assert summary["skipped"] == {"the episode's video is too short": 5}
    assert f"0 ({CAMERA_KEY} spans 12 frames for 5 rows)" in summary["notes"][0]
    assert f"1 ({CAMERA_KEY} spans 3 frames for 5 rows)" in summary["notes"][1]
    assert list(map(identify_image, read_originals(run, "front"))) == [(0, i) for i in range(5)]


def test_dataset_whose_only_video_is_too_short_is_refused(source, run):
    write_lerobot(source, [create_episode(0)], camera="video")
    edit_episode_metadata(source, **{f"videos/{CAMERA_KEY}/to_timestamp": [0.3]})
    with pytest.raises(DaggerError, match="spans 3 frames for 5 rows"):
        dagger_ros.import_dataset(source, run=run)


@pytest.mark.parametrize("times", [[0, 0, 0, 0, 0], [0, 100, 200, 300, 400], [4, 3, 2, 1, 0]])
def test_timestamps_that_contradict_fps_need_a_stated_rate(source, run, times):
    write_lerobot(source, [create_episode(0) | {"timestamp": times}])
    with pytest.raises(DaggerError, match="--source-rate"):
        dagger_ros.import_dataset(source, run=run)
    assert dagger_ros.import_dataset(source, run=run, source_rate=10)["steps"] == 5


def test_frames_without_intervention_lose_their_labels_unless_relabelled(source, run):
    flags = {
        "intervention": [True, False, False, False, True],
        "labelled": [True, True, True, False, True],
        "relabelled": [False, False, True, False, False],
    }
    rows = import_rows(write_lerobot(source, [create_episode(0) | flags]), run)
    assert [row["label"] is not None for row in rows] == [True, False, True, False, True]
    assert [row["driver"] == "expert" for row in rows] == flags["intervention"]


def test_non_finite_frame_is_skipped_and_splits_its_episode(source, run):
    episode = create_episode(0)
    episode["action"] = np.where(np.arange(5)[:, None] == 2, math.nan, episode["action"])
    rows = import_rows(write_lerobot(source, [episode], camera="video"), run)
    assert [row["episode"] for row in rows] == [0, 0, 1, 1]
    assert [identify_image(image)[1] for image in read_originals(run, "front")] == [0, 1, 3, 4]


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"codebase_version": "v1.6"}, "expected v2.0, v2.1, v3.0"),
        ({"fps": 0}, "fps: Input should be greater than 0"),
        ({"features": {}}, "--action-key"),
        ({"data_path": "../source/../x.parquet"}, "outside the dataset"),
        ({"video_path": "/{video_key}.mp4"}, "outside the dataset"),
    ],
)
def test_invalid_info_is_refused(source, run, version, changes, message):
    write_lerobot(source, [create_episode(0)], version, camera="video")
    edit_info(source, lambda info: info.update(changes))
    with pytest.raises(DaggerError, match=message):
        dagger_ros.import_dataset(source, run=run)
    assert not run.exists()


def test_symbolic_links_may_only_lead_to_the_hub_cache_blobs(tmp_path, run):
    source = write_lerobot(tmp_path / "snapshots" / "main", [create_episode(0)])
    data_path = source / "data/chunk-000/file-000.parquet"
    (tmp_path / "blobs").mkdir()
    data_path.symlink_to(data_path.rename(tmp_path / "blobs" / "0a1b"))
    assert dagger_ros.import_dataset(source, run=run)["steps"] == 5
    shutil.copytree(source, tmp_path / "copy", symlinks=True)
    with pytest.raises(DaggerError, match="outside the dataset"):
        dagger_ros.import_dataset(tmp_path / "copy", run=run)
    data_path.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(DaggerError, match="git lfs pull"):
        dagger_ros.import_dataset(source, run=run)


@pytest.mark.parametrize("is_compressed", [False, True])
def test_aloha_directory_imports_in_numeric_order_with_rgb_images(source, run, is_compressed):
    for index, number in enumerate((2, 10)):
        write_aloha(source / f"episode_{number}.hdf5", index, is_compressed=is_compressed)
    (note,) = dagger_ros.import_dataset(source, run=run, settings={"task": "fold"})["notes"]
    assert "usual 50 Hz" in note
    rows = read_step_rows(run)
    assert [*rows[5]["observation"], *rows[5]["label"]] == pytest.approx([1, 2.1, 9, 9, 0.99, 2.1])
    assert (rows[-1]["task"], rows[-1]["success"], Run(run).spec.rate) == ("fold", None, 50)
    expected_frames = [(episode, frame) for episode in range(2) for frame in range(5)]
    assert list(map(identify_image, read_originals(run, "front"))) == expected_frames


def test_aloha_is_resampled_only_from_a_stated_rate(source, run):
    path = write_aloha(source / "episode_0.hdf5", 0, frame_count=10)
    settings = create_arm_settings(("shoulder", "elbow"), has_camera=True)
    with pytest.raises(DaggerError, match="--source-rate"):
        dagger_ros.import_dataset(path, run=run, settings=settings)
    rows = import_rows(path, run, settings, source_rate=50)
    assert get_column(rows, "observation") == pytest.approx(np.array([[1, 2], [0.95, 2]]))


def test_mobile_aloha_appends_the_base_action_and_reads_added_attributes(source, run):
    path = write_aloha(source / "episode_0.hdf5", 0, fps=30, task="wipe", success=True)
    with h5py.File(path, "a") as file:
        file["base_action"] = np.tile([0.5, -0.5], (5, 1))
    row = import_rows(path, run)[-1]
    assert row["label"] == pytest.approx([0.95, 2, 0.5, -0.5])
    assert (row["task"], row["success"], Run(run).spec.rate) == ("wipe", True, 30)


def test_robomimic_keeps_rate_outcomes_and_exact_depth(tmp_path, run):
    rows = import_rows(write_robomimic(tmp_path / "lift.hdf5", 11), run)
    assert get_column(rows, "label")[::5, 1] == pytest.approx(2 + np.arange(11) / 10)
    listed = [(episode.task, episode.success) for episode in dagger_ros.list_episodes(run)]
    assert listed == [("Lift", index % 2 == 1) for index in range(11)]
    assert Run(run).spec.rate == 20
    assert (read_originals(run, "front_depth")[0] == np.float32(1.2345)).all()
    assert identify_image(read_originals(run, "front_image")[7]) == (1, 2)


def test_robomimic_mask_and_action_key_select_the_data(tmp_path, run):
    path = write_robomimic(tmp_path / "lift.hdf5", reward_shaping=True)
    arguments = ("import", path, "--run", run, "--action-key")
    assert_clear_error(invoke_cli(*arguments, "actions", "--mask", "test"), "masks are [valid]")
    assert_clear_error(invoke_cli(*arguments, "abs"), "actions_abs")
    invoke_cli_json(*arguments, "actions_abs", "--mask", "valid")
    rows = read_step_rows(run)
    assert get_column(rows, "label")[::5, 1] == pytest.approx([-2.1, -2.2])
    assert {row["success"] for row in rows} == {None}


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("link", "outside the dataset"),
        ("external", "outside the dataset"),
        ("virtual", "outside the dataset"),
        ("short", "different numbers of frames"),
        ("wide", "action has 3 values; expected 2"),
        ("truncated", "episode_2.hdf5 is damaged"),
    ],
)
def test_invalid_hdf5_file_leaves_the_run_unchanged(source, run, tmp_path, kind, message):
    other_path = write_aloha(tmp_path / "other.hdf5", 0)
    dagger_ros.import_dataset(other_path, run=run)
    before = read_directory(run)
    write_aloha(source / "episode_1.hdf5", 1)
    path = write_aloha(source / "episode_2.hdf5", 2)
    with h5py.File(path, "a") as file:
        del file["action"]
        if kind == "link":
            file["action"] = h5py.ExternalLink(other_path, "action")
        elif kind == "external":
            file.create_dataset("action", (5, 2), "u1", external=[(other_path, 0, 10)])
        elif kind == "virtual":
            layout = h5py.VirtualLayout((5, 2), "f8")
            layout[:] = h5py.VirtualSource(other_path, "action", (5, 2))
            file.create_virtual_dataset("action", layout)
        else:
            file["action"] = np.zeros((4, 2) if kind == "short" else (5, 3))
    if kind == "truncated":
        path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(DaggerError, match=message):
        dagger_ros.import_dataset(source, run=run)
    assert read_directory(run) == before
