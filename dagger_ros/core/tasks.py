"""Matches an episode's task text to a model's tasks, and encodes it as a network input.

A model's `tasks` are normalised texts, in the order of its one-hot input. "" is the unnamed task.
A model without tasks accepts any text, and a model with fewer than two has no such input.
"""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from dagger_ros.core.errors import DaggerError, find_closest_match
from dagger_ros.core.spec import ObservationPart, Spec

MAX_TASK_COUNT = 1024
MAX_TASK_LENGTH = 1000
TASK_PATH = ("(task)",)
_MIN_INPUT_SIZE = 4
_MAX_LISTED_TASKS = 10


@lru_cache(MAX_TASK_COUNT)
def normalise_task(task: str) -> str:
    """Return `task` in NFC, with one space for each run of whitespace or invisible characters."""
    characters = unicodedata.normalize("NFC", task)
    printable = "".join(character if character.isprintable() else " " for character in characters)
    return " ".join(printable.split())


def find_task_index(tasks: Sequence[str], task: str) -> int | None:
    """Return the index of `task` in `tasks`, or None. An empty `task` selects a sole task."""
    task = normalise_task(task)
    if task in tasks:
        return tasks.index(task)
    return 0 if not task and len(tasks) == 1 else None


def is_known_task(tasks: Sequence[str], task: str) -> bool:
    """Return whether a model with `tasks` may drive an episode of `task`."""
    return not tasks or find_task_index(tasks, task) is not None


def describe_unknown_task(tasks: Sequence[str], task: str) -> str:
    """Return why a model with `tasks` may not drive an episode of `task`, or "" if it may."""
    if is_known_task(tasks, task):
        return ""
    listed = ", ".join(map(repr, tasks[:_MAX_LISTED_TASKS]))
    if len(tasks) > _MAX_LISTED_TASKS:
        listed += f" and {len(tasks) - _MAX_LISTED_TASKS} more"
    task = normalise_task(task)
    if not task:
        return f"the model has {len(tasks)} tasks, so `task` must be one of {listed}"
    problem = f"the model was not trained on the task {task!r}; its tasks are {listed}"
    if len(tasks) > _MAX_LISTED_TASKS:
        problem += f" (did you mean {find_closest_match(task, tasks)!r}?)"
    return problem


def require_known_task(tasks: Sequence[str], task: str) -> None:
    """Raise unless a model with `tasks` may drive an episode of `task`."""
    if problem := describe_unknown_task(tasks, task):
        raise DaggerError(problem)


def get_task_input_size(tasks: Sequence[str]) -> int:
    """Return the length of the one-hot input: a power of two, so that most new tasks fit it."""
    if len(tasks) < 2:
        return 0
    return max(_MIN_INPUT_SIZE, 1 << (len(tasks) - 1).bit_length())


def encode_task(tasks: Sequence[str], task: str) -> NDArray[np.float32]:
    """Return the one-hot input for `task`, which is all zero for an unknown task."""
    indices = np.arange(get_task_input_size(tasks))
    return np.asarray(indices == find_task_index(tasks, task), np.float32)


def append_task_part(spec: Spec, tasks: Sequence[str]) -> Spec:
    """Return the spec of a network's input: `spec`, followed by any one-hot task input."""
    size = get_task_input_size(tasks)
    if not size:
        return spec
    part = ObservationPart(path=TASK_PATH, shape=(), choices=size)
    return spec.replace(parts=(*spec.parts, part))
