"""Control of torch's intra-op thread count."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Limit torch to one thread, and restore the previous thread count on exit.

    More threads do not speed up networks this small. They take cores from the robot, wait for
    each other on a busy machine, and make the rounding of sums depend on the machine.
    """
    previous_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
