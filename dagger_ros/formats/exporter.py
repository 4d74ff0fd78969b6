"""Exports a run's dataset to another format, atomically."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from dagger_ros.config.presets import OPERATOR_RATE
from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.step import Row
from dagger_ros.data.run import Run
from dagger_ros.formats.run_source import RunSource
from dagger_ros.formats.step_selection import StepFilter, StepSelection


def export_dataset(
    run: Run,
    output_directory: Path,
    format_name: str,
    *,
    fps: int | None = None,
    task: str = "",
    robot_type: str = "",
    successful_only: bool = False,
    expert_only: bool = False,
) -> dict[str, Any]:
    """Write the visible steps of `run` to a new directory, and return a summary.

    Args:
        format_name: "rosbag" or "lerobot".
        fps: The steps per second, if not those of the robot or the environment.
        task: LeRobot's task description. By default, each episode's own.
        robot_type: LeRobot's robot type. By default, the name of the environment, or "ros2".
        successful_only: Whether to keep only the episodes whose outcome is a success.
        expert_only: Whether to keep only the labelled steps that the expert drove.
    """
    is_empty = output_directory.is_dir() and not any(output_directory.iterdir())
    if output_directory.exists() and not is_empty:
        raise DaggerError(f"{output_directory} exists already; choose a new or empty directory")
    step_filter = StepFilter(successful_only, expert_only)
    destination = output_directory.resolve()
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        suffix=".partial", prefix=f"{destination.name}.", dir=destination.parent
    ) as staging_directory:
        staged_path = Path(staging_directory, destination.name)
        if format_name == "rosbag":
            summary = _export_bag(run, staged_path, step_filter, fps)
        else:
            summary = _export_lerobot(run, staged_path, step_filter, fps, task, robot_type)
        staged_path.replace(destination)
    return {"folder": str(destination), **summary}


def _export_bag(run: Run, path: Path, step_filter: StepFilter, fps: int | None) -> dict[str, Any]:
    from dagger_ros.formats.rosbag import run_bag

    source = RunSource(run, step_filter)
    _require_steps(source.selection, run)
    rate, follows_stamps = _choose_timing(run, fps)
    rows = (
        Row(row.observation, row.step, row.pixels, row.encode_originals(row.step.episode))
        for row in source.read_rows(run.spec)
    )
    run_bag.write_run_bag(path, run.spec, rows, None if follows_stamps else rate)
    return {
        "steps": len(source.selection.indices),
        "episodes": int(source.selection.start_mask.sum()),
        "fps": rate,
        "skipped": dict(source.skipped),
    }


def _export_lerobot(
    run: Run, path: Path, step_filter: StepFilter, fps: int | None, task: str, robot_type: str
) -> dict[str, Any]:
    from dagger_ros.formats.lerobot import writer
    from dagger_ros.formats.lerobot.run_frames import RunFrames

    frames = RunFrames(run, step_filter)
    _require_steps(frames.selection, run)
    rate, follows_stamps = _choose_timing(run, fps)
    timeline, frame_rate = frames.create_timeline(rate, follows_stamps=follows_stamps)
    config = run.load_config()
    info = writer.DatasetInfo(
        fps=frame_rate,
        robot_type=robot_type or config.env or "ros2",
        task=task,
        default_task=config.task or run.path.resolve().name,
    )
    notes = writer.write_dataset(path, frames, timeline, info)
    if repeated_count := int(timeline.repeated_mask.sum()):
        notes.append(f"{repeated_count} frames are marked `repeated`: they fill in dropped ticks.")
    if timeline.pause_count:
        notes.append(f"Episodes are split at {timeline.pause_count} long gaps of dropped ticks.")
    return {
        "steps": len(frames.selection.indices),
        "frames": len(timeline.indices),
        "episodes": int(timeline.episodes[-1]) + 1,
        "fps": frame_rate,
        "skipped": dict(frames.selection.skipped),
        "notes": notes,
    }


def _require_steps(selection: StepSelection, run: Run) -> None:
    if not len(selection.indices):
        reasons = (f"; skipped {count}: {reason}" for reason, count in selection.skipped.items())
        raise DaggerError(f"{run.path} has no steps to export{''.join(reasons)}")


def _choose_timing(run: Run, fps: int | None) -> tuple[float, bool]:
    """Return the step rate in Hz, and whether the steps' stamps give their times."""
    rate = fps or run.spec.rate or _find_frame_rate(run.load_config())
    return rate, rate == run.spec.rate


def _find_frame_rate(config: Config) -> float:
    """Return the step rate in Hz. For a simulation it is in simulated time."""
    if config.robot:
        return config.rate
    from dagger_ros.sim.simulation import GymnasiumRobot

    try:
        with closing(GymnasiumRobot(config)) as simulation:
            render_fps = simulation.env.metadata.get("render_fps")
    except DaggerError as error:
        raise DaggerError(f"give --fps: cannot read the environment's rate: {error}") from None
    return float(render_fps or config.rate or OPERATOR_RATE)
