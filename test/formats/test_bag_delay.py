import pytest
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore

from dagger_ros.config import loader
from dagger_ros.formats.importer import import_dataset
from support import read_step_rows

POINT = "geometry_msgs/msg/PointStamped"
CLOCK, TWIST = "rosgraph_msgs/msg/Clock", "geometry_msgs/msg/Twist"
ROBOT = {
    "observations": {"x": {"topic": "/x", "type": POINT, "fields": ["point.x"], "max_age": 1.02}},
    "actions": {
        "base": {"topic": "/cmd", "type": TWIST, "fields": ["linear.x"], "low": -1, "high": 1}
    },
}


def import_bag(directory, stamp_rate, *, with_clock=False, first_command=0):
    """Import 4 s at 10 Hz, in which the sensor's stamps advance by `stamp_rate` s per second."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    types = {name.rpartition("/")[2]: kind for name, kind in store.types.items()}
    with rosbag2.Writer(directory / "bag", version=8) as writer:
        topics = {"/x": POINT, "/cmd": TWIST} | ({"/clock": CLOCK} if with_clock else {})
        connections = {t: writer.add_connection(t, k, typestore=store) for t, k in topics.items()}
        for index in range(40):
            stamp = types["Time"](*divmod(7 * 10**9 + round(index * 10**8 * stamp_rate), 10**9))
            point = types["Point"](index, 0, 0)
            vector = types["Vector3"](0.5, 0, 0)
            messages = {
                "/clock": types["Clock"](stamp),
                "/x": types["PointStamped"](types["Header"](stamp, ""), point),
                "/cmd": types["Twist"](vector, vector) if index >= first_command else None,
            }
            for order, (topic, message) in enumerate(messages.items()):
                if topic in topics and message:
                    data = store.serialize_cdr(message, topics[topic])
                    writer.write(connections[topic], 10**18 + index * 10**8 + order, data)
    config = loader.apply_overrides({"rate": 10, "robot": ROBOT, "expert": "joystick"}, {})
    summary = import_dataset(directory / "run", directory / "bag", config)
    return summary["skipped"], [row["ages"][0] for row in read_step_rows(directory / "run")]


@pytest.mark.parametrize("first_command", [0, 15])
def test_growing_delay_is_stored_as_age_and_then_skipped(tmp_path, first_command):
    skipped, ages = import_bag(tmp_path, 0.5, first_command=first_command)
    assert ages == pytest.approx([index / 20 for index in range(first_command, 21)], abs=0.005)
    ((reason, count),) = skipped.items()
    assert "delay between stamp and arrival on /x" in reason
    assert count == 19


@pytest.mark.parametrize(("stamp_rate", "with_clock"), [(1, False), (0.5, True)])
def test_clock_offset_and_slow_simulation_are_not_age(tmp_path, stamp_rate, with_clock):
    skipped, ages = import_bag(tmp_path, stamp_rate, with_clock=with_clock)
    assert not skipped
    assert ages == pytest.approx([0] * 40, abs=1e-6)
