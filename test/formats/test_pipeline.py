import math
from typing import NamedTuple

import numpy as np
import pytest

from dagger_ros.config import loader
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.control.action_adapters import ChannelState, create_adapter
from dagger_ros.core.errors import DaggerError
from dagger_ros.formats.options import ImportOptions, parse_names, parse_numbers
from dagger_ros.formats.pipeline import FramePipeline
from dagger_ros.formats.resampling import compute_tick_times

JOINTS = ["elbow", "shoulder"]
NAMES = ("shoulder.pos", "elbow.pos")
DELTAS = ("shoulder.delta", "elbow.delta")
CONTROLS = {
    "position": {"low": -3.14, "high": 3.14, "max_change": 5},
    "relative": {"low": -0.02, "high": 0.02, "position_low": -3.14, "position_high": 3.14},
    "velocity": {"low": -3, "high": 3},
}
STATES = np.linspace([1, 2], [0.71, 1.71], 30)


class Feature(NamedTuple):
    key: str
    name: str
    size: int
    value_names: tuple = ()


def create_config(control, **overrides):
    state = {"topic": "/joint_states", "type": "sensor_msgs/msg/JointState", "joints": JOINTS}
    arm = {"topic": "/arm", "type": "std_msgs/msg/Float64MultiArray", "joints": JOINTS}
    robot = {
        "observations": {"joints": state},
        "actions": {"arm": arm | {"control": control} | CONTROLS[control]},
    }
    return loader.apply_overrides({"rate": 10, "robot": robot, "expert": "joystick"}, overrides)


def convert_episode(
    control, states, commands, *, names=NAMES, action_names=None, fps=10, times=None, **options
):
    config = create_config(control) if isinstance(control, str) else control
    action_names = names if action_names is None else action_names
    pipeline = FramePipeline(
        create_config_spec(config),
        config,
        ImportOptions(**options),
        observations=[Feature("observation.state", "state", states.shape[1], names)],
        actions=[Feature("action", "action", commands.shape[1], action_names)],
        source_rate=fps,
    )
    ticks = pipeline.convert_episode(states, commands, times)
    pipeline.finish()
    return ticks


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"names": ("shoulder", "elbow")},
        {"names": ("shoulder.position", "elbow.position")},
    ],
)
def test_observation_and_label_are_matched_by_name(arguments):
    ticks = convert_episode("position", STATES, STATES + 0.01, **arguments)
    assert ticks.observations == pytest.approx(STATES[:, ::-1])
    assert ticks.actions == pytest.approx(STATES[:, ::-1] + 0.01)


def convert_with_map(source_names, name_map, **options):
    config = create_config("position")
    pipeline = FramePipeline(
        create_config_spec(config),
        config,
        ImportOptions(names=name_map, **options),
        observations=[Feature("observation.state", "state", 2, source_names)],
        actions=[Feature("action", "action", 2, source_names)],
        source_rate=10,
    )
    ticks = pipeline.convert_episode(STATES, STATES)
    return ticks.observations[0].tolist(), ticks.actions[0].tolist()


def test_other_names_are_refused_until_mapped_or_matched_by_index():
    other_names = ("pan.pos", "flex.pos")
    for names in (other_names, ("shoulder.pos", "flex.pos"), ("elbow.pos", "elbow.pos")):
        with pytest.raises(DaggerError, match=r"--map.*--match-by-index"):
            convert_with_map(names, {})
    name_map = parse_names(["shoulder=pan", "elbow=flex.pos"])
    assert convert_with_map(other_names, name_map) == ([2, 1], [2, 1])
    assert convert_with_map(NAMES, {"shoulder": "elbow", "elbow": "shoulder"}) == ([1, 2], [1, 2])
    assert convert_with_map(other_names, {}, match_by_index=True) == ([1, 2], [1, 2])
    for names in ((), ("motor_0", "motor_1")):
        assert convert_with_map(names, {}) == ([1, 2], [1, 2])
    with pytest.raises(DaggerError, match="--map wrist=pan matches nothing"):
        convert_with_map(NAMES, {"wrist": "pan"})
    with pytest.raises(DaggerError, match="another order"):
        convert_episode("position", STATES, STATES, names=(), action_names=NAMES)


@pytest.mark.parametrize("control", CONTROLS)
def test_import_inverts_the_live_robots_commands(control):
    config = create_config(control)
    adapter = create_adapter(config.robot.actions["arm"], config.rate)
    random = np.random.default_rng(0)
    positions = random.uniform(-1, 1, (50, 2))
    actions = random.uniform(-0.02, 0.02, (50, 2)) + positions * (control == "position")
    commands = np.array(
        [
            adapter.to_command(action, ChannelState(position))
            for action, position in zip(actions, positions, strict=True)
        ]
    )
    ticks = convert_episode(config, positions, commands, names=tuple(JOINTS))
    assert ticks.actions == pytest.approx(actions)


