"""The doctor's advice for gaps between gamepad messages."""

from dagger_ros.config.expert import JoystickConfig
from dagger_ros.ros.doctor import describe_gamepad_gap


def test_gap_within_the_timeout_is_no_problem():
    assert describe_gamepad_gap(JoystickConfig(timeout=0.3), 0.3) == ""


def test_gap_from_joy_node_advises_the_autorepeat_rate():
    problem = describe_gamepad_gap(JoystickConfig(driver="joy_node", timeout=0.3), 0.8)
    assert "paused for 0.80 s, against a timeout of 0.3 s" in problem
    assert "autorepeat_rate to 20" in problem


def test_gap_from_game_controller_node_names_the_held_stick():
    problem = describe_gamepad_gap(JoystickConfig(driver="game_controller_node", timeout=0.3), 0.8)
    assert "game_controller_node does not repeat its message" in problem
    assert "held stick" in problem
    assert "autorepeat_rate to 20" not in problem
