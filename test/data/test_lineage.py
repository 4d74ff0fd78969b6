"""Models that were trained on steps that are now hidden."""

import math

import numpy as np
import pytest

import dagger_ros
from dagger_ros.config import loader
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.core.step import Row
from dagger_ros.data.lineage import invalidate_models
from dagger_ros.data.run import Run, open_dataset_writer
from dagger_ros.data.visibility import HideEvent
from dagger_ros.learning.learner import Learner
from dagger_ros.learning.trainer import Trainer
from dagger_ros.rollout.refit import fit_stored_steps
from support import SPEC, create_step

ROUND_STEPS = 50
CONFIG = loader.apply_overrides(
    {"env": "e", "expert": "joystick"}, {"learner": {"updates": 20, "hidden": [8]}}
)


def append_steps(path, *, count=ROUND_STEPS, sign=1, hides=None, ends_round=True):
    """Store one episode whose last step carries `hides`."""
    with open_dataset_writer(path, CONFIG, SPEC) as dataset:
        progress = dataset.synced_progress
        random = np.random.default_rng(progress.steps)
        for offset in range(count):
            observation = random.uniform(-1, 1, 3)
            new_step = create_step(
                progress.steps + offset,
                round=progress.rounds,
                episode=progress.episodes,
                label=(sign * observation[:2]).tolist(),
            )
            if offset == count - 1:
                new_step.hides, new_step.ends_round = hides, ends_round
            dataset.append(Row(observation, new_step))


def append_discard(path, hides, *, ends_round=False):
    append_steps(path, count=1, hides=hides, ends_round=ends_round)


def train_rounds(path, signs=()):
    for sign in signs:
        append_steps(path, sign=sign)
    trainer = Trainer(Run(path), CONFIG, pytest.fail)
    list(trainer.train_pending_rounds())
    return trainer


def run_during_training(monkeypatch, action):
    """Call `action` once, in the middle of the next round's training."""
    fit_round = Learner.fit

    def fit_and_interrupt(learner, *arguments):
        monkeypatch.undo()
        fit_round(learner, *arguments)
        action()

    monkeypatch.setattr(Learner, "fit", fit_and_interrupt)


def test_best_model_skips_an_invalidated_model_although_no_trainer_saw_the_discard(tmp_path):
    train_rounds(tmp_path, [1, 1, 1])
    append_discard(tmp_path, (60, 70))
    assert Run(tmp_path).read_rounds()[-1].best == 3
    assert Run(tmp_path).summarize()["best_model"] == dagger_ros.load_policy(tmp_path).version == 1
    status = train_rounds(tmp_path).history.get_status()
    assert (status.driving, status.excluded_models, status.checked_steps) == (1, (2, 3), 151)
    assert Run(tmp_path).read_rounds()[-1].best == 1


def test_clean_retrain_is_not_judged_against_an_invalidated_model(tmp_path):
    history = train_rounds(tmp_path, [-1]).history
    append_discard(tmp_path, (0, 51), ends_round=True)
    with pytest.raises(DaggerError, match="no usable model"):
        dagger_ros.load_policy(tmp_path)
    history.check_stored_steps()
    assert (history.get_status().driving, history.get_status().published) == (0, 0)
    rounds = train_rounds(tmp_path, [1]).history.rounds
    assert [(row.parent, row.driving) for row in rounds] == [(0, 0), (0, 0), (0, 3)]


def test_rollback_skips_an_invalidated_model_and_training_continues_from_its_target(tmp_path):
    train_rounds(tmp_path, [1, 1])
    append_discard(tmp_path, (60, 70), ends_round=True)
    history = train_rounds(tmp_path).history
    with pytest.raises(DaggerError, match="model 2 was trained on hidden steps"):
        history.execute_command("rollback", 2)
    publication = history.get_status().published
    assert history.execute_command("rollback", 3) == "rolled back from model 3 to model 1"
    assert history.get_status().rolled_back == history.get_status().published > publication
    assert train_rounds(tmp_path, [1]).history.rounds[-1].parent == 1


