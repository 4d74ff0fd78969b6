"""The command that repairs a damaged run."""

from typing import TYPE_CHECKING, Annotated

import typer

from dagger_ros.cli.common import JsonOption, RunArgument, report_results

if TYPE_CHECKING:
    from dagger_ros.config.schema import Config
    from dagger_ros.core.spec import Spec


def recover(
    run: RunArgument,
    config: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Store this config as the run's: its own edited config.yaml, or a replacement.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Verify a run, and recover every intact step of a damaged one. Nothing is erased."""
    from dagger_ros.data.recovery.recover import recover_run

    with report_results(as_json) as results:
        results |= recover_run(run.expanduser(), _create_spec, config)


def _create_spec(config: Config) -> Spec:
    from dagger_ros.formats.importer import create_spec  # Slow to import, and rarely needed.

    return create_spec(config)
