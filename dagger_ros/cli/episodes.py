"""The command that lists and edits a run's episodes."""

import json
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from dagger_ros.cli.common import JsonOption, RunArgument, format_rows

if TYPE_CHECKING:
    from dagger_ros.data.episode_summary import Episode

_OUTCOMES = {True: "success", False: "failure", None: "-"}
# Earlier stamps (before 1988) are a simulator's time, or an imported dataset's episode hash.
_MIN_WALL_CLOCK_STAMP = 2**59


def review_episodes(
    run: RunArgument,
    discard: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Hide episode N from training and export.")
    ] = None,
    restore: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Use the discarded episode N again.")
    ] = None,
    success: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Mark episode N as a success.")
    ] = None,
    failure: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Mark episode N as a failure.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List a run's episodes, or discard, restore or re-mark some. Options may be repeated."""
    from dagger_ros.core.metrics import get_best_model
    from dagger_ros.data import review
    from dagger_ros.data.run import Run

    edits = {
        "discard": discard or [],
        "restore": restore or [],
        "success": success or [],
        "failure": failure or [],
    }
    episodes = review.edit_episodes(run, **edits)
    edited_numbers = {number for numbers in edits.values() for number in numbers}
    if as_json:
        print(json.dumps({"episodes": [asdict(episode) for episode in episodes]}))
        return
    if edited_numbers:
        episodes = [episode for episode in episodes if episode.episode in edited_numbers]
    rows = [_format_cells(episode) for episode in episodes]
    print(format_rows(rows) if rows else f"{run} has no episodes yet")
    if (discard or restore) and (rounds := Run(run).read_current_rounds()):
        best = get_best_model(rounds)
        best_text = f"the best is model {best}" if best else "no model is usable"
        invalidated_count = sum(row.invalidated for row in rounds)
        print(
            f"{invalidated_count} of {len(rounds)} models are invalidated; {best_text}. "
            "A live run retrains by itself; otherwise resume it, or run `dagger-ros fit`."
        )


def _format_cells(episode: Episode) -> dict[str, str]:
    hidden_note = f"{episode.hidden_labels} labels hidden" if episode.hidden_labels else ""
    return {
        "episode": str(episode.episode),
        "started": _format_start_time(episode.stamp),
        "robot": _escape_text(episode.robot),
        "steps": str(episode.steps),
        "labels": str(episode.labels),
        "takeovers": str(episode.takeovers),
        "model": str(episode.model or "-"),
        "outcome": _OUTCOMES[episode.success],
        "state": "discarded" if episode.discarded else hidden_note,
        "task": _escape_text(episode.task),
    }


def _format_start_time(stamp: int) -> str:
    if stamp < _MIN_WALL_CLOCK_STAMP:
        return ""
    return f"{datetime.fromtimestamp(stamp // 10**9):%Y-%m-%d %H:%M:%S}"


def _escape_text(text: str) -> str:
    """Return `text` with line breaks and terminal control characters as escape sequences."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
