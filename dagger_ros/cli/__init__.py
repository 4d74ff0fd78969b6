"""The `dagger-ros` command. Each command imports what it needs, so that light ones start fast."""

import os
import signal
import sys

import typer

from dagger_ros.cli import (
    call,
    compare,
    episodes,
    export,
    init,
    interfaces,
    models,
    recover,
    results,
    review,
    serve,
    set_task,
    theory,
    training,
    transfer,
)
from dagger_ros.core.errors import DaggerError, format_error
from dagger_ros.ros import installation

app = typer.Typer(
    help="Teach a robot by correcting it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

for command in (training.train, training.launch, training.fit, training.deploy, training.doctor):
    app.command()(command)
app.command()(serve.serve)
app.command("init")(init.initialize_config)
app.command()(call.call)
app.command("set-task")(set_task.set_task)
app.command("eval")(results.evaluate)
app.command()(results.info)
app.command("episodes")(episodes.review_episodes)
app.command()(compare.compare)
app.command("models")(models.list_models)
app.command("pin")(models.pin_model)
app.command("rollback")(models.roll_back_model)
app.command("review")(review.review_run)
app.command()(results.report)
app.command()(recover.recover)
app.command("import")(transfer.import_recording)
app.command()(export.export)
app.command("interfaces")(interfaces.build_interfaces)
app.add_typer(theory.app, name="theory")


def main() -> None:
    """Run the command line, and show expected errors without a traceback."""
    # NumPy's matrices are small here, and idle BLAS threads would spin on the other nodes' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    installation.select_ros_installation()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        app(prog_name="dagger-ros")
    except (DaggerError, OSError) as error:
        sys.exit(f"error: {format_error(error)}")
