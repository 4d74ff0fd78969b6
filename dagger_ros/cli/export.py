"""The command that exports a run's dataset or one of its models."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from dagger_ros.cli.common import JsonOption, RunArgument, report_results
from dagger_ros.core.errors import DaggerError, require_extra
from dagger_ros.core.model_names import parse_model_name


class ExportFormat(StrEnum):
    """The export formats."""

    ONNX = "onnx"
    LEROBOT = "lerobot"
    ROSBAG = "rosbag"


def export(
    run: RunArgument,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The file or new directory to write.")],
    to: Annotated[ExportFormat, typer.Option(help="A model as onnx, or the dataset.")],
    model: Annotated[
        str | None, typer.Option(metavar="N", help="For onnx: a model's number, if not the best.")
    ] = None,
    fps: Annotated[
        int | None,
        typer.Option(min=1, max=1000, help="A dataset's steps per second, if not the run's."),
    ] = None,
    task: Annotated[
        str, typer.Option(help="For lerobot: a task description in place of each episode's own.")
    ] = "",
    robot_type: Annotated[str, typer.Option(help="For lerobot: the robot's type.")] = "",
    successful_only: Annotated[
        bool, typer.Option("--successful-only", help="Keep only the successful episodes.")
    ] = False,
    expert_only: Annotated[
        bool, typer.Option("--expert-only", help="Keep only the labels that the expert drove.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Write a run's model for ONNX Runtime, or its dataset for LeRobot or as a bag."""
    from dagger_ros.data import durable
    from dagger_ros.data.run import Run

    stored_run = Run(run)
    out = out.expanduser()
    if model is not None and to is not ExportFormat.ONNX:
        raise DaggerError(f"--model applies to onnx, not to a {to.value} dataset")
    with report_results(as_json) as results:
        if to is not ExportFormat.ONNX:
            from dagger_ros.formats.exporter import export_dataset

            results |= export_dataset(
                stored_run,
                out,
                to.value,
                fps=fps,
                task=task,
                robot_type=robot_type,
                successful_only=successful_only,
                expert_only=expert_only,
            )
            return
        if successful_only or expert_only:
            raise DaggerError("--successful-only and --expert-only apply to datasets, not to onnx")
        path = stored_run.select_model_path(None if model is None else parse_model_name(model))
        if out.suffix.lower() != ".onnx":
            raise DaggerError(f"{out} should end in .onnx")
        with require_extra("onnx"):
            from dagger_ros.policies import checkpoint, networks, onnx_export

            runtime = networks.Runtime.from_config(
                stored_run.load_config({"learner.device": "cpu"})
            )
            policy = checkpoint.load_checkpoint(path, runtime=runtime)
            durable.replace_file(out, onnx_export.encode_onnx(policy))
        results |= {"model": policy.version, "file": str(out)}
