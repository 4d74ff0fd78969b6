"""An import keeps the meaning that its source's spec records."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore

import dagger_ros
from dagger_ros.config import loader
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import CURRENT_ENCODING, RAW_ENCODING
from dagger_ros.data.replay_buffer import ReplayBuffer
from dagger_ros.data.run import Run
from dagger_ros.formats.exporter import export_dataset
from dagger_ros.formats.importer import import_dataset
from dagger_ros.formats.lerobot.writer import SPEC_FILE
from dagger_ros.formats.options import ImportOptions
from support import QUICK_SETTINGS, ROOT, read_directory, read_step_rows
from toy_envs import Reach, reach_expert

FIXTURES = ROOT / "test" / "fixtures" / "format1"
SOURCE_FORMATS = ("run", "rosbag", "lerobot")


def create_source(run, source_format, directory):
    if source_format == "run":
        return run
    export_dataset(Run(run), directory / "export", source_format, fps=10, task="")
    return directory / "export"


def import_source(run, source, name="base", overrides=None):
    return import_dataset(run, source, loader.load_config(FIXTURES / f"{name}.yaml", overrides))


def record_base_bag(path):
    """Record one step of base.yaml, whose scan has `range_max` 100 and no returns."""
    store = get_typestore(Stores.ROS2_JAZZY)

    def create_message(name, *values):
        return store.types[name.replace("/", "/msg/")](*values)

    header = create_message("std_msgs/Header", create_message("builtin_interfaces/Time", 0, 0), "")
    vector, covariance = create_message("geometry_msgs/Vector3", 0, 0, 0), np.zeros(36)
    twist = create_message("geometry_msgs/Twist", vector, vector)
    point = create_message("geometry_msgs/Point", 0, 0, 0)
    quaternion = create_message("geometry_msgs/Quaternion", 0, 0, 0, 1)
    pose = create_message("geometry_msgs/Pose", point, quaternion)
    ranges = np.full(12, np.inf, np.float32)
    messages = {
        "/scan": create_message("sensor_msgs/LaserScan", header, *[0] * 6, 100, ranges, ranges),
        "/odom": create_message(
            "nav_msgs/Odometry",
            header,
            "",
            create_message("geometry_msgs/PoseWithCovariance", pose, covariance),
            create_message("geometry_msgs/TwistWithCovariance", twist, covariance),
        ),
        "/cmd_vel": twist,
    }
    with rosbag2.Writer(path, version=8) as writer:
        for time, (topic, message) in enumerate(messages.items()):
            connection = writer.add_connection(topic, message.__msgtype__, typestore=store)
            writer.write(connection, time, store.serialize_cdr(message, message.__msgtype__))
    return path


@pytest.mark.parametrize("source_format", SOURCE_FORMATS)
def test_source_with_another_meaning_is_refused(tmp_path, source_format):
    source = create_source(FIXTURES / "runs" / "base", source_format, tmp_path)
    fields = ["twist.twist.angular.z", "twist.twist.linear.x"]
    overrides = {"rate": 40, "robot.observations.speed.fields": fields}
    with pytest.raises(DaggerError, match=r"'speed' holds.*its rate is 20 Hz"):
        import_source(tmp_path / "run", source, overrides=overrides)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("source_format", SOURCE_FORMATS)
def test_labels_beyond_tighter_limits_are_clipped_and_counted(tmp_path, source_format):
    source = create_source(FIXTURES / "runs" / "base", source_format, tmp_path)
    limits = {"low": [-0.2, -0.25], "high": [1.0, 0.25]}
    config = loader.load_config(FIXTURES / "base.yaml", {"robot.actions.base": limits})
    with pytest.raises(DaggerError, match=r"would be clipped.*--max-clipped 1"):
        import_dataset(tmp_path / "run", source, config)
    assert not (tmp_path / "run").exists()
    summary = import_dataset(tmp_path / "run", source, config, ImportOptions(max_clipped=1))
    original, imported = (
        np.array([step["label"] for step in read_step_rows(run) if step["label"]])
        for run in (FIXTURES / "runs" / "base", tmp_path / "run")
    )
    assert np.abs(original[:, 1]).max() > 0.25
    assert np.array_equal(imported, original.clip(limits["low"], limits["high"]))
    assert any("were clipped" in note for note in summary["notes"])
    assert Run(tmp_path / "run").spec.encoding == RAW_ENCODING


def test_bag_is_read_in_the_encoding_of_the_run(tmp_path):
    bag, new_run = record_base_bag(tmp_path / "bag"), tmp_path / "new"
    old_run = shutil.copytree(FIXTURES / "runs" / "base", tmp_path / "old")
    for run, expected_range in ((old_run, 100), (new_run, 10)):
        assert import_source(run, bag)["steps"] == 1
        assert read_step_rows(run)[-1]["observation"][:12] == [expected_range] * 12
    for run, source in ((old_run, new_run), (new_run, old_run)):
        files_before = read_directory(run)
        with pytest.raises(DaggerError, match="encoding"):
            import_source(run, source)
        assert read_directory(run) == files_before


def test_foreign_lerobot_quaternions_get_the_sign_of_the_live_robot(tmp_path):
    source = create_source(FIXTURES / "runs" / "arm", "lerobot", tmp_path)
    (source / SPEC_FILE).unlink()
    info = json.loads((source / "meta/info.json").read_text())
    del info["features"]["labelled"]
    (source / "meta/info.json").write_text(json.dumps(info))
    config = loader.load_config(FIXTURES / "arm.yaml")
    gripper = {"gripper": 0.02}  # From a switch's -1 and 1 to its commands.
    options = ImportOptions(
        match_by_index=True,
        source_control="relative",
        source_rate=config.rate,
        scale=gripper,
        offset=gripper,
    )
    import_dataset(tmp_path / "run", source, config, options)
    original = np.array(pq.read_table(source / "data")["observation.state"].to_pylist())
    imported = np.array([step["observation"] for step in read_step_rows(tmp_path / "run")])
    assert Run(tmp_path / "run").spec.encoding == CURRENT_ENCODING
    assert np.array_equal(imported, original * ([1] * 7 + [-1] * 4))


@pytest.mark.parametrize("source_format", SOURCE_FORMATS)
def test_scripted_run_teaches_only_its_labels_in_an_operator_run(tmp_path, source_format):
    scripted_run, run = tmp_path / "scripted", tmp_path / "run"
    settings = {
        "labels": 100,
        "beta": "first",
        "episode_steps": 40,
        "favour_short": 1,
        **QUICK_SETTINGS,
    }
    dagger_ros.train(Reach, reach_expert, run=scripted_run, **settings)
    config = loader.apply_overrides(
        {"env": "toy_envs:Reach", "expert": "joystick"}, {"reaction": 0}
    )
    import_dataset(run, create_source(scripted_run, source_format, tmp_path), config)
    steps = Run(run).read_steps()
    samples = ReplayBuffer(Run(run).spec, config)
    samples.add_steps(steps)
    indices = np.unique(next(samples.iterate_batches(np.random.default_rng(0), (1, 5000))))
    labels = steps["label"].take(indices).to_pylist()
    assert samples.get_batch(indices).targets[:, 0].tolist() == labels
    assert steps["driver"].take(indices).to_pylist().count("policy") > 20
