"""The command that drafts a config from a running robot."""

from pathlib import Path
from typing import Annotated

import typer

from dagger_ros.core.errors import DaggerError
from dagger_ros.ros.installation import require_ros

_OUTPUT = typer.Argument(metavar="[FILE]", help="The config to write. It must not exist.")
_SECONDS = typer.Option(min=1, max=600, help="How long to listen, after discovery.")


def initialize_config(
    output_path: Annotated[Path, _OUTPUT] = Path("robot.yaml"),
    seconds: Annotated[float, _SECONDS] = 4,
) -> None:
    """Listen to a running robot without commanding it, and write a commented config."""
    output_path = output_path.expanduser()
    if output_path.exists():
        raise DaggerError(f"{output_path} exists; name another file, or delete it")
    if not output_path.parent.is_dir():
        raise DaggerError(f"the directory {output_path.parent} does not exist")
    require_ros()
    from dagger_ros.ros.init.draft import draft_config
    from dagger_ros.ros.init.listener import survey_robot

    typer.echo("Listening to the robot's topics.")
    survey = survey_robot(seconds)
    draft = draft_config(survey)
    with output_path.open("x", encoding="utf-8") as file:
        file.write(draft.text)
    for note in survey.notes:
        typer.echo(note)
    typer.echo(f"Wrote {output_path}.")
    if draft.blank_keys:
        typer.echo("\n  ".join(["Fill in:", *draft.blank_keys]))
    typer.echo(f"Check its limits, and then run: dagger-ros doctor {output_path}")
