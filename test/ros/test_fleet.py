"""Several robots under one aggregator, one trainer and one operator."""

import signal

import numpy as np
import pytest

from dagger_ros.config import loader
from dagger_ros.console.fleet_view import FleetView
from dagger_ros.console.robot_view import RobotView
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.step import Progress
from dagger_ros.data.run import Run
from dagger_ros.data.step_sequencer import StepSequencer
from support import (
    CLI,
    assert_clear_error,
    create_step,
    read_step_rows,
    wait_until,
    write_toy_config,
)


def count_robot_steps(run, robot):
    if not (run / "run.json").exists():
        return 0
    return Run(run).read_progress().get_robot_totals(robot).steps


def test_fleet_robots_rejoin_without_data_loss_and_receive_the_models(tmp_path, start_job):
    run = tmp_path / "run"
    config = write_toy_config(tmp_path, labels=10**6, rate=40, timeout=30)
    workstation = start_job(*CLI, "launch", config, "fleet=[a]", "--run", run)
    domain = {"ROS_DOMAIN_ID": str(workstation.domain)}

    def start_robot(name, *overrides):
        return start_job(
            *CLI, "launch", config, f"fleet=[{name}]", *overrides, "--side", "robot", env=domain
        )

    for signal_number in (signal.SIGKILL, signal.SIGINT):
        minimum_count = count_robot_steps(run, "b") + 100
        robot_job = start_robot("b")
        wait_until(lambda minimum=minimum_count: count_robot_steps(run, "b") > minimum)
        wait_until(
            lambda: len({row["model"] for row in read_step_rows(run) if row["robot"] == "b"}) > 2
        )
        robot_job.signal_process_group(signal_number)
        robot_job.wait()
    mismatched_job = start_robot("c", "seed=9")
    mismatched_job.wait()
    assert_clear_error(mismatched_job, "same settings")
    workstation.signal_process_group(signal.SIGINT)
    assert workstation.wait() == 130, workstation.stderr

    rows = read_step_rows(run)
    assert Run(run).summarize()["robots"] == ["a", "b"]
    episode_robot_pairs = {(row["episode"], row["robot"]) for row in rows}
    assert len(episode_robot_pairs) == len({row["episode"] for row in rows})
    moving_observations = {tuple(row["observation"]) for row in rows if row["driver"] != "hold"}
    hold_count = sum(row["driver"] == "hold" for row in rows)
    assert len(moving_observations) > 0.95 * len(rows) - hold_count
    assert sum(row["asked"] for row in rows) == rows[-1]["labels"]
    expected_positions = {}
    for row in rows:  # Each observation follows from the last, so no step is lost or duplicated.
        position = np.array(row["observation"][2:])
        assert position == pytest.approx(expected_positions.get(row["episode"], position), abs=1e-5)
        expected_positions[row["episode"]] = position + 0.1 * np.array(row["action"])


def test_fleet_view_sorts_robots_by_urgency():
    fleet_view = FleetView(RobotView())
    driving = {"state": "armed", "asking": False}
    for name, state in {
        "calm": driving | {"uncertainty": 0.1},
        "gone": driving | {"gone": True},
        "unsure": driving | {"uncertainty": 0.9},
        "asking": driving | {"asking": True},
        "stopped": driving | {"state": "disarmed"},
    }.items():
        fleet_view.get_robot_view(name).update(**state)
    assert [robot["name"] for robot in fleet_view.state["robots"]] == [
        "stopped",
        "asking",
        "unsure",
        "calm",
        "gone",
    ]


def test_undo_hides_the_same_steps_after_renumbering():
    sequencer = StepSequencer(Progress(steps=5, episodes=2), {"a": [1, 3]})
    steps = [
        create_step(2, robot="a"),
        create_step(0, robot="b"),
        create_step(3, robot="a", hides=(1, 3)),
    ]
    for step in steps:
        sequencer.renumber_step(step)
    assert [(step.index, step.episode, step.hides) for step in steps] == [
        (5, 2, None),
        (6, 3, None),
        (7, 2, (3, 6)),
    ]


def test_real_robots_of_a_fleet_never_share_a_command_topic():
    with pytest.raises(DaggerError, match=r"put \$robot in them"):
        loader.load_config("turtlebot", {"fleet": ["a", "b"]})
    config = loader.load_config(
        "turtlebot", {"fleet": ["a", "b"], "robot.actions.base.topic": "/$robot/cmd_vel"}
    )
    assert config.bind_to_robot("b").robot.actions["base"].topic == "/b/cmd_vel"
