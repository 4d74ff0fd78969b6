"""Bags as recorders and users leave them: other rates, several files, and unusual types."""

import math
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from mcap.writer import Writer as McapWriter
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from dagger_ros.config import loader
from dagger_ros.core.errors import DaggerError
from dagger_ros.data.originals.reader import OriginalsReader
from dagger_ros.data.run import Run
from dagger_ros.formats.importer import import_dataset
from dagger_ros.formats.options import ImportOptions
from dagger_ros.formats.rosbag.message_types import create_typestore
from support import read_directory, read_step_rows

STORE = get_typestore(Stores.ROS2_HUMBLE)
TYPES = {name.rpartition("/")[2]: kind for name, kind in STORE.types.items()}
HEADER = TYPES["Header"](TYPES["Time"](0, 0), "")
FLOAT = "std_msgs/msg/Float64"
SENSOR = {"topic": "/x", "type": FLOAT, "fields": ["data"]}
ACTION = SENSOR | {"topic": "/cmd", "control": "velocity", "low": -100, "high": 100}


def create_stream(topic, rate, start=0, end=2, offset=0):
    """Return (seconds, topic, message) events whose value is their time plus `offset`."""
    times = start + np.arange(round((end - start) * rate)) / rate
    return [(time, topic, TYPES["Float64"](time + offset)) for time in times.tolist()]


def create_streams(**arguments):
    return create_stream("/x", 10, **arguments) + create_stream("/cmd", 10, **arguments)


def write_bag(path, events, storage="MCAP", store=STORE):
    with rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage]) as writer:
        connections = {}
        for time, topic, message in sorted(events, key=lambda event: event[0]):
            type_name = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, type_name, typestore=store)
            data = store.serialize_cdr(message, type_name)
            writer.write(connections[topic], 10**18 + round(time * 1e9), data)
    return next(file for file in path.iterdir() if file.suffix != ".yaml")


def import_bag(run, source, observations=None, actions=None, **options):
    robot = {"observations": observations or {"x": SENSOR}, "actions": actions or {"base": ACTION}}
    settings = {"rate": 10, "robot": robot, "expert": "joystick", "image_size": 8}
    return import_dataset(
        run, source, loader.apply_overrides(settings, {}), ImportOptions(**options)
    )


def read_column(run, name):
    return np.array([row[name] for row in read_step_rows(run)]).squeeze()


def test_fast_commands_are_resampled_and_any_part_is_a_duplicate(tmp_path):
    events = create_stream("/x", 30) + create_stream("/cmd", 30)
    run = tmp_path / "run"
    summary = import_bag(run, write_bag(tmp_path / "bag", events))
    assert "resampled" in summary["notes"][0]
    assert read_column(run, "label") == pytest.approx(np.arange(20) / 10)
    assert read_column(run, "observation") == pytest.approx(np.arange(20) / 10)
    part = write_bag(tmp_path / "part", [event for event in events if event[0] > 1.01])
    assert import_bag(run, part)["steps"] == 0


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_keyboard_commands_are_held_until_the_next_or_the_gap(tmp_path, storage):
    events = create_stream("/x", 20, end=20) + create_stream("/cmd", 0.5, end=20)
    bag = write_bag(tmp_path / "bag", events, storage).parent.rename(tmp_path / "bag #1?%20")
    assert import_bag(tmp_path / "run", bag)["episodes"] == 1
    assert read_column(tmp_path / "run", "label").tolist() == (np.arange(200) // 20 * 2).tolist()
    assert read_column(tmp_path / "run", "observation") == pytest.approx(np.arange(200) / 10)
    summary = import_bag(tmp_path / "timeout", bag, gap=0.5)
    assert (summary["steps"], summary["episodes"]) == (50, 10)


@pytest.mark.parametrize("are_loose_files", [True, False])
def test_files_that_overlap_in_time_are_merged(tmp_path, are_loose_files):
    directory = tmp_path / "bags"
    directory.mkdir()
    parts = [
        create_stream("/cmd", 10),
        create_stream("/x", 10, end=1.2),
        create_stream("/x", 10, 1),
    ]
    for index, events in enumerate(parts):
        file = write_bag((tmp_path if are_loose_files else directory) / f"part{index}", events)
        if are_loose_files:
            shutil.copy(file, directory)
            (directory / f"._{file.name}").write_bytes(b"AppleDouble")
    assert import_bag(tmp_path / "run", directory)["notes"] == []
    assert read_column(tmp_path / "run", "observation") == pytest.approx(np.arange(20) / 10)


@pytest.mark.parametrize("start_interval", [0, 2, 60])
def test_directory_of_bags_gives_one_episode_each(tmp_path, start_interval):
    directory = tmp_path / "bags"
    directory.mkdir()
    for index in range(3):
        start = index * start_interval
        events = create_streams(start=start, end=start + 2, offset=10 * index - start)
        write_bag(directory / f"episode{index}", events)
    shutil.copytree(directory / "episode1", directory / "episode1 copy")
    write_bag(directory / "aborted", create_stream("/x", 10, 500, 501))
    summary = import_bag(tmp_path / "run", directory)
    assert (summary["steps"], summary["episodes"], len(summary["notes"])) == (60, 3, 2)
    expected = np.add.outer([0, 10, 20], np.arange(20) / 10).ravel()
    assert read_column(tmp_path / "run", "observation") == pytest.approx(expected)
    assert read_column(tmp_path / "run", "label") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("offered_qos_profiles: ''", 'offered_qos_profiles: "- history: 3\\n  depth: 0"'),
        ("type_description_hash: ", "type_description_hash: x"),
        ("version: 8", "version: 99"),
        ("rosbag2_bagfile_information:", "]["),
    ],
)
def test_metadata_that_contradicts_the_files_loses_no_message(tmp_path, old, new):
    write_bag(tmp_path / "bag", create_streams())
    metadata = tmp_path / "bag" / "metadata.yaml"
    assert old in metadata.read_text()
    metadata.write_text(metadata.read_text().replace(old, new))
    assert import_bag(tmp_path / "run", tmp_path / "bag")["steps"] == 20


