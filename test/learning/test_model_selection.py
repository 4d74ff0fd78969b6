import math

from dagger_ros.config.schema import Config
from dagger_ros.core.metrics import EpisodeResults, RoundMetrics
from dagger_ros.learning.model_selection import select_by_trials


def select_models(mode, models):
    """Select from (risk, successes of 20) in turn; return the selections and the trial versions."""
    config = Config(env="e", expert="x", judge=mode)
    rounds = []
    trial_versions = []

    def run_trials(version):
        trial_versions.append(version)
        successes = tuple(episode < models[version - 1][1] for episode in range(20))
        return EpisodeResults(returns=successes, successes=successes, steps=20)

    for model, (risk, _) in enumerate(models, 1):
        selection = select_by_trials(config, rounds, model, risk / 2, risk, run_trials)
        rounds.append(RoundMetrics.model_construct(model=model, risk=risk, **selection._asdict()))
    return [(row.driving, row.best) for row in rounds], trial_versions


def test_a_clearly_worse_model_does_not_drive_but_a_slightly_worse_one_does():
    selections, _ = select_models("always", [(0.1, 10), (0.1, 19), (0.1, 18), (0.1, 8), (0.1, 19)])
    assert selections == [(1, 1), (2, 2), (3, 2), (2, 2), (5, 5)]


def test_doubt_mode_runs_trials_only_after_a_high_loss_or_a_rejection():
    selections, trial_versions = select_models(
        "doubt", [(0.1, 10), (0.12, 19), (0.7, 3), (0.1, 20), (0.1, 20)]
    )
    assert selections == [(1, 1), (2, 2), (2, 2), (4, 4), (5, 5)]
    assert trial_versions == [3, 2, 4]


def test_a_diverged_model_is_rejected_without_trials():
    assert select_models("always", [(0.1, 1), (math.nan, 20)]) == ([(1, 1), (1, 1)], [1])
