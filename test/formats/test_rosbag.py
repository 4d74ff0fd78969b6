import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import dagger_ros
from dagger_ros.config import loader
from dagger_ros.core.errors import DaggerError
from dagger_ros.data.run import Run
from dagger_ros.formats.exporter import export_dataset
from dagger_ros.formats.importer import import_dataset
from dagger_ros.formats.options import ImportOptions
from support import CLI, ROOT, read_directory, read_step_rows, run_cli_json
from toy_envs import CameraReach, camera_reach_expert

EXTERNAL_BAG = ROOT.parent / "shared" / "data" / "turtlebot3_bag"
FLOAT, TWIST = "std_msgs/msg/Float64", "geometry_msgs/msg/Twist"
ROBOT = {
    "observations": {"x": {"topic": "/x", "type": FLOAT, "fields": ["data"], "max_age": 0.3}},
    "actions": {
        "base": {"topic": "cmd", "type": TWIST, "fields": ["linear.x"], "low": -1, "high": 1}
    },
}
SETTINGS = {"rate": 10, "robot": ROBOT, "expert": "joystick"}
STORAGE_FORMATS = {
    "mcap": (rosbag2.StoragePlugin.MCAP, "NONE"),
    "sqlite": (rosbag2.StoragePlugin.SQLITE3, "NONE"),
    "chunks": (rosbag2.StoragePlugin.MCAP, "STORAGE"),
    "file": (rosbag2.StoragePlugin.SQLITE3, "FILE"),
    "message": (rosbag2.StoragePlugin.MCAP, "MESSAGE"),
}


