"""The conditions that close a round, and the definition of an intervention."""

import itertools

import numpy as np
import pytest

from dagger_ros.config.schema import Config
from dagger_ros.core.step import begins_intervention
from dagger_ros.data.round_tracker import RoundTracker
from support import create_step

CONFIG = Config(env="e", expert="x", labels=1000, round_labels=50, round_growth=0, method="bc")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"labels": 149, "ending": "truncated"}, False),
        ({"labels": 150, "ending": None}, False),
        ({"labels": 150, "ending": "truncated"}, True),
        ({"labels": 150, "ending": "cut", "hides": (200, 301)}, False),
        ({"labels": 101, "ending": None, "hides": (199, 210)}, True),
        ({"labels": 1000, "ending": None}, True),
    ],
)
@pytest.mark.parametrize("cuts_episode", [False, True])
def test_round_closes_when_full_or_invalidated_or_over_budget(fields, expected, cuts_episode):
    tracker = RoundTracker(index=2, start_label_count=100, first_step_index=200)
    step = create_step(300, ends_round=False, **fields)
    tracker.close_round_if_due(step, CONFIG, cuts_episode=cuts_episode)
    assert step.ends_round == expected
    if expected:
        assert tracker == RoundTracker(3, fields["labels"], 301)
    else:
        assert tracker == RoundTracker(2, 100, 200)
    if fields["ending"] is None:
        assert step.ending == ("cut" if expected and cuts_episode else None)


def test_closing_step_is_an_unlabelled_hold_after_the_last_step():
    last_step = create_step(9, hides=(0, 5))
    step = RoundTracker(4, 0, 0).create_closing_step(last_step)
    assert (step.index, step.round, step.labels) == (10, 4, last_step.labels)
    assert (step.driver, step.label, step.hides, step.ending) == ("hold", None, None, "cut")
    assert step.ends_round


def test_intervention_rule_is_the_same_for_booleans_and_masks():
    names = ("is_expert_step", "follows_expert_step", "continues_episode")
    cases = list(itertools.product([False, True], repeat=3))
    expected = [False, False, False, False, True, True, True, False]
    results = [begins_intervention(**dict(zip(names, case, strict=True))) for case in cases]
    masks = dict(zip(names, np.array(cases).T, strict=True))
    assert results == begins_intervention(**masks).tolist() == expected
