"""Generates the settings page: `python docs/make_settings.py > docs/settings.md`."""

import json
from collections.abc import Iterator

from pydantic import BaseModel

from dagger_ros.config import action, base_policy, expert, leader, robot
from dagger_ros.config.schema import Config, iterate_fields

SECTIONS: dict[str, type[BaseModel]] = {
    "General": Config,
    "`expert.joystick`": expert.JoystickConfig,
    "Each of `expert.joystick.axes`": expert.AxisConfig,
    "`expert.leader`": leader.LeaderConfig,
    "Each of `expert.leader.joints`": leader.LeaderJointConfig,
    "`expert.leader.gripper`": leader.LeaderGripperConfig,
    "`expert.leader.mirror`": leader.MirrorConfig,
    "`expert.spacemouse`": expert.SpaceMouseConfig,
    "`expert.operator`": expert.OperatorConfig,
    "`expert.controller`": expert.ControllerConfig,
    "`base_policy`": base_policy.BasePolicyConfig,
    "`robot`": robot.RobotConfig,
    "Each of `robot.observations`": robot.ObservationConfig,
    "Each of `robot.actions`": action.ActionConfig,
}


def generate_lines() -> Iterator[str]:
    """Yield the lines of the page, with one table for each entry of `SECTIONS`."""
    yield "# Settings\n"
    yield "[Commands and configuration](configuration.md) describes how to set these keys."
    yield "`docs/make_settings.py` generates this page from the config schema."
    for title, section in SECTIONS.items():
        yield f"\n## {title}\n\n| Key | Default | Meaning |\n|---|---|---|"
        for name, field in iterate_fields(section):
            default = "required" if field.is_required() else f"`{json.dumps(field.default)}`"
            default = default.replace('"', "").replace("``", "")
            yield f"| `{name}` | {default} | {field.description} |"


if __name__ == "__main__":
    print("\n".join(generate_lines()))
