import pytest
import torch

from dagger_ros.config.learner import LearnerConfig
from dagger_ros.core.spec import ObservationPart, Spec
from dagger_ros.policies.differences import MAX_OBSERVATION_SIZE, PairDifferences, select_pairs
from dagger_ros.policies.networks import create_design
from support import SPEC, create_network


def sample_noise(column_count, seed=0):
    return torch.randn(2000, column_count, generator=torch.Generator().manual_seed(seed))


def sample_tracking_pair(first_index, second_index, size=4):
    """Return independent columns, except that one follows another at an offset."""
    values = sample_noise(size)
    values[:, second_index] = values[:, first_index] + 5 + 0.01 * values[:, second_index]
    return values


def test_pairs_exclude_independent_constant_and_differently_scaled_values():
    values = sample_tracking_pair(0, 2, size=6)
    values[:, 3] = 1000 * values[:, 0]
    values[:, 4:] = 0.1
    assert select_pairs(values[1:], values[:-1], 12) == [(0, 2)]


def test_pairs_exclude_stacked_frames():
    trajectory = sample_noise(1).cumsum(dim=0) + sample_noise(2, seed=1)
    stacked = torch.cat([trajectory[:-1], trajectory[1:]], dim=1)
    assert select_pairs(stacked[1:], stacked[:-1], 6) == [(2, 3)]


def test_single_observation_has_no_pairs_and_finite_differences():
    differences, values = PairDifferences(4, 3), sample_noise(4)
    differences.fit(values[:1], values[:1])
    assert not differences(values).any()


def test_selected_pair_keeps_its_outputs_when_a_better_pair_is_added():
    differences, values = PairDifferences(4, 2), sample_tracking_pair(2, 3)
    differences.fit(values[1:], values[:-1])
    expected = differences(values)[:, ::2]
    assert expected.std(dim=0).tolist() == pytest.approx([1, 1 / 0.15], rel=0.01)
    values[:, 1] = values[:, 0] + 1
    assert not differences.fit(values[1:], values[:-1]).any()
    assert torch.equal(differences(values)[:, ::2], expected)
    assert differences.signs[:, 1].tolist() == [1, -1, 0, 0]


def test_replaced_pair_resets_only_its_own_weights():
    network = create_network(differences=1)
    weight = network.layers[0].weight
    expected = weight.detach().clone()
    for pair in ((0, 1), (1, 2)):
        assert torch.equal(weight, expected)
        values = sample_tracking_pair(*pair, size=3)
        network.fit_differences(torch.cat([values[:-1], values[1:]], dim=1))
    expected[:, SPEC.size :] = 0
    assert torch.equal(weight, expected)


@pytest.mark.parametrize(
    ("size", "expected"), [(1, 0), (3, 3), (40, 12), (MAX_OBSERVATION_SIZE + 1, 0)]
)
def test_pair_count_depends_on_the_observation_size(size, expected):
    spec = Spec(parts=(ObservationPart(shape=(size,)),), action=SPEC.action)
    assert create_design(spec, LearnerConfig()).differences == expected
