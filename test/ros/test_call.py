"""`dagger-ros call`, and the episode lines of a real-time graph."""

import json
import os
import re
import signal
import subprocess

import pytest
from std_srvs.srv import Trigger

from dagger_ros.core.errors import DaggerError
from dagger_ros.ros import local_graphs
from dagger_ros.ros.service_names import SERVICES, resolve_service
from support import CLI, assert_clear_error, read_step_rows, run_cli, wait_until, write_toy_config


def call_while_spinning(probe, *arguments):
    """Run `dagger-ros call` while `probe` serves its requests."""
    command = [*CLI, "call", *arguments]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as cli:
        probe.spin_until(lambda: cli.poll() is not None)
        return subprocess.CompletedProcess(command, cli.returncode, *cli.communicate())


def create_counting_service(probe, name):
    """Offer a Trigger service, and return the list of its requests."""
    requests = []

    def respond(request, _):
        requests.append(request)
        return Trigger.Response(success=True)

    probe.node.create_service(Trigger, name, respond)
    return requests


@pytest.mark.parametrize(
    ("name", "expected"),
    [("arm", "/dagger/arm"), ("/dagger/undo", "/dagger/undo"), ("a_1/swap", "/dagger/a_1/swap")],
)
def test_resolve_service_accepts_short_full_and_fleet_names(name, expected):
    assert resolve_service(name) == expected


@pytest.mark.parametrize(
    "name", ["", "/", "arm/", "a b/arm", "1/arm", "a//arm", "a" * 300 + "/arm"]
)
def test_resolve_service_rejects_invalid_names(name):
    with pytest.raises(DaggerError, match=r"unknown service|not a valid ROS name"):
        resolve_service(name)


def test_misspelt_service_lists_the_valid_ones():
    assert_clear_error(run_cli("call", "disram"), "did you mean 'disarm'", *SERVICES)


def test_missing_graph_names_the_domain_and_the_domains_in_use():
    with local_graphs.mark_loopback_node(231, "/dagger/robot"):
        result = run_cli("call", "arm", "--timeout", 0.1)
    domain = os.environ["ROS_DOMAIN_ID"]
    assert_clear_error(result, f"in ROS domain {domain}", "dagger-ros launch", "ROS_DOMAIN_ID=231")


def test_fleet_service_is_called_once_and_only_by_its_robot_name(probe):
    requests = create_counting_service(probe, "a/arm")
    assert_clear_error(call_while_spinning(probe, "arm", "--timeout", "2"), "offers a/arm")
    result = call_while_spinning(probe, "a/arm", "--timeout", "30")
    assert (result.returncode, result.stdout) == (0, "/dagger/a/arm: ok\n")
    assert len(requests) == 1


def test_service_with_two_servers_is_not_called(probe):
    requests = [create_counting_service(probe, "arm") for _ in range(2)]
    assert_clear_error(call_while_spinning(probe, "arm", "--timeout", "30"), "several nodes offer")
    assert requests == [[], []]


@pytest.mark.filterwarnings("ignore:failed to send response")
def test_request_without_a_response_is_not_repeated(probe):
    requests = create_counting_service(probe, "undo")
    result = run_cli("call", "undo", "--timeout", 12)  # The probe does not spin meanwhile.
    assert_clear_error(result, "did not respond within 12 s", "may have been executed")
    probe.spin_until(lambda: requests)
    probe.spin_for(0.2)
    assert len(requests) == 1


@pytest.mark.real_time
def test_call_controls_a_simulation_whose_terminal_reports_each_episode(tmp_path, start_job):
    run = tmp_path / "run"
    config = write_toy_config(
        tmp_path, env="toy_envs:EndlessReach", rate=20, labels=10**6, round_labels=10**5
    )
    job = start_job(*CLI, "launch", config, "reply_timeout=10", "--run", run)
    # With this range, only the switch to loopback lets the call find the simulation.
    variables = {"ROS_DOMAIN_ID": str(job.domain), "ROS_AUTOMATIC_DISCOVERY_RANGE": "OFF"}

    def call(*arguments):
        return run_cli("call", *arguments, "--timeout", 30, env=os.environ | variables)

    wait_until(lambda: "armed" in job.stderr or job.process.poll())
    refused = call("swap", "--json")
    assert_clear_error(refused, "/dagger/swap (simulation on this host) refused", "disarm it first")
    assert json.loads(refused.stdout)["success"] is False
    assert call("/dagger/success").returncode == 0
    pattern = r"episode 0: success, (\d+) steps \(the expert drove \d+\)\n"
    step_count = int(wait_until(lambda: re.search(pattern, job.stderr))[1])
    assert call("discard").returncode == 0
    wait_until(lambda: "episode 1: discarded" in job.stderr)
    assert call("disarm").returncode == 0
    task_result = run_cli("set-task", "push/pull é", "--timeout", 30, env=os.environ | variables)
    assert task_result.stdout == "/dagger/robot: the task is 'push/pull é'\n", task_result.stderr
    assert call("arm").returncode == 0
    wait_until(lambda: call("failure").returncode == 0)
    wait_until(lambda: re.search(r"episode \d+: failure", job.stderr))
    job.signal_process_group(signal.SIGINT)
    job.wait()
    rows = read_step_rows(run)
    assert step_count == sum(row["episode"] == 0 for row in rows)
    assert (rows[0]["task"], rows[-1]["task"]) == ("", "push/pull é")
