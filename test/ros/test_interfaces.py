"""Interface packages that the wheels lack, built with `dagger-ros interfaces`."""

import json
import re
import subprocess
import sys
import textwrap

import pytest

from dagger_ros.core.errors import DaggerError
from dagger_ros.ros import installation
from dagger_ros.ros.fields import import_interface
from support import CLI, ROOT, run_cli, wait_until

pytestmark = pytest.mark.skipif(not installation.is_using_wheels(), reason="needs the `ros` extra")

# A message and an action share a name, as GripperCommand does in control_msgs.
DEFINITIONS = {
    "lab_units/msg/Level.msg": "float64 value",
    "lab_msgs/msg/Conveyor.msg": "std_msgs/Header header\nlab_units/Level speed",
    "lab_msgs/action/Conveyor.action": "sensor_msgs/JointState command\n---\nbool done\n---",
}
DRIVER = """
import rclpy
from lab_msgs.action import Conveyor as Clamp
from lab_msgs.msg import Conveyor as Belt
from lab_units.msg import Level
from rclpy.action import ActionServer

def clamp(handle):
    print("clamp", *handle.request.command.name, *handle.request.command.position, flush=True)
    handle.succeed()
    return Clamp.Result(done=True)

rclpy.init()
node = rclpy.create_node("driver")
server = ActionServer(node, Clamp, "/clamp", clamp)
node.create_subscription(Belt, "/belt", lambda m: print("belt", m.speed.value, flush=True), 10)
levels = node.create_publisher(Level, "/level", 1)
node.create_timer(0.02, lambda: levels.publish(Level(value=1.0)))
rclpy.spin(node)
"""
CONFIG = {
    "rate": 20,
    "reply_timeout": 2,
    "robot": {
        "observations": {
            "level": {
                "topic": "/level",
                "type": "lab_units/msg/Level",
                "fields": ["value"],
                "max_age": 1,
            }
        },
        "actions": {
            "belt": {
                "topic": "/belt",
                "type": "lab_msgs/msg/Conveyor",
                "fields": ["speed.value"],
                "control": "velocity",
                "low": -0.5,
                "high": 0.5,
            },
            "clamp": {
                "topic": "/clamp",
                "type": "lab_msgs/action/Conveyor",
                "fields": ["command.position[0]"],
                "switch": [0.0, 0.04],
                "constants": {"command.name": ["finger"]},
            },
        },
    },
    "expert": {"joystick": {"axes": ["left_y", "right_y"], "timeout": 2}},
    "console": {"enabled": False},
}


def write_definitions(directory, definitions):
    for name, text in definitions.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(f"{text}\n")


@pytest.mark.real_time
def test_robot_is_driven_and_stopped_through_built_types(tmp_path, start_job, probe):
    from sensor_msgs.msg import Joy

    write_definitions(tmp_path / "ros" / "share", DEFINITIONS)
    target = tmp_path / "target"
    variables = {"AMENT_PREFIX_PATH": str(tmp_path / "ros"), "PYTHONPATH": f"{target}:{ROOT}"}
    start_job(*CLI, "interfaces", "lab_msgs", "--target", target, env=variables).wait_for_success()
    assert sorted(path.name for path in target.iterdir()) == ["lab_msgs", "lab_units"]

    config = tmp_path / "robot.yaml"
    config.write_text(json.dumps(CONFIG))
    driver = start_job(sys.executable, "-c", DRIVER, env=variables)
    job = start_job(*CLI, "launch", config, "--run", tmp_path / "run", env=variables)
    joy = Joy(axes=[0.0] * 8, buttons=[0] * 11)
    gamepad = probe.node.create_publisher(Joy, "/joy", 1)
    probe.node.create_timer(0.02, lambda: gamepad.publish(joy))
    probe.spin_until(lambda: probe.call_trigger("arm").success or probe.spin_for(0.1), 40)
    joy.axes[1], joy.axes[4], joy.buttons[4] = 1.0, 1.0, 1
    probe.keep_armed_until(
        lambda: "belt 0.5" in driver.stderr and "clamp finger 0.04" in driver.stderr
    )
    job.get_node_processes()["robot"].kill()
    wait_until(lambda: re.findall(r"belt (\S+)\n", driver.stderr)[-1] == "0.0", 5)


