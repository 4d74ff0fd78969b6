"""Blind comparisons through the graph, from the command line and in a live run."""

import json
import signal

import pytest
from sensor_msgs.msg import Joy
from std_msgs.msg import String
from stored_runs import create_opposed_models

from dagger_ros.data.comparisons.store import read_comparisons
from dagger_ros.data.run import Run
from dagger_ros.ros import topics
from dagger_ros.ros.topics import Topic
from probe import Probe
from support import (
    CLI,
    assert_clear_error,
    invoke_cli,
    invoke_cli_json,
    write_toy_config,
)

pytestmark = pytest.mark.real_time
SETTINGS = {
    "env": "toy_envs:EndlessReach",
    "expert": {"joystick": {"take_over": 4, "axes": [0, 1], "timeout": 5}},
    "console": {"enabled": False},
    "method": "hg-dagger",
    "rate": 20,
    "reply_timeout": 10,
    "timeout": 30,
}


@pytest.fixture
def config(tmp_path):
    """The config of a run whose models 1 and 2 move in opposite, constant directions."""
    path = write_toy_config(tmp_path, **SETTINGS)
    create_opposed_models(path, tmp_path / "run")
    return path


def judge_episodes(probe, steps, statuses, count):
    """Mark model 2's episodes as successes, by the direction of the motion alone."""
    for episode_count in range(count):
        steps.clear()
        probe.keep_armed_until(lambda: steps and steps[-1]["driver"] == "policy")
        step = steps[-1]
        assert (step["model"], step["uncertainty"], step["policy_action"]) == (None, None, None)
        assert probe.call_trigger("success" if step["action"][0] > 0 else "failure").success
        probe.spin_until(lambda done=episode_count: statuses[-1]["episodes"] > done)
        probe.spin_until(lambda: steps[-1]["ending"] or steps[-1]["episode"] != step["episode"])  # noqa: B023


def test_compare_is_blind_stores_each_outcome_and_names_the_winner(tmp_path, config, start_job):
    run = tmp_path / "run"
    command = ("compare", config, 'expert=""', "--run", run, "--model", 2, "--model", 1)
    assert_clear_error(invoke_cli(*command, "--model", 1), "given twice")
    assert_clear_error(invoke_cli(*command, "--model", 3), "has models 1 to 2")
    assert_clear_error(invoke_cli(*command, "--episodes", 1), "between 2 and")
    step_count = Run(run).read_progress().steps
    job = start_job(*CLI, *command, use_fork_server=True)
    with Probe(job.domain) as probe:
        steps = probe.collect_messages(topics.STEP)
        statuses = probe.collect_messages(topics.COMPARISON_STATUS)
        policy_statuses = probe.collect_messages(topics.POLICY_STATUS)
        proposals = probe.collect_messages(topics.POLICY_ACTION)
        probe.spin_until(lambda: statuses and statuses[-1]["is_running"])
        judge_episodes(probe, steps, statuses, 15)
        assert not any(status["result"] for status in statuses)
        assert {tuple(proposal.position[2:]) for proposal in proposals} == {(0, 0)}
        assert {(status["model"], status["driving"]) for status in policy_statuses} == {(0, 0)}
        assert job.stderr.count("model 1") == job.stderr.count("model 2") == 1
        probe.spin_until(lambda: steps[-1]["driver"] == "policy")
        probe.call_trigger("success" if steps[-1]["action"][0] > 0 else "failure")
    job.wait_for_success()
    assert "model 2 beats model 1" in job.stderr
    assert Run(run).read_progress().steps == step_count
    result = invoke_cli_json(*command)
    assert (result["winner"], result["episodes"]) == (2, 16)


def test_console_commands_compare_and_pin_in_a_live_run(tmp_path, config, start_job):
    run = tmp_path / "run"
    job = start_job(*CLI, "launch", config, "--run", run)
    with Probe(job.domain) as probe:
        steps = probe.collect_messages(topics.STEP)
        statuses = probe.collect_messages(topics.COMPARISON_STATUS)
        results = probe.collect_messages(topics.COMMAND_RESULT)
        robot_statuses = probe.collect_messages(topics.ROBOT_STATUS)
        command_publisher = probe.create_publisher(topics.TRAINER_COMMAND)
        joy_publisher = probe.create_publisher(Topic("/joy", Joy, 1))
        joy = Joy(axes=[0.0] * 8, buttons=[0] * 11)
        probe.node.create_timer(0.05, lambda: joy_publisher.publish(joy))

        def send_command(name, **arguments):
            command_publisher.publish(String(data=json.dumps({"name": name, **arguments})))
            assert probe.spin_until(lambda: [r for r in results if r["name"] == name])[0][
                "accepted"
            ]

        probe.keep_armed_until(lambda: steps and steps[-1]["model"] == 2)
        probe.spin_until(lambda: probe.node.count_publishers(topics.COMMAND_RESULT.name) == 2)
        probe.spin_until(command_publisher.get_subscription_count)
        send_command("compare", models=[1, 2], episodes=2)
        probe.spin_until(lambda: "comparison is ready" in robot_statuses[-1]["reason"])
        probe.spin_until(lambda: steps[-1]["ending"])
        step_count = Run(run).read_progress().steps
        judge_episodes(probe, steps, statuses, 2)
        assert statuses[-1]["result"]["verdict"] == "not decided"
        assert Run(run).read_progress().steps == step_count
        send_command("pin", target=1)
        policy_statuses = probe.collect_messages(topics.POLICY_STATUS)
        probe.spin_until(lambda: policy_statuses and policy_statuses[-1]["model"] == 1)
        probe.spin_until(lambda: robot_statuses[-1]["state"] == "disarmed")
        probe.keep_armed_until(lambda: steps[-1]["model"] == 1)
    job.signal_process_group(signal.SIGINT)
    job.wait(30)
    attempts = read_comparisons(run)[0].attempts.values()
    assert {(item.candidate, item.success) for item in attempts} == {(0, False), (1, True)}
    assert Run(run).summarize()["best_model"] == 1
