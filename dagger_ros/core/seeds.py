"""Independent random streams from one seed."""

from enum import IntEnum

import numpy as np


class SeedStream(IntEnum):
    """The purpose of a random stream. Separate streams keep evaluation episodes unseen."""

    EPISODE = 0
    LABEL_SAMPLER = 1
    LEARNER = 2
    TRIAL = 3
    EVALUATION = 4
    NOISE = 5
    OPERATOR = 6
    ROBOT = 7
    WORKER = 8
    PROBE = 9


def derive_seed(seed: int, stream: SeedStream, index: int) -> int:
    """Return the seed of a stream's item at `index`, small enough for any environment."""
    sequence = np.random.SeedSequence(seed, spawn_key=(stream, index))
    return int(sequence.generate_state(1)[0]) >> 1
