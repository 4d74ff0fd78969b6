"""Running beside another ROS distribution, and driving a robot that runs on it."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import dagger_ros
from dagger_ros.ros import installation
from support import (
    CLI,
    ROOT,
    assert_clear_error,
    assert_dataset_consistent,
    read_step_rows,
    run_cli,
    skip_or_fail,
    wait_until,
)

JAZZY = ROOT / ".venv-jazzy"
BOOTSTRAP_GUARD = "_ROS_WHEELS_BOOTSTRAP_COMPLETE"
REPORT_SELECTION = """
import json, os, sys
from dagger_ros.ros import installation
installation.select_ros_installation()
rclpy_directory = str(installation.find_package_directory("rclpy"))
print(json.dumps({"rclpy": rclpy_directory, "path": sys.path, **os.environ}))
"""

pytestmark = pytest.mark.skipif(not installation.is_using_wheels(), reason="needs the `ros` extra")


def source_prefix(prefix, python_version, *python_paths):
    """Return the variables that the setup.bash of an installation in `prefix` sets."""
    site_packages = prefix / "lib" / f"python{python_version}" / "site-packages"
    return {
        "AMENT_PREFIX_PATH": str(prefix),
        "LD_LIBRARY_PATH": str(prefix / "lib"),
        "PYTHONPATH": os.pathsep.join(map(str, [site_packages, *python_paths, ROOT])),
        BOOTSTRAP_GUARD: "",
    }


def create_installation(prefix, python_version, *python_paths):
    """Write the file layout of a ROS installation, and return its variables."""
    package = prefix / "lib" / f"python{python_version}" / "site-packages" / "rclpy"
    package.mkdir(parents=True)
    (package / "__init__.py").touch()
    tag = python_version.replace(".", "")
    (package / f"_rclpy_pybind11.cpython-{tag}-x86_64-linux-gnu.so").touch()
    (prefix / "lib" / "librcl.so").touch()
    return source_prefix(prefix, python_version, *python_paths)


def create_bare_python(directory):
    """Return the interpreter of a new virtual environment, which has no wheels."""
    venv.create(directory / "venv", symlinks=True)
    return directory / "venv" / "bin" / "python"


def report_selection(variables, python=sys.executable):
    command = [python, "-c", REPORT_SELECTION]
    return json.loads(subprocess.check_output(command, env=os.environ | variables, timeout=60))


@pytest.fixture
def jazzy_prefix():
    if not (JAZZY / ".ready").exists():
        skip_or_fail("needs .venv-jazzy; run `make test`")
    return JAZZY


@pytest.mark.parametrize("python_version", ["3.10", "3.12"])
def test_wheels_precede_an_older_installation_and_user_settings_are_kept(tmp_path, python_version):
    variables = create_installation(tmp_path, python_version, tmp_path / "mine")
    older_site_packages, *user_paths = variables["PYTHONPATH"].split(os.pathsep)
    # The order that the wheels' start-up hook leaves is random. This is the harmful one.
    library_paths = [str(tmp_path / "lib"), f"{sys.prefix}/lib", str(tmp_path / "cuda")]
    variables |= {"LD_LIBRARY_PATH": os.pathsep.join(library_paths), BOOTSTRAP_GUARD: "1"}
    settings = {"ROS_DOMAIN_ID": "93", "ROS_AUTOMATIC_DISCOVERY_RANGE": "OFF"}
    selection = report_selection(variables | settings)
    assert Path(selection["rclpy"]).parent == installation.WHEEL_SITE_PACKAGES
    assert selection["PYTHONPATH"].split(os.pathsep) == user_paths
    assert selection["path"][-1] == older_site_packages
    first_path, *other_paths = selection["LD_LIBRARY_PATH"].split(os.pathsep)
    assert first_path == f"{sys.prefix}/lib"
    assert str(tmp_path / "cuda") in other_paths
    assert selection.items() >= settings.items()


def test_localhost_only_becomes_a_discovery_range():
    settings = {"ROS_LOCALHOST_ONLY": "1", "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}
    assert report_selection(settings)["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"


@pytest.mark.parametrize("has_wheels", [True, False])
def test_installation_for_this_python_version_is_used(tmp_path, has_wheels):
    prefix = tmp_path / "ros"
    variables = create_installation(prefix, sysconfig.get_python_version())
    python = sys.executable if has_wheels else create_bare_python(tmp_path)
    selection = report_selection(variables, python)
    assert Path(selection["rclpy"]).is_relative_to(prefix)
    assert selection["PYTHONPATH"] == variables["PYTHONPATH"]
    assert str(prefix / "lib") in selection["LD_LIBRARY_PATH"].split(os.pathsep)
    assert f"{sys.prefix}/lib" not in selection["LD_LIBRARY_PATH"].split(os.pathsep)


def test_older_installation_without_wheels_names_the_extra(tmp_path):
    variables = create_installation(tmp_path / "ros", "3.12")
    command = [create_bare_python(tmp_path), "-c", "import dagger_ros.nodes"]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert_clear_error(result, "was not built for Python", "`ros` extra")


def test_unavailable_middleware_is_named_by_commands_and_nodes():
    environment = os.environ | {"RMW_IMPLEMENTATION": "rmw_cyclonedds_cpp"}
    node = [sys.executable, "-c", "from dagger_ros.nodes.robot import main; main()"]
    for result in (
        run_cli("doctor", "turtlebot", env=environment),
        subprocess.run(node, env=environment, capture_output=True, text=True),
    ):
        assert_clear_error(result, "'rmw_cyclonedds_cpp'", "RMW_IMPLEMENTATION=rmw_fastrtps_cpp")


def test_node_loads_no_library_of_a_sourced_jazzy(jazzy_prefix):
    variables = source_prefix(jazzy_prefix, "3.12") | {BOOTSTRAP_GUARD: "1"}
    code = "import dagger_ros.nodes.robot; print(open('/proc/self/maps').read())"
    command = [sys.executable, "-c", code]
    memory_map = subprocess.check_output(command, env=os.environ | variables, text=True)
    assert "librmw_fastrtps_cpp.so" in memory_map
    assert str(jazzy_prefix) not in memory_map


@pytest.mark.real_time
def test_jazzy_robot_is_taught_and_stopped_from_a_jazzy_shell(tmp_path, start_job, jazzy_prefix):
    variables = source_prefix(jazzy_prefix, "3.12") | {"ROS_DISTRO": "jazzy"}
    script = ROOT / "test" / "standins" / "stamped_base.py"
    robot = start_job(jazzy_prefix / "bin" / "python", script, env=variables)
    run = tmp_path / "run"
    settings = ["expert=controller", "expert.controller.topics.base=/planner/cmd_vel"]
    settings += ["labels=5000", "round_labels=30", "reply_timeout=2"]
    settings += [f"robot.observations.{name}.max_age=2" for name in ("scan", "speed")]
    job = start_job(*CLI, "launch", "turtlebot", *settings, "--run", run, env=variables)

    def read_speeds():
        return [float(speed) for speed in re.findall(r"^speed (\S+)\n", robot.stderr, re.MULTILINE)]

    def has_policy_driven():
        assert job.process.poll() is None, job.stderr
        if not any(run.glob("models/*.safetensors")):
            return False
        return any(row["driver"] == "policy" for row in read_step_rows(run))

    wait_until(has_policy_driven, 60, poll_interval=0.3)
    assert re.search(r"rclpy 7\.\S+ on Python 3\.12", robot.stderr)
    wait_until(lambda: read_speeds()[-1] > 0.05)
    # Only the watchdog process is left to stop the robot.
    job.get_node_processes()["robot"].kill()
    wait_until(lambda: read_speeds()[-1] == 0, 5)
    job.wait()
    assert read_speeds()[-1] == 0
    assert_dataset_consistent(run)
    policy = dagger_ros.load_policy(run)
    speed, _ = policy({"scan": [0.8] * 36, "speed": [0.16, 0]})
    assert speed == pytest.approx(0.16, abs=0.03)