@pytest.mark.parametrize(
    ("definitions", "argument", "phrase"),
    [
        ({}, "absent_msgs", "found no definitions of absent_msgs"),
        ({}, "./absent", "has no msg/*.msg"),
        ({"a_msgs/msg/A.msg": "int32 a"}, "a_msgs/msg/B", "the closest name is msg/A"),
        ({"a_msgs/msg/A.msg": "int32 Bad-Name"}, "a_msgs", "A.msg"),
        ({"a_msgs/msg/A.msg": "b_msgs/B b"}, "a_msgs", "a_msgs needs b_msgs/msg/B"),
        ({"a_msgs/msg/A.msg": "std_msgs/B b"}, "a_msgs", "Kilted's std_msgs, which lacks"),
        ({"a/msg/A.msg": "b/B b", "b/msg/B.msg": "a/A a"}, "a", "depend on each other"),
        ({"numpy/msg/A.msg": "int32 a"}, "numpy", "was not built by this command"),
        ({"Bad-Name/msg/A.msg": "int32 a"}, "Bad-Name", "not a valid package name"),
    ],
)
def test_bad_source_is_named_and_nothing_is_installed(
    tmp_path, monkeypatch, definitions, argument, phrase
):
    from dagger_ros.cli.interfaces import build_interfaces

    write_definitions(tmp_path, definitions)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DaggerError, match=re.escape(phrase)):
        build_interfaces([argument], tmp_path / "target")
    assert not list(tmp_path.glob("target/*"))


def test_single_type_is_added_and_dependents_are_rebuilt(tmp_path):
    write_definitions(
        tmp_path,
        {
            "a_msgs/msg/A.msg": "int32 a",
            "a_msgs/msg/Unused.msg": "absent_msgs/B b",
            "b_msgs/msg/B.msg": "a_msgs/A inner\nint32 last",
        },
    )
    target = tmp_path / "target"
    assert run_cli("interfaces", tmp_path / "b_msgs/msg/B.msg", "--target", target).returncode == 0
    write_definitions(tmp_path, {"a_msgs/msg/A.msg": "float64[4] a", "a_msgs/msg/C.msg": "bool c"})
    assert run_cli("interfaces", tmp_path / "a_msgs/msg/C.msg", "--target", target).returncode == 0
    code = """
        from a_msgs.msg import A, C
        from b_msgs.msg import B
        from rclpy.serialization import deserialize_message, serialize_message
        for message in (B(inner=A(a=[1.0, 2.0, 3.0, 4.0]), last=5), C(c=True)):
            assert deserialize_message(serialize_message(message), type(message)) == message
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(code)], cwd=target, check=True)


def test_package_in_the_wheels_is_not_rebuilt():
    result = run_cli("interfaces", "std_msgs")
    assert (result.returncode, result.stdout) == (0, "The `ros` extra has std_msgs already.\n")


def test_missing_type_error_names_the_command(tmp_path, monkeypatch):
    site_packages = tmp_path / "python3.12" / "site-packages"
    write_definitions(site_packages, {"old_msgs/__init__.py": "", "old_msgs/msg.py": "A = 1"})
    monkeypatch.syspath_prepend(site_packages)
    for name in ("absent_msgs/msg/A", "old_msgs/msg/A"):
        with pytest.raises(DaggerError, match=f"`dagger-ros interfaces {name}`"):
            import_interface(name)
    with pytest.raises(DaggerError, match="closest installed type is geometry_msgs/msg/Twist"):
        import_interface("geometry_msgs/msg/Twsit")
