"""Discard and rollback through the graph."""

import signal
import time

import pytest
from sensor_msgs.msg import Joy

import dagger_ros
from dagger_ros.config import loader
from dagger_ros.data.run import Run
from dagger_ros.loop import run_dagger
from dagger_ros.ros import topics
from dagger_ros.ros.topics import Topic
from probe import Probe
from support import CLI, write_toy_config

pytestmark = pytest.mark.real_time


def test_discard_stops_the_model_and_a_clean_retrain_follows_without_new_labels(
    tmp_path, start_job
):
    run = tmp_path / "run"
    config = write_toy_config(
        tmp_path,
        env="toy_envs:EndlessReach",
        expert={"joystick": {"take_over": 4, "axes": [0, 1], "timeout": 5}},
        console={"enabled": False},
        method="hg-dagger",
        labels=10_000,
        round_labels=5,
        round_growth=0,
        rate=30,
        reply_timeout=5,
    )
    job = start_job(*CLI, "launch", config, "--run", run)
    with Probe(job.domain) as probe:
        steps = probe.collect_messages(topics.STEP)
        trainer_statuses = probe.collect_messages(topics.TRAINER_STATUS)
        robot_statuses = probe.collect_messages(topics.ROBOT_STATUS)
        policy_statuses = probe.collect_messages(topics.POLICY_STATUS)

        def wait_until_driving(model):
            probe.spin_until(lambda: policy_statuses and policy_statuses[-1]["model"] == model)
            # An episode that began before the model arrived keeps the earlier one.
            probe.call_trigger("failure")
            probe.spin_for(0.2)
            probe.spin_until(lambda: steps[-1]["model"] == model and not steps[-1]["ending"])

        joy = Joy(axes=[0.0] * 8, buttons=[0] * 11)
        joy_publisher = probe.create_publisher(Topic("/joy", Joy, 1))
        probe.node.create_timer(0.02, lambda: joy_publisher.publish(joy))
        probe.spin_until(lambda: robot_statuses and "demonstrate" in robot_statuses[-1]["reason"])
        for model in (1, 2):
            label_count = steps[-1]["labels"] + 8 if steps else 8
            joy.buttons[4], joy.axes[0] = 1, 0.5
            probe.spin_until(lambda count=label_count: steps and steps[-1]["labels"] > count)
            joy.buttons[4], joy.axes[0] = 0, 0.0
            probe.spin_until(lambda: steps[-1]["driver"] != "expert")
            assert probe.call_trigger("failure").success
            wait_until_driving(model)
        assert probe.call_trigger("undo").success
        wait_until_driving(3)
        assert trainer_statuses[-1]["excluded_models"] == [2]

        # An edit from outside the graph stops the model too, and a restore retrains.
        dagger_ros.edit_episodes(run, discard=0)
        probe.spin_until(lambda: trainer_statuses[-1]["rounds"] == 4)
        assert trainer_statuses[-1]["excluded_models"] == [1, 2, 3]
        discard_index = steps[-1]["index"]
        dagger_ros.edit_episodes(run, restore=0)
        wait_until_driving(5)

        # Undo the demonstration too.
        probe.spin_until(lambda: not probe.call_trigger("undo").success)
        job.signal_process_group(signal.SIGINT)
        job.wait(20)
    rows = Run(run).read_steps().to_pylist()  # As recorded, without the edits.
    first_undo, *_, last_undo = (row["index"] for row in rows if row["hides"])
    for start, expected_models in ((first_undo, {1, 3, 5}), (discard_index, {5})):
        assert {
            row["model"] for row in rows[start:] if row["driver"] == "policy"
        } <= expected_models
    assert {row["driver"] for row in rows[last_undo:]} == {"hold"}
    assert rows[last_undo]["labels"] == rows[first_undo]["labels"]
    assert Run(run).summarize()["best_model"] is None


def test_rollback_and_ctrl_c_do_not_wait_for_the_round_in_training(tmp_path, start_job):
    run = tmp_path / "run"
    config = write_toy_config(tmp_path, round_growth=0, labels=80)
    trained = run_dagger(loader.load_config(config), run, on_round=lambda _: None)
    assert [row.driving for row in trained.read_rounds()] == [1, 2]
    overrides = ["rate=50", "labels=10000", "round_labels=1", "learner.updates=1000000"]
    job = start_job(*CLI, "launch", config, *overrides, "--run", run)
    with Probe(job.domain) as probe:
        steps = probe.collect_messages(topics.STEP)
        probe.spin_until(lambda: steps and steps[-1]["round"] > 5 and steps[-1]["model"] == 2)
        assert probe.call_trigger("rollback").message == "rolled back from model 2 to model 1"
        probe.spin_until(lambda: steps[-1]["model"] == 1)
    interrupt_time = time.monotonic()
    job.signal_process_group(signal.SIGINT)
    job.wait(20)
    assert time.monotonic() - interrupt_time < 8
    assert "Traceback" not in job.stderr
    assert [row.rolled_back for row in Run(run).read_rounds()] == [False, True]
