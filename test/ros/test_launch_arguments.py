"""The arguments of the launch files."""

import json

import pytest

from dagger_ros.core.errors import DaggerError
from dagger_ros.ros.launch_arguments import describe_launch


def read_overrides(launch_file, passed):
    description = describe_launch(launch_file, passed)
    description.domain_lock.close()
    parameters = dict(word.split(":=") for word in description.arguments if ":=" in word)
    return json.loads(parameters.get("overrides", "[]"))


def test_settings_become_overrides_and_other_arguments_do_not(tmp_path):
    passed = {"run": str(tmp_path), "labels": "600", "rate": "", "sigterm_timeout": "9"}
    assert read_overrides("sim", passed) == ["labels=600"]


def test_teleop_adds_a_joystick_expert(tmp_path):
    assert read_overrides("teleop", {"run": str(tmp_path)}) == ["expert=joystick"]


@pytest.mark.parametrize(
    ("launch_file", "passed", "message"),
    [
        ("sim", {"lables": "600"}, "did you mean 'labels'"),
        ("sim", {}, "run directory is missing"),
        ("sim", {"config": "turtlebot"}, "takes robot.launch.py"),
        ("robot", {"config": "drive"}, "simulation sim.launch.py"),
        ("deploy", {"config": "drive"}, "needs model:=FILE"),
    ],
)
def test_invalid_arguments_are_reported(launch_file, passed, message):
    with pytest.raises(DaggerError, match=message):
        describe_launch(launch_file, passed)
