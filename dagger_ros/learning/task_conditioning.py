"""Extends a model's tasks from round to round, and selects the models to compare it with."""

from collections.abc import Sequence

from dagger_ros.config.learner import LearnerConfig
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.core.tasks import MAX_TASK_COUNT
from dagger_ros.data.replay_buffer import ReplayBuffer


def extend_tasks(
    tasks: tuple[str, ...], config: LearnerConfig, replay_buffer: ReplayBuffer
) -> tuple[str, ...]:
    """Return a model's `tasks`, followed by every other task that has a training label."""
    if not config.task_input:
        return ()
    extended_tasks = tuple(dict.fromkeys([*tasks, *replay_buffer.list_labelled_tasks()]))
    if len(extended_tasks) > MAX_TASK_COUNT:
        raise DaggerError(
            f"the run has {len(extended_tasks)} different task texts, and the limit is "
            f"{MAX_TASK_COUNT}; set learner.task_input=false to train on them as one task"
        )
    return () if extended_tasks == ("",) else extended_tasks


def select_comparable_rounds(
    rounds: Sequence[RoundMetrics], tasks: Sequence[str], *, has_new_tasks: bool
) -> Sequence[RoundMetrics]:
    """Return the earlier rounds, as model selection may use them for a model with `tasks`."""
    if has_new_tasks:  # An earlier model cannot drive those tasks.
        return []
    if len(tasks) < 2:
        return rounds
    # A stored trial may have run under another `task` setting.
    return [row.model_copy(update={"trials": {}}) for row in rounds]
