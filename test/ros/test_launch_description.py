"""The launch files when another file includes them. No node is started."""

import pytest

from dagger_ros.core.errors import DaggerError
from support import ROOT

pytest.importorskip("launch_ros", reason="needs a ROS 2 installation")

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction
from launch.substitutions import LaunchConfiguration
from launch.utilities import visit_all_entities_and_collect_futures

from dagger_ros.ros import launch_description

PARENT_ARGUMENTS = {"model": "standard", "mode": "sim", "config": "nav.yaml", "side": "left"}


@pytest.fixture
def visit_parent(monkeypatch):
    """Return a function that executes a parent file, and returns the nodes' arguments."""
    node_arguments = []

    def create_node(**options):
        node_arguments.append(" ".join(options["arguments"]))
        return LaunchDescription()

    monkeypatch.setattr(launch_description, "Node", create_node)

    def visit(context, *entities):
        visit_all_entities_and_collect_futures(LaunchDescription(entities), context)
        return node_arguments[0]

    return visit


def include_sim(**arguments):
    path = str(ROOT / "launch" / "sim.launch.py")
    return IncludeLaunchDescription(path, launch_arguments=arguments.items())


def test_only_passed_arguments_and_use_sim_time_reach_the_nodes(tmp_path, visit_parent):
    context = LaunchContext()
    context.launch_configurations.update(PARENT_ARGUMENTS, count="60", use_sim_time="true")
    include = include_sim(run=str(tmp_path), labels=LaunchConfiguration("count"))
    arguments = visit_parent(context, OpaqueFunction(function=lambda _: [include]))
    assert 'config:="drive"' in arguments
    assert 'overrides:=["labels=60"]' in arguments
    assert "use_sim_time:=true" in arguments


def test_defaults_do_not_replace_those_of_the_parent(tmp_path, visit_parent):
    context = LaunchContext()
    declaration = DeclareLaunchArgument("model", default_value="standard")
    visit_parent(context, include_sim(run=str(tmp_path)), declaration)
    assert context.launch_configurations["model"] == "standard"


def test_misspelt_passed_setting_is_reported(tmp_path, visit_parent):
    with pytest.raises(DaggerError, match="did you mean 'labels'"):
        visit_parent(LaunchContext(), include_sim(run=str(tmp_path), lables="60"))
