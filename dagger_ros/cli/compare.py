"""The command that compares a run's models on the robot."""

import json
import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dagger_ros.cli.common import (
    ConfigArgument,
    JsonOption,
    OverridesArgument,
    SimTimeOption,
    report_results,
)

if TYPE_CHECKING:
    from dagger_ros.core.comparison import ComparisonResult


def compare(
    config: ConfigArgument,
    run: Annotated[Path, typer.Option("--run", metavar="DIR", help="The run that has the models.")],
    model: Annotated[
        list[str], typer.Option(metavar="N", help="A model's number, or `base`. Give two or more.")
    ],
    overrides: OverridesArgument = None,
    episodes: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="The most episodes, of all models together; 100 by default."
        ),
    ] = None,
    new: Annotated[
        bool, typer.Option("--new", help="Start again, instead of continuing a stored comparison.")
    ] = False,
    use_sim_time: SimTimeOption = False,
    as_json: JsonOption = False,
) -> None:
    """Interleave models on the robot, blind and in random order, until one is shown to be best."""
    from dagger_ros.config import loader
    from dagger_ros.core.comparison import DEFAULT_EPISODE_COUNT, ComparisonRequest
    from dagger_ros.core.model_names import parse_model_name
    from dagger_ros.data.comparisons import candidates, results, session
    from dagger_ros.data.run import Run
    from dagger_ros.data.template_runs import select_config_source
    from dagger_ros.ros import graph, supervisor

    stored_run = Run(run)
    request = ComparisonRequest(
        models=tuple(map(parse_model_name, model)),
        episodes=DEFAULT_EPISODE_COUNT if episodes is None else episodes,
        new=new,
    )
    section = request.model_dump(mode="json") | {"directory": str(stored_run.path.absolute())}
    # Any of the models: the robot adopts its observations, which all of them share.
    overrides = [
        *(overrides or ()),
        graph.format_model_override(stored_run.get_model_path(min(request.models))),
        *(
            f"comparison.{key}={json.dumps(value, ensure_ascii=False)}"
            for key, value in section.items()
        ),
    ]
    source = select_config_source(config, stored_run.path)
    task = loader.load_config(source, loader.parse_overrides(overrides)).task
    models = candidates.create_candidates(stored_run, request, task)

    def read_result(*, is_new: bool) -> ComparisonResult:
        stored = session.select_comparison(
            stored_run.path, models, task, request.episodes, is_new=is_new
        )
        return results.compute_result(stored)

    with report_results(as_json) as output:
        result = read_result(is_new=new)
        if result.is_finished:
            print(results.format_result(result))
        else:
            description = graph.describe_graph(source, None, overrides, sim_time=use_sim_time)
            with suppress(KeyboardInterrupt):  # Stopping early gives a valid result.
                supervisor.run_graph(description)
            result = read_result(is_new=False)
        print(_suggest_next_step(result, run))
        if as_json:
            output |= result.model_dump(mode="json")


def _suggest_next_step(result: ComparisonResult, run: Path) -> str:
    if result.winner is not None:
        command = shlex.join(["dagger-ros", "pin", str(run), str(result.winner or "base")])
        return f"To make the winner the run's best: {command}"
    if result.is_finished:
        return f"To continue, repeat the command with more than --episodes {result.episodes}."
    return "To continue, repeat the command, without --new."
