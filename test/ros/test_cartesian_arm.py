"""`init` and the robot node against a stand-in with TF and four types of command."""

import json
import sys
from functools import partial

import numpy as np
import pytest
from bag_messages import GRIPPER_COMMAND_DEFINITION, JOINT_JOG_DEFINITION
from sensor_msgs.msg import Joy

from dagger_ros.config import loader
from dagger_ros.data.run import Run
from dagger_ros.ros import installation
from support import CLI, ROOT, count_stored_steps, run_cli, wait_until

pytestmark = pytest.mark.skipif(not installation.is_using_wheels(), reason="needs the `ros` extra")

GRIPPER_STATE = "float64 position\nfloat64 effort\nbool stalled\nbool reached_goal"
CONTROL_DEFINITIONS = {
    "msg/JointJog.msg": JOINT_JOG_DEFINITION,
    "msg/GripperCommand.msg": GRIPPER_COMMAND_DEFINITION,
    "action/GripperCommand.action": "\n---\n".join(
        ["GripperCommand command", *[GRIPPER_STATE] * 2]
    ),
}
CONFIG = """
rate: 20
reply_timeout: 10
console: {enabled: false}
robot:
  observations:
    goal: {topic: /goal_pose, type: geometry_msgs/msg/PoseStamped, latched: true,
           relative_to: base, fields: [x]}
    tool: {frame: tool, relative_to: world, fields: [x], max_age: 5}
    joints: {topic: /joint_states, type: sensor_msgs/msg/JointState, joints: [lift], max_age: 5}
  actions:
    hand: {topic: /target_pose, type: geometry_msgs/msg/PoseStamped, control: position,
           frame: tool, relative_to: base, low: [0, -1, -1], high: [0.5, 1, 1],
           orientation: [1, 0, 0, 0], max_angle: 0.5, max_change: [0.2, 1], stall_timeout: 10}
    lift: {topic: /position_commands, type: sensor_msgs/msg/JointState, joints: [lift],
           control: position, low: -1, high: 0.7, max_change: 0.5, stall_timeout: 10,
           repeat_hold: true}
    wrist: {topic: /jog, type: control_msgs/msg/JointJog, joints: [wrist], low: -0.5, high: 0.5}
    gripper: {topic: /gripper_cmd, type: control_msgs/action/GripperCommand, joints: [finger],
              control: position, low: 0, high: 0.04, max_change: 0.1, max_effort: 15}
expert:
  joystick: {timeout: 5, axes: [0, 0, 0, 0, 0, 0, 0, 0, {axis: 0, scale: -1}]}
"""


@pytest.fixture
def environment(tmp_path):
    """Return the variables under which tf2_msgs and the types of control_msgs import."""
    for name, text in CONTROL_DEFINITIONS.items():
        path = tmp_path / "control_msgs" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    target = tmp_path / "interfaces"
    result = run_cli("interfaces", "tf2_msgs", tmp_path / "control_msgs", "--target", target)
    assert result.returncode == 0, result.stderr
    return {"PYTHONPATH": f"{target}:{ROOT}"}


def list_commands(job, name):
    lines = job.stderr.split("\n")[:-1]
    return [json.loads(line)[1:] for line in lines if line.startswith(f'["{name}"')]


def count_repeated_holds(arm):
    return len(list_commands(arm, "positions")) - len(list_commands(arm, "pose"))


def is_complete_draft(path):
    text = path.read_text() if path.exists() else ""
    return all(
        line in text for line in ("joints: [lift]", "max_effort:", "width: 4", "low: [-1.0]")
    )


def check_draft(path):
    fill_ins = {"robot.actions.gripper.max_effort": 15, "robot.observations.goal_pose": None}
    robot = loader.load_config(path, fill_ins).robot
    arm, gripper = robot.actions.values()
    assert (arm.topic, arm.joints, arm.low, arm.high) == ("/position_commands", ["lift"], [-1], [2])
    assert (gripper.joints, gripper.high) == (["finger"], [0.04])
    assert robot.observations["joints"].continuous == ["wrist"]
    assert (robot.observations["camera"].width, robot.observations["camera"].height) == (4, 2)


@pytest.mark.real_time
def test_arm_is_drafted_driven_to_its_limits_and_held(tmp_path, environment, start_job, probe):
    arm = start_job(sys.executable, ROOT / "test/standins/cartesian_arm.py", env=environment)
    draft = tmp_path / "draft.yaml"
    start_init = partial(start_job, *CLI, "init", draft, "--seconds", 1, env=environment)
    init = start_init()
    config, run = tmp_path / "arm.yaml", tmp_path / "run"
    config.write_text(CONFIG)
    job = start_job(*CLI, "launch", config, "--run", run, env=environment)
    joy = Joy(axes=[0.0] * 8, buttons=[0] * 11)
    gamepad = probe.node.create_publisher(Joy, "/joy", 1)
    probe.node.create_timer(0.04, lambda: gamepad.publish(joy))
    probe.arm_robot()
    joy.axes[0], joy.buttons[4] = 1.0, 1

    def has_reached_limits():
        poses, grips = list_commands(arm, "pose"), list_commands(arm, "grip")
        is_closed = any(position <= 0.0004 for position, _ in grips)
        is_lifted = ["lift", 0.7] in list_commands(arm, "positions")
        is_jogging = list_commands(arm, "jog")[-1:] == [["wrist", 0.5]]
        is_at_box = any(x == 0.5 for _, x, _ in poses)
        return is_closed and is_lifted and is_jogging and is_at_box and count_stored_steps(run)

    probe.keep_armed_until(has_reached_limits, timeout=40)
    probe.call_trigger("disarm")
    initial_count = count_repeated_holds(arm)
    probe.spin_until(lambda: count_repeated_holds(arm) >= initial_count + 4)
    probe.keep_armed_until(has_reached_limits, timeout=40)
    job.get_node_processes()["robot"].kill()
    wait_until(lambda: list_commands(arm, "jog")[-3:] == [["wrist", 0.0]] * 3)
    last_motion_index = arm.stderr.rindex('["jog", "wrist", 0.5]')
    wait_until(lambda: arm.stderr[last_motion_index:].count('["pose"') >= 2)  # The watchdog's.

    frames, positions, quaternions = zip(*list_commands(arm, "pose"), strict=True)
    assert set(frames) == {"base"}
    assert positions[-1] == max(positions) == 0.5
    assert min(np.array(quaternions)[:, 0]) >= np.cos(0.5 / 2) - 1e-9
    assert list_commands(arm, "positions")[-1] == ["lift", 0.7]
    widths, efforts = zip(*list_commands(arm, "grip"), strict=True)
    assert set(efforts) == {15}
    assert (np.diff(widths) < 0).all()
    assert Run(run).read_steps()["observation"][0].as_py() == pytest.approx([2, 1.4, 0.5])

    init.wait()
    for _ in range(3):  # `init` listens for a fixed time, which a stall can use up.
        if not is_complete_draft(draft):
            draft.unlink(missing_ok=True)
            start_init().wait()
    check_draft(draft)
