"""The console's view model of one robot."""

import math
from typing import Any

from dagger_ros.core.commands import EpisodeStatus, HiddenSteps
from dagger_ros.core.operator_view import TaskDescription
from dagger_ros.core.step import Step

MAX_LISTED_EPISODES = 40


class RobotView:
    """Accumulates updates. Attributes are replaced, never mutated, so any thread may read them.

    Attributes:
        state: Fields that the page receives as they are.
        session_episodes: The latest episodes by number, for a console without the run directory.
        episode_model: The model of the latest episode, or None if it has none.
    """

    def __init__(self, **initial_state: Any) -> None:
        self.state: dict[str, Any] = initial_state
        self.episode_status = EpisodeStatus()
        self.task = TaskDescription()
        self.session_episodes: dict[int, dict[str, Any]] = {}
        self.episode_model: int | None = None
        self._step_episode: int | None = None

    def update(self, **fields: Any) -> None:
        """Replace the given fields of `state`."""
        self.state = self.state | fields

    def on_step(self, step: Step) -> None:
        """Show the step's driver and actions."""
        is_new_episode = step.episode != self._step_episode and not step.ending
        if is_new_episode or step.model is not None:
            self._step_episode = step.episode
            self.episode_model = step.model
        has_uncertainty = step.uncertainty is not None and math.isfinite(step.uncertainty)
        self.update(
            driver=step.driver,
            operator_action=step.action if step.driver == "expert" else None,
            policy_action=step.policy_action,
            base_action=step.base_action,
            is_overriding=step.is_overriding,
            uncertainty=step.uncertainty if has_uncertainty else None,
        )

    def on_task(self, task: TaskDescription) -> None:
        """Show the task."""
        self.task = task

    def on_episode_status(self, status: EpisodeStatus) -> None:
        """Update the buttons' targets and the session's episodes."""
        self.episode_status = status
        for episode in status.episodes:
            has_outcome = episode.success or episode.end_cause in ("operator", "task", "time_limit")
            fields = {
                "takeovers": episode.takeover_count,
                "success": episode.success if has_outcome else None,
            }
            if episode.number == self._step_episode:
                fields["model"] = self.episode_model
            self._update_session_episode(episode.number, fields)

    def on_steps_hidden(self, hidden: HiddenSteps) -> None:
        """Mark a discarded episode of the session."""
        if hidden.takeover_stamp is None:
            self._update_session_episode(hidden.episode, {"discarded": True})

    def _update_session_episode(self, number: int, fields: dict[str, Any]) -> None:
        episode = self.session_episodes.get(number, {"episode": number, "discarded": False})
        episodes = self.session_episodes | {number: episode | fields}
        self.session_episodes = dict(list(episodes.items())[-MAX_LISTED_EPISODES:])
