"""Teleoperation through the graph, by Joy messages."""

import pytest

import dagger_ros
from dagger_ros.data.run import Run
from support import (
    CLI,
    assert_dataset_consistent,
    read_step_rows,
)


@pytest.mark.real_time
def test_simulated_operator_trains_drive_through_joy_messages(tmp_path, start_job):
    run = tmp_path / "run"
    overrides = ["expert=operator", "method=guided", "rate=100", "reply_timeout=2", "labels=620"]
    overrides += ["expert.operator.tolerance=0.15"]  # Spends the labels in half as many steps.
    start_job(*CLI, "launch", "drive", *overrides, "--run", run).wait_for_success()
    assert_dataset_consistent(run)
    rows = read_step_rows(run)
    assert all(row["driver"] == "expert" for row in rows if row["label"])
    # Each round is driven by the model that the previous one selected, which may be an older one.
    selected_models = {metrics.round + 1: metrics.driving for metrics in Run(run).read_rounds()}
    policy_rows = [row for row in rows if row["driver"] == "policy"]
    assert all(row["model"] == selected_models[row["round"]] for row in policy_rows)
    assert {row["driver"] for row in rows if row["round"] > 1} >= {"policy", "expert"}
    evaluation = dagger_ros.evaluate(
        dagger_ros.load_policy(run), "dagger_ros.sim.drive:DriveEnv", episodes=20
    )
    assert evaluation.success_rate >= 0.7
