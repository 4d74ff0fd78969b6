import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sensor_msgs.msg import Joy

from dagger_ros.config import loader
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.control.delay import Origin
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import ActionSpec
from dagger_ros.core.step import Tick
from dagger_ros.teleop.console import create_console_axes, encode_controls
from dagger_ros.teleop.interface import TickContext
from dagger_ros.teleop.mapping import GamepadMapping, get_controls
from dagger_ros.teleop.multiplexer import DeviceMultiplexer

DRIVE = ActionSpec(names=("linear", "angular"), shape=(2,), low=(-0.3, -2), high=(1, 2))
PICK = ActionSpec(names=("x", "y", "z", "gripper"), shape=(4,), low=(-1,) * 4, high=(1,) * 4)
GAMEPAD_CONFIGS = [
    {"pad": pad, "driver": driver}
    for pad in ("xbox", "playstation")
    for driver in ("joy_node", "game_controller_node")
]
XBOX_REST = [0, 0, 1, 0, 0, 1, 0, 0]
BLUETOOTH_XBOX_REST = [0, 0, 0, 0, 1, 1, 0, 0]
DUALSHOCK_VARIANT_REST = [0, 0, 0, 1, 1, 0, 0, 0]
LB, BACK, START = 4, 6, 7


class Session:
    """Sends messages to a `DeviceMultiplexer`, 0.05 s apart."""

    def __init__(self, action=DRIVE, config=None, **settings):
        self.config = config or loader.apply_overrides(
            {"env": "e", "expert": {"joystick": settings}}, {}
        )
        self.devices = DeviceMultiplexer(self.config, action)
        self.now = 0

    def send(self, axes=XBOX_REST, held=(), *, button_count=11, publisher="gamepad", stamp=0):
        buttons = [int(index in held) for index in range(button_count)]
        return self.send_raw(axes, buttons, publisher=publisher, stamp=stamp)

    def send_raw(self, axes, buttons, *, device="gamepad", publisher="gamepad", stamp=0):
        self.now += 0.05
        message = Joy(axes=list(map(float, axes)), buttons=buttons)
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(round(stamp * 1e9), 10**9)
        return self.devices.receive(device, message, self.now, Origin(publisher))

    def send_controls(self, **controls):
        return self.send_raw(*encode_controls(controls), device="console")

    def read_input(self):
        return self.devices.read_input(TickContext(Tick(0, 0, np.empty(0)), self.now))

    def read_stick(self):
        return self.read_input().stick.tolist()

    def get_fault(self):
        return self.devices.get_fault(self.now)


@pytest.mark.parametrize(
    ("settings", "axes", "button_count", "indices"),
    [
        (GAMEPAD_CONFIGS[0], [0.25, 0.5, 1, 0, 0.75, -1, 0, 0], 11, [4, 0, 1, 2, 3, 6, 7]),
        (GAMEPAD_CONFIGS[2], [0.25, 0.5, 1, 0, 0.75, -1, 0, 0], 13, [4, 0, 1, 3, 2, 8, 9]),
        (GAMEPAD_CONFIGS[1], [0.25, 0.5, 0, 0.75, 0, -1], 15, [9, 0, 1, 2, 3, 4, 6]),
        (GAMEPAD_CONFIGS[3], [0.25, 0.5, 0, 0.75, 0, -1], 21, [9, 0, 1, 2, 3, 4, 6]),
    ],
)
def test_bundled_mappings(settings, axes, button_count, indices):
    for action, expected in ((DRIVE, [0.5, 0.25]), (PICK, [-0.5, -0.25, 0.75, -1])):
        session = Session(action, **settings)
        session.send([0] * len(axes), button_count=button_count)
        commands = [session.send(axes, [index], button_count=button_count) for index in indices]
        assert session.read_stick() == expected
        names = ["take_over", "success", "failure", "discard", "undo", "disarm", "arm"]
        assert commands == [[name] for name in names]


@given(
    st.sampled_from(GAMEPAD_CONFIGS),
    st.lists(st.floats(0.1, 1) | st.floats(-1, -0.1), min_size=4, max_size=4),
)
def test_encoded_message_decodes_to_the_same_deflections(settings, stick):
    session = Session(PICK, **settings)
    mapping = GamepadMapping(session.config.joystick, PICK)
    session.send_raw(*mapping.encode(np.zeros(4), engaged=False))
    assert session.send_raw(*mapping.encode(np.array(stick), engaged=True)) == ["take_over"]
    assert session.read_stick() == pytest.approx(stick)


