"""Takeovers with a leader arm, mirroring, and unattended episodes, on the six-joint stand-in."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from sensor_msgs.msg import JointState, Joy
from std_msgs.msg import Bool, Float64MultiArray

from dagger_ros.config import loader
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.policies import checkpoint
from dagger_ros.ros import topics
from dagger_ros.ros.topics import Topic
from deployed_base import STANDIN_DIRECTORY, get_standin_command
from support import CLI, create_network

pytestmark = pytest.mark.real_time
CONFIG_PATH = STANDIN_DIRECTORY / "pick_arm.yaml"
LEADER_NAMES = ["base", "lift", "elbow", "twist", "pitch", "roll", "trigger"]
POLICY_POSE = [0.3, 0.2, 1.5, 0.0, 1.0, 0.0, 1.0]
MAX_STEP = 0.1
SETTINGS = [
    "rate=20",
    "episode_steps=100000",
    "console.enabled=false",
    "robot.observations.front=null",
    "robot.observations.wrist=null",
    "robot.success_topic=/success",
    "robot.actions.arm.stall_timeout=5",
    "robot.observations.joints.max_age=5",
    "reply_timeout=5",
    "expert.joystick.timeout=5",
    "expert.leader.timeout=5",
]


def write_constant_model(path, config):
    spec = create_config_spec(config)
    model = create_network(spec, members=1)
    model.layers[1].weight.data.zero_()
    model.output_normaliser.offset[:] = torch.tensor(POLICY_POSE)
    path.write_bytes(checkpoint.encode_checkpoint(model, 1))
    return path


def test_leader_takes_over_without_a_jump_and_episodes_start_from_home(tmp_path, start_job, probe):
    config = loader.load_config(CONFIG_PATH, loader.parse_overrides(SETTINGS))
    model_path = write_constant_model(tmp_path / "model.safetensors", config)
    start_job(*get_standin_command("pick_arm"))
    start_job(*CLI, "deploy", CONFIG_PATH, *SETTINGS, "--model", model_path)
    random = np.random.default_rng(0)
    leader, speeds, pedal, success = np.zeros(7), np.zeros(7), Joy(buttons=[0]), Bool()
    leader_publisher = probe.create_publisher(Topic("/leader/joint_states", JointState, 1))
    pedal_publisher = probe.create_publisher(Topic("/pedal", Joy, 1))
    success_publisher = probe.create_publisher(Topic("/success", Bool, 1))

    def publish_inputs():
        leader[:] += speeds
        leader_publisher.publish(JointState(name=LEADER_NAMES, position=leader))
        pedal_publisher.publish(pedal)
        success_publisher.publish(success)

    def wait_for_steps(condition, step_count=3):
        start_index = len(steps)
        probe.keep_armed_until(lambda: sum(map(condition, steps[start_index:])) >= step_count)

    probe.node.create_timer(0.02, publish_inputs)
    steps = probe.collect_messages(topics.STEP)
    commands = probe.collect_messages(Topic("/follower/commands", Float64MultiArray, 1000))
    mirror_commands = probe.collect_messages(Topic("/leader/commands", Float64MultiArray, 1000))
    torques = probe.collect_messages(Topic("/leader/torque", Bool, 100, latched=True))
    probe.spin_until(lambda: probe.node.count_publishers("/dagger/step"))
    for _ in range(5):
        leader[:] = random.uniform(-1, 1, 7)
        wait_for_steps(lambda step: step["driver"] == "policy", step_count=6)
        probe.keep_armed_until(lambda: torques and torques[-1].data and mirror_commands)
        pedal.buttons[0] = 1
        wait_for_steps(lambda step: step["driver"] == "expert")
        probe.spin_until(lambda: not torques[-1].data)
        speeds[0] = -0.002
        wait_for_steps(lambda step: step["asked"])
        speeds[0] = pedal.buttons[0] = 0
        wait_for_steps(lambda step: step["driver"] == "policy", step_count=1)
    for previous, step in pairwise(steps):
        if step["driver"] == "expert" and not step["asked"]:
            assert step["action"][:6] == previous["action"][:6]
    assert any(
        step["asked"] and step["action"][0] < last["action"][0] for last, step in pairwise(steps)
    )

    wait_for_steps(lambda step: step["action"][0] == pytest.approx(POLICY_POSE[0], abs=0.01))
    commands.clear()
    success.data = True
    wait_for_steps(lambda step: bool(step["success"]), step_count=1)
    wait_for_steps(lambda step: step["driver"] == "policy", step_count=5)
    targets = np.array([command.data for command in commands])
    assert np.abs(targets - config.robot.home["arm"]).max(axis=1).min() < 1e-6
    assert sum(bool(step["success"]) for step in steps) == 1
    for previous, step in pairwise(steps):
        if previous["episode"] == step["episode"]:
            assert (
                np.abs(np.subtract(step["action"], previous["action"])[:6]).max() <= MAX_STEP + 1e-9
            )
