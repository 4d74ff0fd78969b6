"""The operator's annotations: the outcome of an episode, and the steps to hide from training."""

from collections import deque
from dataclasses import replace
from typing import Literal, NamedTuple

from dagger_ros.core.commands import EndCause, EpisodeStatus, HiddenSteps, RecentEpisode, Takeover
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.step import Step, begins_intervention

Annotation = Literal["success", "failure", "discard", "undo", "cut"]

# For this long after an episode ends, a button refers to it, even if the next has begun by itself.
_LATE_PRESS_NANOSECONDS = 3 * 10**9
_END_CAUSES: dict[str, EndCause] = {
    "terminated": "task",
    "truncated": "time_limit",
    "cut": "interruption",
}


def is_discard(step: Step) -> bool:
    """Return whether `step` discards the latest episode. Only that hides the step itself."""
    return step.hides is not None and step.hides[1] > step.index


class AnnotationEffect(NamedTuple):
    """An annotation's effect on the step that records it. `hides` is a half-open index range."""

    ends_episode: bool = False
    success: bool | None = None
    hides: tuple[int, int] | None = None


class EpisodeAnnotations:
    """Queues annotations, and tracks the episodes and the takeovers that they can refer to.

    Attributes:
        pending: Each is recorded by one step. Add a discard or undo through `request` only.
        last_hidden: The target of the latest discard or undo.
    """

    def __init__(self) -> None:
        self.pending: deque[Annotation] = deque()
        self.last_hidden: HiddenSteps | None = None
        # One for each discard or undo in `pending`.
        self._pending_targets: deque[RecentEpisode | Takeover] = deque()
        self._episodes: deque[RecentEpisode] = deque(maxlen=2)
        self._takeovers: list[Takeover] = []
        self._late_press_deadline = 0
        self._was_engaged = False

    def get_status(self) -> EpisodeStatus:
        """Return a copy of the latest episodes, with the targets of the buttons."""
        return EpisodeStatus(
            episodes=tuple(map(replace, self._episodes)),
            target=self._get_button_target().number if self._episodes else None,
            takeover=replace(self._takeovers[-1]) if self._takeovers else None,
        )

    def request(self, annotation: Annotation, target: int | None, *, is_from_button: bool) -> str:
        """Queue an annotation, and return its acknowledgement.

        Args:
            target: An episode's number, or for an undo a takeover's start index. The default is
                the latest one.

        Raises:
            DaggerError: If the target does not exist, or the annotation no longer applies to it.
        """
        if not (self._takeovers if annotation == "undo" else self._episodes):
            raise DaggerError(f"there is nothing for '{annotation}' to act on")
        if annotation == "undo":
            return self._request_undo(target)
        if target is None and is_from_button:
            target = self._get_button_target().number
        episode = self._find_episode(target)
        if annotation == "discard":
            return self._request_discard(episode)
        if episode.end_cause or set(self.pending) - {"undo"}:
            raise DaggerError(
                f"there is nothing for '{annotation}' to act on: episode {episode.number} has "
                "already ended"
            )
        self.pending.append(annotation)
        return f"ended episode {episode.number} as a {annotation}"

    def find_first_hidden_index(self) -> int | None:
        """Return the lowest step index that the queued annotations will hide, or None."""
        return min((target.start_index for target in self._pending_targets), default=None)

    def confirm_next_episode(self) -> None:
        """Make the buttons refer to the next episode at once, since the operator has started it."""
        self._late_press_deadline = 0

    def begin_episode(self, number: int, step_index: int) -> None:
        """Record the number of a new episode, and the index of its first step."""
        self._episodes.append(RecentEpisode(number, step_index, step_index))

    def record_step(self, step: Step, effect: AnnotationEffect, *, is_stored: bool) -> None:
        """Add a step to its episode, unless it only carries an annotation between episodes."""
        if not self._episodes or self._episodes[-1].number != step.episode:
            return
        episode = self._episodes[-1]
        episode.step_count += 1
        if is_stored:
            episode.stamp = episode.stamp or step.stamp
            episode.end_index = step.index + 1
            episode.label_count += step.label is not None
            # The step that ends an episode is a hold, but has the label of a takeover in progress.
            if step.engaged or (self._was_engaged and step.label is not None):
                self._record_takeover_step(step, episode)
        is_new_press = step.engaged and not self._was_engaged
        if is_new_press or step.stamp > self._late_press_deadline:
            self._late_press_deadline = 0
        if not effect.ends_episode:
            self._was_engaged = step.engaged
        if step.ending:
            episode.end_cause = _get_end_cause(step, effect)
            episode.success = step.success
            self._late_press_deadline = step.stamp + _LATE_PRESS_NANOSECONDS

    def pop_effect(self, step_index: int) -> AnnotationEffect:
        """Dequeue the next annotation, and return its effect on the step at `step_index`."""
        annotation = self.pending.popleft() if self.pending else None
        match annotation:
            case "undo" | "discard":
                return self._pop_hiding_effect(step_index)
            case "success":
                return AnnotationEffect(ends_episode=True, success=True)
            case "failure":
                return AnnotationEffect(ends_episode=True, success=False)
            case "cut":
                return AnnotationEffect(ends_episode=True)
        return AnnotationEffect()

    def _pop_hiding_effect(self, step_index: int) -> AnnotationEffect:
        target = self._pending_targets.popleft()
        if isinstance(target, RecentEpisode):
            self._takeovers = [item for item in self._takeovers if item.episode != target.number]
        if target is self._episodes[-1]:
            return AnnotationEffect(ends_episode=True, hides=(target.start_index, step_index + 1))
        if target.start_index == target.end_index:  # All of its steps were lost.
            return AnnotationEffect()
        return AnnotationEffect(hides=(target.start_index, target.end_index))

    def _get_button_target(self) -> RecentEpisode:
        is_late_press = self._late_press_deadline and not self._episodes[-1].end_cause
        return self._episodes[0 if is_late_press else -1]

    def _find_episode(self, number: int | None) -> RecentEpisode:
        for episode in reversed(self._episodes):
            if number in (None, episode.number):
                return episode
        raise DaggerError(
            f"episode {number} is not one of the robot's last two; edit it with "
            "`dagger-ros episodes`"
        )

    def _request_discard(self, episode: RecentEpisode) -> str:
        self.pending.append("discard")
        self._pending_targets.append(episode)
        self.last_hidden = HiddenSteps(episode=episode.number, episode_stamp=episode.stamp)
        return f"discarded episode {episode.number}: {_format_hidden_labels(episode.label_count)}"

    def _request_undo(self, start_index: int | None) -> str:
        if start_index not in (None, self._takeovers[-1].start_index):
            raise DaggerError(
                f"the takeover from step {start_index} is already undone, or is not the latest"
            )
        takeover = self._takeovers.pop()
        self.pending.append("undo")
        self._pending_targets.append(takeover)
        self.last_hidden = HiddenSteps(
            episode=takeover.episode,
            episode_stamp=takeover.episode_stamp,
            takeover_stamp=takeover.stamp,
        )
        hidden_labels = _format_hidden_labels(takeover.label_count)
        return f"undid a takeover in episode {takeover.episode}: {hidden_labels}"

    def _record_takeover_step(self, step: Step, episode: RecentEpisode) -> None:
        takeovers = self._takeovers
        if begins_intervention(
            is_expert_step=True,
            follows_expert_step=bool(takeovers) and takeovers[-1].end_index == step.index,
            continues_episode=step.index != episode.start_index,
        ):
            episode.takeover_count += 1
            takeovers.append(
                Takeover(episode.number, episode.stamp, step.stamp, step.index, step.index)
            )
        takeovers[-1].end_index = step.index + 1
        takeovers[-1].label_count += step.label is not None


def _get_end_cause(step: Step, effect: AnnotationEffect) -> EndCause:
    assert step.ending
    if effect.success is not None:
        return "operator"
    return "discard" if is_discard(step) else _END_CAUSES[step.ending]


def _format_hidden_labels(label_count: int) -> str:
    return "1 label is hidden" if label_count == 1 else f"{label_count} labels are hidden"
