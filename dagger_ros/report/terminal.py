"""The terminal's table of rounds."""

from typing import TextIO

from dagger_ros.core.metrics import EpisodeResults, RoundMetrics
from dagger_ros.core.model_names import format_model

_ROW_FORMAT = "{:>5}  {:>13}  {:>7}  {:>6}  {:>6}  {:<17}  {:<17}  {}"


class RoundPrinter:
    """Prints rounds as they finish, under a header."""

    def __init__(self, budget: int, stream: TextIO) -> None:
        self._budget = budget
        self._stream = stream
        self._has_header = False

    def __call__(self, row: RoundMetrics) -> None:
        """Print a round."""
        if not self._has_header:
            self._print_row(
                "round", "labels", "steps", "loss", "risk", "while collecting", "in trials", "model"
            )
            self._has_header = True
        self._print_row(
            row.round,
            f"{row.labels}/{self._budget}",
            row.steps,
            f"{row.loss:.3f}",
            format_risk(row),
            format_collection(row),
            format_score(row.trials.get(row.model)),
            f"{row.model} {format_selection(row)}",
        )
        if row.warning:
            print(f"warning: {row.warning}", file=self._stream, flush=True)

    def _print_row(self, *cells: object) -> None:
        print(_ROW_FORMAT.format(*cells), file=self._stream, flush=True)


def format_risk(row: RoundMetrics) -> str:
    """Format a round's risk, with `~` if the operator's choice of labels biases it."""
    if row.risk is None:
        return "-"
    prefix = "~" if row.risk_bias == "labels" else ""
    return f"{prefix}{row.risk:.3f}"


def format_collection(row: RoundMetrics) -> str:
    """Format a round's intervention count, or the score of its collected episodes."""
    if row.interventions:
        intervention_count = sum(count for _, count in row.interventions.values())
        return f"{intervention_count} takeovers"
    return "expert drove" if row.beta == 1 else format_score(row.collected)


def format_score(episodes: EpisodeResults | None) -> str:
    """Format the success count, or the mean return if the task reports no success."""
    if episodes is None:
        return "-"
    if episodes.successes is None:
        return f"return {episodes.mean_return:.5g}"
    return f"{sum(episodes.successes)}/{len(episodes.successes)} succeeded"


def format_selection(row: RoundMetrics) -> str:
    """Format whether a round's model was accepted, and otherwise which model drives."""
    if row.superseded:
        return "trained under earlier choices"
    pin = None if row.pinned is None else f"{format_model(row.pinned)} is pinned"
    if not row.accepted:
        successor = pin or (f"{row.driving} drives" if row.driving else "no model drives")
        if row.invalidated:
            return f"trained on hidden steps; {successor}"
        outcome = "rolled back" if row.rolled_back else "rejected"
        return f"{outcome}; {successor}"
    if pin:
        return f"accepted; {pin}"
    is_best_in_trials = row.best == row.model and row.model in row.trials
    return "drives, best so far" if is_best_in_trials else "drives"
