import itertools
import math

import numpy as np
import pytest
from geometry_msgs.msg import Pose, Quaternion
from nav_msgs.msg import Odometry
from sensor_msgs.msg import LaserScan

from dagger_ros.config.observation import LASER_SCAN, ObservationConfig
from dagger_ros.core.spec import RAW_ENCODING
from dagger_ros.ros.readers import create_reader
from dagger_ros.ros.sensors import Sensor

INF, NAN = math.inf, math.nan


def create_config(message_type, **settings):
    return ObservationConfig(topic="/topic", type=message_type, **settings)


def create_scan(ranges, range_min=0.1, range_max=5.0, **fields):
    ranges = list(map(float, ranges))
    return LaserScan(ranges=ranges, range_min=range_min, range_max=range_max, **fields)


def create_quaternion(components):
    return Quaternion(**dict(zip("xyzw", map(float, components), strict=True)))


def read_orientation(components):
    reader = create_reader(create_config("geometry_msgs/msg/Pose"))
    return np.array(reader(Pose(orientation=create_quaternion(components)))[3:])


@pytest.mark.parametrize(
    ("ranges", "range_min", "range_max", "max_range", "expected"),
    [
        ([0, 2, 0, 0], 0.0, 5.0, 0, [2, 5]),
        ([2, INF, INF, 0], 0.0, 100.0, 0, [2, 10]),
        ([2, 3, 40, 100], 0.0, 100.0, 0, [2, 10]),
        ([2, 3, INF, NAN], 0.1, INF, 0, [2, 10]),
        ([20, 21, INF, 26], 0.1, 25.0, 0, [20, 25]),
        ([2, 3, 4, INF], 0.1, 25.0, 3.5, [2, 3.5]),
        ([-INF, 3, -1, 4], 0.0, 5.0, 0, [0, 4]),
        ([INF] * 4, 0.1, 5.0, 0, [5, 5]),
        ([0] * 4, 0.1, 5.0, 0, [5, 5]),
        ([0] * 4, 0.0, 100.0, 0, [10, 10]),
    ],
)
def test_no_return_reads_as_the_maximum_range(ranges, range_min, range_max, max_range, expected):
    reader = create_reader(create_config(LASER_SCAN, rays=2, max_range=max_range))
    assert reader(create_scan(ranges, range_min, range_max)) == expected


@pytest.mark.parametrize(
    ("scan", "expected"),
    [
        (create_scan([NAN] * 359 + [2]), "359 of 360 beams"),
        (create_scan([NAN] * 300 + [INF] * 60), "300 of 360 beams"),
        (create_scan([-1] * 360), "360 of 360 beams"),
        (create_scan([2] * 10), "has 10 beams"),
        (create_scan([2] * 150), "has 150 beams"),
        (create_scan([]), "has 0 beams"),
        (create_scan([2] * 360, 0.0, 0.0), "range_max 0"),
    ],
)
def test_degraded_scan_is_a_sensor_fault_until_it_recovers(scan, expected):
    sensor = Sensor("scan", create_config(LASER_SCAN, rays=8, max_age=0.3))
    sensor.receive(create_scan([3] * 360), 0.0)
    for time in (0.1, 0.2, 0.3, 0.4):
        sensor.receive(scan, time)
    assert expected in sensor.get_fault(0.4)
    assert sensor.values == [3] * 8
    sensor.receive(create_scan([1] * 340), 0.5)
    assert (sensor.get_fault(0.5), sensor.values) == ("", [1] * 8)


def test_first_scan_is_checked_against_its_own_angles():
    reader = create_reader(create_config(LASER_SCAN, rays=8))
    with pytest.raises(ValueError, match="has 10 beams, and about 360"):
        reader(create_scan([2] * 10, angle_max=math.tau, angle_increment=math.tau / 360))


def test_one_oversized_scan_does_not_invalidate_later_scans():
    reader = create_reader(create_config(LASER_SCAN, rays=2))
    for beam_count in (360, 360, 1000, 360, 200):
        assert reader(create_scan([2, NAN] * (beam_count // 2))) == [2, 2]


def test_opposite_quaternions_give_identical_values():
    for components in np.random.default_rng(0).normal(size=(200, 4)).round(0):
        values = read_orientation(components)
        assert values.tobytes() == read_orientation(-components).tobytes()
        assert values.tolist() in (components.tolist(), (-components).tolist())


def test_quaternion_is_continuous_near_each_axis_aligned_orientation():
    rng = np.random.default_rng(0)
    for components in itertools.product((-1, 0, 1), repeat=4):
        if np.count_nonzero(components) in (1, 2, 4):
            center = np.array(components) / np.linalg.norm(components)
            for offset in rng.uniform(-0.04, 0.04, (10, 4)):
                change = read_orientation(center + offset) - read_orientation(center)
                assert np.abs(change).max() <= 0.04
    assert read_orientation((0, 0, 0, -1)).tolist() == [0, 0, 0, 1]


def test_sign_of_a_partly_observed_quaternion_uses_all_components():
    paths = ["pose.pose.orientation.z", "pose.pose.position.z"]
    reader = create_reader(create_config("nav_msgs/msg/Odometry", fields=paths))
    message = Odometry()
    message.pose.pose.position.z = 2.0
    message.pose.pose.orientation = create_quaternion((0, 0, 0.6, -0.8))
    assert reader(message) == [-0.6, 2]


def test_raw_encoding_keeps_format_1_values():
    scan_reader = create_reader(create_config(LASER_SCAN, rays=2))
    pose_reader = create_reader(create_config("geometry_msgs/msg/Pose"))
    scan_reader.encoding = pose_reader.encoding = RAW_ENCODING
    assert scan_reader(create_scan([0, 2, INF, INF], 0.0, 100.0)) == [0, 100]
    assert pose_reader(Pose(orientation=create_quaternion((0, 0, 0, -1))))[3:] == [0, 0, 0, -1]
