"""The theory page: exactly computed figures, as one self-contained HTML file."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dagger_ros.data import durable
from dagger_ros.report.html import COLOURS, Chart, encode_figure, render_template, style_axes
from dagger_ros.theory import exact, examples, online

_GAMMA = 0.9
_RECOVERY_PROBABILITY = 0.5
_ERROR_RATE = 1e-5
_BLUE, _ORANGE = COLOURS


def write_theory_page(path: Path) -> None:
    """Compute the figures, and write the page."""
    page = render_template(
        "theory.html",
        gamma=_GAMMA,
        recovery_probability=_RECOVERY_PROBABILITY,
        error_rate=_ERROR_RATE,
        online=_create_online_section(),
        dagger=_create_dagger_section(),
        horizon=_create_horizon_section(),
    )
    durable.replace_file(path, page)


def _create_online_section() -> dict[str, object]:
    """Plot the total regret of FTL and FTRL on the adversarial losses."""
    round_counts = [2, 10, 25, 50, 100, 150, 200]
    ftl_regrets = [_compute_total_regret(count, 0.0) for count in round_counts]
    ftrl_regrets = [
        _compute_total_regret(count, online.tuned_strength(1, 1, count)) for count in round_counts
    ]
    bounds = [count * online.regret_bound(1, 1, count) for count in round_counts]
    figure, (linear_axes, log_axes) = _create_figure(row_count=1)
    for axes in (linear_axes, log_axes):
        axes.plot(round_counts, ftl_regrets, "o-", color=_ORANGE, label="FTL")
        axes.plot(round_counts, ftrl_regrets, "o-", color=_BLUE, label="FTRL")
        axes.plot(round_counts, bounds, "k:", label="FTRL bound")
        axes.set(xlabel="Rounds", ylabel="Total regret")
    log_axes.set(xscale="log", yscale="log")
    return {
        "chart": _style_and_encode(figure),
        "round_count": round_counts[-1],
        "ftl_regret": ftl_regrets[-1],
        "ftrl_regret": ftrl_regrets[-1],
    }


def _compute_total_regret(round_count: int, strength: float) -> float:
    losses = online.adversary(round_count)
    result = online.follow_the_leader(losses, np.zeros(1), strength=strength, box=(-1, 1))
    return round_count * result.average_regret


def _create_dagger_section() -> dict[str, object]:
    """Plot exact DAgger's average regret and gap, with their bounds, on both bundled MDPs."""
    round_counts = [4, 10, 30, 100, 300]
    tasks = [
        ("Ledge", examples.ledge(_GAMMA, _RECOVERY_PROBABILITY), 5.0),
        ("Cliff walk", examples.cliff_walk(_GAMMA, _RECOVERY_PROBABILITY), 15.0),
    ]
    figure, all_axes = _create_figure(row_count=len(tasks))
    longest_runs = {}
    for row_index, (name, mdp, radius) in enumerate(tasks):
        regret_axes, gap_axes = all_axes[2 * row_index : 2 * row_index + 2]
        expert = mdp.optimal()
        runs = [exact.dagger(mdp, expert, rounds=count, radius=radius) for count in round_counts]
        regrets = [run.play.average_regret for run in runs]
        regret_axes.plot(round_counts, regrets, "o-", color=_BLUE, label="Average regret")
        regret_axes.plot(round_counts, [run.regret_bound for run in runs], "k:", label="Bound")
        gaps = [run.gaps[run.best] for run in runs]
        gap_axes.plot(round_counts, gaps, "o-", color=_BLUE, label="True gap")
        gap_axes.plot(round_counts, [run.bound for run in runs], "k:", label="Bound")
        expert_value = float(mdp.start @ mdp.values(expert))
        gap_axes.axhline(expert_value, color="grey", lw=1, label="Expert's value")
        for axes in (regret_axes, gap_axes):
            axes.set(title=name, xlabel="Rounds", xscale="log", yscale="log")
        longest_runs[name] = runs[-1]
    return {
        "chart": _style_and_encode(figure),
        "round_count": round_counts[-1],
        "runs": longest_runs,
    }


def _create_horizon_section() -> dict[str, object]:
    """Plot the gaps of cloning and DAgger against the horizon and the recovery probability."""
    horizons = np.geomspace(10, 1000, 9)
    probabilities = np.array([0, *np.geomspace(1e-4, 1, 13)])
    # The columns are behaviour cloning and DAgger.
    gaps_by_horizon = np.array(
        [_compute_ledge_gaps(1 - 1 / horizon, _RECOVERY_PROBABILITY) for horizon in horizons]
    )
    gaps_by_recovery = np.array([_compute_ledge_gaps(0.99, value) for value in probabilities])
    figure, (horizon_axes, recovery_axes) = _create_figure(row_count=1)
    for column, (name, colour) in enumerate((("Behaviour cloning", _ORANGE), ("DAgger", _BLUE))):
        horizon_axes.loglog(horizons, gaps_by_horizon[:, column], "o-", color=colour, label=name)
        recovery_axes.semilogy(
            probabilities, gaps_by_recovery[:, column], "o-", color=colour, label=name
        )
    horizon_axes.set(xlabel="1 / (1 \N{MINUS SIGN} gamma)", ylabel="Gap")
    recovery_axes.set_xscale("symlog", linthresh=1e-4)
    recovery_axes.set(
        xlabel="Expert's recovery probability", ylabel="Gap, at gamma 0.99", xlim=(-3e-5, 1.5)
    )
    slopes, _ = np.polyfit(np.log(horizons), np.log(gaps_by_horizon), 1)
    gap_ratios = gaps_by_recovery[:, 0] / gaps_by_recovery[:, 1]
    return {
        "chart": _style_and_encode(figure),
        "slopes": slopes,
        "ratios": (gap_ratios[0], gap_ratios[-1]),
    }


def _compute_ledge_gaps(gamma: float, recovery_probability: float) -> tuple[float, float]:
    mdp = examples.ledge(gamma, recovery_probability)
    return exact.copying_gaps(mdp, examples.LEDGE_EXPERT, _ERROR_RATE)


def _create_figure(row_count: int) -> tuple[Figure, list[Axes]]:
    """Return a figure with two columns, and its axes in row-major order."""
    figure = Figure(figsize=(8, 3.1 * row_count), layout="constrained")
    return figure, list(np.ravel(figure.subplots(row_count, 2)))


def _style_and_encode(figure: Figure) -> Chart:
    for axes in figure.axes:
        style_axes(axes)
    return encode_figure(figure)
