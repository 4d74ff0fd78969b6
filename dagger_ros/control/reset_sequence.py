"""What a real robot does between episodes, on request: homing, and the reset of the scene."""

from collections.abc import Iterator

from dagger_ros.config.schema import Config
from dagger_ros.control.collector import Collector
from dagger_ros.control.homing import Homing
from dagger_ros.control.safety import SafetyState
from dagger_ros.core.errors import DaggerError

# The time for the robot to settle, and for each sensor to report the new scene.
_SETTLE_SECONDS = 0.3


class ResetSequence:
    """Runs while the robot is `resetting`. A takeover or a disarming ends it for good.

    Attributes:
        is_unattended: Whether every episode is followed by the sequence and by the next episode.
    """

    def __init__(self, config: Config, collector: Collector, safety: SafetyState) -> None:
        self._config, self._collector, self._safety = config, collector, safety
        self.is_unattended = bool(config.robot and config.robot.unattended)
        self._phases: Iterator[str] | None = None
        self._starts_episode = self._waits_for_release = False

    @property
    def is_running(self) -> bool:
        """Whether the sequence has started, and has neither ended nor been cancelled."""
        return self._phases is not None

    def start_on_request(self, command: str, *, is_operator_engaged: bool) -> None:
        """Start the sequence of the command `home` or `reset`, or raise a `DaggerError`."""
        robot = self._config.robot
        if not (robot and self._safety.is_real_robot):
            raise DaggerError(f"'{command}' needs a real robot that this run commands")
        if command == "home" and not robot.home:
            raise DaggerError("there is no home pose: set robot.home")
        if not (robot.home or robot.reset_service):
            raise DaggerError("there is nothing to reset: set robot.home or robot.reset_service")
        if self._collector.in_episode and self._safety.state == "armed":
            raise DaggerError(f"'{command}' is for the time between episodes: end this one first")
        if is_operator_engaged:
            raise DaggerError(f"the operator has taken over: release that before '{command}'")
        self._start(resets_scene=command == "reset", starts_episode=False)
        if self._collector.in_episode:
            self._collector.annotations.pending.append("cut")

    def start_unattended(self) -> None:
        """Start the sequence that precedes an episode, once a takeover in progress has ended."""
        if not (self.is_running and self._starts_episode):
            self._start(resets_scene=True, starts_episode=True)

    def end_episode(self) -> None:
        """On an armed real robot, wait for the operator's reset, or start an unattended one."""
        if not (self._safety.is_real_robot and self._safety.state == "armed"):
            return
        self._safety.begin_reset("the episode is over: reset the scene, then arm")
        if self.is_unattended and not self._collector.is_budget_spent:
            self._start(resets_scene=True, starts_episode=True)

    def cancel(self) -> None:
        """Forget the sequence. The caller holds the robot."""
        self._phases = None

    def advance(self, *, is_operator_engaged: bool) -> bool:
        """Run one tick, and return whether the next episode is due.

        Raises:
            DaggerError: If homing or the reset of the scene fails.
        """
        if self._phases is None:
            return False
        if is_operator_engaged and self._waits_for_release:
            self._safety.begin_reset("waiting for the takeover to end")
            return False
        if is_operator_engaged:
            self.cancel()
            self._safety.begin_reset("stopped by a takeover: reset the scene, then arm")
            return False
        self._waits_for_release = False
        if phase := next(self._phases, None):
            self._safety.begin_reset(phase)
            return False
        if not self._starts_episode:
            self.cancel()
            self._safety.begin_reset("ready: arm to start the next episode")
        return self._starts_episode

    def _start(self, *, resets_scene: bool, starts_episode: bool) -> None:
        self._collector.hold_between_ticks()
        if self._safety.state == "disarmed":
            self._collector.robot.prepare_to_move()
        self._phases = self._iterate_phases(resets_scene=resets_scene)
        self._starts_episode = self._waits_for_release = starts_episode
        self._safety.begin_reset("preparing the next episode")

    def _iterate_phases(self, *, resets_scene: bool) -> Iterator[str]:
        """Do one tick's work, and yield its description."""
        config, collector = self._config, self._collector
        assert config.robot
        if config.robot.home:
            for action in Homing(config, collector.robot.command_filter).iterate_actions():
                collector.move_between_episodes(action)
                yield "moving to the home pose"
            collector.hold_between_ticks()
        if resets_scene and config.robot.reset_service:
            yield from self._iterate_scene_reset(config.robot.reset_timeout)
        for _ in range(config.seconds_to_ticks(_SETTLE_SECONDS)):
            yield "waiting for the scene to settle"

    def _iterate_scene_reset(self, timeout: float) -> Iterator[str]:
        robot = self._collector.robot
        robot.request_scene_reset()
        for _ in range(self._config.seconds_to_ticks(timeout)):
            yield "resetting the scene"
            if robot.poll_scene_reset():
                return
        raise DaggerError(f"robot.reset_service has not responded for {timeout:g} s")
