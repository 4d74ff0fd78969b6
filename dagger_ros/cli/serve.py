"""The command that serves a LeRobot checkpoint, from LeRobot's own environment."""

import os
import shutil
from pathlib import Path
from typing import Annotated

import typer

from dagger_ros.core.errors import DaggerError

_SERVER_PATH = Path(__file__).parents[1] / "policies" / "base" / "lerobot_server.py"
# These would make the other environment import this one's packages, or those of ROS.
_ENVIRONMENT_SPECIFIC_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "_ROS_WHEELS_BOOTSTRAP_COMPLETE")


def serve(
    checkpoint: Annotated[
        str, typer.Argument(metavar="CHECKPOINT", help="A LeRobot directory or Hub repository.")
    ],
    python: Annotated[
        str, typer.Option(metavar="FILE", help="The Python interpreter that has `lerobot`.")
    ],
    host: Annotated[str, typer.Option(help="There is no authentication.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    device: Annotated[str, typer.Option(help="A torch device, if not the checkpoint's.")] = "",
    steps: Annotated[
        int | None, typer.Option(min=1, help="Actions per chunk, if not `n_action_steps`.")
    ] = None,
) -> None:
    """Serve a LeRobot checkpoint as a base policy, until stopped."""
    interpreter = shutil.which(Path(python).expanduser())
    if interpreter is None:
        raise DaggerError(f"--python is '{python}', which is not an executable file")
    arguments = [f"--host={host}", f"--port={port}", f"--device={device}", f"--steps={steps or 0}"]
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in _ENVIRONMENT_SPECIFIC_VARIABLES
    }
    command = [interpreter, str(_SERVER_PATH), *arguments, "--", checkpoint]
    os.execve(interpreter, command, environment)
