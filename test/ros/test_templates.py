"""The bundled robot templates, and the packages that they need."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from builtin_interfaces.msg import Time

from dagger_ros.config import loader
from dagger_ros.config.leader import resolve_leader_joints
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.config.twist_types import match_recorded_twists
from dagger_ros.control.binding_checks import require_holdable_actions
from dagger_ros.data.compatibility import require_compatible
from dagger_ros.data.run import Run, initialize_run
from dagger_ros.ros import graph
from dagger_ros.ros.commands import CommandCodec
from support import ROOT

OLDER_ACTIONS = {
    "turtlebot": ("base", {"type": "geometry_msgs/msg/Twist", "fields": ["linear.x", "angular.z"]}),
    "arm": (
        "gripper",
        {
            "type": "control_msgs/action/GripperCommand",
            "fields": ["command.position"],
            "constants": {"command.max_effort": 20.0},
        },
    ),
}


def load_older_template(name):
    """Return a template with the changes that its comment gives for Humble."""
    action_name, changes = OLDER_ACTIONS[name]
    values = loader.load_config(name).model_dump(mode="json")
    values["robot"]["actions"][action_name] |= changes
    return loader.apply_overrides(values, {})


def get_node_config_source(name, run_directory):
    description = graph.describe_graph(name, run_directory, [])
    description.domain_lock.close()
    (argument,) = [word for word in description.arguments if word.startswith("config:=")]
    return json.loads(argument.removeprefix("config:="))


def test_package_xml_lists_every_interface_package():
    paths = [*ROOT.glob("dagger_ros/**/*.py"), *ROOT.glob("config/*.yaml")]
    pattern = re.compile(
        r"(?<![\w.])(\w+)(?:/(?:msg|srv|action)/[A-Z]|\.(?:msg|srv|action) import)"
    )
    used = {name for path in paths for name in pattern.findall(path.read_text())}
    manifest = ElementTree.parse(ROOT / "package.xml")
    assert {"control_msgs", "std_srvs"} <= used
    assert used <= {element.text for element in manifest.iter("exec_depend")}


def test_turtlebot_sends_a_stamped_twist():
    config = loader.load_config("turtlebot")
    codec = CommandCodec("base", config.robot.actions["base"], config.rate)
    message = codec.encode(np.array([0.125, -1.0]), Time(sec=7))
    assert (message.twist.linear.x, message.twist.angular.z) == (0.125, -1.0)
    assert message.header.stamp.sec == 7


@pytest.mark.parametrize("name", OLDER_ACTIONS)
def test_run_with_older_types_resumes_under_the_bundled_name(tmp_path, name):
    older = load_older_template(name)
    require_holdable_actions(older.robot)
    initialize_run(tmp_path, older, create_config_spec(older))
    resumed = loader.load_config(get_node_config_source(name, tmp_path))
    assert resumed.robot == older.robot
    run = Run(tmp_path)
    spec = create_config_spec(resumed)
    require_compatible(run, resumed, spec, run.read_progress(), may_change_view=False)


@pytest.mark.parametrize("name", OLDER_ACTIONS)
def test_new_and_current_runs_use_the_bundled_template(tmp_path, name):
    assert get_node_config_source(name, tmp_path) == name
    config = loader.load_config(name)
    initialize_run(tmp_path, config, create_config_spec(config))
    assert get_node_config_source(name, tmp_path) == name


def test_twist_binding_follows_the_recorded_type():
    stamped, plain = loader.load_config("turtlebot").robot, load_older_template("turtlebot").robot
    assert match_recorded_twists(stamped, {"/cmd_vel": "geometry_msgs/msg/Twist"}) == plain
    assert match_recorded_twists(plain, {"/cmd_vel": "geometry_msgs/msg/TwistStamped"}) == stamped
    assert match_recorded_twists(stamped, {"/cmd_vel": "std_msgs/msg/Bool"}) == stamped


@pytest.mark.parametrize(
    ("name", "gripper_range"), [("so101", (0, 1)), ("gello-franka", (0, 0.039))]
)
def test_leader_template_drives_every_value_and_has_a_valid_home(tmp_path, name, gripper_range):
    path = tmp_path / "copy.yaml"
    text = (loader.BUNDLED_DIRECTORY / f"{name}.yaml").read_text()
    path.write_text(re.sub(r"# (home|joystick):", r"\1:", text))
    config = loader.load_config(path)
    require_holdable_actions(config.robot)
    assert config.robot.home.keys() == config.robot.actions.keys()
    for candidate in (config, loader.load_config(name)):
        joints = resolve_leader_joints(candidate.expert.leader, candidate.robot, candidate.rate)
        assert len(joints) == create_config_spec(candidate).action.size
        (gripper,) = [joint for joint in joints if joint.is_gripper]
        assert (gripper.offset, gripper.offset + gripper.gain) == gripper_range
        path.write_bytes(loader.dump_config(candidate))
        assert loader.load_config(path).robot == candidate.robot
