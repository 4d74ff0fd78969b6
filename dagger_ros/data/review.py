"""Lists and edits the episodes of a run, live or not. This needs neither ROS nor torch."""

import operator
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, SupportsIndex

import pyarrow as pa

from dagger_ros.core.errors import DaggerError
from dagger_ros.data import columns, edited_steps, episode_edits, episode_summary, visibility
from dagger_ros.data.episode_edits import Edit, EditKind
from dagger_ros.data.episode_summary import Episode as Episode
from dagger_ros.data.run import Run

EpisodeNumbers = SupportsIndex | Iterable[SupportsIndex]
type RunReader = Callable[[Run], tuple[pa.Table, list[Edit]]]
_OPPOSITE_KINDS: tuple[tuple[EditKind, EditKind], ...] = (
    ("discard", "restore"),
    ("success", "failure"),
)


class EditRequest(NamedTuple):
    """A change to make. `span` restricts a discard or restore to a half-open index range."""

    kind: EditKind
    episode: int
    span: tuple[int, int] | None = None


def list_episodes(run: str | Path) -> list[Episode]:
    """Return the episodes of the run directory `run`, by number."""
    return _summarize_episodes(*read_steps_and_edits(Run(run)))


def read_edited_steps(run: Run) -> pa.Table:
    """Return the whole dataset, with `hides`, `success` and `ending` as edited."""
    edits = episode_edits.read_edits(run.path, run.read_rounds())
    return edited_steps.apply_edits(run.read_view_steps(), edits)


def read_steps_and_edits(run: Run) -> tuple[pa.Table, list[Edit]]:
    """Return the dataset as recorded, and its edits."""
    # Before the steps, because a live run appends to both.
    edits = episode_edits.read_edits(run.path, run.read_rounds())
    return run.read_steps(), edits


def edit_episodes(
    run: str | Path,
    *,
    discard: EpisodeNumbers = (),
    restore: EpisodeNumbers = (),
    success: EpisodeNumbers = (),
    failure: EpisodeNumbers = (),
) -> list[Episode]:
    """Make all the edits or none, and return the run's episodes. Nothing is erased.

    Each argument is an episode's number, or several.

    Args:
        discard: Episodes to hide from training and export. Models trained on them are invalidated.
        restore: Discarded episodes to use again.
        success: Episodes to mark as successful.
        failure: Episodes to mark as failed.

    Raises:
        DaggerError: If an episode does not exist, or two edits contradict each other.
    """
    numbers_by_kind: dict[EditKind, EpisodeNumbers] = {
        "discard": discard,
        "restore": restore,
        "success": success,
        "failure": failure,
    }
    requests = [
        EditRequest(kind, number)
        for kind, numbers in numbers_by_kind.items()
        for number in _parse_episode_numbers(kind, numbers)
    ]
    return store_edits(Run(run), requests) if requests else list_episodes(run)


def store_edits(
    run: Run,
    requests: Sequence[EditRequest],
    read: RunReader = read_steps_and_edits,
) -> list[Episode]:
    """Store the `requests` that change anything, atomically, and return the run's episodes.

    Args:
        read: Returns the current steps and edits. It is called while other editors are locked out.
    """
    _require_no_contradiction(requests)
    with episode_edits.lock_edits(run.path):
        run = Run(run.path)  # A recovery may have run, or been interrupted, during the wait.
        steps, edits = read(run)
        episodes = {row.episode: row for row in _summarize_episodes(steps, edits)}
        time = datetime.now(UTC).isoformat(timespec="seconds")
        for request in dict.fromkeys(requests):
            episode = _get_episode(episodes, request, run.path)
            if request.span:
                _require_valid_span(steps, request)
            elif _is_in_effect(request.kind, episode):
                continue
            start, end = request.span or (episode.first_step, None)
            edit = Edit(
                number=len(edits),
                kind=request.kind,
                episode=request.episode,
                start=start,
                end=end,
                step_count=len(steps),
                time=time,
            )
            edits.append(edit)
        if edits:
            episode_edits.write_edits(run.path, edits)
    return _summarize_episodes(steps, edits)


def _summarize_episodes(steps: pa.Table, edits: Sequence[Edit]) -> list[Episode]:
    return episode_summary.summarize_episodes(
        edited_steps.apply_outcomes(steps, edits), visibility.compute_visibility(steps, edits)
    )


def _parse_episode_numbers(kind: EditKind, numbers: EpisodeNumbers) -> list[int]:
    is_collection = isinstance(numbers, Iterable) and not isinstance(numbers, str | bytes)
    values = list(numbers) if is_collection else [numbers]  # type: ignore[arg-type]
    for value in values:
        if isinstance(value, bool) or not isinstance(value, SupportsIndex):
            raise DaggerError(f"{kind} takes episode numbers, but got {value!r}")
    return [operator.index(value) for value in values]  # type: ignore[arg-type]


def _require_no_contradiction(requests: Sequence[EditRequest]) -> None:
    unique_requests = set(requests)
    for request in requests:
        for kind, opposite in _OPPOSITE_KINDS:
            if request.kind == kind and request._replace(kind=opposite) in unique_requests:
                raise DaggerError(
                    f"episode {request.episode} is given for both {kind} and {opposite}; "
                    "nothing was changed"
                )


def _get_episode(episodes: dict[int, Episode], request: EditRequest, path: Path) -> Episode:
    if request.episode in episodes:
        return episodes[request.episode]
    extent = "it has no episodes yet"
    if episodes:
        extent = f"it has {len(episodes)}, numbered between {min(episodes)} and {max(episodes)}"
    raise DaggerError(f"{path} has no episode {request.episode}: {extent}; nothing was changed")


def _require_valid_span(steps: pa.Table, request: EditRequest) -> None:
    assert request.span
    start, end = request.span
    if request.kind not in ("discard", "restore"):
        raise DaggerError(f"{request.kind} applies to a whole episode, not to span={request.span}")
    episodes = columns.to_array(steps["episode"])
    is_in_bounds = 0 <= start < end <= len(steps)
    if not is_in_bounds or not episodes[start] == episodes[end - 1] == request.episode:
        raise DaggerError(f"span={request.span} does not lie within episode {request.episode}")


def _is_in_effect(kind: EditKind, episode: Episode) -> bool:
    if episode.ending is None and kind != "restore":
        return False  # Steps may follow, and the edit must apply to those too.
    return {
        "discard": episode.discarded,
        "restore": not episode.discarded,
        "success": episode.success is True,
        "failure": episode.success is False,
    }[kind]
