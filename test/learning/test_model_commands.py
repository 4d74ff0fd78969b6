"""Pins, rollbacks and their reversals, on a stopped run and under a running trainer."""

import contextlib
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stored_runs import convert_to_format1, create_round, create_run, flip_bit, run_recovery

import dagger_ros
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.metrics import EpisodeResults, get_best_basis
from dagger_ros.data import layout, metrics_file
from dagger_ros.data.run import Run
from dagger_ros.learning.model_commands import MODEL_COMMANDS, apply_model_command
from dagger_ros.learning.model_history import ModelHistory
from dagger_ros.policies import checkpoint
from support import assert_clear_error, create_network, invoke_cli, invoke_cli_json, read_directory


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return create_run(tmp_path_factory.mktemp("models") / "run")


@pytest.fixture
def run(template, tmp_path):
    return Run(shutil.copytree(template, tmp_path / "run"))


def get_states(run):
    return [model["state"] for model in invoke_cli_json("models", run.path)["models"]]


def add_round(history, **changes):
    row = create_round(2).model_copy(update={"round": 3, "model": 4, "driving": 4, "best": 4})
    return history.add_round(row.model_copy(update=changes))


def test_pinned_model_is_the_best_until_it_is_unpinned(run):
    assert invoke_cli_json("info", run.path)["best_model_basis"] == "newest"
    assert invoke_cli_json("pin", run.path, 1)["best_model"] == 1
    info = invoke_cli_json("info", run.path)
    assert (info["best_model"], info["pinned_model"], info["best_model_basis"]) == (1, 1, "pin")
    assert dagger_ros.load_policy(run.path).version == 1
    assert get_states(run) == ["pinned, drives", "", ""]
    flip_bit(run.path / layout.METRICS, 40)
    run_recovery(run.path)
    assert dagger_ros.load_policy(run.path).version == 1
    assert invoke_cli_json("pin", run.path, "--undo")["best_model"] == 3


def test_repeated_rollback_excludes_one_model_and_is_reversible(run):
    for expected in ("rolled back from model 3 to model 2", "model 3 is already rolled back"):
        assert expected in invoke_cli("rollback", run.path, 3).stdout
    assert get_states(run) == ["", "drives", "rolled back"]
    assert invoke_cli_json("rollback", run.path, 3, "--undo")["best_model"] == 3


def test_reversal_restores_every_model_of_the_rollback_and_the_pin(run):
    apply_model_command(run, "pin", 2)
    before = [row.model_dump(exclude={"revision"}) for row in run.read_rounds()]
    assert apply_model_command(run, "rollback", 2).endswith("which also excludes model 3")
    assert run.summarize()["best_model"] == 1
    assert apply_model_command(run, "restore", 3) == "restored models 2 and 3; model 2 drives next"
    assert [row.model_dump(exclude={"revision"}) for row in run.read_rounds()] == before


def test_format1_rollback_is_reversible(run):
    update = {"accepted": False, "rolled_back": True, "driving": 2, "best": 2}
    run.replace_rounds([*run.read_rounds()[:2], create_round(2).model_copy(update=update)])
    convert_to_format1(run.path)
    assert invoke_cli_json("rollback", run.path, 3, "--undo")["best_model"] == 3


def test_pin_and_rollback_reach_the_base(run):
    run.add_model(0, checkpoint.encode_checkpoint(create_network(), 0))
    assert invoke_cli_json("pin", run.path, "base")["best_model"] == 0
    apply_model_command(run, "unpin", None)
    assert "from model 1 to the base" in apply_model_command(run, "rollback", 1)
    assert run.get_best_model_path() == run.get_model_path(0)
    assert get_states(run) == ["drives", *["rolled back"] * 3]


@pytest.mark.parametrize(
    ("command", "arguments", "phrase"),
    [
        ("pin", [9], "it has models 1 to 3"),
        ("pin", ["base"], "no `base_policy`"),
        ("pin", ["best"], "expected a model's number"),
        ("pin", [], "give the MODEL"),
        ("rollback", [1], "no earlier model"),
        ("export", ["--to", "onnx", "out.onnx", "--model", 4], "it has models 1 to 3"),
        ("export", ["--to", "lerobot", "out", "--model", 1], "applies to onnx"),
    ],
)
def test_refused_command_changes_no_file(run, command, arguments, phrase):
    files = read_directory(run.path)
    assert_clear_error(invoke_cli(command, run.path, *arguments), phrase)
    assert read_directory(run.path) == files


def test_corrupt_or_invalidated_model_cannot_be_pinned(run):
    flip_bit(run.get_model_path(1), run.get_model_path(1).stat().st_size - 1)
    assert_clear_error(invoke_cli("pin", run.path, 1), "corrupt")
    apply_model_command(run, "pin", 3)
    dagger_ros.edit_episodes(run.path, discard=5)
    assert (run.summarize()["pinned_model"], run.summarize()["best_model"]) == (None, 2)
    assert_clear_error(invoke_cli("pin", run.path, 3), "hidden steps")


def test_trainer_follows_the_commands_of_another_process(run):
    history = ModelHistory(run, 1000)
    history.begin_round()
    apply_model_command(run, "pin", 1)
    row = add_round(history, parent=3)
    assert (row.accepted, row.pinned, history.get_status().driving) == (True, 1, 1)
    run.add_model(4, checkpoint.encode_checkpoint(create_network(), 4))
    apply_model_command(run, "unpin", None)
    history.check_edits()
    assert (history.get_status().driving, history.get_status().rolled_back) == (4, 0)
    apply_model_command(run, "rollback", 4)
    history.check_edits()
    status = history.get_status()
    assert (status.driving, status.rolled_back) == (3, status.published)


def test_model_that_is_rejected_after_a_reversal_keeps_the_restored_driver(run):
    apply_model_command(run, "rollback", 3)
    history = ModelHistory(run, 1000)
    history.begin_round()
    apply_model_command(run, "restore", 3)
    assert add_round(history, parent=2, accepted=False, driving=2, best=2).driving == 3


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(MODEL_COMMANDS), st.integers(1, 3)), max_size=8))
def test_driver_is_never_excluded_and_each_change_is_a_new_publication(template, commands):
    original_rounds = Run(template).read_rounds()
    history = ModelHistory(Run(template), 1000)
    try:
        for command in commands:
            before = history.get_status()
            with contextlib.suppress(DaggerError):
                history.execute_command(*command)
                rounds = history.rounds
                history.execute_command(*command)
                assert history.rounds == rounds
            after = history.get_status()
            assert after.driving not in (0, *after.excluded_models)
            assert (after.published > before.published) == (after.driving != before.driving)
            assert ModelHistory(Run(template), 1000).get_status().published >= after.published
    finally:
        metrics_file.write_rounds(template, original_rounds)


@pytest.mark.parametrize(("success_count", "expected"), [(1, "newest"), (3, "trials")])
def test_best_rests_on_trials_only_if_no_model_scored_higher(success_count, expected):
    def create_trials(count):
        return EpisodeResults(returns=[0] * 4, successes=[i < count for i in range(4)], steps=4)

    trials = {1: create_trials(2), 2: create_trials(success_count)}
    rounds = [create_round(0), create_round(1).model_copy(update={"trials": trials})]
    assert get_best_basis(rounds) == expected