def test_repeated_discard_does_not_invalidate_the_clean_retrain(tmp_path):
    train_rounds(tmp_path, [1, 1])
    append_discard(tmp_path, (50, 101), ends_round=True)
    append_discard(tmp_path, (50, 102))
    status = train_rounds(tmp_path).history.get_status()
    assert (status.driving, status.excluded_models) == (3, (2,))


def test_discard_during_training_invalidates_the_model_in_training(tmp_path, monkeypatch):
    trainer = train_rounds(tmp_path, [1])
    append_steps(tmp_path)

    def discard():
        append_discard(tmp_path, (60, 70))
        trainer.history.check_stored_steps()

    run_during_training(monkeypatch, discard)
    (row,) = trainer.train_pending_rounds()
    assert (row.invalidated, row.accepted, row.driving, row.best) == (True, False, 1, 1)


def test_rollback_during_training_excludes_the_model_in_training(tmp_path, monkeypatch):
    trainer = train_rounds(tmp_path, [1, 1])
    append_steps(tmp_path)
    append_steps(tmp_path)
    run_during_training(monkeypatch, lambda: trainer.history.execute_command("rollback", 2))
    in_training, following = trainer.train_pending_rounds()
    assert (in_training.rolled_back, in_training.driving, in_training.best) == (True, 1, 1)
    assert (following.parent, following.driving) == (1, 4)
    assert Run(tmp_path).read_rounds() == trainer.history.rounds


@pytest.mark.parametrize("was_trained_after_discard", [False, True])
def test_fit_retrains_a_run_whose_newest_model_is_invalidated(tmp_path, was_trained_after_discard):
    train_rounds(tmp_path, [1])
    append_discard(tmp_path, (10, 20), ends_round=was_trained_after_discard)
    if was_trained_after_discard:
        first_row, second_row = train_rounds(tmp_path).history.rounds
        Run(tmp_path).replace_rounds([first_row, second_row.model_copy(update={"parent": 1})])
    fit_stored_steps(Run(tmp_path), CONFIG, on_round=lambda _: None)
    assert dagger_ros.load_policy(tmp_path).version == 2 + was_trained_after_discard


def create_format_1_rounds(*outcomes):
    """Return rounds of 10 steps each, with no `parent`, that format 1 ended as in `outcomes`."""
    rounds, driving = [], 0
    for model, outcome in enumerate(outcomes, 1):
        driving = model if outcome == "accepted" else driving
        row = RoundMetrics.model_construct(
            model=model,
            steps=10 * model,
            loss=math.nan if outcome == "empty" else 0.1,
            accepted=outcome == "accepted",
            rolled_back=outcome == "rolled back",
            driving=driving,
            best=driving,
        )
        rounds.append(row)
    return rounds


@pytest.mark.parametrize(
    ("outcomes", "hides", "expected_invalid", "expected_best"),
    [
        # The clean retrain was rejected in favour of the model that it replaces.
        (["accepted", "rejected"], [(12, 0)], [1], 2),
        (["accepted", "accepted", "rejected"], [(22, 12)], [2], 1),
        # After a rollback or a round without labels, format 1 continued from model 2.
        (["accepted", "accepted", "rolled back", "accepted"], [(22, 12)], [2, 4], 1),
        (["accepted", "accepted", "empty", "accepted"], [(22, 12)], [2, 4], 1),
        # The second discard sent training back to model 2.
        (["accepted"] * 4, [(22, 12), (32, 25)], [2, 3, 4], 1),
        (["accepted"] * 4, [(22, 12), (35, 32)], [2], 4),
        (["accepted"] * 2, [(15, 10)], [], 2),
    ],
)
def test_format_1_descendants_are_inferred(outcomes, hides, expected_invalid, expected_best):
    events = [HideEvent(step_index, start, start) for step_index, start in hides]
    rounds = invalidate_models(create_format_1_rounds(*outcomes), events)
    assert [row.model for row in rounds if row.invalidated] == expected_invalid
    assert rounds[-1].best == rounds[-1].driving == expected_best
    assert invalidate_models(rounds, events) == rounds
