"""The config that `init` drafts from a survey. test_cartesian_arm.py runs it on a live robot."""

import io

import pytest
from geometry_msgs.msg import PoseStamped
from PIL import Image as PillowImage
from sensor_msgs.msg import CompressedImage, Image, JointState, LaserScan
from std_msgs.msg import String

from dagger_ros.config import loader
from dagger_ros.config.action import FLOAT_ARRAY, JOINT_STATE, POSE, TRAJECTORY, TWIST_TYPES
from dagger_ros.config.observation import COMPRESSED_IMAGE, IMAGE, LASER_SCAN
from dagger_ros.core.errors import DaggerError
from dagger_ros.ros.init.draft import draft_config
from dagger_ros.ros.init.survey import RobotSurvey, TopicSurvey
from support import assert_clear_error, invoke_cli

URDF = """<robot name="arm"><link name="base"/>
<joint name="pan" type="revolute"><limit lower="-1.5" upper="1.5" velocity="10"/></joint>
<joint name="gripper" type="revolute"><limit lower="-1e-5" upper="1" velocity="1"/></joint>
<joint name="twin" type="revolute"><mimic joint="gripper"/></joint>
<ros2_control><joint name="pan"/></ros2_control></robot>"""
JOINTS = {"gripper": 0.5, "twin": 0.5, "pan": 0.25}


def create_sensor(name, type_name, message, **attributes):
    return TopicSurvey(name, type_name, has_publisher=True, message=message, **attributes)


def create_command(name, type_name, **parameters):
    return TopicSurvey(name, type_name, has_subscriber=True, parameters=parameters)


def create_arm(urdf=URDF, joints=JOINTS):
    return [
        create_sensor("/follower/robot_description", "std_msgs/msg/String", String(data=urdf)),
        create_sensor("/follower/joint_states", JOINT_STATE, JointState(), positions=joints),
    ]


def load_draft(tmp_path, topics, expected_blanks):
    """Return the config of the draft, with `expected_blanks` filled in."""
    draft = draft_config(RobotSurvey(topics))
    assert draft.blank_keys == list(expected_blanks)
    path = tmp_path / "robot.yaml"
    path.write_text(draft.text)
    if expected_blanks:
        with pytest.raises(DaggerError, match="is blank"):
            loader.load_config(path)
    return loader.load_config(path, expected_blanks)


def test_leader_and_follower_need_no_edit(tmp_path):
    stream = io.BytesIO()
    PillowImage.new("RGB", (6, 4)).save(stream, "JPEG")
    parameters = {"joints": ["gripper", "pan"], "interface_name": ["position"]}
    topics = [
        *create_arm(),
        create_command("/follower/forward/commands", FLOAT_ARRAY, **parameters),
        create_command("/follower/inactive/joint_trajectory", TRAJECTORY),
        create_sensor("/leader/joint_states", JOINT_STATE, JointState(), positions=JOINTS),
        create_sensor("/top/image_raw", IMAGE, Image(width=64, height=48), rate=2),
        create_sensor("/top/image_raw/compressed", COMPRESSED_IMAGE, None),
        create_sensor("/top/depth", IMAGE, Image(width=64, height=48, encoding="16UC1")),
        create_sensor(
            "/wrist/compressed", COMPRESSED_IMAGE, CompressedImage(data=stream.getvalue())
        ),
        create_sensor("/silent", LASER_SCAN, None),
    ]
    config = load_draft(tmp_path, topics, {})
    (arm,) = config.robot.actions.values()
    assert (arm.joints, arm.state) == (["gripper", "pan"], "/follower/joint_states")
    assert (arm.low, arm.high, arm.max_change) == ([-1e-5, -1.5], [1, 1.5], [0.5, 1])
    joints, top, wrist = config.robot.observations.values()
    assert joints.joints == ["pan", "gripper"]
    assert (top.width, top.height, top.max_age, wrist.width, wrist.height) == (64, 48, 1.5, 6, 4)
    assert config.expert.leader.topic == "/leader/joint_states"


def test_unknown_joint_order_and_control_mode_are_blank(tmp_path):
    topics = [*create_arm(), create_command("/commands", FLOAT_ARRAY)]
    blanks = {
        "robot.actions.arm.joints": ["pan", "gripper"],
        "robot.actions.arm.control": "position",
    }
    assert load_draft(tmp_path, topics, blanks).robot.actions["arm"].high == [1.5, 1]


def test_base_leaves_its_speeds_blank(tmp_path):
    topics = [
        create_sensor("/scan", LASER_SCAN, LaserScan(ranges=[1.0] * 360)),
        create_sensor("/joint_states", JOINT_STATE, JointState(), positions={"left_wheel": 9.0}),
        create_command("/cmd_vel", TWIST_TYPES[0]),
        create_command("/goal_pose", POSE),
    ]
    blanks = {"robot.actions.base.low": -1, "robot.actions.base.high": 1}
    robot = load_draft(tmp_path, topics, blanks).robot
    assert (list(robot.observations), list(robot.actions)) == (["scan"], ["base"])


def test_pose_controller_takes_its_frame_and_orientation_from_the_measured_pose(tmp_path):
    measured = PoseStamped()
    measured.header.frame_id = "link0"
    topics = [
        create_sensor("/cartesian/current_pose", POSE, measured),
        create_sensor("/box", POSE, PoseStamped()),
        create_sensor("/spacenav/joy", "sensor_msgs/msg/Joy", None),
        create_command("/cartesian/target_frame", POSE),
    ]
    limits = {"low": [0, 0, 0], "high": [1, 1, 1], "max_angle": 1, "max_change": [1, 1]}
    blanks = {f"robot.actions.arm.{key}": value for key, value in limits.items()}
    config = load_draft(tmp_path, topics, blanks)
    arm = config.robot.actions["arm"]
    assert (arm.state, arm.relative_to) == ("/cartesian/current_pose", "link0")
    assert (arm.orientation, config.expert.spacemouse.topic) == ((0, 0, 0, 1), "/spacenav/joy")


def test_unusual_names_stay_text_and_an_invalid_urdf_leaves_the_limits_blank(tmp_path):
    names = ["1", "true", "a: b, [c]\n# d", "épaule\u00a0"]
    topics = [*create_arm("<robot", dict.fromkeys(names, 0.0)), create_command("/arm", FLOAT_ARRAY)]
    settings = {"joints": names, "control": "position", "low": -1, "high": 1, "max_change": 1}
    blanks = {f"robot.actions.arm.{key}": value for key, value in settings.items()}
    assert (
        load_draft(tmp_path, topics, blanks).robot.observations["follower_joints"].joints == names
    )


def test_absent_robot_and_existing_file_are_errors(tmp_path):
    with pytest.raises(DaggerError, match="ROS_DOMAIN_ID"):
        draft_config(RobotSurvey([]))
    path = tmp_path / "robot.yaml"
    path.write_text("mine")
    assert_clear_error(invoke_cli("init", path), "exists")
    assert path.read_text() == "mine"
