"""Additional inputs: the differences between observed values that move together.

A controller often acts on a small difference between two large values, such as the positions of a
hand and an object. Standardising each value separately hides that difference.
"""

import torch
from torch import Tensor, nn

from dagger_ros.policies.normalisation import Normaliser, compute_statistics

# The search for pairs is quadratic in the observation size, so larger observations have none.
MAX_OBSERVATION_SIZE = 256
# Each difference is an input at each of these multiples of its standard deviation. The fine scale
# resolves thresholds near the median, and saturates elsewhere.
SCALES = (1.0, 0.15)
_MIN_CONCORDANCE = 0.1
_DELAY_SAMPLE_COUNT = 64
# Not 1, because the first observation of an episode has no predecessor.
_MIN_DELAY_MATCH_FRACTION = 0.8


class PairDifferences(nn.Module):
    """Maps observations, (..., size), to standardised differences, (..., len(SCALES) * pairs).

    Attributes:
        signs: (size, outputs). A column has +1 and -1 at the indices of its pair, or is all zero.
    """

    def __init__(self, observation_size: int, pair_count: int) -> None:
        super().__init__()
        self._pair_count = pair_count
        self.signs = nn.Buffer(torch.zeros(observation_size, len(SCALES) * pair_count))
        self.normaliser = Normaliser(len(SCALES) * pair_count)

    def forward(self, observations: Tensor) -> Tensor:
        """Return each pair's difference at each scale."""
        return self.normaliser.normalise(observations @ self.signs)

    def fit(self, observations: Tensor, previous_observations: Tensor) -> Tensor:
        """Select and standardise the pairs, and return the mask of the outputs that changed pair.

        A pair that is selected again keeps its outputs, so the weights that read them stay valid.

        Args:
            observations: A sample, (rows, size).
            previous_observations: The observation one step before each of those.
        """
        pairs = select_pairs(observations, previous_observations, self._pair_count)
        columns = self.signs[:, : self._pair_count]
        old_pairs = zip(columns.argmax(dim=0).tolist(), columns.argmin(dim=0).tolist(), strict=True)
        kept_pairs = [pair if pair in pairs else None for pair in old_pairs]
        added_pairs = (pair for pair in pairs if pair not in kept_pairs)
        signs = torch.zeros_like(columns)
        for column_index, kept_pair in enumerate(kept_pairs):
            if pair := kept_pair or next(added_pairs, None):
                signs[pair[0], column_index] = 1
                signs[pair[1], column_index] = -1
        signs = signs.repeat(1, len(SCALES))
        changed_mask = (signs != self.signs).any(dim=0) & self.signs.any(dim=0)
        self.signs.copy_(signs)
        differences = observations @ signs
        _, deviations = compute_statistics(differences)
        scales = deviations.new_tensor(SCALES).repeat_interleave(self._pair_count)
        self.normaliser.set_statistics(differences.median(dim=0).values, deviations * scales)
        return changed_mask


def select_pairs(
    observations: Tensor, previous_observations: Tensor, max_count: int
) -> list[tuple[int, int]]:
    """Return the index pairs with the highest concordance, 1 - var(a - b) / (var(a) + var(b)).

    Unlike correlation, it is high only if the two values also have similar scales.
    """
    covariance = observations.double().T.cov(correction=0)
    variances = covariance.diagonal()
    concordance = (2 * covariance / (variances[:, None] + variances)).nan_to_num().triu(diagonal=1)
    # A delayed copy would repeat each pair of its source, and form a velocity with that source.
    delayed_mask = _find_delayed_copies(observations, previous_observations)
    concordance[delayed_mask] = 0
    concordance[:, delayed_mask] = 0
    values, flat_indices = concordance.flatten().topk(max_count)
    selected_indices = flat_indices[values > _MIN_CONCORDANCE].tolist()
    return [divmod(index, len(concordance)) for index in selected_indices]


def _find_delayed_copies(observations: Tensor, previous_observations: Tensor) -> Tensor:
    """Return the mask of the values that repeat another one a step later, as in stacked frames."""
    stride = max(1, len(observations) // _DELAY_SAMPLE_COUNT)
    current, previous = observations[::stride], previous_observations[::stride]
    has_changed = current != previous
    matches = (current[:, :, None] == previous[:, None, :]) & has_changed[:, :, None]
    match_counts = matches.sum(dim=0).amax(dim=1)
    return match_counts > _MIN_DELAY_MATCH_FRACTION * has_changed.sum(dim=0)
