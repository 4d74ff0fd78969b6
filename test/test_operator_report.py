"""The report of a real robot's teleoperated run."""

import re

import numpy as np
import pytest
from stored_runs import create_round

from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.core.comparison import TrialReport
from dagger_ros.core.metrics import EpisodeResults
from dagger_ros.core.step import Row
from dagger_ros.data.comparisons.session import ComparisonSession
from dagger_ros.data.comparisons.store import Candidate
from dagger_ros.data.run import Run, open_dataset_writer
from dagger_ros.policies import checkpoint
from dagger_ros.report.model_evidence import describe_model_evidence
from servo_robot import RATE, create_config
from support import create_network, create_step, invoke_cli_json

EPISODE_LENGTH = 3 * RATE


def create_teleoperated_run(path):
    """Store ten successful episodes of 3 s. Every second one has a takeover of ten steps."""
    config = create_config("velocity", {"method": "hg-dagger"})
    spec, label_count = create_config_spec(config), 0
    with open_dataset_writer(path, config, spec) as dataset:
        for index in range(10 * EPISODE_LENGTH):
            episode, offset = divmod(index, EPISODE_LENGTH)
            is_engaged, is_last = (
                episode % 2 == 0 and 5 <= offset < 15,
                offset == EPISODE_LENGTH - 1,
            )
            label_count += is_engaged
            step = create_step(
                index,
                stamp=(index + episode * EPISODE_LENGTH) * 10**9 // RATE,
                round=min(episode // 2, 2),
                episode=episode,
                model=1,
                driver="expert" if is_engaged else "policy",
                engaged=is_engaged,
                asked=is_engaged,
                label=[0.5, -0.5] if is_engaged else None,
                labels=label_count,
                success=is_last or None,
                ending="terminated" if is_last else None,
                ends_round=is_last and episode in (1, 3),
            )
            dataset.append(Row(np.full(spec.size, index / 100), step))
    run = Run(path)
    for version in (1, 2):
        run.add_model(version, checkpoint.encode_checkpoint(create_network(spec), version))
        totals = {"steps": 2 * version * EPISODE_LENGTH, "labels": 10 * version}
        run.add_round(create_round(version - 1).model_copy(update=totals))


def test_report_agrees_with_info_and_shows_the_effort_and_the_comparison(tmp_path):
    create_teleoperated_run(tmp_path)
    candidates = [Candidate(name=f"model {model}", model=model, digest="") for model in (1, 2)]
    session = ComparisonSession(tmp_path, candidates, "<b>task", 100)
    while session.trial:
        success = session.trial_candidate.model == 1
        session.add_report(TrialReport(token=session.trial.token, success=success, has_ended=True))
    results = invoke_cli_json("report", tmp_path, "--bc")
    page = " ".join((tmp_path / "report.html").read_text().split())
    info = invoke_cli_json("info", tmp_path)
    assert (info["labels"], info["comparisons"]) == (50, ["model 1 beats model 2"])
    assert "50 labels in 10 episodes; 2 models. The last 30 labels are not trained on yet" in page
    assert "The run uses model 2. In blind comparison 1, model 1 beats model 2." in page
    assert not re.search(r"best model|is the best|<b>", page)
    assert "no behaviour-cloning baseline" in results["left_out"]
    # The last five episodes last 15 s, and two of them have a takeover.
    assert (results["takeovers_per_minute"], results["unaided_success_rate"]) == (8, 0.6)
    assert results["driving_minutes"] == pytest.approx(2.5 / 60)
    assert results["operator_minutes"] == pytest.approx(57 / 60, abs=0.01)


def test_newest_model_is_not_called_best_if_another_scored_higher():
    trials = {
        model: EpisodeResults(returns=[0] * 2, successes=[True, model == 1], steps=2)
        for model in (1, 2)
    }
    evidence = describe_model_evidence([create_round(0), create_round(1)], trials, [])
    assert not evidence.is_best
    assert "model 1 scored higher: 2/2 succeeded, against 1/2 succeeded" in evidence.text