def test_unbound_topics_may_have_any_type(tmp_path):
    schemas = {
        "/x": (FLOAT, "ros2msg", b"float64 data"),
        "/cmd": (FLOAT, "ros2msg", b"float64 data"),
        "/add/_service_event": ("demo/srv/Add_Event", "ros2msg", b"int64 a\n---\nint64 sum"),
        "/move/_action/feedback": ("demo/action/Move_FeedbackMessage", "unknown", b""),
        "/log": ("Log", "jsonschema", b"{}"),
    }
    with (tmp_path / "bag.mcap").open("wb") as file:
        writer = McapWriter(file)
        writer.start("ros2")
        for topic, schema in schemas.items():
            channel = writer.register_channel(topic, "cdr", writer.register_schema(*schema))
            for time, _, message in create_stream(topic, 10):
                data = bytes(STORE.serialize_cdr(message, FLOAT))
                writer.add_message(channel, round(time * 1e9), data, 0)
        writer.finish()
    assert import_bag(tmp_path / "mcap", tmp_path / "bag.mcap")["steps"] == 20
    bag = write_bag(tmp_path / "bag", create_streams(), "SQLITE3")
    with closing(sqlite3.connect(bag)) as database, database:
        database.execute("UPDATE message_definitions SET encoding = 'unknown'")
    assert import_bag(tmp_path / "sqlite", bag)["steps"] == 20


@pytest.mark.parametrize("installation", ["workspace", "interfaces"])
def test_type_without_a_stored_definition_is_read_from_its_package(
    tmp_path, monkeypatch, installation
):
    definition = "std_msgs/Header header\nfloat64[] levels"
    store = get_typestore(Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg(definition, "tank_msgs/msg/Level"))
    message = store.types["tank_msgs/msg/Level"](HEADER, np.array([1.0, 7.0]))
    events = [(0, "/x", message), *create_stream("/cmd", 10, end=0.3)]
    bag = write_bag(tmp_path / "bag", events, "SQLITE3", store)
    with closing(sqlite3.connect(bag)) as database:
        database.execute("DROP TABLE message_definitions")
    sensors = {"x": {"topic": "/x", "type": "tank_msgs/msg/Level", "fields": ["levels[1]"]}}
    create_typestore.cache_clear()
    with pytest.raises(DaggerError, match="dagger-ros interfaces tank_msgs/msg/Level"):
        import_bag(tmp_path / "run", bag, sensors)
    prefix = tmp_path / "site" / "tank_msgs"
    directory = prefix / "share" / "tank_msgs" / "msg"
    directory.mkdir(parents=True)
    if installation == "workspace":
        (directory / "Level.msg").write_text(definition)
        monkeypatch.setenv("AMENT_PREFIX_PATH", str(prefix))
    else:
        (prefix / "__init__.py").touch()
        (directory / "Level.idl").write_text(
            '#include "std_msgs/msg/Header.idl"\nmodule tank_msgs { module msg { struct Level {\n'
            "std_msgs::msg::Header header;\nsequence<double> levels;\n}; }; };\n"
        )
        monkeypatch.syspath_prepend(prefix.parent)
    import_bag(tmp_path / "run", bag, sensors)
    assert read_column(tmp_path / "run", "observation").tolist() == [7, 7, 7]


