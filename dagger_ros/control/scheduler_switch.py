"""Selects a real-time robot's scheduler: its own, or that of a comparison."""

from collections.abc import Callable

from dagger_ros.config.schema import Config
from dagger_ros.control.collector import Collector
from dagger_ros.control.comparison_scheduler import ComparisonScheduler
from dagger_ros.control.real_time_scheduler import RealTimeScheduler
from dagger_ros.control.tick_scheduler import Transport
from dagger_ros.core.comparison import ComparisonStatus, TrialReport
from dagger_ros.core.run_mode import RunMode
from dagger_ros.core.step import Progress

# These turn a training config into a deployment's, in which only a takeover overrides the model.
_DEPLOYMENT_SETTINGS = {
    "model": "(comparison)",
    "beta": "first",
    "labelling": "sparse",
    "ask_share": 0.0,
    "noise": 0.0,
}


class SchedulerSwitch:
    """Suspends training while a comparison runs. The robot is disarmed at each switch.

    Attributes:
        scheduler: The active scheduler.
        collector: Its collector.
    """

    def __init__(
        self,
        config: Config,
        collector: Collector,
        transport: Transport,
        send_report: Callable[[TrialReport], None],
    ) -> None:
        self._config = config
        self._transport = transport
        self._send_report = send_report
        self.collector = collector
        self._suspended: tuple[Collector, RealTimeScheduler] | None = None
        self.scheduler: RealTimeScheduler
        if config.comparison.directory:
            self.scheduler = ComparisonScheduler(config, collector, transport, send_report)
        else:
            self.scheduler = RealTimeScheduler(config, collector, transport)

    def is_pending(self, status: ComparisonStatus) -> bool:
        """Return whether `update` has yet to switch, for example once the last steps are stored."""
        may_switch = self._config.mode in (RunMode.TRAIN, RunMode.TELEOPERATE)
        if not may_switch or self._config.fleet or self.scheduler.is_stopping:
            return False
        return status.is_running != (self._suspended is not None)

    def update(self, status: ComparisonStatus) -> None:
        """Apply the comparison's status, and switch the scheduler if that is due and possible."""
        if self.is_pending(status):
            if self._suspended:
                self._resume_training(*self._suspended)
            else:
                self._suspend_training()
        if isinstance(self.scheduler, ComparisonScheduler):
            self.scheduler.update_comparison(status)

    def _suspend_training(self) -> None:
        self.scheduler.execute_command("disarm")
        if not self.collector.annotations.pending:
            self.scheduler.execute_command("swap")  # This ends an episode in progress.
        if self.collector.in_episode or not self.scheduler.is_drained:
            return
        self._suspended = (self.collector, self.scheduler)
        config = self._config.model_copy(update=_DEPLOYMENT_SETTINGS)
        self.collector = Collector(
            config, self.collector.robot, Progress(), privileged=self.collector.is_expert_privileged
        )
        scheduler = ComparisonScheduler(config, self.collector, self._transport, self._send_report)
        scheduler.faults.uses_sim_time = self.scheduler.faults.uses_sim_time
        scheduler.wait_for_arming()
        self.scheduler = scheduler

    def _resume_training(self, collector: Collector, scheduler: RealTimeScheduler) -> None:
        self.scheduler.execute_command("disarm")
        self.collector, self.scheduler, self._suspended = collector, scheduler, None
        collector.set_episode_seed(None)
