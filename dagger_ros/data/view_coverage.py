"""Counts the stored steps that cannot supply a run's current view."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dagger_ros.core.spec_sensors import list_missing_sensors
from dagger_ros.data import columns, view_cache, view_steps
from dagger_ros.data.run import Run


class Coverage(NamedTuple):
    """How much of a dataset a view can be trained on.

    Attributes:
        is_empty: Whether no labelled step remains.
        missing: What the steps that are left out lack.
    """

    step_count: int
    left_out_count: int
    is_empty: bool
    missing: list[str]

    def describe(self) -> str:
        """Return a sentence, without its full stop, about the steps that are left out."""
        return f"{self.left_out_count} of {self.step_count} steps lack {' or '.join(self.missing)}"


def measure_coverage(run: Run, on_message: Callable[[str], None]) -> Coverage:
    """Derive the current view, which fills its cache, and count the steps that lack part of it."""
    recorded_steps = run.read_recorded_steps()
    step_count = sum(len(file_steps) for _, file_steps in recorded_steps)

    def report_progress(index: int) -> None:
        on_message(f"Deriving observations from the originals: step {index} of {step_count}.")

    steps = view_cache.derive_steps(recorded_steps, run.spec, run.path, report_progress)
    complete_mask = view_steps.compute_complete_mask(steps)
    missing = []
    for recorded, file_steps in recorded_steps:
        if not complete_mask[columns.to_array(file_steps["index"])].all():
            names = [f"the sensor '{name}'" for name in list_missing_sensors(recorded, run.spec)]
            missing += names or ["the original images or scans, of which they store a reduction"]
    has_labels = columns.to_bool_array(steps["label"].is_valid())[complete_mask].any()
    left_out_count = int(np.count_nonzero(~complete_mask))
    return Coverage(step_count, left_out_count, not has_labels, list(dict.fromkeys(missing)))
