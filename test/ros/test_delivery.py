"""Step delivery from a robot's side to a workstation that disappears."""

import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from dagger_ros.core.status import TrainerStatus
from dagger_ros.data import spool_format
from dagger_ros.data.run import Run
from dagger_ros.ros import codecs, isolation, topics
from deployed_base import BASE_CONFIG, get_standin_command
from support import CLI, assert_dataset_consistent, count_stored_steps, read_step_rows, wait_until

pytestmark = pytest.mark.real_time

LAUNCH = [*CLI, "launch", BASE_CONFIG, "labels=100000", "robot.buffer_steps=100", "timeout=2"]
# The round never ends, so the controller keeps driving and nothing is trained.
SINGLE_ROUND = ["labels:=100000", "round_labels:=100000", "robot.buffer_steps:=100"]


def list_spooled_stamps(state_directory):
    """Return the stamps in the spool, which a running robot may be deleting."""
    try:
        paths = sorted(state_directory.glob("dagger_ros/spool/*/*.spool"))
        return [row.stamp for path in paths for row, _ in spool_format.SegmentReader(path)]
    except FileNotFoundError:
        return []


def get_last_stamp(run):
    return Run(run).read_progress().get_robot_totals("").stamp


def stop_job(job, signal_number=signal.SIGINT):
    job.signal_process_group(signal_number)
    job.wait()


def test_steps_spooled_during_a_network_outage_are_delivered_once(tmp_path, hosts, start_job):
    robot, workstation = hosts
    run, state = tmp_path / "run", tmp_path / "state"
    start_job(*robot, *get_standin_command("base"))
    start_job(*robot, *get_standin_command("scene_operator", 1000))
    robot_side = start_job(*robot, *LAUNCH, "--side", "robot", env={"XDG_STATE_HOME": str(state)})
    workstation_side = start_job(*workstation, *LAUNCH, "--side", "workstation", "--run", run)
    wait_until(lambda: count_stored_steps(run) and any(row["model"] for row in read_step_rows(run)))

    subprocess.run([*workstation, "ip", "link", "set", "wire", "down"], check=True)
    wait_until(lambda: len(list_spooled_stamps(state)) > 200, poll_interval=0.2)
    wait_until(lambda: "aggregator and trainer node has been silent" in robot_side.stderr)
    spooled = list_spooled_stamps(state)
    subprocess.run([*workstation, "ip", "link", "set", "wire", "up"], check=True)
    wait_until(lambda: get_last_stamp(run) > spooled[-1], poll_interval=0.2)
    stop_job(robot_side)
    workstation_side.terminate()

    assert_dataset_consistent(run)
    steps = Run(run).read_steps().to_pydict()
    first = steps["stamp"].index(spooled[0])
    assert steps["stamp"][first : first + len(spooled)] == spooled
    assert "policy" in steps["driver"][first : first + len(spooled)]
    assert not any(steps["lost"])


def test_steps_survive_ctrl_c_and_sigkill_and_are_lost_only_if_the_disk_fails(
    tmp_path, start_job, probe
):
    run, state = tmp_path / "run", tmp_path / "state"

    def start_node(role, use_fork_server=True):
        code = f"from dagger_ros.nodes.{role} import main; main()"
        parameters = [f"config:={BASE_CONFIG}", f"run:={run}", *SINGLE_ROUND]
        arguments = [argument for parameter in parameters for argument in ("-p", parameter)]
        env = {"XDG_STATE_HOME": str(state)}
        if use_fork_server:  # Its child cannot re-execute itself to leave loopback.
            env[isolation.ALLOW_NETWORK_VARIABLE] = "1"
        command = [sys.executable, "-c", code, "--ros-args", *arguments]
        return start_job(*command, env=env, use_fork_server=use_fork_server)

    def wait_for_new_steps():
        start_time = time.time_ns()
        wait_until(
            lambda: count_stored_steps(run) and get_last_stamp(run) > start_time, poll_interval=0.1
        )

    start_job(*get_standin_command("base"))
    start_job(*get_standin_command("scene_operator", 1000))
    idle_trainer = probe.create_publisher(topics.TRAINER_STATUS)
    idle_trainer.publish(codecs.encode_record(TrainerStatus()))
    start_node("policy")
    start_node("expert", use_fork_server=False)
    robot, aggregator = start_node("robot"), start_node("aggregator")
    wait_for_new_steps()
    for signal_number in (signal.SIGINT, signal.SIGKILL):
        stop_job(aggregator, signal.SIGKILL)
        wait_until(lambda: len(list_spooled_stamps(state)) > 30, poll_interval=0.1)
        stop_job(robot, signal_number)
        spooled = list_spooled_stamps(state)
        if signal_number == signal.SIGINT:
            assert f"{len(spooled)} undelivered steps wait in {state}" in robot.stderr
        robot, aggregator = start_node("robot"), start_node("aggregator")
        wait_for_new_steps()
        assert re.search(r"delivered \d+ spooled steps", robot.stderr)
        assert set(spooled) <= set(Run(run).read_steps()["stamp"].to_pylist())
    assert Run(run).summarize()["lost_steps"] == 0

    state.rename(tmp_path / "previous_state")
    state.touch()
    wait_for_new_steps()
    aggregator.signal_process_group(signal.SIGSTOP)
    wait_until(lambda: "Not a directory; new steps are lost" in robot.stderr)
    stored_count = count_stored_steps(run)  # Not earlier, since SIGSTOP is asynchronous.
    episode_count = robot.stderr.count("resetting")
    wait_until(lambda: robot.stderr.count("resetting") > episode_count + 1)
    aggregator.signal_process_group(signal.SIGCONT)
    wait_until(lambda: Run(run).summarize()["lost_steps"])
    stop_job(robot)

    assert_dataset_consistent(run)
    gap_index = np.flatnonzero(Run(run).read_steps()["lost"].to_numpy())[0]
    assert 70 <= gap_index - stored_count <= 100
