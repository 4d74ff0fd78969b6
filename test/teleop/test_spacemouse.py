"""The SpaceMouse, from its messages to the robot's commands."""

import numpy as np
import pytest
from leader_session import LeaderSession, create_config

from dagger_ros.config import loader
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.control.delay import UNKNOWN_ORIGIN
from dagger_ros.core.errors import DaggerError
from dagger_ros.teleop.spacemouse import SpaceMouse

TOPIC, FULL = "/spacenav/joy", 0.68


def create_session(**expert):
    values = create_config(gripper="switch").model_dump(exclude_unset=True)
    config = loader.apply_overrides(values | {"expert": {"spacemouse": {}} | expert}, {})
    session = LeaderSession(config)
    hold_controls(session)
    session.arm().run_policy([0.5, 0.5, 0.5, 1], 5)
    return session


def hold_controls(session, x=0.0, buttons=(0, 0), tick_count=1):
    """Return the driver of each tick."""
    session.extra_messages[TOPIC] = {"axes": [x, 0, 0, 0, 0, 0], "buttons": buttons}
    session.run_ticks(tick_count)
    return [step.driver for step in session.transport.steps[-tick_count:]]


def test_deflection_takes_over_after_the_dwell_and_hands_back_at_rest():
    session = create_session()
    assert set(hold_controls(session, 0.06, tick_count=10)) == {"policy"}
    assert hold_controls(session, FULL) + hold_controls(session) == ["policy"] * 2
    drivers = hold_controls(session, FULL, tick_count=6)
    assert drivers[:2] + drivers[3:] == ["policy"] * 2 + ["expert"] * 3
    assert session.robot.targets[0] > 0.6
    assert set(hold_controls(session, tick_count=8)) == {"expert"}
    assert hold_controls(session, tick_count=4)[-1] == "policy"


def test_buttons_take_over_at_once_and_switch_the_gripper():
    session = create_session()
    assert hold_controls(session, buttons=(1, 0)) == ["expert"]
    hold_controls(session, tick_count=3)
    assert session.robot.targets[3] == 0
    hold_controls(session, buttons=(0, 1))
    assert session.robot.targets[3] == 1


def test_pedal_takes_over_without_motion():
    session = create_session(joystick={"take_over": 0})
    session.is_pressed = True
    assert hold_controls(session) == ["expert"]
    hold_controls(session, -FULL)
    assert session.robot.targets[0] == pytest.approx(0.4)


def test_silence_holds_and_a_reconnected_deflection_is_ignored_until_at_rest():
    session = create_session()
    hold_controls(session, FULL, tick_count=4)
    session.extra_messages.clear()
    session.run_ticks(10)
    assert "the SpaceMouse is silent" in session.status.reason
    hold_controls(session, 0.3)
    session.arm()
    assert set(hold_controls(session, 0.3, tick_count=10)) == {"policy"}
    assert "ignoring axis 0" in session.devices.get_warning(session.robot.now)


def test_gamepad_on_its_topic_holds_the_robot():
    session = create_session()
    session.extra_messages[TOPIC] = {"axes": [0] * 8, "buttons": [0] * 11}
    session.run_ticks()
    assert "has 8 axes and 11 buttons" in session.status.reason


def test_twist_fields_follow_the_axes_of_the_same_name():
    config = loader.load_config("turtlebot", {"expert": "spacemouse"})
    device = SpaceMouse(config, create_config_spec(config).action)
    message = type("Joy", (), {"axes": np.zeros(6), "buttons": []})
    device.receive(message, 0.0, UNKNOWN_ORIGIN)
    message.axes = [FULL, 0.5, 0.5, 0.5, 0.5, -0.55 * FULL]
    assert device.decode(message, 0.03).deflections == pytest.approx([1, -0.5])


@pytest.mark.parametrize(
    ("axes", "message"),
    [(["x"], "one entry for each of"), (["left_x"] * 4, "the choices are x, y, z, rx, ry, rz")],
)
def test_invalid_axes_name_the_cause(axes, message):
    with pytest.raises(DaggerError, match=message):
        create_session(spacemouse={"axes": axes})
