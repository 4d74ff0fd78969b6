import re
from pathlib import Path

import pytest

from dagger_ros.config import loader
from dagger_ros.config.action import ActionConfig
from dagger_ros.config.expert import AxisConfig, ExpertConfig, JoystickConfig
from dagger_ros.config.leader import LeaderConfig
from dagger_ros.config.learner import LearnerConfig
from dagger_ros.config.robot import ObservationConfig, RobotConfig
from dagger_ros.config.schema import Config, ConsoleConfig
from dagger_ros.core.errors import DaggerError

TEMPLATE = Path(__file__).parents[2] / "config" / "turtlebot.yaml"
SECTIONS = {
    "": Config,
    "learner.": LearnerConfig,
    "console.": ConsoleConfig,
    "expert.": ExpertConfig,
    "expert.joystick.": JoystickConfig,
    "robot.": RobotConfig,
    "robot.observations.scan.": ObservationConfig,
    "robot.actions.base.": ActionConfig,
}
VALUES = loader.load_settings(TEMPLATE).model_dump(exclude_unset=True)


def get_error(overrides):
    with pytest.raises(DaggerError) as error:
        loader.apply_overrides(VALUES, overrides)
    return str(error.value)


@pytest.mark.parametrize(
    ("key", "hint"),
    [
        (
            "expert.glove",
            "the keys of 'expert' are controller, joystick, leader, operator, spacemouse",
        ),
        ("console.labels", "the keys of 'console' are enabled, host, port"),
        ("robot.e_stop", "did you mean 'robot.estop'?"),
        ("RATE", "did you mean 'rate'?"),
        ("expert.take_over", "did you mean 'expert.joystick.take_over'?"),
        ("robot.observations.scan.ray", "did you mean 'robot.observations.scan.rays'?"),
    ],
)
def test_unknown_key_error_gives_valid_alternatives(key, hint):
    assert get_error({key: 1}) == f"unknown key '{key}' ({hint})"


def test_unknown_key_in_list_item_suggests_key_of_the_item():
    message = get_error({"expert.joystick.axes": [{"axis": 0, "scal": 1}]})
    assert "did you mean 'expert.joystick.axes.0.scale'" in message


def test_integer_key_is_reported_as_unknown():
    assert "unknown key 'console.5' (the keys of" in get_error({"console": {5: 1}})


def test_dotted_key_inside_section_explains_nesting():
    assert "only in a top-level key" in get_error({"expert": {"joystick.topic": "/joy"}})


@pytest.mark.parametrize("prefix", SECTIONS)
def test_key_of_another_section_never_yields_an_invalid_suggestion(prefix):
    valid_keys = {path + name for path, schema in SECTIONS.items() for name in schema.model_fields}
    valid_keys |= {f"expert.operator.{name}" for name in ("script", "period", "noise", "tolerance")}
    valid_keys.add("expert.controller.topics")
    valid_keys |= {
        f"expert.leader.{name}" for name in (*LeaderConfig.model_fields, "gripper.scale")
    }
    names = {name for schema in (*SECTIONS.values(), AxisConfig) for name in schema.model_fields}
    expected_names = sorted(SECTIONS[prefix].model_fields)
    for name in sorted(names.difference(expected_names)):
        message = get_error({prefix + name: 1})
        if match := re.search("did you mean '(.*)'", message):
            assert match[1] in valid_keys
            assert match[1].startswith(prefix)
        else:
            assert message.endswith(f"are {', '.join(expected_names)})")
