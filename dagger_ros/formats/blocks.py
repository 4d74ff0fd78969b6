"""Divides a dataset into the blocks that imports and exports hold in memory."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dagger_ros.core.spec import Spec
from dagger_ros.core.step import Row

_MAX_ROWS = 1024
_MAX_BYTES = 8_000_000


def compute_block_size(spec: Spec) -> int:
    """Return the number of steps in a block."""
    step_bytes = spec.pixel_count + 4 * spec.size
    return max(1, min(_MAX_ROWS, _MAX_BYTES // step_bytes))


def batch_rows(rows: Iterable[Row], block_size: int) -> Iterator[list[Row]]:
    """Yield blocks of `block_size` rows, or of fewer where their originals are large."""
    block: list[Row] = []
    byte_count = 0
    for row in rows:
        block.append(row)
        byte_count += len(row.originals)
        if len(block) == block_size or byte_count >= _MAX_BYTES:
            yield block
            block, byte_count = [], 0
    if block:
        yield block


def find_episode_spans(episodes: NDArray[Any]) -> list[tuple[int, int]]:
    """Return the start and the exclusive end of each run of equal episode indices."""
    boundaries = np.flatnonzero(np.diff(episodes)) + 1
    return list(pairwise([0, *boundaries.tolist(), len(episodes)]))
