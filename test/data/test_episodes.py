"""Listing and editing episodes, and the effect of edits on models."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from stored_runs import (
    assert_consistent,
    convert_to_format1,
    create_round,
    create_run,
    flip_bit,
    list_visible_indices,
    locate_batches,
    run_recovery,
)

import dagger_ros
from dagger_ros.config import loader
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.step import Row
from dagger_ros.data import episode_edits, lineage, review, step_categories, visibility
from dagger_ros.data.checksums import CorruptionError
from dagger_ros.data.review import EditRequest
from dagger_ros.data.run import Run, open_dataset_writer
from dagger_ros.rollout.refit import fit_stored_steps
from support import SPEC, create_step, invoke_cli, invoke_cli_json, read_directory
from toy_envs import Reach, reach_expert

LEARNER = {"updates": 2, "hidden": [8]}
CONFIG = loader.apply_overrides({"env": "e", "expert": "joystick"}, {"learner": LEARNER})


@pytest.fixture
def run(tmp_path):
    """Six episodes of six steps, in three rounds. Steps 6 and 7 are undone, episode 4 discarded."""
    path = create_run(tmp_path / "run")
    rounds = Run(path).read_rounds()
    Run(path).replace_rounds([row.model_copy(update={"parent": row.round}) for row in rounds])
    return path


def store_steps(path, step_changes, observation=0.0):
    with open_dataset_writer(path, CONFIG, SPEC) as dataset:
        progress = dataset.synced_progress
        for index, changes in enumerate(step_changes, progress.steps):
            step = create_step(index, round=progress.rounds, **changes)
            dataset.append(Row(np.full(3, observation + index % 2), step))


def list_hidden_indices(path):
    visible_mask = step_categories.compute_visible_mask(dagger_ros.read_steps(path))
    return np.flatnonzero(~visible_mask).tolist()


def list_discarded_episodes(path):
    return [row.episode for row in dagger_ros.list_episodes(path) if row.discarded]


@pytest.mark.parametrize("is_format1", [False, True])
def test_edits_change_list_info_and_steps_but_no_stored_file(run, is_format1):
    if is_format1:
        convert_to_format1(run)
    files_before = read_directory(run)
    assert list_discarded_episodes(run) == [4]
    options = ("--discard", 2, "--restore", 4, "--success", 0)
    episodes = invoke_cli_json("episodes", run, *options)["episodes"]
    assert [row["discarded"] for row in episodes] == [False, False, True, False, False, False]
    assert [(row["steps"], row["labels"]) for row in episodes] == [(6, 3)] * 6
    assert [row["hidden_labels"] for row in episodes] == [0, 1, 3, 0, 0, 0]
    assert episodes[0]["success"] is True
    assert list_hidden_indices(run) == [6, 7, *range(12, 18)]
    assert dagger_ros.read_steps(run)["success"][5].as_py() is True
    info = Run(run).summarize()
    assert (info["discarded_episodes"], info["hidden_labels"], info["best_model"]) == (1, 4, 1)
    assert files_before.items() <= read_directory(run).items()
    assert dagger_ros.edit_episodes(run, restore=2, failure=[0])[0].success is False
    assert dagger_ros.load_policy(run).version == 3


def test_restoring_an_episode_keeps_its_undo_which_a_range_edit_reverses(run):
    dagger_ros.edit_episodes(run, discard=1)
    dagger_ros.edit_episodes(run, restore=[1, 4])
    assert list_hidden_indices(run) == [6, 7]
    requests = [EditRequest("restore", 1, (6, 8)), EditRequest("discard", 3, (19, 21))]
    review.store_edits(Run(run), requests)
    assert list_hidden_indices(run) == [19, 20]
    with pytest.raises(DaggerError, match="does not lie within episode 3"):
        review.store_edits(Run(run), [EditRequest("discard", 3, (19, 30))])


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"discard": [0, 6]}, "no episode 6: it has 6, numbered between 0 and 5"),
        ({"success": -1}, "no episode -1"),
        ({"discard": 1, "restore": 1}, "both discard and restore"),
        ({"success": 1, "failure": [1]}, "both success and failure"),
        ({"discard": "12"}, "discard takes episode numbers"),
        ({"restore": [True]}, "restore takes episode numbers"),
    ],
)
def test_invalid_edit_changes_nothing(run, edits, message):
    with pytest.raises(DaggerError, match=message):
        dagger_ros.edit_episodes(run, **edits)
    assert episode_edits.read_edits(run, []) == []


def test_command_between_episodes_and_late_tick_add_no_episode_or_takeover(tmp_path):
    expert = {"driver": "expert", "engaged": True, "task": "stack\x1b[2J\nit"}
    hold = expert | {"driver": "hold", "label": None}
    discard = hold | {"episode": 1, "engaged": False, "ending": "cut", "hides": (0, 4)}
    store_steps(tmp_path, [expert, hold, expert | {"ending": "terminated"}, discard])
    (episode,) = dagger_ros.list_episodes(tmp_path)
    assert (episode.steps, episode.takeovers, episode.discarded) == (3, 1, True)
    assert Run(tmp_path).summarize()["episodes"] == 1
    assert (
        invoke_cli("episodes", tmp_path)
        .stdout.splitlines()[1]
        .endswith(r"discarded  stack\x1b[2J\nit")
    )


def test_discard_of_a_running_fleet_episode_covers_its_later_steps_only(tmp_path):
    steps = [{"robot": "ab"[index % 2], "episode": index % 2} for index in range(4)]
    store_steps(tmp_path, steps)
    dagger_ros.edit_episodes(tmp_path, discard=1)
    store_steps(tmp_path, steps)
    assert list_hidden_indices(tmp_path) == [1, 3, 5, 7]


def test_concurrent_editors_lose_no_edit(run):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda number: dagger_ros.edit_episodes(run, success=number), range(6)))
    assert all(row.success for row in dagger_ros.list_episodes(run))


def test_edit_survives_a_kill_between_the_two_copies(run):
    dagger_ros.edit_episodes(run, discard=0)
    older_data = (run / "edits.jsonl").read_bytes()
    dagger_ros.edit_episodes(run, discard=1)
    (run / "edits.jsonl").write_bytes(older_data)
    assert list_discarded_episodes(run) == [0, 1, 4]


def test_recovery_repairs_edits_and_follows_renumbered_steps(run):
    dagger_ros.edit_episodes(run, discard=3, restore=4, success=5)
    flip_bit(run / "edits.jsonl", 20)
    with pytest.raises(CorruptionError, match=r"edits\.jsonl is damaged"):
        Run(run).summarize()
    for first_index in (0, 3, 18):
        path, offset, header_length = locate_batches(run)[first_index]
        flip_bit(path, offset + header_length + 3)
    assert run_recovery(run)["lost_steps"] == 9
    assert_consistent(run)
    expected_indices = [*range(8, 18), *range(24, 36)]
    assert list_visible_indices(dagger_ros.read_steps(run)) == expected_indices
    assert dagger_ros.list_episodes(run)[-1].success
    assert Run(run).summarize()["invalidated_models"] == [2, 3]


def test_retrained_model_forgets_a_discarded_episode_and_learns_a_restored_one(tmp_path):
    def fit_model():
        fit_stored_steps(Run(tmp_path), CONFIG, on_round=lambda _: None)
        return dagger_ros.load_policy(tmp_path)

    def get_largest_weight(policy):
        return max(tensor.abs().max() for tensor in policy.network.state_dict().values())

    for episode, observation in enumerate((1000.0, 0.0)):
        store_steps(tmp_path, [{"episode": episode, "label": [0.5, 0.5]}] * 20, observation)
    assert get_largest_weight(fit_model()) > 400  # The mean of the observations.
    dagger_ros.edit_episodes(tmp_path, discard=0)
    with pytest.raises(DaggerError, match="no usable model"):
        dagger_ros.load_policy(tmp_path)
    assert get_largest_weight(fit_model()) < 400
    dagger_ros.edit_episodes(tmp_path, restore=0)
    assert get_largest_weight(fit_model()) > 400
    dagger_ros.edit_episodes(tmp_path, discard=0)
    assert dagger_ros.load_policy(tmp_path).version == 2


def test_live_run_replaces_its_models_also_after_the_last_round(tmp_path):
    def discard_episode(row):
        if row.model == 2:
            dagger_ros.edit_episodes(tmp_path, discard=0)
        elif row.labels == 90 and row.edits == 1:
            dagger_ros.edit_episodes(tmp_path, discard=row.episodes - 1)

    settings = {"labels": 90, "round_labels": 20, "learner": LEARNER, "trials": 2}
    result = dagger_ros.train(
        Reach, reach_expert, run=tmp_path, on_round=discard_episode, task="reach", **settings
    )
    last_version = len(result.rounds)
    assert [row.model for row in result.rounds if row.invalidated] == [1, 2, last_version - 1]
    assert result.rounds[2].parent == 0
    assert not result.rounds[result.policy.version - 1].invalidated
    episodes = dagger_ros.list_episodes(tmp_path)
    assert not {1, 2} & {row.model for row in episodes if row.round >= 2}
    assert {row.task for row in episodes} == {"reach"}


@pytest.mark.parametrize("seed", range(5))
def test_exactly_the_models_that_saw_a_hidden_step_are_invalidated(tmp_path, seed):
    random = np.random.default_rng(seed)
    store_steps(tmp_path, [{"episode": index // 2} for index in range(24)])
    steps = Run(tmp_path).read_steps()
    edits, rounds, seen_episodes, discarded = [], [], [], set()
    for index in range(12):
        for episode in random.integers(index + 1, size=random.integers(3)).tolist():
            kind = "restore" if episode in discarded else "discard"
            discarded ^= {episode}
            fields = {"episode": episode, "start": 2 * episode, "step_count": 2 * index + 2}
            edits.append(episode_edits.Edit(number=len(edits), kind=kind, **fields))
        changes = {"steps": 2 * index + 2, "edits": len(edits), "parent": 0}
        rounds.append(create_round(index).model_copy(update=changes))
        seen_episodes.append(set(range(index + 1)) - discarded)
        result = visibility.compute_visibility(steps, edits)
        assert set(np.flatnonzero(result.hidden_mask) // 2) == discarded
        amended_rounds = lineage.invalidate_models(rounds, result.events)
        expected = [bool(episodes & discarded) for episodes in seen_episodes]
        assert [row.invalidated for row in amended_rounds] == expected


def test_command_imports_neither_torch_nor_ros(run):
    script = (
        "import sys, dagger_ros; from dagger_ros.cli import app; "
        f"app(['episodes', {str(run)!r}, '--discard', '5'], standalone_mode=False); "
        "dagger_ros.list_episodes; assert not {'torch', 'rclpy'} & sys.modules.keys()"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "1 of 3 models are invalidated; the best is model 2" in output