def create_events(length=40):
    """Each command is half the last reading, and the next reading follows it by a nanosecond."""
    events = [(0, "/cmd", 0.0)]
    for index in range(length):
        time = 10**8 * (index + 1 + 30 * (index >= length // 2))
        events += [(time - 10**8 + 1, "/x", math.sin(index)), (time, "/cmd", math.sin(index) / 2)]
    return events


def write_bag(path, events, storage="mcap"):
    store = get_typestore(Stores.ROS1_NOETIC if storage == "ros1" else Stores.ROS2_HUMBLE)
    if storage == "ros1":
        writer, serialize = rosbag1.Writer(path), store.serialize_ros1
    else:
        writer = rosbag2.Writer(path, version=8, storage_plugin=STORAGE_FORMATS[storage][0])
        writer.set_compression(
            rosbag2.CompressionMode[STORAGE_FORMATS[storage][1]], rosbag2.CompressionFormat.ZSTD
        )
        serialize = store.serialize_cdr
    vector = store.types["geometry_msgs/msg/Vector3"]
    with writer:
        connections = {
            topic: writer.add_connection(topic, type_name, typestore=store)
            for topic, type_name in (("/x", FLOAT), ("/cmd", TWIST))
        }
        for time, topic, value in events:
            parts = (value,) if topic == "/x" else (vector(value, 0, 0), vector(0, 0, 0))
            type_name = connections[topic].msgtype
            writer.write(
                connections[topic],
                10**18 + time,
                serialize(store.types[type_name](*parts), type_name),
            )
    return path


def import_source(run, source, **overrides):
    return import_dataset(run, source, loader.apply_overrides(SETTINGS, overrides))


def test_each_storage_format_pairs_commands_with_earlier_readings_and_imports_once(tmp_path):
    events = create_events()
    sources = [write_bag(tmp_path / f"{storage} é", events, storage) for storage in STORAGE_FORMATS]
    (tmp_path / "loose").mkdir()
    for pattern in ("mcap*/*.mcap", "sqlite*/*.db3", "file*/*.zstd"):
        sources.append(Path(shutil.copy(next(tmp_path.glob(pattern)), tmp_path / "loose")))
    sources.append(next(tmp_path.glob("message*/*.mcap")))
    sources.append(write_bag(tmp_path / "old.bag", events, "ros1"))
    (tmp_path / "split").mkdir()
    for name, part in (("b_9", events[:22]), ("b_10", events[22:])):
        shutil.copy(next(write_bag(tmp_path / name, part).glob("*.mcap")), tmp_path / "split")
    for index, source in enumerate([*sources, tmp_path / "split"]):
        summary = import_source(tmp_path / f"run{index}", source)
        assert (summary["steps"], summary["episodes"]) == (40, 2)
        assert ["raise --gap" in note for note in summary["notes"]] == [True]
        assert summary["skipped"] == {"x: nothing has arrived on /x": 1}
        rows = read_step_rows(tmp_path / f"run{index}")
        assert [row["observation"][0] for row in rows] == pytest.approx(np.sin(np.arange(40)))
        assert all(row["label"] == [row["observation"][0] / 2] for row in rows)
        before = read_directory(tmp_path / "run0")
        assert import_source(tmp_path / "run0", source)["skipped"]["already in the run"] == 40
        assert read_directory(tmp_path / "run0") == before


def test_import_reports_stale_sensors_invalid_commands_and_clipping(tmp_path):
    commands = [5.0, math.nan, 0.0, 0.0, 0.0]
    events = [
        (0, "/x", 1.0),
        *((index * 9 * 10**7 + 1, "/cmd", value) for index, value in enumerate(commands)),
    ]
    summary = import_source(tmp_path / "run", write_bag(tmp_path / "bag", events), rate=11)
    assert [row["label"] for row in read_step_rows(tmp_path / "run")] == [[1], [0], [0]]
    assert sorted(reason[:10] for reason in summary["skipped"]) == ["a command ", "x is stale"]
    assert summary["episodes"] == 2
    assert "1 actions were beyond" in summary["notes"][0]


def test_invalid_source_raises_and_leaves_run_unchanged(tmp_path):
    run, intact_bag = tmp_path / "run", write_bag(tmp_path / "good", create_events())
    import_source(run, write_bag(tmp_path / "first", create_events(4)))
    before, truncated_mcap = read_directory(run), tmp_path / "cut.mcap"
    truncated_mcap.write_bytes(next(intact_bag.glob("*.mcap")).read_bytes()[:-900])
    truncated_sqlite = next(
        write_bag(tmp_path / "truncated", create_events(4000), "sqlite").glob("*.db3")
    )
    truncated_sqlite.write_bytes(truncated_sqlite.read_bytes()[:100_000])
    (tmp_path / "notes.txt").write_text("hello")
    for source, overrides, message in (
        (write_bag(tmp_path / "empty", []), {}, "empty bag"),
        (
            write_bag(tmp_path / "no_readings", [(0, "/cmd", 0.0), (1, "/x", 0.0)]),
            {},
            "no usable step.*nothing has arrived",
        ),
        (intact_bag, {"robot.observations.x.topic": "/y"}, "no messages on /y.*It has /cmd, /x"),
        (intact_bag, {"robot.observations.x.type": "std_msgs/msg/Float32"}, "Float64 in the bag"),
        (
            intact_bag,
            {"robot.actions.base.fields": ["linear.q"]},
            "no part 'q'; the choices there are x",
        ),
        (intact_bag, {"robot.actions.base.high": 2}, "does not fit"),
        (truncated_mcap, {}, "is truncated"),
        (truncated_sqlite, {}, "damaged"),
        (tmp_path / "notes.txt", {}, "is not a run directory"),
        (tmp_path / "absent", {}, "there is no"),
    ):
        with pytest.raises(DaggerError, match=message):
            import_source(run, source, **overrides)
        assert read_directory(run) == before
    with pytest.raises(DaggerError, match="empty bag"):
        import_source(tmp_path / "new", tmp_path / "empty")
    assert not (tmp_path / "new").exists()


def test_truncated_last_file_imports_the_earlier_files(tmp_path):
    events, bag = create_events(), tmp_path / "bag"
    bag.mkdir()
    for name, part, byte_count in (("a", events[:41], None), ("b", events[41:], 500)):
        file = next(write_bag(tmp_path / name, part).glob("*.mcap"))
        (bag / file.name).write_bytes(file.read_bytes()[:byte_count])
    summary = import_source(tmp_path / "run", bag)
    assert summary["steps"] == 20
    assert "b.mcap is damaged" in summary["notes"][0]


def test_import_and_fit_need_no_ros_installation(tmp_path):
    config, run = tmp_path / "robot.yaml", tmp_path / "run"
    config.write_text(json.dumps(SETTINGS))
    arguments = [
        "import",
        write_bag(tmp_path / "bag", create_events(400)),
        "--config",
        config,
        "--run",
        run,
    ]
    process = subprocess.run(
        [sys.executable, "-X", "importtime", *CLI[1:], *arguments], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert not any(
        name in process.stderr for name in (" rclpy", " std_msgs", " geometry_msgs", " torch")
    )
    summary = run_cli_json("fit", run, "learner.hidden=[16]")
    assert (summary["labels"], summary["imported_labels"], summary["best_model"]) == (400, 400, 1)
    assert dagger_ros.load_policy(run)({"x": [0.6]}) == pytest.approx([0.3], abs=0.02)


@pytest.mark.skipif(not EXTERNAL_BAG.exists(), reason="needs the TurtleBot3 recording")
def test_external_bag_imports_with_bundled_template(tmp_path):
    config = loader.load_config("turtlebot")
    with pytest.raises(DaggerError, match=r"ranges from 0 to 0\.3.*--max-clipped"):
        import_dataset(tmp_path, EXTERNAL_BAG, config)
    summary = import_dataset(tmp_path, EXTERNAL_BAG, config, ImportOptions(max_clipped=1))
    # Its 81 commands are 0.2 s apart.
    assert summary["steps"] + sum(summary["skipped"].values()) == pytest.approx(81 * 4, abs=3)
    assert summary["steps"] > 300
    assert np.isfinite([row["observation"] for row in read_step_rows(tmp_path)]).all()


def test_export_is_readable_by_mcap_library_and_round_trips(tmp_path):
    run, bag = tmp_path / "run", tmp_path / "bag"
    learner = {"updates": 1, "camera_effort": 1}
    dagger_ros.train(
        CameraReach, camera_reach_expert, labels=80, method="plain-dagger", run=run, learner=learner
    )
    rows = read_step_rows(run)
    assert export_dataset(Run(run), bag, "rosbag", fps=None, task="")["steps"] == len(rows)
    with (bag / "bag.mcap").open("rb") as file:
        records = list(
            make_reader(file, decoder_factories=[DecoderFactory()]).iter_decoded_messages()
        )

    def get_messages(topic):
        return [
            entry.decoded_message
            for entry in records
            if entry.channel.topic == f"/dagger_run/{topic}"
        ]

    assert [list(entry.position) for entry in get_messages("action")] == [
        row["label"] for row in rows
    ]
    assert [entry.data for entry in get_messages("intervention")] == [
        row["driver"] == "expert" for row in rows
    ]
    assert [bytes(entry.data) for entry in get_messages("camera0")] == [
        row["pixels"] for row in rows
    ]
    for index, source in enumerate((bag, run)):
        import_dataset(tmp_path / f"again{index}", source, Run(run).load_config())
        for key in ("observation", "pixels", "label", "action", "driver", "episode", "ending"):
            assert [row[key] for row in read_step_rows(tmp_path / f"again{index}")] == [
                row[key] for row in rows
            ]
    assert import_dataset(run, bag, Run(run).load_config())["steps"] == 0
    with pytest.raises(DaggerError, match="exists already"):
        export_dataset(Run(run), bag, "rosbag", fps=None, task="")


def test_non_finite_reading_falls_back_to_previous_reading(tmp_path):
    readings = [(index, "/x", value) for index, value in enumerate((1.0, 2.0, math.nan))]
    import_source(
        tmp_path / "run", write_bag(tmp_path / "bag", [*readings, (10**8 + 1, "/cmd", 0.0)])
    )
    (row,) = read_step_rows(tmp_path / "run")
    assert (row["observation"], row["ages"]) == ([2], pytest.approx([0.1]))
