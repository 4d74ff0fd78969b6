"""Schedules the episodes of a comparison or a tally, and reports their outcomes."""

from collections.abc import Callable, Sequence

from dagger_ros.config.schema import Config
from dagger_ros.control.collector import Collector
from dagger_ros.control.episode_annotations import is_discard
from dagger_ros.control.real_time_scheduler import RealTimeScheduler
from dagger_ros.control.tick_scheduler import Transport
from dagger_ros.core.comparison import ComparisonStatus, Trial, TrialReport
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.status import PolicyStatus, TrainerStatus
from dagger_ros.core.step import Progress, Row, Step, Tick

_OUTCOMES: dict[str, bool | None] = {"success": True, "failure": False, "discard": None}
_TAKEOVER_RULE = "a takeover counts as a failure"


class _TrialTransport:
    """Tags each observation of a blind episode with its trial's token, as a negative `episode`.

    The policy node answers such a tick with that trial's model or not at all.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self.token: int | None = None

    def send_observation(self, tick: Tick) -> None:
        tagged_tick = tick._replace(episode=-self.token) if self.token else tick
        self._transport.send_observation(tagged_tick)

    def send_query(self, tick: Tick) -> None:
        self._transport.send_query(tick)

    def send_step(self, step: Step) -> None:
        self._transport.send_step(step)

    def send_batch(self, rows: Sequence[Row], is_resend: bool) -> None:
        raise AssertionError("the steps of a comparison are never recorded")


class ComparisonScheduler(RealTimeScheduler):
    """Runs one episode for each `Trial`. It never learns which model drives a blind one.

    Args:
        config: A deployment's, so that no step is recorded.
        send_report: Sends an episode's outcome to the node that stores it.
    """

    def __init__(
        self,
        config: Config,
        collector: Collector,
        transport: Transport,
        send_report: Callable[[TrialReport], None],
    ) -> None:
        self._trial_transport = _TrialTransport(transport)
        super().__init__(config, collector, self._trial_transport)
        self._send_report = send_report
        self._comparison = ComparisonStatus()
        self._started_trial: Trial | None = None
        # The latest two episodes, by their number, and the one that has ended without an outcome.
        self._reports: dict[int, TrialReport] = {}
        self._unmarked_episode: int | None = None

    def update_comparison(self, status: ComparisonStatus) -> None:
        """Adopt the next trial. If the comparison is over, stop the robot."""
        previous, self._comparison = self._comparison, status
        if status.trial and status.trial != previous.trial:
            self._collector.set_episode_seed(status.trial.seed)
        if previous.is_running and not status.is_running:
            self._disarm("the comparison is over")

    def wait_for_arming(self) -> None:
        """Hold even a simulation until the operator arms it."""
        self._disarm("a blind comparison is ready: arm to start")

    def on_status(self, progress: Progress, trainer: TrainerStatus, policy: PolicyStatus) -> None:
        """Ignore the dataset and the trainer, and in a blind comparison, the trainer's model."""
        if self._comparison.is_blind:
            policy = policy.model_copy(update={"tasks": ()})
        super().on_status(Progress(), TrainerStatus(), policy)

    def set_task(self, task: str) -> None:
        """Refuse, since all episodes of a comparison have one task."""
        raise DaggerError("the task cannot change during a comparison or a tally")

    def execute_command(
        self, name: str, target: int | None = None, *, is_from_button: bool = False
    ) -> str:
        """Also let success, failure and discard amend an episode that has ended."""
        if name == "undo":
            raise DaggerError(
                f"there is nothing to undo: no step is recorded, and {_TAKEOVER_RULE}"
            )
        if name not in _OUTCOMES:
            return super().execute_command(name, target, is_from_button=is_from_button)
        if not self._comparison.is_running:
            raise DaggerError("the comparison is not running, so its outcomes cannot change")
        annotations = self._collector.annotations
        status = annotations.get_status()
        if target is None and status.episodes:
            target = status.target if is_from_button else status.episodes[-1].number
        if target is None or target not in self._reports:
            raise DaggerError(f"there is nothing for '{name}' to act on")
        report = self._reports[target]
        is_refused = report.takeover and name != "failure"
        if report.has_ended or target == self._unmarked_episode:
            if is_refused:
                raise DaggerError(f"episode {target} stays a failure: {_TAKEOVER_RULE}")
            self._finish_report(target, _OUTCOMES[name])
            return _format_acknowledgement(name, target)
        if annotations.pending:
            raise DaggerError(f"episode {target} is already ending")
        super().execute_command("failure" if is_refused else name, target)
        annotations.last_hidden = None  # No stored step is hidden.
        if is_refused:
            return f"ended episode {target} as a failure: {_TAKEOVER_RULE}"
        return _format_acknowledgement(name, target)

    def _has_usable_model(self) -> bool:
        if not self._comparison.is_blind:
            return super()._has_usable_model()
        trial = self._comparison.trial
        return trial is not None and self._policy_status.trial == trial.token

    def _is_demonstration(self) -> bool:
        return False

    def _get_episode_blocking_reason(self) -> str:
        if self._collector.in_episode:
            return ""
        if self._unmarked_episode is not None:
            return f"mark episode {self._unmarked_episode} as a success or a failure"
        if self._comparison.trial in (None, self._started_trial):
            return "between episodes"
        if not self._has_usable_model():
            return self._policy_status.trial_problem or "the policy is loading the next model"
        return super()._get_episode_blocking_reason()

    def _get_blocking_reason(self) -> str:
        reason = super()._get_blocking_reason()
        if not (reason or self._collector.in_episode) and self._is_operator_engaged:
            return f"release the take-over button to start: {_TAKEOVER_RULE}"
        return reason

    def _begin_control_tick(self) -> None:
        trial = self._comparison.trial
        if trial and not self._collector.in_episode:
            self._started_trial = trial
            self._trial_transport.token = trial.token if self._comparison.is_blind else None
        super()._begin_control_tick()

    def _begin_tick(self, *, with_policy: bool) -> None:
        is_new_episode = not self._collector.in_episode
        super()._begin_tick(with_policy=with_policy)
        if is_new_episode and with_policy:
            assert self._started_trial
            report = TrialReport(token=self._started_trial.token)
            previous_reports = list(self._reports.items())[-1:]
            self._reports = dict([*previous_reports, (self._tick.episode, report)])

    def _end_tick(self, step: Step) -> None:
        if step.episode in self._reports:
            self._update_report(step)
        if self._comparison.is_blind:
            step.model = step.uncertainty = step.policy_action = step.base_action = None
        super()._end_tick(step)

    def _update_report(self, step: Step) -> None:
        """Count a step. A takeover is reported at once, so that no interruption can hide it."""
        previous = self._reports[step.episode]
        update = {
            "steps": previous.steps + 1,
            "seconds": (previous.steps + 1) / self._config.rate,
            "takeover": previous.takeover or step.engaged,
        }
        report = self._reports[step.episode] = previous.model_copy(update=update)
        if not step.ending:
            if report.takeover and not previous.takeover:
                self._send_report(report)
            return
        if report.takeover:
            step.success = False
            self._finish_report(step.episode, False)
        elif is_discard(step) or (step.ending == "cut" and not step.success):
            self._finish_report(step.episode, None)
        elif step.success is not None or self._reset_sequence.is_unattended:
            self._finish_report(step.episode, bool(step.success))
        else:
            self._unmarked_episode = step.episode

    def _finish_report(self, episode: int, success: bool | None) -> None:
        update = {"success": success, "has_ended": True}
        self._reports[episode] = self._reports[episode].model_copy(update=update)
        if episode == self._unmarked_episode:
            self._unmarked_episode = None
        self._send_report(self._reports[episode])


def _format_acknowledgement(name: str, episode: int) -> str:
    if name == "discard":
        return f"discarded episode {episode}: it does not count, and is repeated"
    return f"counted episode {episode} as a {name}"
