"""The commands that compute the theory."""

import textwrap
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from dagger_ros.cli.common import JsonOption, OverridesArgument, report_results

app = typer.Typer(help="Compute why DAgger works, and whether it will help on your task.")


@app.callback(invoke_without_command=True)
def write_page(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The HTML file to write.")] = Path(
        "theory.html"
    ),
    as_json: JsonOption = False,
) -> None:
    """With no command, write one page of computed figures."""
    if context.invoked_subcommand is None:
        with report_results(as_json) as results:
            from dagger_ros.report import theory_page

            theory_page.write_theory_page(out.expanduser())
            results["page"] = str(out)


@app.command("ledge")
def solve_ledge(
    gamma: Annotated[float, typer.Option(help="The discount factor.")] = 0.9,
    recovery: Annotated[float, typer.Option(help="The probability of climbing back.")] = 0.5,
    error: Annotated[float, typer.Option(help="The probability of a wrong action.")] = 0.1,
    as_json: JsonOption = False,
) -> None:
    """Solve the ledge exactly: a policy's gap, and its bound."""
    from dagger_ros.theory import examples

    mdp = examples.ledge(gamma, recovery)
    expert = examples.LEDGE_EXPERT
    with report_results(as_json) as results:
        results["gap"] = mdp.gap(expert, mdp.create_noisy_policy(expert, error))
        results |= {"max_advantage": mdp.max_advantage(expert), "bound": mdp.bound(expert, error)}


@app.command("recover")
def measure_recovery(
    source: Annotated[
        str, typer.Argument(metavar="RUN|CONFIG", help="A run directory, or a config (no model).")
    ],
    overrides: OverridesArgument = None,
    probes: Annotated[int, typer.Option(min=1, max=1_000_000, help="Wrong actions to try.")] = 150,
    episodes: Annotated[int, typer.Option(min=2, max=10_000, help="Episodes to probe.")] = 20,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the episodes and probes.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Measure in simulation how well the expert recovers from one wrong action."""
    from dagger_ros.config import loader
    from dagger_ros.data.run import Run

    override_values = {"gui": False} | loader.parse_overrides(overrides or ())
    run = Run(source) if Path(source, "run.json").expanduser().exists() else None
    settings = (
        run.load_config(override_values) if run else loader.load_config(source, override_values)
    )
    with report_results(as_json) as results:
        from dagger_ros.policies.threads import use_single_thread
        from dagger_ros.report.recovery import describe_recoverability
        from dagger_ros.rollout import LocalRunner, UserCode
        from dagger_ros.theory.recovery import measure

        with use_single_thread(), closing(LocalRunner(settings, UserCode())) as runner:
            recoverability = measure(
                runner.simulation,
                runner.expert,
                runner.load_model(run.get_best_model_path()) if run else None,
                gamma=settings.gamma,
                horizon=settings.horizon,
                probes=probes,
                episodes=episodes,
                seed=seed,
            )
        if run:
            run.write_recoverability(recoverability.model_dump_json(indent=1).encode())
        print("part of episode  probes  mean cost  worst cost  fatal")
        for phase in recoverability.phases:
            span = f"{phase.start:.0%} to {phase.end:.0%}"
            print(
                f"{span:>15}{phase.probes:>8}"
                f"{phase.mean_cost:>11.3g}{phase.worst_cost:>12.3g}{phase.fatal:>7}"
            )
        for line in describe_recoverability(recoverability):
            print(f"\n{textwrap.fill(line, 96)}")
        if as_json:
            results |= recoverability.model_dump()
