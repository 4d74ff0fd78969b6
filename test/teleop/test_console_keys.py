"""The console's keys, from a real browser to the deflections of the bundled arm."""

from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright
from sensor_msgs.msg import Joy

from dagger_ros.config import loader
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.console.fleet_view import FleetView
from dagger_ros.console.page_state import PageState
from dagger_ros.console.robot_setup import describe_setup
from dagger_ros.console.robot_view import RobotView
from dagger_ros.console.server import ConsoleServer
from dagger_ros.ros import topics
from dagger_ros.teleop import console
from support import open_browser, wait_until


def test_console_device_subscribes_to_the_console_nodes_topic():
    assert topics.CONSOLE_JOY.name == console.TOPIC


@pytest.mark.requires_program("chromium")
def test_each_key_moves_only_its_own_joint():
    axes = ["left_x", "left_y", "right_y", {"plus": "a", "minus": "rb"}, "dpad_y"]
    axes += [{"plus": "left", "minus": "right"}, {"plus": "left_trigger", "minus": "right_trigger"}]
    config = loader.load_config("arm", {"expert.joystick.axes": axes})
    spec = create_config_spec(config)
    action = spec.action
    device = console.ConsoleDevice(config, action)
    states = []

    def send_controls(controls):
        joy_axes, buttons = console.encode_controls(controls or {})
        states.append(device.decode(Joy(axes=joy_axes, buttons=buttons), 0))

    def has_deflections(expected):
        return states and states[-1].deflections.tolist() == expected

    shared_view = RobotView(mode="live", setup=describe_setup(config, spec))
    state = PageState(FleetView(shared_view))
    graph = SimpleNamespace(send_controls=send_controls)
    with (
        closing(ConsoleServer(config.console, state, graph)) as server,
        sync_playwright() as playwright,
    ):
        browser = open_browser(playwright)
        page = browser.new_page()
        page.goto(server.url)
        for text in ("V + T −", "I + K −", "J + L −", "Q open E close"):  # noqa: RUF001
            expect(page.locator("#actions")).to_contain_text(text)
        page.click("#seat")
        expect(page.locator("#seat")).to_have_text("Leave the controls")
        for key, (index, sign) in {"V": (3, 1), "K": (4, -1), "J": (5, 1), "E": (6, -1)}.items():
            expected = [0] * action.size
            expected[index] = sign
            page.keyboard.down(f"Key{key}")
            wait_until(partial(has_deflections, expected))
            page.keyboard.up(f"Key{key}")
        browser.close()
    assert not any(state.held_commands for state in states)
