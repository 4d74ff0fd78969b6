"""Runs a round's gradient updates. A long round reports progress and can be resumed."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from dagger_ros.learning.optimiser import Optimiser
from dagger_ros.learning.progress import ProgressCallback, TrainingProgress
from dagger_ros.learning.schedule import Schedule
from dagger_ros.learning.snapshot import Snapshot
from dagger_ros.policies.trainable import TrainablePolicy, TrainingBatch

_REPORT_INTERVAL_SECONDS, _SAVE_INTERVAL_SECONDS = 1.0, 30.0


class _RunningMean:
    """Accumulates on the tensors' device, so that only `pop` waits for a GPU."""

    def __init__(self) -> None:
        self._total: Tensor | float = 0.0
        self._count = 0

    def add(self, value: Tensor) -> None:
        self._total = self._total + value
        self._count += 1

    def pop(self) -> float:
        mean = float(self._total) / self._count
        self._total, self._count = 0.0, 0
        return mean


class UpdateLoop:
    """Applies `optimiser` to `network`, on successive `batches`.

    Args:
        peak_rate: The learning rate that a `Schedule` scales.
    """

    def __init__(
        self,
        network: TrainablePolicy,
        optimiser: Optimiser,
        batches: Iterator[TrainingBatch],
        peak_rate: float,
    ) -> None:
        self._network = network
        self._optimiser = optimiser
        self._batches = batches
        self._peak_rate = peak_rate
        self._precision = create_precision_context(network.device)

    def run(self, schedule: Schedule) -> None:
        """Run every update of `schedule`."""
        for update in range(schedule.update_count):
            self._apply_update(schedule.get_rate_factor(update))

    def run_until_converged(
        self, schedule: Schedule, snapshot: Snapshot, on_progress: ProgressCallback
    ) -> None:
        """Run `schedule`, or its remainder in `snapshot`, and shorten it if the loss converges."""
        spec, design = self._network.spec, self._network.design
        update, schedule = snapshot.restore(schedule)
        on_progress(TrainingProgress(spec, design, update, schedule.update_count))
        first_update = update
        start_time = report_time = save_time = time.monotonic()
        check_loss, report_loss = _RunningMean(), _RunningMean()
        try:
            while update < schedule.update_count:
                loss = self._apply_update(schedule.get_rate_factor(update))
                update += 1
                check_loss.add(loss)
                report_loss.add(loss)
                if update >= schedule.check_update:
                    schedule = schedule.check_convergence(check_loss.pop())
                now = time.monotonic()
                total = schedule.update_count
                if now - report_time >= _REPORT_INTERVAL_SECONDS or update == total:
                    report_time = now
                    seconds = (total - update) * (now - start_time) / (update - first_update)
                    mean_loss = report_loss.pop()
                    on_progress(TrainingProgress(spec, design, update, total, mean_loss, seconds))
                if now - save_time >= _SAVE_INTERVAL_SECONDS:
                    save_time = now
                    snapshot.save(update, schedule)
        except KeyboardInterrupt:
            snapshot.save(update, schedule)
            raise
        snapshot.remove()

    def _apply_update(self, rate_factor: float) -> Tensor:
        batch = next(self._batches)
        with self._precision:
            loss = self._network.compute_loss(batch)
        self._optimiser.step(loss, self._peak_rate * rate_factor)
        return loss.detach()


def create_precision_context(device: torch.device) -> AbstractContextManager[object]:
    """Return the context of a training forward pass: bfloat16 on a GPU that implements it."""
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.autocast("cuda", torch.bfloat16)
    return nullcontext()
