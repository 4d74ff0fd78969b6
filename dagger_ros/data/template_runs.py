"""Keeps the message types of a run that was started from a bundled robot template.

The templates follow the current drivers, but the robot of a stored run has not changed with them.
"""

from pathlib import Path

from dagger_ros.config import loader
from dagger_ros.data import layout

# For a type in the templates, the type that the same drivers take on older distributions.
_OLDER_TYPES = {
    "geometry_msgs/msg/TwistStamped": "geometry_msgs/msg/Twist",
    "control_msgs/action/ParallelGripperCommand": "control_msgs/action/GripperCommand",
}


def select_config_source(source: str, run_directory: Path | None) -> str:
    """Return the run's stored config if it binds the template `source` with an older type.

    Otherwise return `source`.
    """
    template_path = loader.BUNDLED_DIRECTORY / f"{source}.yaml"
    is_template = template_path.is_file() and not Path(source).is_file()
    if not is_template or run_directory is None:
        return source
    stored_path = run_directory.expanduser().absolute() / layout.CONFIG
    template_robot = loader.load_settings(source).robot
    if template_robot is None or not stored_path.is_file():
        return source
    from dagger_ros.data.run import Run  # Imports PyArrow, which a new run does not need here.

    stored_robot = Run(run_directory).load_config().robot
    if stored_robot is None or stored_robot.actions.keys() != template_robot.actions.keys():
        return source
    for name, action in template_robot.actions.items():
        if stored_robot.actions[name].type == _OLDER_TYPES.get(action.type):
            return str(stored_path)
    return source
