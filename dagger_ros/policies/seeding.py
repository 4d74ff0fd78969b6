"""Reproducible use of torch's global random number generators."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def seeded_torch_rng(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed the generators of the CPU and of `device`, and restore their states on exit."""
    gpu_indices = [device.index] if device and device.type == "cuda" else []
    with torch.random.fork_rng(gpu_indices):
        torch.default_generator.manual_seed(seed)
        for index in gpu_indices:
            torch.cuda.default_generators[index].manual_seed(seed)
        yield
