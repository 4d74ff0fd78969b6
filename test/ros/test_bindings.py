import math

import pytest
from sensor_msgs.msg import Imu, JointState, LaserScan
from std_msgs.msg import Float32MultiArray

from dagger_ros.config import loader
from dagger_ros.config.observation import ObservationConfig
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.core.errors import DaggerError
from dagger_ros.ros import fields
from dagger_ros.ros.sensors import Sensor
from dagger_ros.teleop.multiplexer import DeviceMultiplexer


def create_sensor(type_name, **settings):
    return Sensor("s", ObservationConfig(topic="/t", type=type_name, **settings))


def test_joints_merge_by_name_and_age_individually():
    joints = create_sensor("sensor_msgs/msg/JointState", joints=["y", "on"], max_age=1)
    joints.receive(JointState(name=["z", "on"], position=[9.0, 2.0], velocity=[math.nan] * 2), 0)
    assert "position of y" in joints.get_fault(0)
    joints.receive(JointState(name=["y"], position=[1.0]), 0.8)
    assert (joints.values, joints.get_fault(0.9), joints.received_at) == ([1, 2], "", 0)
    assert "position of on" in joints.get_fault(1.1)


def test_scan_keeps_the_nearest_valid_range_of_each_sector():
    scan = create_sensor("sensor_msgs/msg/LaserScan", rays=4)
    ranges = [2, math.nan, math.inf, 0, -math.inf, 3, 9, 1.5]
    scan.receive(LaserScan(ranges=list(map(float, ranges)), range_min=0.25, range_max=5.0), 0)
    assert scan.values == [2, 5, 0.25, 1.5]
    scan.receive(LaserScan(ranges=[math.nan] * 8, range_min=0.25, range_max=5.0), 1)
    assert "stale" in scan.get_fault(1)


def test_repeated_message_is_stale():
    imu, message = create_sensor("sensor_msgs/msg/Imu"), Imu()
    message.header.stamp.sec = 5
    for now in (0, 0.4, 0.8):
        imu.receive(message, now)
    assert "stale" in imu.get_fault(0.8)


def test_missing_array_element_is_a_fault():
    data = create_sensor("std_msgs/msg/Float32MultiArray", fields=["data[0]", "data[2]"])
    data.receive(Float32MultiArray(data=[1.0]), 0)
    assert "data[2]" in data.get_fault(0)


@pytest.mark.parametrize(
    ("type_name", "field", "message"),
    [
        ("geometry_msgs/msg/Twist", "liner.x", "no part 'liner'; the choices there are linear"),
        ("geometry_msgs/msg/Twist", "linear", "not one number"),
        ("sensor_msgs/msg/Imu", "orientation_covariance", "not one number"),
        ("nowhere/msg/Thing", "x", "not installed"),
    ],
)
def test_invalid_field_or_type_is_reported(type_name, field, message):
    with pytest.raises(DaggerError, match=message):
        create_sensor(type_name, fields=[field]).require_fields(
            fields.import_interface(type_name)()
        )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["robot.actions.base.high=[]"], "explicit limits: give `high`"),
        (["robot.actions.base.low=0.1"], "must allow 0"),
        (["robot.actions.base.low=[1, 2, 3]"], "has 3 numbers; expected 1 or 2"),
        (["robot.actions.base.high=.inf"], "finite"),
        (["robot.actions.base.hihg=1"], "did you mean 'robot.actions.base.high'"),
        (["robot.observations.scan.rays=0"], "give `rays`"),
        (["expert.joystick.take_ovr=1"], "did you mean 'expert.joystick.take_over'"),
        (["rate=0"], "give 'rate'"),
        (["env=CartPole-v1"], "not both"),
        (["method=dagger"], "for an operator, the methods are guided"),
        (["expert=operator", "expert.operator.script=a:b"], "only drives simulations"),
    ],
)
def test_invalid_robot_config_names_its_cause(overrides, message):
    with pytest.raises(DaggerError, match=message):
        loader.load_config("turtlebot", loader.parse_overrides(overrides))


@pytest.mark.parametrize("name", ["turtlebot", "arm", "servo", "goal-base"])
def test_bundled_robot_config_fits_its_gamepad_and_round_trips(tmp_path, name):
    config = loader.load_config(name)
    DeviceMultiplexer(config, create_config_spec(config).action)
    (tmp_path / "stored.yaml").write_bytes(loader.dump_config(config))
    assert loader.load_config(tmp_path / "stored.yaml") == config
