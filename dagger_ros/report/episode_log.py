"""Terminal output of a real-time run: each episode's outcome, and the trainer's backlog."""

from collections import Counter
from collections.abc import Callable

from dagger_ros.config.schema import Config
from dagger_ros.control.episode_annotations import is_discard
from dagger_ros.core.step import Step

_OUTCOMES = {"terminated": "ended", "truncated": "time limit", "cut": "interrupted"}


class EpisodeLog:
    """Writes one line as each episode ends, and at most one as it begins."""

    def __init__(self, config: Config, robot_name: str, write_line: Callable[[str], None]) -> None:
        self._write_line = write_line
        self._prefix = f"[{robot_name}] " if robot_name else ""
        self._has_trainer = not config.mode.is_deployment
        self._expert_name = _get_expert_name(config)
        self._episode: int | None = None
        self._discardable_episode: int | None = None
        self._previous_episode_by_range: dict[tuple[int, int] | None, int] = {}
        self._step_count = 0
        # Steps by the name of their driver. Holds have no driver.
        self._driver_counts: Counter[str] = Counter()
        self._backlog_notice = ""

    def record_step(self, step: Step, trained_round_count: int) -> None:
        """Count `step`, given the number of rounds that the trainer has finished."""
        if step.episode != self._episode:
            self._episode = step.episode
            self._step_count = 0
            self._driver_counts.clear()
        self._step_count += 1
        backlog = max(0, step.round - trained_round_count) if self._has_trainer else 0
        if step.driver != "hold":
            if not self._driver_counts:
                self._report_backlog(backlog, step.model)
            self._driver_counts[self._name_driver(step)] += 1
        if self._step_count > 1 and step.hides in self._previous_episode_by_range:
            self._write(f"episode {self._previous_episode_by_range[step.hides]}: discarded")
        elif step.hides and not is_discard(step):
            self._write("undid the last intervention")
        # An annotation between episodes is stored as a one-step episode, and refers to the last.
        if step.ending and self._step_count == 1 and step.driver == "hold":
            if is_discard(step):
                self._write(f"episode {self._discardable_episode}: discarded")
            return
        self._discardable_episode = step.episode
        if step.ending:
            end_index = step.index + 1
            index_range = (end_index - self._step_count, end_index)
            self._previous_episode_by_range = {index_range: step.episode}
            self._report_episode(step, backlog)

    def _report_backlog(self, backlog: int, model: int | None) -> None:
        """Name the driver of a new episode, if the backlog or that driver has changed."""
        driver = self._format_driver(model)
        notice = f"{_format_backlog(backlog)}; {driver} drives meanwhile" if backlog else ""
        if notice != self._backlog_notice:
            self._backlog_notice = notice
            self._write(notice or f"the trainer has caught up; {driver} drives")

    def _report_episode(self, last_step: Step, backlog: int) -> None:
        drivers = ", ".join(
            f"{driver} drove {count}" for driver, count in self._driver_counts.items()
        )
        line = (
            f"episode {last_step.episode}: {_format_outcome(last_step)}, "
            f"{_format_count(self._step_count, 'step')} ({drivers or 'the robot held'})"
        )
        self._write(f"{line}; {_format_backlog(backlog)}" if backlog else line)

    def _name_driver(self, step: Step) -> str:
        if step.driver != "policy":
            return self._expert_name
        # The steps of a blind comparison have no model.
        return "the model" if step.model is None else self._format_driver(step.model)

    def _format_driver(self, model: int | None) -> str:
        return self._expert_name if model is None else f"model {model}"

    def _write(self, line: str) -> None:
        self._write_line(self._prefix + line)


def _get_expert_name(config: Config) -> str:
    if config.operator:
        return "the simulated operator"
    return "the operator" if config.mode.has_operator else "the expert"


def _format_outcome(last_step: Step) -> str:
    assert last_step.ending
    if is_discard(last_step):
        return "discarded"
    if last_step.success:
        return "success"
    # A task may report success=False on every step, which is no failure if the episode was cut.
    if last_step.success is False and last_step.ending != "cut":
        return "failure"
    return _OUTCOMES[last_step.ending]


def _format_backlog(round_count: int) -> str:
    return f"the trainer is {_format_count(round_count, 'round')} behind"


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
