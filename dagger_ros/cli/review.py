"""The command that opens a run in the browser, without a robot."""

import threading
from contextlib import closing, suppress
from typing import Annotated

import typer

from dagger_ros.cli.common import RunArgument


def review_run(
    run: RunArgument,
    port: Annotated[
        int, typer.Option(min=0, max=65_535, help="The TCP port on loopback. 0 selects a free one.")
    ] = 0,
) -> None:
    """Play back and edit a run's episodes, and manage its models, in a browser. Needs no ROS."""
    from dagger_ros.console.review_server import create_review_server

    with closing(create_review_server(run, port)) as server, suppress(KeyboardInterrupt):
        print(f"Review {run} at {server.url}\nCtrl-C stops the server.", flush=True)
        threading.Event().wait()
