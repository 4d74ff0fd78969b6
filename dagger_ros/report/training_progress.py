"""The terminal's display of a long training round."""

import math
import time
from typing import TextIO

from dagger_ros.core.spec import Spec
from dagger_ros.learning.progress import TrainingProgress
from dagger_ros.policies.policy import Design

# A stream that is not a terminal gets one line in each interval.
_LOG_INTERVAL_SECONDS = 30.0
_CLEAR_LINE = "\r\x1b[K"


class ProgressPrinter:
    """Prints the design, and then the progress: on one line of a terminal, or else as a log."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._log_time = -math.inf
        self._planned_update_count = 0

    def __call__(self, progress: TrainingProgress) -> None:
        """Print a report."""
        if progress.loss is None:
            self._print_start(progress)
            return
        is_finished = progress.update == progress.update_count
        line = _format_progress(progress)
        if is_finished and progress.update_count < self._planned_update_count:
            line += "; stopped early, since the loss had converged"
        if self._stream.isatty():
            self._print(_CLEAR_LINE + line, end="\n" if is_finished else "")
        elif is_finished or time.monotonic() - self._log_time >= _LOG_INTERVAL_SECONDS:
            self._log_time = time.monotonic()
            self._print(line)

    def _print_start(self, progress: TrainingProgress) -> None:
        self._planned_update_count = progress.update_count
        if progress.is_pretraining:
            self._print("Learning the image landmarks. The policy is trained afterwards.")
        else:
            self._print(f"Design: {format_design(progress.spec, progress.design)}")
        action = f"Resuming at update {progress.update} of" if progress.update else "Training for"
        self._print(
            f"{action} at most {progress.update_count} updates. "
            "After Ctrl-C, the same command resumes."
        )

    def _print(self, text: str, end: str = "\n") -> None:
        print(text, end=end, file=self._stream, flush=True)


def format_design(spec: Spec, design: Design) -> str:
    """Format a design as the `learner` settings that select it, and the origins of its offsets."""
    settings = {
        "kind": design.kind,
        "history": design.history,
        "chunk": design.chunk,
        "recency": design.recency,
        "modes": design.modes,
        "offsets": str(bool(design.origins)).lower(),
    }
    text = " ".join(f"{key}={value}" for key, value in settings.items())
    observation_names = spec.names
    origins = [
        f"{name} from {observation_names[origin]}"
        for name, origin in zip(spec.action.names, design.origins, strict=False)
        if origin is not None
    ]
    return f"{text} ({', '.join(origins)})" if origins else text


def _format_progress(progress: TrainingProgress) -> str:
    percent = 100 * progress.update // progress.update_count
    text = f"{percent:3d}%  update {progress.update}/{progress.update_count}"
    text += f"  loss {progress.loss:.3f}"
    if progress.remaining_seconds:
        minutes, seconds = divmod(math.ceil(progress.remaining_seconds), 60)
        text += f"  {minutes}:{seconds:02d} left"
    return text