def test_untouched_trigger_moves_nothing():
    session = Session(PICK)
    for right_trigger, expected in ((0, 0), (1, 0), (0, -0.5)):
        session.send([0, 0, 0, 0, 0, right_trigger, 0, 0])
        assert session.read_stick()[3] == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"axes": [1]}, "one entry for each of linear, angular"),
        ({"axes": ["left_y", "lfet_x"]}, "'lfet_x'; here the choices are left_x"),
        ({"take_over": 1, "undo": 1}, "two jobs"),
    ],
)
def test_invalid_mapping_is_an_error(settings, message):
    with pytest.raises(DaggerError, match=message):
        Session(**settings)


@pytest.mark.parametrize(
    ("settings", "axes", "button_count", "reason"),
    [
        ({}, [0] * 6, 15, "set expert.joystick.driver=game_controller_node"),
        ({"driver": "game_controller_node"}, [0] * 8, 11, "driver=joy_node"),
        ({"axes": [1, 9]}, [0] * 8, 11, "8 axes and 11 buttons"),
        ({"take_over": 12}, [0] * 8, 11, "8 axes and 11 buttons"),
        ({}, BLUETOOTH_XBOX_REST, 16, "Bluetooth Xbox gamepad"),
        ({"pad": "playstation"}, DUALSHOCK_VARIANT_REST, 14, "run game_controller_node"),
        ({}, XBOX_REST, 13, "expert.joystick.pad=playstation"),
        ({"pad": "playstation"}, XBOX_REST, 11, "expert.joystick.pad=xbox"),
        ({}, BLUETOOTH_XBOX_REST, 11, "triggers do not rest on axes 2 and 5"),
        ({}, [0] * 8, 15, "triggers do not rest on axes 2 and 5"),
        ({}, [0] * 6, 12, "6 axes and 12 buttons"),
    ],
)
def test_layout_mismatch_holds_with_a_reason(settings, axes, button_count, reason):
    session = Session(**settings)
    for held in ([], [LB, START], []):
        assert session.send(axes, held, button_count=button_count) == []
        assert session.send_controls(lb=1) == []
        assert session.read_input() is None
        assert reason in session.get_fault()
    session.now += 1
    assert session.send_controls(lb=1) == ["take_over"]
    assert session.read_input().engaged


@pytest.mark.parametrize("button_count", [11, 12, 15])
def test_xbox_variants_with_the_same_layout_are_accepted(button_count):
    session = Session()
    session.send(button_count=button_count)
    assert session.send(held=[START], button_count=button_count) == ["arm"]


def test_numbered_mapping_fits_a_small_gamepad():
    session = Session(take_over=0, axes=[1, {"axis": 0, "scale": -1}])
    session.send_raw([0.5, 0.02], [1])
    assert (session.read_input().engaged, session.read_stick()) == (True, [0, -0.5])
    session.send_raw([0.5, 0.02], [0])
    session.send_raw([0.5, 0.02], [1])
    assert session.read_stick() == [0, 0]


@pytest.mark.parametrize(
    ("axes", "button_count", "back", "start"),
    [(BLUETOOTH_XBOX_REST, 16, 10, 11), (XBOX_REST, 13, 8, 9), ([0] * 4, 9, BACK, START)],
)
def test_default_buttons_of_a_numbered_mapping_follow_the_gamepad(axes, button_count, back, start):
    session = Session(take_over=4, axes=[1, 0])
    session.send(axes, button_count=button_count)
    commands = {i: session.send(axes, [i], button_count=button_count) for i in range(button_count)}
    assert [i for i in commands if commands[i] in (["disarm"], ["arm"])] == [back, start]


def test_trigger_mapped_as_a_stick_never_drives():
    session = Session(take_over=4, axes=[1, 2])
    for trigger in (1, 1, 0.5, 0, -0.5, -1, 0, 1):
        session.send([0, 0, trigger, 0, 0, 1, 0, 0], [LB])
        assert session.read_stick() == [0, 0]
    assert "axis 2 on /joy" in session.devices.get_warning(session.now)


@pytest.mark.parametrize("deflection", [0.5, 1])
def test_stick_drives_only_after_it_was_at_rest_since_connecting(deflection):
    session, deflected = Session(), [0, deflection, 1, 0, 0, 1, 0, 0]
    for _ in ("connect", "reconnect"):
        session.send(deflected, [LB])
        assert session.read_stick() == [0, 0]
        for _ in range(7):
            session.send()
        session.send(deflected, [LB])
        assert session.read_stick() == [deflection, 0]
        session.now += 2


