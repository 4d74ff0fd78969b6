import numpy as np
import pytest

from dagger_ros.config import loader
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import ActionSpec, ObservationPart, Spec

JOINT_STATE = "sensor_msgs/msg/JointState"
ARRAY = "std_msgs/msg/Float64MultiArray"
ARM = {"topic": "/arm", "type": ARRAY, "joints": ["lift", "pan"], "control": "position"}
BASE = {"topic": "/cmd_vel", "type": "geometry_msgs/msg/TwistStamped", "low": -1, "high": 1}
SETTINGS = {
    "rate": 20,
    "expert": "joystick",
    "robot.observations": {
        "joints": {"topic": "/joint_states", "type": JOINT_STATE, "joints": ["lift", "pan"]},
        "scan": {"topic": "/scan", "type": "sensor_msgs/msg/LaserScan", "rays": 4},
        "speed": {"topic": "/speed", "type": "geometry_msgs/msg/Twist", "fields": ["linear.x"]},
        "front": {"topic": "/image", "type": "sensor_msgs/msg/Image", "width": 64, "height": 48},
    },
    "robot.actions": {
        "arm": ARM | {"low": -1.9, "high": 1.9, "max_change": 1},
        "gripper": {"topic": "/grip", "type": ARRAY, "joints": ["finger"], "switch": [0, 0.04]},
        "base": BASE | {"fields": ["twist.angular.z"], "constants": {"header.frame_id": "base"}},
    },
}
RELATIVE = {"control": "relative", "position_low": -2, "position_high": 2}


def create_spec(changes=None):
    return create_config_spec(loader.apply_overrides(SETTINGS, changes or {}))


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("observations.joints.joints", ["pan", "lift"], "holds [lift.position, pan.position], and"),
        ("observations.joints.fields", ["velocity"], "holds [lift.velocity, pan.velocity]"),
        ("observations.speed.fields", ["angular.z"], "holds [linear.x], and"),
        ("observations.speed.type", "geometry_msgs/msg/Accel", "is in [m/s], and"),
        ("observations.scan.rays", 8, "'scan' has 4 values, and the robot's has 8"),
        ("observations.scan.max_range", 3, "has max_range unset, and the robot's has 3.0"),
        ("observations.front.width", 60, "camera 'front' has source (48, 64, 3)"),
        ("actions.arm.joints", ["pan", "lift"], "the robot's are [arm.pan, arm.lift, "),
        ("actions.arm.control", "velocity", "[arm.lift, arm.pan] its control mode is position"),
        ("actions.arm", RELATIVE, "control mode is position, and the robot's is relative"),
        ("actions.arm.high", [1.9, 2], "[arm.pan] its limits are -1.9 to 1.9, and the robot's"),
        ("actions.gripper.switch", [0.04, 0], "switch values are (0.0, 0.04), and"),
        ("actions.base.constants", {"header.frame_id": "tool"}, "frame is base, and"),
        ("actions.base.constants", {"twist.linear.x": 0.2}, "are [base.twist.linear.x=0.2]"),
    ],
)
def test_require_compatible_names_a_change_of_meaning(key, value, expected):
    with pytest.raises(DaggerError, match="the model does not fit this robot") as error:
        create_spec({f"robot.{key}": value}).require_compatible(
            create_spec(), source_name="the model"
        )
    assert expected in str(error.value)
    assert "{" not in str(error.value)


def test_require_compatible_names_all_differences_at_once():
    changes = {
        "rate": 40,
        "robot.observations.joints": {"joints": ["pan", "lift"], "fields": ["velocity"]},
        "robot.actions.arm": {"joints": ["pan", "lift"], "control": "velocity"},
    }
    with pytest.raises(DaggerError, match=r"'joints'.*action values.*control mode.*20 Hz.*40 Hz"):
        create_spec(changes).require_compatible(create_spec(), source_name="the model")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("actions.arm.high", [1.8, 1.9]),
        ("actions.arm.max_change", 0.5),
        ("actions.arm", {"topic": "/other", "type": "trajectory_msgs/msg/JointTrajectory"}),
        ("actions.gripper.constants", {"layout.data_offset": 1}),
        ("actions.base.constants", {"twist.linear.x": 0}),
        ("observations.scan", {"topic": "/other", "max_age": 2}),
        ("observations.speed", {"type": BASE["type"], "fields": ["twist.linear.x"]}),
    ],
)
def test_require_compatible_accepts_a_change_that_keeps_the_meaning(key, value):
    stored = Spec.model_validate_json(create_spec().model_dump_json())
    assert (
        create_spec({f"robot.{key}": value}).require_compatible(stored, source_name="the model")
        is None
    )


def test_accepted_limits_lie_within_the_stored_limits():
    random, accepted_count = np.random.default_rng(0), 0

    def create_random_spec():
        low, high = -random.uniform(0.1, 1, 2), random.uniform(0.1, 1, 2)
        action = ActionSpec(names=("a", "b"), shape=(2,), low=low.tolist(), high=high.tolist())
        return Spec(parts=(), action=action)

    for _ in range(300):
        robot, stored = create_random_spec(), create_random_spec()
        extremes = np.array([robot.action.low, robot.action.high])
        if np.array_equal(stored.action.clip(extremes), extremes):
            robot.require_compatible(stored, source_name="the model")
            accepted_count += 1
        else:
            with pytest.raises(DaggerError, match="wider"):
                robot.require_compatible(stored, source_name="the model")
    assert accepted_count > 5


def test_fleet_placeholder_matches_each_robot_name():
    def create_frame_spec(frame):
        return create_spec({"robot.actions.base.constants": {"header.frame_id": frame}})

    member = create_frame_spec("tb1/base")
    frames = (*member.action.frames[:-1], "$robot/base")
    fleet = member.model_copy(
        update={"action": member.action.model_copy(update={"frames": frames})}
    )
    member.require_compatible(fleet, source_name="the model")
    fleet.require_compatible(member, source_name="the model")
    with pytest.raises(DaggerError, match="frame"):
        create_frame_spec("tb1/tool").require_compatible(fleet, source_name="the model")


def test_difference_late_in_a_long_list_is_shown():
    def create_named_spec(last_name):
        names = (*(f"joint{index}" for index in range(29)), last_name)
        part = ObservationPart(shape=(30,), names=names, units=("",) * 30)
        return Spec(parts=(part,), action=create_spec().action)

    with pytest.raises(DaggerError, match=r"\[29 equal entries, old\].*\[29 equal entries, new\]"):
        create_named_spec("new").require_compatible(
            create_named_spec("old"), source_name="the model"
        )
