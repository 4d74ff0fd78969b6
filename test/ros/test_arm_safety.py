"""Holds and joint faults on the stand-in arm, whose servos lag and droop."""

import signal

import numpy as np
import pytest
from sensor_msgs.msg import JointState, Joy
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

from dagger_ros.ros import topics
from dagger_ros.ros.topics import Topic
from deployed_base import STANDIN_DIRECTORY, get_standin_command
from support import CLI

pytestmark = pytest.mark.real_time
MAX_STEP = 0.05


def test_arm_holds_its_target_through_taps_faults_and_a_kill(tmp_path, start_job, probe):
    start_job(*get_standin_command("arm"))
    joy = Joy(axes=[0.0] * 3, buttons=[0])
    gamepad = probe.create_publisher(Topic("/joy", Joy, 1))
    probe.node.create_timer(0.02, lambda: gamepad.publish(joy))
    commands = probe.collect_messages(Topic("/arm/joint_trajectory", JointTrajectory, 100))
    statuses = probe.collect_messages(topics.ROBOT_STATUS)
    faults = probe.create_publisher(Topic("/fault", String, 1))
    second_publisher = probe.create_publisher(Topic("/joint_states", JointState, 1))
    settings = ["expert=joystick", "expert.joystick={take_over: 0, axes: [0, 1, 2]}", "rate=20"]
    settings += ["console.enabled=false", "expert.joystick.timeout=2", "reply_timeout=2"]
    settings += [f"robot.observations.{name}.max_age=2" for name in ("joints", "goal")]
    job = start_job(
        *CLI, "launch", STANDIN_DIRECTORY / "arm.yaml", *settings, "--run", tmp_path / "run"
    )

    def get_targets():
        return np.array([command.points[0].positions for command in commands])

    def wait_until_disarmed(reason):
        probe.spin_until(
            lambda: statuses[-1]["state"] == "disarmed" and reason in statuses[-1]["reason"]
        )

    def arm_and_jog(deflection):
        joy.axes[1], joy.buttons[0] = 0.0, 0
        probe.arm_robot()
        command_count = len(commands)
        joy.axes[1], joy.buttons[0] = deflection, 1
        probe.spin_until(lambda: len(commands) > command_count + 4)

    probe.spin_until(lambda: statuses and faults.get_subscription_count())
    arm_and_jog(0.5)
    joy.axes[1] = 0.0
    probe.spin_for(0.4)
    joy.buttons[0] = 0
    assert probe.call_trigger("success").success
    first_hold_index = len(commands)
    for pause in (1.3, 0.1, 0.1):  # The first pause outlasts the repetition of the hold.
        probe.spin_for(pause)
        command_count = len(commands)
        joy.buttons[0] = 1
        probe.spin_until(lambda command_count=command_count: len(commands) > command_count + 1)
        joy.buttons[0] = 0
    assert not np.ptp(get_targets()[first_hold_index:], axis=0).any()

    arm_and_jog(-0.2)
    second_publisher.publish(JointState(name=["pan", "lift"], position=[0.0, 0.0]))
    wait_until_disarmed("lift jumped")

    arm_and_jog(-1.0)
    faults.publish(String(data="blocked"))
    wait_until_disarmed("lift is not following")
    faults.publish(String())

    arm_and_jog(0.5)
    job.get_node_processes()["robot"].send_signal(signal.SIGKILL)
    command_count = len(commands)
    probe.spin_until(lambda: len(commands) > command_count + 5)
    assert not np.ptp(get_targets()[-4:], axis=0).any()
    assert np.abs(np.diff(get_targets(), axis=0)).max() <= MAX_STEP + 1e-9
