"""The commands that inspect and evaluate a run."""

from contextlib import closing
from typing import Annotated

import typer

from dagger_ros.cli.common import JsonOption, OverridesArgument, RunArgument, report_results
from dagger_ros.core.model_names import parse_model_name

# Inspecting a run opens no window and joins no cluster, whatever its stored config says.
_INSPECTION_OVERRIDES = {"gui": False, "ray": "", "learner.device": "auto"}


def evaluate(
    run: RunArgument,
    overrides: OverridesArgument = None,
    episodes: Annotated[
        int, typer.Option(min=1, max=1_000_000, help="The number of episodes.")
    ] = 100,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the episodes.")] = 0,
    model: Annotated[
        str | None, typer.Option(metavar="N", help="A model's number or `base`, if not the best.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Evaluate a run's best model on unseen episodes."""
    from dagger_ros.config import loader
    from dagger_ros.data.run import Run

    stored_run = Run(run)
    settings = stored_run.load_config(
        _INSPECTION_OVERRIDES | loader.parse_overrides(overrides or ())
    )
    path = stored_run.select_model_path(None if model is None else parse_model_name(model))
    with report_results(as_json) as results:
        from dagger_ros.core.seeds import SeedStream
        from dagger_ros.policies.threads import use_single_thread
        from dagger_ros.rollout import create_runner

        with use_single_thread(), closing(create_runner(settings)) as runner:
            evaluation = runner.evaluate_model(
                path, episodes=episodes, seed=seed, stream=SeedStream.EVALUATION
            )
        results |= {
            "model": int(path.stem),
            "episodes": episodes,
            "seed": seed,
            "success_rate": evaluation.success_rate,
            "mean_return": evaluation.mean_return,
            "mean_length": evaluation.steps / episodes,
        }


def info(run: RunArgument, as_json: JsonOption = False) -> None:
    """Show a run's totals and its best model."""
    from dagger_ros.data.run import Run

    with report_results(as_json) as results:
        results |= Run(run).summarize()


def report(
    run: RunArgument,
    overrides: OverridesArgument = None,
    bc: Annotated[
        bool, typer.Option("--bc", help="First train behaviour cloning on as many labels.")
    ] = False,
    episodes: Annotated[
        int, typer.Option(min=1, max=1_000_000, help="Unseen episodes for each best model.")
    ] = 50,
    as_json: JsonOption = False,
) -> None:
    """Write a run's report, one HTML file."""
    from dagger_ros.config import loader
    from dagger_ros.data.run import Run

    stored_run = Run(run)
    settings = stored_run.load_config(
        _INSPECTION_OVERRIDES | loader.parse_overrides(overrides or ())
    )
    stored_run.get_best_model_path()  # Fail before the slow part.
    with report_results(as_json) as results:
        from dagger_ros.report import page

        results |= page.write_report(stored_run, settings, episodes=episodes, with_baseline=bc)
