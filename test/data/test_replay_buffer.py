import numpy as np
import pyarrow as pa
import pytest

import dagger_ros
from dagger_ros.config import loader
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.core.step import Row
from dagger_ros.data import columns, step_categories
from dagger_ros.data.replay_buffer import ReplayBuffer
from dagger_ros.data.run import Run, open_dataset_writer
from dagger_ros.data.step_categories import StepCategory
from dagger_ros.learning import model_selection
from dagger_ros.learning.trainer import Trainer
from support import SPEC, create_step, read_step_rows
from toy_envs import Reach, reach_expert


def config(**settings):
    return loader.apply_overrides({"env": "e", "expert": "joystick"}, settings)


def table(*episodes):
    """Episodes as letters: the policy's steps, the expert's, and a last S for success."""
    rows = []
    for number, letters in enumerate(episodes):
        for place, letter in enumerate(letters, 1):
            by = {} if letter == "e" else {"driver": "policy", "label": None, "model": 1}
            ending = "terminated" if place == len(letters) else None
            row = create_step(
                len(rows), episode=number, labels=1, ending=ending, success=letter == "S", **by
            )
            rows.append(Row(np.full(3, len(rows)), row))
    return pa.Table.from_batches([columns.to_batch(columns.create_schema(SPEC), rows)])


def test_the_reaction_time_before_a_takeover_or_a_failure_is_never_taught():
    kinds = step_categories.classify_steps(
        table("ee", "ppppeeppS", "pppp"), config(method="iwr", reaction=0.2)
    )
    assert "".join("-DCA"[kind] for kind in kinds) == "DD" + "AA--CCAAA" + "A---"


@pytest.mark.parametrize(
    ("method", "counts", "expected"),
    [
        ("hg-dagger", (30, 10, 0), (0.75, 0.25, 0)),
        ("iwr", (30, 10, 60), (1 / 6, 0.5, 1 / 3)),
        ("sirius", (30, 10, 60), (0.3, 0.5, 0.2)),
        ("sirius", (75, 5, 20), (0.6, 0.4, 0)),
        ("iwr", (30, 0, 0), (1, 0, 0)),
    ],
)
def test_each_method_draws_each_kind_at_its_share(method, counts, expected):
    shown, corrected, approved = counts
    samples = ReplayBuffer(SPEC, config(method=method, reaction=0))
    samples.add_steps(
        table("e" * shown, ("e" * corrected + "p" * (approved + 1)) * bool(corrected) or "p")
    )
    kinds = StepCategory.DEMONSTRATION, StepCategory.CORRECTION, StepCategory.APPROVED
    found = step_categories.compute_sample_weights(
        dict(zip(kinds, counts, strict=True)), config(method=method)
    )
    assert [found.get(kind, 0) for kind in kinds] == pytest.approx(expected)
    drawn = samples.get_batch(next(samples.iterate_batches(np.random.default_rng(0), (2, 4000))))[
        0
    ][..., 0]
    for member in drawn:
        assert np.mean(member < shown) == pytest.approx(expected[0], abs=0.03)


def test_every_label_is_drawn_as_often_whatever_its_age():
    samples = ReplayBuffer(SPEC, config(method="hg-dagger"))
    samples.add_steps(table("e" * 100))
    batches = samples.iterate_batches(np.random.default_rng(0), (4, 128))
    drawn = np.array([next(batches) for _ in range(100)])
    assert np.bincount(drawn.ravel()) == pytest.approx(np.full(100, 512), rel=0.2)


def teach(path, lessons_):
    """Store a round for each (sign of the label, hides), and train on all. Bad ones are long."""
    random, index = np.random.default_rng(0), 0
    with open_dataset_writer(path, config(), SPEC) as dataset:
        for round_, (sign, hides) in enumerate(lessons_):
            length = 100 if sign > 0 else 400
            for place in range(length):
                seen, last = random.uniform(-1, 1, 3), place == length - 1
                label = (sign * seen[:2]).tolist()
                row = create_step(index, round=round_, episode=round_, label=label, ends_round=last)
                row.hides = hides if last else None
                dataset.append(Row(seen, row))
                index += 1
    trainer = Trainer(Run(path), config(), pytest.fail)
    list(trainer.train_pending_rounds())
    return trainer


def test_held_out_corrections_stop_a_spoilt_model_and_hiding_the_cause_mends_it(tmp_path):
    trainer = teach(tmp_path, [(1, None), (1, None), (-1, None), (1, (200, 600))])
    assert (trainer.history.rounds[2].accepted, trainer.history.rounds[2].driving) == (False, 2)
    assert trainer.history.active_version == 4
    assert dagger_ros.load_policy(tmp_path)(np.array([0.5, -0.5, 0])) == pytest.approx(
        [0.5, -0.5], abs=0.05
    )
    assert len(Run(tmp_path).read_steps()) == 700  # Hidden, not erased.


def test_held_out_corrections_reject_a_model_trained_on_bad_labels(tmp_path):
    last_round = teach(tmp_path, [(1, None), (1, None), (-1, None)]).history.rounds[-1]
    assert (last_round.accepted, last_round.invalidated, last_round.driving) == (False, False, 2)


def test_a_round_with_everything_hidden_makes_no_model_that_drives(tmp_path):
    assert [row.driving for row in teach(tmp_path, [(1, (0, 100)), (1, None)]).history.rounds] == [
        0,
        2,
    ]


def test_a_rollback_outlasts_a_restart(tmp_path):
    teach(tmp_path, [(1, None)] * 3).history.execute_command("rollback", 2)
    again = Trainer(Run(tmp_path), config(), pytest.fail).history
    assert again.active_version == dagger_ros.load_policy(tmp_path).version == 1
    with pytest.raises(DaggerError, match="no earlier model"):
        again.execute_command("rollback", 1)


@pytest.mark.parametrize(("takeovers", "warned"), [(3, False), (5, False), (12, True)])
def test_a_clear_rise_in_takeovers_is_reported(takeovers, warned):
    rounds = [RoundMetrics.model_construct(interventions={model: (200, 2)}) for model in (1, 2, 3)]
    assert (
        "rose under model 4"
        in model_selection.check_intervention_rate(rounds, {4: (200, takeovers)})
    ) == warned


def test_dart_refuses_discrete_actions():
    with pytest.raises(DaggerError, match="continuous"):
        dagger_ros.train("CartPole-v1", lambda _: 0, method="dart")


def test_dart_drives_with_noise_and_labels_without(tmp_path):
    dagger_ros.train(Reach, reach_expert, method="dart", labels=150, run=tmp_path)
    rows = read_step_rows(tmp_path)
    assert {row["driver"] for row in rows} == {"expert"}
    assert all((row["action"] != row["label"]) <= (row["round"] > 0) for row in rows)
    assert np.mean([row["action"] != row["label"] for row in rows if row["round"]]) > 0.5
    for row in rows:
        goal, point = np.reshape(row["observation"], (2, 2))
        assert row["label"] == pytest.approx(np.clip(3 * (goal - point), -1, 1), abs=1e-5)
