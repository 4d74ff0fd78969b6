"""A released model moves a lagging arm no faster and no further than the release did."""

import json
import runpy

import numpy as np
import pytest

import dagger_ros
from dagger_ros.config import loader
from dagger_ros.control.command_filter import Channel, CommandFilter
from dagger_ros.control.joint_monitor import JointMonitor
from dagger_ros.ros.outputs import create_outputs
from support import ROOT

FIXTURES = ROOT / "test" / "fixtures" / "format1"
ROLLOUTS = json.loads((FIXTURES / "expected" / "arm-servo.json").read_text())["rollouts"]
ServoArm = runpy.run_path(FIXTURES / "format1_servo.py")["ServoArm"]


def run_closed_loop(rollout):
    """Return the joint positions at each tick, with shape (ticks, joints)."""
    config = loader.load_config(FIXTURES / "arm.yaml")
    policy = dagger_ros.load_policy(FIXTURES / "runs" / "arm")
    joints, gripper = create_outputs(config.robot, config.rate)
    monitor = JointMonitor("arm", joints.config, config.rate, max_age=1, clock=lambda: 0)
    channels = [
        Channel(joints.adapter, joints.span, monitor),
        Channel(gripper.adapter, gripper.span),
    ]
    command_filter = CommandFilter(policy.spec.action, channels, blend_ticks=1)
    arm, positions = ServoArm(rollout["goal"], rollout["time_constant"], rollout["droop"]), []
    for _ in rollout["positions"]:
        positions.append(arm.positions)
        monitor.update(arm.positions, 0)
        proposal = policy.propose(policy.spec.flatten(arm.get_observation()))
        command = command_filter.apply("policy", proposal.action)
        assert command.driver == "policy", command_filter.get_fault()
        arm.targets, finger = command.values
        if finger is not None:
            (arm.finger,) = finger
        arm.advance(1 / config.rate)
    return np.array(positions)


@pytest.mark.parametrize("rollout", ROLLOUTS)
def test_released_model_is_no_faster_and_goes_no_further(rollout):
    positions, released = run_closed_loop(rollout), np.array(rollout["positions"])
    speed, released_speed = (np.abs(np.diff(path, axis=0)) for path in (positions, released))
    assert (speed.max(axis=0) <= released_speed.max(axis=0) + 1e-6).all()
    travel, released_travel = (np.abs(path - path[0]) for path in (positions, released))
    # In the release, a joint that was asked to rise by less than its droop sank instead.
    tolerance = 0.002 + 3 * rollout["droop"]
    assert (travel.max(axis=0) <= released_travel.max(axis=0) + tolerance).all()