def test_joint_commands_are_renamed_scaled_and_converted_to_relative_actions(tmp_path):
    empty = np.empty(0)
    layout = TYPES["MultiArrayLayout"]([], 0)
    events = [(0, "/gripper", TYPES["Float64MultiArray"](layout, np.array([0.0])))]
    for index in range(30):
        angle = 90.0 - index
        state = TYPES["JointState"](HEADER, ["jaw", "J1"], np.array([0, angle]), empty, empty)
        command = TYPES["Float64MultiArray"](layout, np.array([angle - 1]))
        events += [(index / 10, "/joint_states", state), (index / 10, "/arm", command)]
    bag, run = write_bag(tmp_path / "bag", events), tmp_path / "run"
    state = {"topic": "/joint_states", "type": "sensor_msgs/msg/JointState", "joints": ["elbow"]}
    array = {"type": "std_msgs/msg/Float64MultiArray", "low": -0.1, "high": 0.1}
    gripper = {"topic": "/gripper", "joints": ["jaw"], "control": "position", "max_change": 1}
    arm = {"topic": "/arm", "joints": ["elbow"], "control": "relative"}
    actions = {
        "gripper": array | gripper,
        "arm": array | arm | {"position_low": -3, "position_high": 3},
    }
    arguments = (run, bag, {"joints": state}, actions)
    with pytest.raises(DaggerError, match="--map JOINT=BAG_JOINT"):
        import_bag(*arguments)
    with pytest.raises(DaggerError, match="--scale"):
        import_bag(*arguments, names={"elbow": "J1"})
    assert not run.exists()
    import_bag(*arguments, names={"elbow": "J1"}, scale={"elbow": math.pi / 180})
    assert read_column(run, "label") == pytest.approx(np.radians([[0, -1]] * 30))
    assert read_column(run, "observation") == pytest.approx(np.radians(90 - np.arange(30)))
    before = read_directory(run)
    with pytest.raises(DaggerError, match="--scale"):
        import_bag(*arguments, names={"elbow": "J1"})
    assert read_directory(run) == before


def test_cameras_and_scans_keep_their_originals_when_duplicates_are_skipped(tmp_path):
    events = create_stream("/cmd", 10, end=1)
    for index in range(10):
        pixels = np.full(48 * 64 * 3, 20 * index, np.uint8)
        ranges = np.linspace(1, 2, 90, dtype=np.float32) + index / 10
        scan = TYPES["LaserScan"](HEADER, 0, 0, 0, 0, 0, 0.1, 5, ranges, ranges[:0])
        image = TYPES["Image"](HEADER, 48, 64, "rgb8", 0, 64 * 3, pixels)
        events += [(index / 10, "/image", image), (index / 10, "/scan", scan)]
    sensors = {
        "front": {"topic": "/image", "type": "sensor_msgs/msg/Image", "width": 64, "height": 48},
        "scan": {"topic": "/scan", "type": "sensor_msgs/msg/LaserScan", "rays": 4},
    }
    run = tmp_path / "run"
    import_bag(run, write_bag(tmp_path / "start", [e for e in events if e[0] < 0.35]), sensors)
    assert import_bag(run, write_bag(tmp_path / "whole", events), sensors)["steps"] == 6
    reader = OriginalsReader(Run(run).read_steps(), Run(run).spec)
    for index in range(10):
        image = reader.read_original(index, "front")
        assert (image.shape, image.mean()) == ((48, 64, 3), pytest.approx(20 * index, abs=3))
        ranges = reader.read_original(index, "scan").ranges
        assert ranges == pytest.approx(np.linspace(1, 2, 90) + index / 10)
