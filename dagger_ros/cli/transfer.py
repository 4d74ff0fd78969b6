"""The command that imports recorded demonstrations."""

from pathlib import Path
from typing import Annotated

import typer

from dagger_ros.cli.common import RUN_OPTION, JsonOption, OverridesArgument, report_results


def import_recording(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SOURCE",
            help="A ROS bag, a LeRobot dataset, ALOHA or robomimic HDF5, or a run directory.",
        ),
    ],
    run: Annotated[Path, RUN_OPTION],
    overrides: OverridesArgument = None,
    config: Annotated[
        str | None,
        typer.Option(
            "--config",
            metavar="CONFIG",
            help="The robot's or the task's config. The default is the run's, and a new run "
            "takes its spec from the dataset.",
        ),
    ] = None,
    names: Annotated[
        list[str] | None,
        typer.Option(
            "--map",
            metavar="RUN_NAME=SOURCE_NAME",
            help="The source's name for a joint, value, sensor or camera. Repeatable.",
        ),
    ] = None,
    match_by_index: Annotated[
        bool, typer.Option("--match-by-index", help="Match values whose names differ in order.")
    ] = False,
    scale: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]FACTOR",
            help="Multiply values; `deg` converts degrees to radians. Repeatable.",
        ),
    ] = None,
    offset: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]VALUE", help="Add to values, after --scale. Repeatable."),
    ] = None,
    source_rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="The dataset's frames per second.")
    ] = None,
    source_control: Annotated[
        str | None,
        typer.Option(
            metavar="MODE", help="What the recorded commands are: position, relative or velocity."
        ),
    ] = None,
    max_clipped: Annotated[
        float,
        typer.Option(metavar="FRACTION", help="The share of steps that may exceed the limits."),
    ] = 0.1,
    action_keys: Annotated[
        list[str] | None,
        typer.Option(
            "--action-key", metavar="KEY", help="A feature that holds the action. Repeatable."
        ),
    ] = None,
    mask: Annotated[
        str, typer.Option(metavar="NAME", help="Import only this robomimic filter key.")
    ] = "",
    gap: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="The time with no command that ends an episode."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Add recorded demonstrations to a run."""
    from dagger_ros.config import loader
    from dagger_ros.formats.options import parse_names, parse_numbers

    settings = loader.parse_overrides(overrides or ())
    with report_results(as_json) as results:
        from dagger_ros.formats.api import import_dataset

        results |= import_dataset(
            source,
            run=run,
            config=config,
            settings=settings,
            names=parse_names(names or ()),
            match_by_index=match_by_index,
            scale=parse_numbers(scale or (), "--scale"),
            offset=parse_numbers(offset or (), "--offset"),
            source_rate=source_rate,
            source_control=source_control,
            max_clipped=max_clipped,
            action_keys=tuple(action_keys or ()),
            mask=mask,
            gap=gap,
        )
