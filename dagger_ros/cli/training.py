"""The commands that train a robot or run it."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from dagger_ros.cli.common import (
    RUN_OPTION,
    ConfigArgument,
    JsonOption,
    OverridesArgument,
    RunArgument,
    SimTimeOption,
    report_results,
)


def train(
    config: ConfigArgument,
    run: Annotated[Path, RUN_OPTION],
    overrides: OverridesArgument = None,
    as_json: JsonOption = False,
) -> None:
    """Run DAgger in this process."""
    from dagger_ros.config import loader

    settings = loader.load_config(config, loader.parse_overrides(overrides or ()))
    with report_results(as_json) as results:
        from dagger_ros.loop import run_dagger
        from dagger_ros.report.terminal import RoundPrinter

        printer = RoundPrinter(settings.labels, sys.stdout)
        results |= run_dagger(
            settings, run.expanduser(), on_round=printer, on_message=_print_message
        ).summarize()


def launch(
    config: ConfigArgument,
    overrides: OverridesArgument = None,
    run: Annotated[Path | None, RUN_OPTION] = None,
    side: Annotated[
        str, typer.Option(help="Which nodes of a real robot or a fleet: all, robot or workstation.")
    ] = "all",
    use_sim_time: SimTimeOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run DAgger as a graph of ROS 2 nodes, in simulation or on a robot."""
    from dagger_ros.ros import graph, supervisor

    with report_results(as_json) as results:
        description = graph.describe_graph(
            config, run, overrides or [], side=side, sim_time=use_sim_time
        )
        if description.refit_arguments:
            # In its own process, because the nodes are forked from this one.
            command = [sys.executable, "-m", "dagger_ros", "fit", "--before-launch"]
            if status := subprocess.call([*command, *description.refit_arguments]):
                raise typer.Exit(status)
        supervisor.run_graph(description)
        if run and graph.NodeDescription("trainer") in description.nodes:
            from dagger_ros.data.run import Run

            results |= Run(run).summarize()


def deploy(
    config: ConfigArgument,
    model: Annotated[
        Path, typer.Option(metavar="FILE", help="A .safetensors or .onnx model, or `base`.")
    ],
    overrides: OverridesArgument = None,
    tally: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Count the outcomes, in the model's run or any directory."
        ),
    ] = None,
    use_sim_time: SimTimeOption = False,
) -> None:
    """Run one frozen model, with the same safety and takeover, until stopped."""
    from dagger_ros.ros import graph

    overrides = [*(overrides or ()), graph.format_model_override(model)]
    if tally:
        directory = json.dumps(str(tally.expanduser().absolute()), ensure_ascii=False)
        overrides.append(f"comparison.directory={directory}")
    launch(config, overrides, use_sim_time=use_sim_time)


def doctor(
    config: ConfigArgument,
    overrides: OverridesArgument = None,
    seconds: Annotated[
        float, typer.Option(min=1, max=600, help="How long to record the topics.")
    ] = 8,
    as_json: JsonOption = False,
) -> None:
    """Check a real robot's topics and any base policy, without commanding the robot."""
    from dagger_ros.config import loader
    from dagger_ros.control.binding_checks import require_usable_bindings
    from dagger_ros.ros.installation import require_ros

    settings = loader.load_config(config, loader.parse_overrides(overrides or ()))
    require_ros()
    if settings.robot:
        require_usable_bindings(settings.robot)
    with report_results(as_json) as results:
        problems = []
        if settings.robot or not settings.base_policy:
            from dagger_ros.ros.doctor import diagnose_robot

            prompt = f"Listening for {seconds:g} s."
            if settings.mode.has_operator:
                prompt += " Move every stick, and press the take-over button."
            print(prompt, flush=True)
            problems += diagnose_robot(settings, seconds)
        if settings.base_policy:
            from dagger_ros.policies.base.loading import create_base_policy
            from dagger_ros.ros.base_check import diagnose_base_policy

            print("Querying the base policy.", flush=True)
            problems += diagnose_base_policy(settings, create_base_policy)
        print("\n".join(f"- {problem}" for problem in problems) or "No problems.")
        if as_json:
            results |= {"ok": not problems, "problems": problems}
    raise typer.Exit(bool(problems))


def fit(
    run: RunArgument,
    overrides: OverridesArgument = None,
    config: Annotated[
        str | None,
        typer.Option("--config", metavar="CONFIG", help="A config to use in place of the run's."),
    ] = None,
    before_launch: Annotated[bool, typer.Option("--before-launch", hidden=True)] = False,
    as_json: JsonOption = False,
) -> None:
    """Train on a run's stored data alone, with no robot, under the same or new settings."""
    from dagger_ros.config import loader
    from dagger_ros.data.run import Run
    from dagger_ros.data.run_encoding import read_inherited_choices

    stored_run = Run(run)
    values = loader.parse_overrides(overrides or ())
    if config is None:
        settings = stored_run.load_config(values)
    else:
        if not before_launch:
            values = {"labels": stored_run.load_config().labels} | values
        inherited = read_inherited_choices(loader.load_config(config, values), stored_run.path)
        settings = loader.load_config(config, values | inherited)
    with report_results(as_json) as results:
        from dagger_ros.report.terminal import RoundPrinter
        from dagger_ros.report.training_progress import ProgressPrinter
        from dagger_ros.rollout.refit import Callbacks, fit_stored_steps, prepare_launch

        printer = RoundPrinter(settings.labels, sys.stdout)
        callbacks = Callbacks(printer, _print_message, ProgressPrinter(sys.stdout))
        if before_launch:
            prepare_launch(stored_run, settings, callbacks)
            return
        left_out_count = fit_stored_steps(stored_run, settings, **callbacks._asdict())
        results |= Run(run).summarize() | {"steps_left_out": left_out_count}


def _print_message(message: str) -> None:
    print(message, flush=True)
