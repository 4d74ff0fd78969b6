"""The graph, as real processes over DDS."""

import os
import re
import signal
import sys
from array import array

import psutil
import pytest
from rcl_interfaces.srv import DescribeParameters, GetParameters
from sensor_msgs.msg import JointState
from std_msgs.msg import UInt8MultiArray

from dagger_ros.config import loader
from dagger_ros.data.run import Run
from dagger_ros.loop import run_dagger
from dagger_ros.ros import topics
from probe import Probe
from support import (
    CLI,
    assert_clear_error,
    assert_dataset_consistent,
    count_stored_steps,
    finish_run,
    is_alive,
    read_step_rows,
    wait_until,
    write_toy_config,
)

CAMERA_OVERRIDES = [
    "env=toy_envs:CameraReach",
    "expert=toy_envs:camera_reach_expert",
    "image_size=16",
    "learner={history: 2, chunk: 3, modes: 2}",
]
CHUNKED_OVERRIDE = "learner={kind: chunked, hidden: [16], chunk: 4, batch: 8, epochs: 20}"
TASK_OVERRIDES = ["env=task_envs:TaskCameraReach", "expert=task_envs:camera_task_expert"]
LONG_RUN_SETTINGS = {"labels": 1_000_000, "env_args": {"pause": 0.002}}


def train_in_process(config, run, *overrides):
    settings = loader.load_config(config, loader.parse_overrides(overrides))
    run_dagger(settings, run, on_round=lambda _: None)
    return run


def start_node(start_job, role, config, run, *parameters):
    code = f"from dagger_ros.nodes.{role} import main; main()"
    assignments = [f"config:={config}", f"run:={run}", *parameters]
    arguments = [part for assignment in assignments for part in ("-p", assignment)]
    return start_job(sys.executable, "-c", code, "--ros-args", *arguments, use_fork_server=True)


def count_rounds(run):
    return len(Run(run).read_rounds()) if count_stored_steps(run) else 0


def test_concurrent_graphs_each_match_the_in_process_loop(tmp_path, start_job):
    cases = {
        tmp_path / "drive: é": ("drive", "labels=150", "trials=2", "beta=exponential"),
        tmp_path / "1e3": (
            write_toy_config(tmp_path),
            "seed=7",
            *CAMERA_OVERRIDES,
            *TASK_OVERRIDES,
        ),
        tmp_path / "chunked": (write_toy_config(tmp_path), CHUNKED_OVERRIDE),
    }
    jobs = [start_job(*CLI, "launch", *overrides, "--run", run) for run, overrides in cases.items()]
    assert jobs[0].domain != jobs[1].domain
    wait_until(lambda: all(count_stored_steps(run) for run in cases))
    for job, (run, (config, *overrides)) in zip(jobs, cases.items(), strict=True):
        job.wait_for_success()
        with pytest.raises(ProcessLookupError):
            os.killpg(job.process.pid, 0)
        reference_run = train_in_process(config, run.with_suffix(".reference"), *overrides)
        assert read_step_rows(run) == read_step_rows(reference_run)
        assert (
            Run(run).get_best_model_path().read_bytes()
            == Run(reference_run).get_best_model_path().read_bytes()
        )
        assert " 1 drives" in job.stderr
        assert "episode 0:" not in job.stderr


def test_nodes_start_in_any_order_and_restart_without_data_loss(tmp_path, start_job):
    run = tmp_path / "run"
    config = write_toy_config(
        tmp_path, labels=400, timeout=60, env_args={"pause": 0.004}, learner={"kind": "ftrl"}
    )
    order = ("trainer", "expert", "robot", "policy", "aggregator")
    nodes = {role: start_node(start_job, role, config, run) for role in order}
    wait_until(lambda: count_rounds(run) >= 2)
    for role in ("policy", "aggregator", "expert"):
        nodes[role].signal_process_group(signal.SIGKILL)
        nodes[role].wait()
        nodes[role] = start_node(start_job, role, config, run)
    for node in nodes.values():
        node.wait_for_success()
    assert read_step_rows(run) == read_step_rows(train_in_process(config, tmp_path / "reference"))


