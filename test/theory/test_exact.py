import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dagger_ros.core.errors import DaggerError
from dagger_ros.theory import exact, examples, online
from dagger_ros.theory.examples import LEDGE_EXPERT
from dagger_ros.theory.mdp import MDP
from support import assert_clear_error, invoke_cli, invoke_cli_json

GAMMAS = st.sampled_from([0, 0.5, 0.9, 0.99])


def create_random_mdp_and_policy(seed, gamma):
    random = np.random.default_rng(seed)
    state_count = random.integers(1, 7)
    action_count = random.integers(2, 5)
    transitions = random.dirichlet(np.full(state_count, 0.3), (state_count, action_count))
    start = random.dirichlet(np.ones(state_count))
    rewards = random.normal(size=(state_count, action_count))
    policy = random.dirichlet(np.ones(action_count), state_count)
    return MDP(transitions, rewards, start, gamma), policy


def test_ledge_matches_reference_values():
    mdp = examples.ledge(0.9, 0.5)
    policy = [[0.9, 0.1], [0.1, 0.9]]
    assert mdp.optimal().tolist() == list(LEDGE_EXPERT)
    assert mdp.values(LEDGE_EXPERT) == pytest.approx([10, 8.181818])
    assert mdp.visits(policy)[1] == pytest.approx(0.1512605)
    output = invoke_cli_json("theory", "ledge", "--gamma", 0.9, "--recovery", 0.5, "--error", 0.1)
    assert output == pytest.approx({"gap": 1.512605, "max_advantage": 1.636364, "bound": 1.636364})


@pytest.mark.parametrize(
    ("gamma", "cloning_gap", "dagger_gap"),
    [(0.9, 8.99879e-4, 1.63635e-4), (0.99, 9.88532e-2, 1.96038e-3), (0.999, 9.84251, 1.99598e-2)],
)
def test_cloning_gap_exceeds_dagger_gap_only_with_recovery(gamma, cloning_gap, dagger_gap):
    actual = exact.copying_gaps(examples.ledge(gamma, 0.5), LEDGE_EXPERT, 1e-5)
    assert actual == pytest.approx((cloning_gap, dagger_gap), rel=1e-5)
    gaps_without_recovery = exact.copying_gaps(examples.ledge(gamma, 0), LEDGE_EXPERT, 1e-5)
    assert gaps_without_recovery[0] == pytest.approx(gaps_without_recovery[1])


def test_exact_dagger_matches_reference_values():
    run = exact.dagger(examples.ledge(0.9, 0.5), LEDGE_EXPERT, rounds=100, radius=5)
    play = run.play
    assert run.strength == pytest.approx(5.7708, abs=1e-4)
    actual = play.hindsight, play.average_regret, play.risks.min(), run.gaps[run.best]
    assert actual == pytest.approx((0.008392, 0.270279, 0.117598, 1.134035), abs=1e-6)


@pytest.mark.parametrize("rounds", [2, 9, 40])
def test_regret_is_linear_for_ftl_and_sublinear_for_ftrl(rounds):
    for strength in (0, 0.5, 3, math.sqrt(2 * rounds)):
        play = online.follow_the_leader(
            online.adversary(rounds), np.zeros(1), strength=strength, box=(-1, 1)
        )
        expected = 0.5 + (rounds - 1) / (2 * strength) if strength else rounds - 0.5
        assert rounds * play.average_regret == pytest.approx(expected)
    assert play.average_regret <= online.regret_bound(1, 1, rounds)


@given(st.integers(0, 10**6), GAMMAS)
def test_lemma_and_bound_hold_on_random_mdps(seed, gamma):
    mdp, policy = create_random_mdp_and_policy(seed, gamma)
    assert mdp.advantages(mdp.optimal()).max() < 1e-8
    assert mdp.visits(policy).sum() == pytest.approx(1)
    for expert in (mdp.optimal(), policy.argmax(axis=1)):
        gap = mdp.gap(expert, policy)
        assert gap == pytest.approx(mdp.gap_by_lemma(expert, policy), abs=1e-8)
        assert gap <= mdp.bound(expert, mdp.error(expert, policy)) + 1e-9


@settings(max_examples=12)
@given(st.integers(0, 10**6), GAMMAS)
def test_exact_dagger_satisfies_regret_and_gap_bounds(seed, gamma):
    mdp, _ = create_random_mdp_and_policy(seed, gamma)
    run = exact.dagger(mdp, mdp.optimal(), rounds=20)
    assert run.play.average_regret <= run.regret_bound
    assert run.gaps[run.best] <= run.bound


def test_cliff_walk_optimal_policy_takes_shortest_path():
    mdp = examples.cliff_walk(0.9, 0.5)
    assert mdp.start @ mdp.values(mdp.optimal()) == pytest.approx(0.9**7 / 0.1)
    assert examples.cliff_walk(0.9, 0).max_advantage(mdp.optimal()) == pytest.approx(0.9**2 / 0.1)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"gamma": 1}, "gamma is 1"),
        ({"gamma": math.nan}, "gamma is nan"),
        ({"transitions": [[[0.5, 0.4]], [[0, 1]]]}, r"transitions\[0, 0\] is \[0.5, 0.4\]"),
        ({"transitions": [[[1.5, -0.5]], [[0, 1]]]}, "at least 0"),
        ({"transitions": [[[1]], [[0, 1]]]}, "rectangular"),
        ({"start": [0.5, 0.6]}, "start is"),
        ({"rewards": [1, 2, 3]}, "rewards has shape"),
    ],
)
def test_invalid_mdp_error_names_argument(overrides, message):
    valid_arguments = {
        "transitions": [[[1, 0]], [[0, 1]]],
        "rewards": [0, 1],
        "start": [1, 0],
        "gamma": 0.5,
    }
    with pytest.raises(DaggerError, match=message):
        MDP(**valid_arguments | overrides)


def test_ledge_command_rejects_invalid_probability():
    assert_clear_error(invoke_cli("theory", "ledge", "--error", 1.5), "error is 1.5")


def test_theory_page_contains_computed_values(tmp_path):
    invoke_cli_json("theory", "--out", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count("data:image/png") == 3
    for phrase in ("regret is 199.5", "to the power 2.0", "to the power 1.0", "and 1 times"):
        assert phrase in page
