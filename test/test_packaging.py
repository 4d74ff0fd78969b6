"""The package as users install it, run from outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from dagger_ros.data.run import Run
from support import ROOT

SHORT_RUN = ["labels=60", "trials=2"]


@pytest.fixture
def source(tmp_path):
    ignore = shutil.ignore_patterns(
        ".*", "__pycache__", "*.egg-info", "build", "install", "log", "runs"
    )
    return shutil.copytree(ROOT, tmp_path / "src", symlinks=True, ignore=ignore)


def run_checked(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_installed_wheel_runs_the_graph_and_the_report(tmp_path, source):
    site_directory = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    run_checked(*pip, "--no-index", "--use-pep517", "--target", site_directory, source)
    shutil.rmtree(source)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site_directory)}}
    module_path = run_checked(
        sys.executable, "-c", "import dagger_ros; print(dagger_ros.__file__)", **options
    )
    assert module_path.startswith(str(site_directory))
    command = site_directory / "bin" / "dagger-ros"
    run_checked(command, "launch", "pick", *SHORT_RUN, "--run", "run", **options)
    assert "left out" not in run_checked(command, "report", "run", "--episodes", "1", **options)
    assert Run(tmp_path / "run").summarize()["finished"]


def test_deployment_imports_only_its_own_requirements():
    def read_requirements(name):
        return set(re.findall(r'^(?: {8}")?([\w.]+)>=', (ROOT / name).read_text(), re.MULTILINE))

    excluded_names = read_requirements("setup.py") - read_requirements("requirements-deploy.txt")
    assert {"torch", "pybullet", "scipy"} <= excluded_names
    modules = ["cli", "ros.graph", "ros.supervisor", "policies.onnx_policy"]
    modules += [f"nodes.{role}" for role in ("robot", "policy", "expert", "console", "comparison")]
    code = f"import sys; sys.modules.update(dict.fromkeys({sorted(excluded_names)}))"
    code += "".join(f"; import dagger_ros.{module}" for module in modules)
    run_checked(sys.executable, "-c", code)


@pytest.fixture
def workspace(tmp_path, source):
    pytest.importorskip("colcon_ros")
    run_checked(sys.executable, "-m", "colcon", "build", "--base-paths", source, cwd=tmp_path)
    return tmp_path


def run_in_workspace(workspace, command):
    return run_checked("bash", "-c", f". install/setup.bash && {command}", cwd=workspace)


def test_colcon_installs_the_nodes_the_launch_file_and_the_configs(workspace):
    prefix = workspace / "install" / "dagger_ros"
    for name in (
        "share/ament_index/resource_index/packages/dagger_ros",
        "share/dagger_ros/launch/sim.launch.py",
        "share/dagger_ros/config/drive.yaml",
        "lib/dagger_ros/dagger_robot",
    ):
        assert (prefix / name).is_file()
    run_in_workspace(
        workspace, f"{prefix}/lib/dagger_ros/dagger-ros train drive {' '.join(SHORT_RUN)} --run r"
    )
    assert Run(workspace / "r").summarize()["finished"]


@pytest.mark.skipif(find_spec("launch_ros") is None, reason="needs a ROS 2 installation")
def test_ros2_launch_runs_the_graph_to_its_end(workspace):
    settings = " ".join(SHORT_RUN).replace("=", ":=")
    run_in_workspace(
        workspace, f"ros2 launch dagger_ros sim.launch.py config:=drive run:=r {settings}"
    )
    assert Run(workspace / "r").summarize()["labels"] == 60