def test_graph_declares_parameters_drops_malformed_messages_and_drains_on_sigint(
    tmp_path, start_job
):
    run = tmp_path / "run"
    call_log = tmp_path / "call_log"
    config = write_toy_config(tmp_path, expert="toy_envs:logged_expert", **LONG_RUN_SETTINGS)
    command = [*CLI, "launch", config, "seed=4", "--run", run]
    job = start_job(*command, env={"CALLS": str(call_log)}, use_fork_server=False)
    wait_until(lambda: count_rounds(run) >= 1)
    nodes = job.get_node_processes()
    assert set(nodes) == {"robot", "policy", "expert", "aggregator", "trainer"}
    assert not any("libtorch" in mapped.path for mapped in nodes["robot"].memory_maps())

    with Probe(job.domain) as probe:
        names = ["seed", "learner.updates"]
        values = probe.call_service(
            GetParameters, "robot/get_parameters", GetParameters.Request(names=names)
        ).values
        assert [value.integer_value for value in values] == [4, 10]
        descriptors = probe.call_service(
            DescribeParameters,
            "trainer/describe_parameters",
            DescribeParameters.Request(names=names),
        ).descriptors
        assert [bool(item.description) and item.read_only for item in descriptors] == [True, True]

        models = probe.collect_messages(topics.MODEL)
        probe.spin_until(lambda: models)
        batch_publisher = probe.create_publisher(topics.BATCH)
        probe.spin_until(batch_publisher.get_subscription_count)
        batch_publisher.publish(JointState(name=["not a step"]))
        corrupt = bytearray(models[0].data)
        corrupt[-1] ^= 1
        probe.create_publisher(topics.MODEL).publish(UInt8MultiArray(data=array("B", corrupt)))
        probe.spin_until(lambda: "refused a model" in job.stderr)
    rounds = count_rounds(run)
    wait_until(lambda: count_rounds(run) > rounds)

    job.signal_process_group(signal.SIGINT)
    assert job.wait() == 130
    assert "Traceback" not in job.stderr
    assert not any(map(is_alive, nodes.values()))
    assert Run(run).read_progress().labels == call_log.stat().st_size
    assert "hold" not in Run(run).read_steps()["driver"].to_pylist()


def test_launch_resumes_after_any_process_is_killed(tmp_path, start_job):
    run = tmp_path / "run"
    command = [
        *CLI,
        "launch",
        write_toy_config(tmp_path, timeout=3, **LONG_RUN_SETTINGS),
        "--run",
        run,
    ]
    for target in ("aggregator", "frozen policy", "launcher", "all"):
        initial_count = count_stored_steps(run)
        job = start_job(*command)
        wait_until(lambda minimum=initial_count + 100: count_stored_steps(run) > minimum)
        stored_count = count_stored_steps(run)
        nodes = job.get_node_processes()
        if target == "aggregator":
            nodes[target].kill()
            job.wait()
            assert_clear_error(job, "the aggregator node was killed by SIGKILL")
        elif target == "frozen policy":
            nodes["policy"].suspend()
            job.wait()
            assert_clear_error(job, "the policy node has been silent for 3 s")
        elif target == "launcher":
            psutil.Process(job.process.pid).kill()
        else:
            job.signal_process_group(signal.SIGKILL)
        wait_until(lambda: not any(map(is_alive, nodes.values())), 20)  # noqa: B023
        assert count_stored_steps(run) >= stored_count
        assert_dataset_consistent(run)
    finish_run(start_job, command, run)


def test_expert_exception_stops_the_graph_and_is_reported(tmp_path, start_job):
    config = write_toy_config(tmp_path, expert="toy_envs:broken_expert")
    job = start_job(*CLI, "launch", config, "--run", tmp_path / "run")
    job.wait()
    assert_clear_error(job, "error in the expert node", "no such key", "toy_envs.py, line")


def test_nodes_with_different_settings_or_a_duplicate_name_are_refused(tmp_path, start_job):
    config, run = write_toy_config(tmp_path), tmp_path / "run"
    start_node(start_job, "robot", config, run)
    expert = start_node(start_job, "expert", config, run, "labels:=77")
    expert.wait()
    assert_clear_error(expert, "this node has labels=77, but the robot has 120")
    duplicate = start_node(start_job, "robot", config, run)
    duplicate.wait()
    assert_clear_error(duplicate, "/dagger/robot is running already")


@pytest.mark.real_time
def test_real_time_robot_does_not_wait_for_the_trainer(tmp_path, start_job):
    run = tmp_path / "run"
    config = write_toy_config(tmp_path, rate=200, labels=1_000_000, timeout=90)
    command = [*CLI, "launch", config, "--run", run]
    job = start_job(*command)

    def read_policy_steps():
        steps = read_step_rows(run) if count_stored_steps(run) else []
        return [row for row in steps if row["driver"] == "policy"]

    wait_until(lambda: len({row["model"] for row in read_policy_steps()}) > 1)
    trainer = job.get_node_processes()["trainer"]
    trainer.suspend()
    wait_until(lambda: any(row["model"] < row["round"] for row in read_policy_steps()))
    lag_pattern = r"the trainer is \d+ rounds? behind; model \d+ drives meanwhile"
    wait_until(lambda: re.search(lag_pattern, job.stderr))
    trainer.resume()
    job.terminate()
    finish_run(start_job, command, run)
