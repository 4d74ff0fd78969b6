"""The order, the storage and the statistics of comparisons."""

from collections import Counter

import numpy as np
import pytest
from stored_runs import flip_bit

from dagger_ros.core.comparison import TrialReport
from dagger_ros.core.errors import DaggerError
from dagger_ros.data.comparisons.results import list_comparisons
from dagger_ros.data.comparisons.session import ComparisonSession, draw_block_order
from dagger_ros.data.comparisons.statistics import estimate_success_rate, find_decided_pairs
from dagger_ros.data.comparisons.store import Candidate


def open_session(directory, models=(8, 12), episode_count=100, task="", **options):
    candidates = [Candidate(name=f"model {model}", model=model, digest="") for model in models]
    return ComparisonSession(directory, candidates, task, episode_count, **options)


def run_episodes(session, successful_models, count=1000):
    """Return the models that drove, until `count` episodes or the end of the comparison."""
    models = []
    while session.trial and len(models) < count:
        models.append(session.trial_candidate.model)
        success = models[-1] in successful_models
        session.add_report(TrialReport(token=session.trial.token, success=success, has_ended=True))
    return models


def draw_outcomes(rates, block_count, comparison_count=1000):
    return np.random.default_rng(0).random((comparison_count, block_count, len(rates))) < rates


@pytest.mark.parametrize("rates", [(0.5, 0.5), (0.85, 0.85), (0.6, 0.6, 0.6)])
def test_equal_models_are_rarely_told_apart_although_every_block_is_tested(rates):
    error_rate = find_decided_pairs(draw_outcomes(rates, 100)).any(axis=(1, 2, 3)).mean()
    assert 0 < error_rate <= 0.05


def test_better_model_is_found_and_the_worse_never_wins():
    is_decided = find_decided_pairs(draw_outcomes((0.6, 0.9), 70))[:, -1]
    assert is_decided[:, 1, 0].mean() > 0.85
    assert not is_decided[:, 0, 1].any()


def test_interval_covers_the_rate_after_every_episode():
    success_counts = draw_outcomes([0.8], 40)[..., 0].cumsum(axis=1).tolist()
    is_covered = [
        all(
            (rate := estimate_success_rate(count, index + 1)).low <= 0.8 <= rate.high
            for index, count in enumerate(counts)
        )
        for counts in success_counts
    ]
    assert np.mean(is_covered) >= 0.95
    # By hand: 21 * p**20 = 0.05.
    assert estimate_success_rate(20, 20).low == pytest.approx((0.05 / 21) ** (1 / 20))


def test_every_order_of_a_block_is_equally_likely():
    counts = Counter(tuple(draw_block_order(7, block, 3)) for block in range(600))
    assert len(counts) == 6
    assert min(counts.values()) > 70


def test_comparison_stops_when_one_model_beats_every_other(tmp_path):
    session = open_session(tmp_path, (1, 2, 3))
    models = run_episodes(session, {2})
    assert all(sorted(block) == [1, 2, 3] for block in np.reshape(models, (-1, 3)).tolist())
    (result,) = list_comparisons(tmp_path)
    assert result == session.get_status().result
    assert (result.winner, result.verdict) == (2, "model 2 beats model 1 and model 3")
    assert result.episodes == len(models) == 30


def test_two_good_models_beat_a_third_but_leave_the_winner_undecided(tmp_path):
    assert len(run_episodes(open_session(tmp_path, (1, 2, 3), 31), {1, 2})) == 33
    (result,) = list_comparisons(tmp_path)
    assert (result.is_finished, result.winner) == (True, None)
    assert result.verdict == "not decided; model 1 beats model 3; model 2 beats model 3"


def test_restart_continues_the_block_and_reveals_nothing_of_it(tmp_path):
    session = open_session(tmp_path, episode_count=4)
    models = run_episodes(session, {8}, 3)
    next_model = session.trial_candidate.model
    assert session.get_status().result is None
    with pytest.raises(DaggerError, match="another process"):
        open_session(tmp_path)
    session.close()
    assert [score.success.episodes for score in session.get_status().result.scores] == [1, 1]
    assert run_episodes(open_session(tmp_path, (12, 8), 4), {8}) == [next_model] != models[-1:]
    assert open_session(tmp_path, episode_count=4).trial is None
    assert len(run_episodes(open_session(tmp_path, episode_count=6), {8})) == 2
    for options in ({"is_new": True}, {"task": "another"}):
        assert len(run_episodes(open_session(tmp_path, episode_count=2, **options), {8})) == 2
    assert [result.episodes for result in list_comparisons(tmp_path)] == [6, 2, 2]


def test_takeover_is_a_failure_even_if_the_episode_never_ends(tmp_path):
    session = open_session(tmp_path, episode_count=2)
    model = session.trial_candidate.model
    session.add_report(TrialReport(token=session.trial.token, takeover=True))
    session.close()
    run_episodes(open_session(tmp_path, episode_count=2), {8, 12})
    scores = {score.model: score for score in list_comparisons(tmp_path)[0].scores}
    assert (scores[model].success.successes, scores[model].takeovers) == (0, 1)


def test_damaged_copy_loses_no_episode(tmp_path):
    run_episodes(open_session(tmp_path, episode_count=4), {8})
    expected = list_comparisons(tmp_path)
    path = tmp_path / "comparisons" / "000001.jsonl"
    flip_bit(path, path.stat().st_size - 40)
    assert list_comparisons(tmp_path) == expected
    flip_bit(path.parent / "backup" / path.name, 40)
    with pytest.raises(DaggerError, match="both damaged"):
        list_comparisons(tmp_path)
