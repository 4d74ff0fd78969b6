"""The commands that list a run's models, pin one, or roll one back."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from dagger_ros.cli.common import JsonOption, RunArgument, format_rows
from dagger_ros.core.errors import DaggerError

if TYPE_CHECKING:
    from dagger_ros.core.comparison import SuccessRate
    from dagger_ros.data.model_list import ModelSummary

_MODEL_ARGUMENT = typer.Argument(metavar="MODEL", help="A model's number, or `base`.")


def list_models(run: RunArgument, as_json: JsonOption = False) -> None:
    """List a run's models with the evidence for each, and its comparisons."""
    from dagger_ros.data import model_list
    from dagger_ros.data.comparisons import results
    from dagger_ros.data.run import Run

    stored_run = Run(run)
    models = model_list.list_models(stored_run)
    comparisons = results.list_comparisons(stored_run.path)
    if as_json:
        output = {
            "models": [model.model_dump(mode="json") for model in models],
            "comparisons": [result.model_dump(mode="json") for result in comparisons],
        }
        print(json.dumps(output))
        return
    rows = [_format_cells(model) for model in models]
    print(format_rows(rows) if rows else f"{run} has no models yet")
    for result in comparisons:
        print(f"\n{results.format_result(result)}")


def pin_model(
    run: RunArgument,
    model: Annotated[str | None, _MODEL_ARGUMENT] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Remove the pin.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Make a model the run's best, and the one that drives, until it is unpinned."""
    if model is None and not undo:
        raise DaggerError("give the MODEL to pin, or --undo; `dagger-ros models RUN` lists them")
    _execute_command(run, "unpin" if undo else "pin", model, as_json)


def roll_back_model(
    run: RunArgument,
    model: Annotated[str, _MODEL_ARGUMENT],
    undo: Annotated[bool, typer.Option("--undo", help="Reverse the model's rollback.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Exclude a model and all later ones, so that its predecessor drives."""
    _execute_command(run, "restore" if undo else "rollback", model, as_json)


def _execute_command(run: RunArgument, name: str, model: str | None, as_json: bool) -> None:
    from dagger_ros.core.model_names import parse_model_name
    from dagger_ros.data.run import Run
    from dagger_ros.learning.model_commands import apply_model_command

    stored_run = Run(run)
    version = None if model is None else parse_model_name(model)
    message = apply_model_command(stored_run, name, version)
    if not as_json:
        print(message)
        return
    summary = stored_run.summarize()
    output = {key: summary[key] for key in ("best_model", "pinned_model")}
    print(json.dumps({"message": message, **output}))


def _format_cells(model: ModelSummary) -> dict[str, str]:
    trial_return = "" if model.trial_return is None else f"return {model.trial_return:.5g}"
    takeover_rate = model.takeovers_per_minute
    return {
        "model": str(model.model or "base"),
        "labels": str(model.labels),
        "held-out loss": "" if model.held_out is None else f"{model.held_out:.3f}",
        "in trials": _format_rate(model.trials) or trial_return,
        "unaided": _format_rate(model.unaided),
        "takeovers/min": "" if takeover_rate is None else f"{takeover_rate:.1f}",
        "compared": _format_rate(model.compared),
        "state": model.state,
    }


def _format_rate(rate: SuccessRate | None) -> str:
    return f"{rate.successes}/{rate.episodes} ({rate.low:.0%}-{rate.high:.0%})" if rate else ""