def test_button_that_is_down_on_connecting_never_arms():
    session = Session()
    for _ in ("connect", "reconnect"):
        assert session.send(held=[LB, START]) == []
        assert session.send(held=[LB, START]) == []
        assert session.read_input().engaged
        session.now += 0.4
    session.send()  # The driver publishes once before it has read the buttons.
    session.now -= 0.049
    assert session.send(held=[START]) == []
    assert session.send(held=[START, 0]) == ["success"]
    assert session.send(held=[BACK], publisher="second") == ["disarm"]


@given(st.lists(st.booleans(), max_size=4), st.sampled_from([[], [START], [LB]]))
def test_idle_or_stuck_second_publisher_changes_nothing(second_sends, stuck):
    session = Session()
    session.send(held=stuck, publisher="second")
    session.send()
    assert session.send([0, 0.5, 1, 0, 0, 1, 0, 0], [LB]) == ["take_over"]
    for is_second in second_sends:
        if is_second:
            assert session.send(held=stuck, publisher="second") == []
        assert session.read_stick() == [0.5, 0]
        assert session.send([0, 0.5, 1, 0, 0, 1, 0, 0], [LB]) == []
    session.now += 0.3
    for _ in range(20):
        assert session.send(held=stuck, publisher="second") == []
        assert session.read_input() is None


def test_restarted_driver_continues_only_after_the_silence_was_reported():
    session = Session()
    session.send(held=[LB])
    for _ in range(20):
        session.send(publisher="restarted")
    assert session.read_input() is None
    session.send(publisher="restarted")
    assert not session.read_input().engaged


def test_timeout_disconnects_without_release_even_with_an_idle_console():
    session = Session()
    assert session.read_input() is None
    session.send(held=[LB])
    session.send_controls()
    assert session.read_input().engaged
    session.now += 0.3
    for _ in range(20):
        session.send_controls()
        assert session.read_input() is None
    session.send_controls(lb=1)
    assert session.read_input().engaged
    session.send_raw([], [], device="console")
    assert session.read_input() is None


def test_growing_delay_disconnects_the_gamepad_and_only_disarm_passes():
    session = Session()
    for _ in range(20):
        session.send(stamp=100 + session.now / 2)
    assert session.read_input() is None
    assert "delay between stamp and arrival on /joy" in session.get_fault()
    assert session.send(held=[START, BACK], stamp=100 + session.now / 2) == ["disarm"]
    session.send(stamp=100 + session.now)
    assert session.read_input() is not None


def test_only_disarm_reaches_a_robot_that_is_not_selected():
    session = Session()

    def press(*held):
        return session.send([0.5, 0.5, 1, 0, 0, 1, 0, 0], held), session.read_input().engaged

    session.devices.set_selected(False)
    session.send()
    assert press(LB, 0, BACK, START) == (["disarm"], False)
    assert not any(session.read_stick())
    session.devices.set_selected(True)
    assert [press(LB), press(), press(LB)] == [([], False), ([], False), (["take_over"], True)]


@pytest.mark.parametrize(
    "axes", [["dpad_y", "dpad_x"], ["dpad_y", {"plus": "left", "minus": "right"}]]
)
def test_dpad_has_the_same_meaning_on_every_device(axes):
    joy_node = Session(axes=axes)
    joy_node.send()
    joy_node.send([0, 0, 1, 0, 0, 1, -1, 1])
    controller = Session(axes=axes, driver="game_controller_node")
    for held in ([], [11, 14]):
        controller.send([0] * 6, held, button_count=21)
    keys, browser_pad = Session(axes=axes), Session(axes=axes)
    keys.send_controls(dpad_y=0.3, dpad_x=-0.3)
    browser_pad.send_controls(up=1, right=1)
    for session in (joy_node, controller, keys, browser_pad):
        assert session.read_stick() == [1, -1]


@pytest.mark.parametrize(
    "axes",
    [
        None,
        [0, 1, 4, 3, 7, 6, {"plus": 0, "minus": 1}],
        ["left_x", "left_y", 4, "right_x", 7, "dpad_x", {"plus": "l2", "minus": "r2"}],
    ],
)
def test_console_closes_the_gripper_with_the_trigger_and_reaches_every_joint(axes):
    overrides = {"expert.joystick.axes": axes, "expert.joystick.pad": "playstation"} if axes else {}
    config = loader.load_config("arm", overrides)
    action = create_config_spec(config).action
    session = Session(action, config)
    session.send_controls(lb=1, right_trigger=-1)
    assert session.read_stick() == [0, 0, 0, 0, 0, 0, -1]
    controls = [get_controls(axis)[0] for axis in create_console_axes(config, action)]
    assert len(set(controls)) == 7
    for control, axis in zip(controls, config.joystick.axes, strict=True):
        assert control == axis.axis or not isinstance(axis.axis, str)
