"""The task of each step of a run."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dagger_ros.core.step import IMPORTED
from dagger_ros.core.tasks import encode_task, find_task_index, normalise_task


class TaskVocabulary:
    """Assigns consecutive IDs to tasks, in the order of their first steps.

    While a run has one task, steps without a text belong to it. The first imported text names a
    run's unnamed task, since a dataset has a text whether or not its user chose one.

    Attributes:
        tasks: The normalised text of each ID.
    """

    def __init__(self) -> None:
        self.tasks: list[str] = []
        self._encoding_key: tuple[Sequence[str], list[str]] = ((), [])
        self._encodings: NDArray[np.float32] = np.empty((0, 0), np.float32)

    def assign_ids(self, steps: pa.Table) -> NDArray[np.int32]:
        """Return the task ID of each of `steps`, which follow those of the previous call."""
        texts = steps["task"].fill_null("").combine_chunks().dictionary_encode()
        text_indices = texts.indices.to_numpy()
        _, first_rows = np.unique(text_indices, return_index=True)
        ids = [
            self._assign_id(text, is_imported=steps["robot"][row].as_py() == IMPORTED)
            for text, row in zip(texts.dictionary.to_pylist(), first_rows.tolist(), strict=True)
        ]
        return np.asarray(np.take(ids, text_indices), np.int32)

    def encode_ids(self, ids: NDArray[np.int32], model_tasks: Sequence[str]) -> NDArray[np.float32]:
        """Return the one-hot input, (..., size), of a model with `model_tasks` for each ID."""
        if self._encoding_key != (model_tasks, self.tasks):
            self._encodings = np.array([encode_task(model_tasks, task) for task in self.tasks])
            self._encoding_key = model_tasks, list(self.tasks)
        return self._encodings.take(ids, 0)

    def _assign_id(self, text: str, *, is_imported: bool) -> int:
        if is_imported and self.tasks == [""]:
            self.tasks[0] = normalise_task(text)
        task_id = find_task_index(self.tasks, text)
        if task_id is not None:
            return task_id
        self.tasks.append(normalise_task(text))
        return len(self.tasks) - 1
