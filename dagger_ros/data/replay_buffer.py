"""The steps that may be trained on, their sampling, and the windows around them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dagger_ros.config.schema import Config
from dagger_ros.core.camera import Pixels
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import IMPORTED
from dagger_ros.data import base_actions, columns, step_categories, view_steps
from dagger_ros.data.step_categories import StepCategory
from dagger_ros.data.task_vocabulary import TaskVocabulary

Indices = NDArray[np.int64]
_TRAINING_CATEGORIES = (StepCategory.DEMONSTRATION, StepCategory.CORRECTION)
# Indices are drawn in blocks of about this size, which amortises the generator's call overhead.
_DRAW_BLOCK_SIZE = 20_000


class Batch(NamedTuple):
    """The windows around steps. The leading dimensions are those of the steps' indices.

    Attributes:
        observations: (..., history * size), oldest first.
        frames: The step index of each of those observations, (..., history).
        targets: (..., chunk, action size). NaN marks a step without a target.
    """

    observations: NDArray[np.float32]
    frames: Indices
    targets: NDArray[np.float32]


class _LastStep(NamedTuple):
    """A robot's latest step. The defaults match no episode."""

    episode: int = -1
    step_index: int = 0
    episode_step_index: int = 0
    driver: int = 0


class _GrowableArray:
    """An array that is extended in amortised constant time per row.

    Attributes:
        values: A view of the rows so far.
    """

    def __init__(self, dtype: type, *row_shape: int) -> None:
        self._storage: NDArray[Any] = np.empty((0, *row_shape), dtype)
        self.values = self._storage

    def extend(self, rows: NDArray[Any]) -> None:
        start = len(self.values)
        end = start + len(rows)
        if end > len(self._storage):
            self._storage = np.empty((2 * end, *self._storage.shape[1:]), self._storage.dtype)
            self._storage[:start] = self.values
        self._storage[start:end] = rows
        self.values = self._storage[:end]

    def remove_indices(self, first: int, end: int, remove_mask: NDArray[np.bool_]) -> None:
        """Remove each value in [first, end) for which `remove_mask[value - first]` is true.

        The values must be in ascending order.
        """
        start, stop = np.searchsorted(self.values, (first, end))
        candidates = self.values[start:stop]
        retained = candidates[~remove_mask[candidates - first]]
        tail = np.concatenate([retained, self.values[stop:]])
        self.values = self._storage[:start]
        self.extend(tail)