@pytest.mark.parametrize(
    ("control", "source_control", "recorded", "expected"),
    [
        ("relative", None, STATES - 0.01, -0.01),
        ("relative", "relative", -0.005, -0.01),
        ("relative", "velocity", -0.1, -0.01),
        ("velocity", "relative", -0.005, -0.1),
        ("position", "relative", -0.005, STATES[::2, ::-1] - 0.01),
    ],
)
def test_source_control_preserves_speed(control, source_control, recorded, expected):
    commands = np.broadcast_to(recorded, STATES.shape)
    ticks = convert_episode(control, STATES, commands, fps=20, source_control=source_control)
    assert ticks.actions == pytest.approx(np.broadcast_to(expected, (15, 2)))


def test_switch_command_becomes_open_or_closed():
    gripper = {
        "topic": "/g",
        "type": "std_msgs/msg/Float64",
        "fields": ["data"],
        "switch": [0.8, 0],
    }
    config = create_config("position", **{"robot.actions.gripper": gripper})
    commands = np.c_[np.tile([0.7, 0.1], 15), STATES]
    names = {"action_names": ("gripper.pos", *NAMES)}
    assert convert_episode(config, STATES, commands, **names).actions[:2, 2].tolist() == [-1, 1]
    with pytest.raises(DaggerError, match=r"command of gripper\.data.*--scale"):
        convert_episode(config, STATES, commands * [100, 1, 1], **names)


def test_scale_and_offset_convert_each_value():
    recorded = np.c_[np.degrees(STATES[:, 0]), 100 * (STATES[:, 1] - 0.5)]
    scale = parse_numbers(["elbow=0.01", "deg"], "--scale")
    ticks = convert_episode("position", recorded, recorded, scale=scale, offset={"elbow.pos": 0.5})
    assert ticks.observations == pytest.approx(STATES[:, ::-1])
    assert ticks.actions == pytest.approx(STATES[:, ::-1])


@pytest.mark.parametrize(
    ("control", "states", "commands", "arguments", "message"),
    [
        ("position", np.degrees(STATES), np.degrees(STATES), {}, "--scale"),
        ("relative", np.degrees(STATES), np.degrees(STATES), {}, "measured position.*--scale"),
        ("position", np.degrees(STATES), STATES, {}, "measured position.*--scale"),
        ("position", STATES, 0 * STATES + 0.01, {}, "--source-control"),
        ("relative", STATES, STATES + 0.1, {}, "30 of 30 steps.*--max-clipped"),
        ("velocity", STATES, STATES, {}, "is a position.*--source-control"),
        ("relative", STATES, 0 * STATES, {"action_names": DELTAS}, "is a delta.*--source-control"),
        ("velocity", STATES, STATES, {"names": ()}, "equal the measured.*--source-control"),
        ("velocity", STATES, STATES, {"source_control": "position"}, "takes velocities"),
        ("position", STATES, STATES, {"fps": 0}, "--source-rate"),
        ("position", STATES, STATES, {"times": np.arange(30) / 30}, "--source-rate"),
        ("position", STATES, STATES, {"times": -np.arange(30.0)}, "ascending"),
        ("position", STATES, STATES, {"scale": {"wrist": 2}}, "wrist matches no value"),
        ("position", STATES, STATES, {"scale": {"*": math.nan}}, "finite"),
    ],
)
def test_ambiguous_source_is_refused(control, states, commands, arguments, message):
    with pytest.raises(DaggerError, match=message):
        convert_episode(control, states, commands, **arguments)


def test_frames_are_resampled_and_split_at_gaps_and_non_finite_values():
    times = np.arange(30, dtype=np.float32) / np.float32(30)
    ticks = convert_episode("position", STATES, STATES, fps=30, times=times.astype(float))
    assert ticks.frames.tolist() == list(range(0, 30, 3))
    assert convert_episode("position", STATES[:3], STATES[:3], fps=5).frames.tolist() == [
        0,
        0,
        1,
        1,
        2,
    ]
    commands = STATES[:5].copy()
    commands[3] = math.nan
    ticks = convert_episode("position", STATES[:5], commands, times=np.array([0, 0.1, 5, 5.1, 5.2]))
    assert (ticks.frames.tolist(), ticks.segments.tolist()) == ([0, 1, 2, 4], [0, 0, 1, 2])


@pytest.mark.parametrize("event_rate", [0.5, 7, 10, 12, 25, 30, 200])
def test_ticks_have_the_runs_rate_under_jitter(event_rate):
    random = np.random.default_rng(0)
    count = round(60 * event_rate)
    seconds = (np.arange(count) + random.uniform(0, 0.2, count)) / event_rate
    events = 10**18 + random.integers(10**9) + (seconds * 1e9).astype(np.int64)
    ticks = compute_tick_times(events, 10)
    assert len(ticks) == pytest.approx(10 * np.ptp(seconds) + 1, abs=2)
    assert 0 < np.diff(ticks).min() <= np.diff(ticks).max() < 2e8
    later_ticks = compute_tick_times(events[count // 2 :], 10)
    assert np.isin(later_ticks[1:], ticks).all()
