"""The arguments and the output that commands share."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

_MIN_KEY_WIDTH = 18

ConfigArgument = Annotated[
    str, typer.Argument(metavar="CONFIG", help="A YAML file, or a bundled name such as drive.")
]
OverridesArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Settings that override the config's."),
]
RUN_OPTION = typer.Option(
    "--run", metavar="DIR", help="The run directory. An existing run is resumed."
)
SimTimeOption = Annotated[bool, typer.Option("--use-sim-time", help="Tick by /clock.")]
RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="A run directory.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


@contextmanager
def report_results(as_json: bool) -> Iterator[dict[str, Any]]:
    """Yield a dictionary, and print it after the block as a table or as JSON."""
    results: dict[str, Any] = {}
    if not as_json:
        yield results
        _print_table(results)
        return
    # Redirect the descriptor permanently: C libraries print too, some only at process exit.
    with os.fdopen(os.dup(1), "w") as output, redirect_stdout(sys.stderr):
        os.dup2(2, 1)
        yield results
        print(json.dumps(results), file=output)


def format_rows(rows: Sequence[dict[str, str]]) -> str:
    """Return a header and one aligned line for each row, without the columns that are empty."""
    names = [name for name in rows[0] if any(row[name] for row in rows)]
    rows = [{name: name for name in names}, *rows]
    widths = {name: max(len(row[name]) for row in rows) for name in names}
    lines = ("  ".join(row[name].ljust(widths[name]) for name in names) for row in rows)
    return "\n".join(line.rstrip() for line in lines)


def _print_table(results: dict[str, Any]) -> None:
    key_width = max([_MIN_KEY_WIDTH, *(len(key) + 2 for key in results)])
    for key, value in results.items():
        print(key.replace("_", " ").ljust(key_width) + _format_value(value, indent=key_width))


def _format_value(value: object, indent: int) -> str:
    """Format a table cell. List items that contain spaces get one line each."""
    if isinstance(value, dict):
        value = [f"{count}: {reason}" for reason, count in value.items()]
    if value in (None, []):
        return "-"
    if isinstance(value, float):
        return f"{value:.5g}"
    if isinstance(value, list):
        items = [str(item) for item in value]
        has_spaces = any(" " in item for item in items)
        separator = "\n" + " " * indent if has_spaces else ", "
        return separator.join(items)
    return str(value)