class ReplayBuffer:
    """Every step so far, by its index. Images stay in the dataset's memory-mapped files.

    Its length is the number of training labels. The cost of adding or drawing a step does not
    depend on that length.
    """

    def __init__(self, spec: Spec, config: Config) -> None:
        self._spec = spec
        self._config = config
        self._sampling_config = base_actions.get_sampling_config(config)
        # The step indices of each category, in ascending order.
        self._pools: dict[StepCategory, _GrowableArray] = {
            category: _GrowableArray(np.int64)
            for category in StepCategory
            if category is not StepCategory.NONE
        }
        # A corrector's observation ends with the base policy's action.
        base_size = spec.action.size if config.base_policy else 0
        self._observations = _GrowableArray(np.float32, spec.size + base_size)
        self._targets = _GrowableArray(np.float32, spec.action.size)
        self._complete_mask = _GrowableArray(np.bool_)
        self._categories = _GrowableArray(np.int8)
        self._weights = _GrowableArray(np.float32)
        self._rounds = _GrowableArray(np.int32)
        self._models = _GrowableArray(np.int32)
        self._robot_ids = _GrowableArray(np.int32)
        self._task_vocabulary = TaskVocabulary()
        self._task_ids = _GrowableArray(np.int32)
        # The previous step in the episode, and the next one under the same driver. A step without
        # such a neighbour has its own index.
        self._previous_indices = _GrowableArray(np.int64)
        self._next_indices = _GrowableArray(np.int64)
        self._robot_ids_by_name: dict[str, int] = {}
        self._last_steps: dict[int, _LastStep] = {}
        self._pixel_views: list[Pixels] = []
        self._view_starts = _GrowableArray(np.int64)
        self._label_range = _create_empty_range(spec.action.size)

    def __len__(self) -> int:
        return sum(len(self._pools[category].values) for category in _TRAINING_CATEGORIES)

    @property
    def label_range(self) -> NDArray[np.float32]:
        """The minimum and maximum, (2, action size), of the training labels."""
        return self._label_range

    def add_steps(self, steps: pa.Table) -> None:
        """Append the next complete rounds, and remove the steps that they hide."""
        if not len(steps):
            return
        first = len(self._categories.values)
        categories = self._classify_steps(steps, first)
        complete_mask = view_steps.compute_complete_mask(steps)
        categories[~complete_mask] = StepCategory.NONE
        self._complete_mask.extend(complete_mask)
        observations = columns.to_matrix(steps, "observation")
        targets = self._read_targets(steps, categories)
        if self._config.base_policy:
            actions = base_actions.prepare_corrector_steps(steps, categories, targets, self._config)
            observations = np.hstack([observations, actions])
        self._observations.extend(observations)
        self._targets.extend(targets)
        self._categories.extend(categories)
        self._rounds.extend(steps["round"].to_numpy())
        self._models.extend(steps["model"].fill_null(0).to_numpy())
        self._task_ids.extend(self._task_vocabulary.assign_ids(steps))
        episode_step_indices = self._link_steps(steps, first)
        discount = self._config.gamma if self._config.labelling == "discounted" else 1.0
        probabilities = steps["chance"].to_numpy()
        probabilities = np.where(probabilities, probabilities, 1)
        self._weights.extend(discount**episode_step_indices / probabilities)
        for category, pool in self._pools.items():
            pool.extend(first + np.flatnonzero(categories == category))
        views = list(columns.iterate_pixel_views(steps))
        view_offsets = np.cumsum([0, *map(len, views)])[:-1]
        self._view_starts.extend(first + view_offsets)
        self._pixel_views += views
        hidden_ranges = step_categories.list_hidden_ranges(steps)
        for start, end, robot_name in hidden_ranges:
            self._hide_steps(start, end, robot_name)
        self._update_label_range(first, recompute=bool(hidden_ranges))

    def iterate_batches(
        self, rng: np.random.Generator, shape: tuple[int, int]
    ) -> Iterator[Indices]:
        """Yield step indices, (members, batch), indefinitely, each category at its weight."""
        pools = {category: pool.values for category, pool in self._pools.items()}
        pool_sizes = {category: len(pool) for category, pool in pools.items()}
        weights = step_categories.compute_sample_weights(pool_sizes, self._sampling_config)
        batch_size = math.prod(shape)
        batch_count = math.ceil(_DRAW_BLOCK_SIZE / batch_size)
        while True:
            counts = rng.multinomial(batch_count * batch_size, list(weights.values()))
            drawn_indices = [
                rng.choice(pools[category], count)
                for category, count in zip(weights, counts, strict=True)
                if count
            ]
            yield from rng.permutation(np.concatenate(drawn_indices)).reshape(batch_count, *shape)

    def sample_indices(self, max_count: int) -> Indices:
        """Return the indices of about `max_count` training labels, evenly spaced."""
        samples = []
        for category in _TRAINING_CATEGORIES:
            pool = self._pools[category].values
            samples.append(subsample_evenly(pool, math.ceil(max_count * len(pool) / len(self))))
        return np.concatenate(samples)

    def count_imported_labels(self) -> int:
        """Return the number of training labels that were imported."""
        is_imported = self._robot_ids.values == self._robot_ids_by_name.get(IMPORTED, -1)
        return int(np.isin(self._categories.values[is_imported], _TRAINING_CATEGORIES).sum())

    def list_labelled_tasks(self) -> list[str]:
        """Return the tasks that have a training label, in the order of their first steps."""
        tasks = self._task_vocabulary.tasks
        if len(tasks) == 1 and len(self):
            return list(tasks)
        is_training_label = np.isin(self._categories.values, _TRAINING_CATEGORIES)
        return [tasks[task_id] for task_id in np.unique(self._task_ids.values[is_training_label])]

    def get_held_out_indices(self, end: int) -> Indices:
        """Return the indices of the held-out labels before `end`."""
        pool = self._pools[StepCategory.HELD_OUT].values
        return pool[: np.searchsorted(pool, end)]

    def get_labelled_indices(self, first: int, end: int) -> Indices:
        """Return the indices in [first, end) of the steps with a visible label."""
        categories = self._categories.values[first:end]
        is_labelled = np.isin(categories, (*_TRAINING_CATEGORIES, StepCategory.HELD_OUT))
        return first + np.flatnonzero(is_labelled)

    def compute_importance_weights(self, indices: Indices) -> NDArray[np.float64]:
        """Return weights that correct for the labelling probability, and sum to 1 in each round."""
        weights = self._weights.values[indices].astype(np.float64) + 1e-30
        rounds = self._rounds.values[indices]
        normalised: NDArray[np.float64] = weights / np.bincount(rounds, weights)[rounds]
        return normalised

    def get_model_versions(self, indices: Indices) -> NDArray[np.int32]:
        """Return the version of the model that proposed each step's action, or 0."""
        versions: NDArray[np.int32] = self._models.values[indices]
        return versions

    def get_batch(
        self, indices: Indices, history: int = 1, chunk: int = 1, tasks: Sequence[str] = ()
    ) -> Batch:
        """Return the windows around the steps at `indices`.

        A history is padded with its episode's first observation. A chunk ends at a change of
        driver, and has no target at a step whose category differs from that of its first step.
        With several `tasks`, a model's, each observation ends with the step's one-hot task.
        """
        frames = indices[..., None]
        targets = self._targets.values.take(indices, 0)[..., None, :]
        if history > 1:
            newest_first = _follow_links(self._previous_indices.values, indices, history)
            frames = newest_first[..., ::-1]
        if chunk > 1:
            chunk_indices = _follow_links(self._next_indices.values, indices, chunk)
            categories = self._categories.values[chunk_indices]
            has_other_category = categories != categories[..., :1]
            is_past_end = np.diff(chunk_indices, prepend=-1) == 0
            targets = self._targets.values.take(chunk_indices, 0)
            targets[has_other_category | is_past_end] = np.nan
        observations = self._observations.values.take(frames, 0)
        if len(tasks) > 1:
            task_ids = self._task_ids.values[indices][..., None].repeat(history, axis=-1)
            task_inputs = self._task_vocabulary.encode_ids(task_ids, tasks)
            observations = np.concatenate([observations, task_inputs], axis=-1)
        width = history * observations.shape[-1]
        return Batch(observations.reshape(*indices.shape, width), frames, targets)

    def get_pixels(self, indices: Indices) -> Pixels:
        """Return the images of the steps at `indices`, (steps, pixel count)."""
        starts = self._view_starts.values
        view_indices = np.searchsorted(starts, indices, "right") - 1
        row_indices = indices - starts[view_indices]
        locations = zip(view_indices.tolist(), row_indices.tolist(), strict=True)
        return np.array([self._pixel_views[view][row] for view, row in locations])

    def _classify_steps(self, steps: pa.Table, first: int) -> NDArray[np.int8]:
        """Return the category of each of `steps`, whose indices begin at `first`."""
        sorted_steps = columns.sort_by_episode(steps)
        rows = sorted_steps["index"].to_numpy() - first
        categories = np.empty(len(steps), np.int8)
        categories[rows] = step_categories.classify_steps(sorted_steps, self._sampling_config)
        return categories

    def _read_targets(self, steps: pa.Table, categories: NDArray[np.int8]) -> NDArray[np.float32]:
        """Return each step's label, its executed action if it is approved, or else NaN."""
        targets = np.full((len(steps), self._spec.action.size), np.nan, np.float32)
        is_labelled = columns.to_bool_array(steps["label"].is_valid())
        is_approved = categories == StepCategory.APPROVED
        for column, mask in (("label", is_labelled), ("action", is_approved)):
            targets[mask] = columns.to_matrix(steps.select([column]).filter(mask), column)
        return targets

    def _hide_steps(self, start: int, end: int, robot_name: str) -> None:
        remove_mask = self._robot_ids.values[start:end] == self._robot_ids_by_name[robot_name]
        self._categories.values[start:end][remove_mask] = StepCategory.NONE
        for pool in self._pools.values():
            pool.remove_indices(start, end, remove_mask)

    def _update_label_range(self, first: int, *, recompute: bool) -> None:
        """Include the labels from index `first` on, or start again from all visible labels."""
        if recompute:
            first = 0
            self._label_range = _create_empty_range(self._spec.action.size)
        minimum, maximum = self._label_range
        for category in _TRAINING_CATEGORIES:
            pool = self._pools[category].values
            labels = self._targets.values[pool[np.searchsorted(pool, first) :]]
            np.minimum(minimum, labels.min(axis=0, initial=np.inf), out=minimum)
            np.maximum(maximum, labels.max(axis=0, initial=-np.inf), out=maximum)

    def _link_steps(self, steps: pa.Table, first: int) -> Indices:
        """Link each robot's consecutive steps, and return each step's index in its episode."""
        step_indices = first + np.arange(len(steps))
        self._previous_indices.extend(step_indices)
        self._next_indices.extend(step_indices)
        self._robot_ids.extend(np.zeros(len(steps)))
        episodes = steps["episode"].to_numpy()
        drivers = step_categories.encode_drivers(steps)
        episode_step_indices = np.zeros(len(steps), np.int64)
        for name, rows in columns.group_indices_by_robot(steps).items():
            robot_id = self._robot_ids_by_name.setdefault(name, len(self._robot_ids_by_name))
            self._robot_ids.values[first + rows] = robot_id
            episode_step_indices[rows] = self._link_robot_steps(
                robot_id, step_indices[rows], episodes[rows], drivers[rows]
            )
        return episode_step_indices

    def _link_robot_steps(
        self, robot_id: int, indices: Indices, episodes: NDArray[Any], drivers: NDArray[Any]
    ) -> Indices:
        """Apply `_link_steps` to one robot's new steps, which continue from its last step."""
        last_step = self._last_steps.get(robot_id, _LastStep())
        previous_indices = np.append(last_step.step_index, indices[:-1])
        is_same_episode = np.diff(episodes, prepend=last_step.episode) == 0
        is_same_driver = np.diff(drivers, prepend=last_step.driver) == 0
        continues_chunk = is_same_episode & is_same_driver
        # A history does not reach back to a step that lacks one of the view's sensors.
        has_history = is_same_episode & self._complete_mask.values[previous_indices]
        self._previous_indices.values[indices[has_history]] = previous_indices[has_history]
        self._next_indices.values[previous_indices[continues_chunk]] = indices[continues_chunk]
        # The row at which each step's episode began. It is negative for the last step's episode.
        rows = np.arange(len(indices))
        continued_start = -1 - last_step.episode_step_index
        episode_starts = np.maximum.accumulate(np.where(is_same_episode, continued_start, rows))
        episode_step_indices: Indices = rows - episode_starts
        self._last_steps[robot_id] = _LastStep(
            int(episodes[-1]), int(indices[-1]), int(episode_step_indices[-1]), int(drivers[-1])
        )
        return episode_step_indices


def subsample_evenly(indices: Indices, max_count: int) -> Indices:
    """Return up to `max_count` of `indices`, evenly spaced."""
    return indices[columns.select_evenly_spaced(len(indices), max_count)]


def _create_empty_range(size: int) -> NDArray[np.float32]:
    return np.array([[np.inf] * size, [-np.inf] * size], np.float32)


def _follow_links(links: Indices, indices: Indices, length: int) -> Indices:
    """Return the chain, (..., length), that starts at each of `indices` and follows `links`."""
    chain = [indices]
    for _ in range(length - 1):
        chain.append(links[chain[-1]])
    return np.stack(chain, axis=-1)
