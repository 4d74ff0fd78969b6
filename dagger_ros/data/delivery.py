"""The robot's side of step delivery: which run the steps belong to, and where they are queued."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import AggregatorStatus
from dagger_ros.data import spool_format
from dagger_ros.data.spool import Spool
from dagger_ros.data.spool_format import Origin
from dagger_ros.data.spool_upload import SpoolReceipt, SpoolUpload
from dagger_ros.data.step_queue import StepQueue

# A simulation pauses within a second of its last acknowledgement, so it never reaches this.
_SIMULATION_CAPACITY = 20_000


class StepDelivery:
    """Uploads the run's earlier spool, and then provides the queue for new steps.

    Args:
        send_chunk: Publishes a chunk of an earlier spool.
        log: Shows a line to the user.
    """

    def __init__(
        self,
        config: Config,
        spec: Spec,
        robot: str,
        send_chunk: Callable[[bytes], None],
        log: Callable[[str], None],
    ) -> None:
        self._config, self._spec, self._robot = config, spec, robot
        self._send_chunk, self._log = send_chunk, log
        self._root = spool_format.get_spool_root()
        self._status = AggregatorStatus()
        self._upload: SpoolUpload | None = None
        self._queue: StepQueue | None = None
        self._logged_warning = ""

    @property
    def writer_id(self) -> str:
        """The aggregator process whose dataset the queued steps are known to continue."""
        return self._status.writer_id

    @property
    def is_uploading(self) -> bool:
        """Whether steps of an earlier spool are still missing from the latest status."""
        upload = self._upload
        if upload is None:
            return False
        return not upload.is_finished or self._status.steps < upload.run_steps

    @property
    def warning(self) -> str:
        """Why steps are, or are about to be, lost; or ""."""
        spool = self._queue
        if not isinstance(spool, Spool) or not spool.unwritten_count:
            return ""
        if spool.has_capacity() and not spool.write_error:
            return ""
        cause = spool.write_error or "the disk is too slow"
        effect = "steps are kept in memory only" if spool.has_capacity() else "new steps are lost"
        return f"cannot write the spool {self._directory}: {cause}; {effect}"

    def on_status(self, status: AggregatorStatus) -> None:
        """Process a status, or raise if the queued steps cannot follow the aggregator's dataset."""
        previous = self._status
        if self._queue is not None and status.writer_id != previous.writer_id:
            self._require_continuation(self._queue, status)
        self._status = status
        if self._queue is None and status.run_id != previous.run_id:
            self._start_upload()

    def on_receipt(self, receipt: SpoolReceipt) -> None:
        """Process the aggregator's reply to a chunk."""
        if self._upload and not self._upload.is_finished:
            self._upload.on_receipt(receipt)
            if self._upload.is_finished:
                self._log(f"delivered {self._upload.added_steps} spooled steps to the run")

    def poll(self) -> None:
        """Send an unacknowledged chunk, and log a new warning."""
        if self._upload:
            self._upload.send_if_due()
        warning = self.warning
        if warning != self._logged_warning:
            self._logged_warning = warning
            self._log(warning or "the spool no longer drops or delays steps")

    def open_queue(self) -> StepQueue:
        """Return the queue for the steps that follow the latest status."""
        config, status = self._config, self._status
        start = status.get_robot_totals(self._robot)
        if config.rate:
            origin = Origin(
                run_id=status.run_id,
                run_directory=status.run_directory,
                robot=self._robot,
                spec=self._spec,
            )
            capacity = config.robot.buffer_steps if config.robot else _SIMULATION_CAPACITY
            self._queue = Spool(start, self._directory, origin, capacity)
        else:  # In lockstep, a resumed run takes the missing steps again.
            self._queue = StepQueue(start)
        return self._queue

    def close(self) -> None:
        """Write the undelivered steps to disk, and log how many wait and where."""
        spool = self._queue
        if isinstance(spool, Spool):
            spool.close()
            if lost_count := spool.unwritten_count:
                cause = spool.write_error or "the disk does not respond"
                self._log(
                    f"{lost_count} undelivered steps are lost: cannot write the spool "
                    f"{self._directory}: {cause}"
                )
            if waiting_count := len(spool) - lost_count:
                self._log_waiting(waiting_count, self._directory, self._status.run_directory)
        elif self._upload is None:
            self._log_spools(self._list_spools())
        else:
            self._log_spools([self._directory])

    @property
    def _directory(self) -> Path:
        return spool_format.get_spool_directory(self._root, self._status.run_id, self._robot)

    def _require_continuation(self, queue: StepQueue, status: AggregatorStatus) -> None:
        if status.run_id != self._status.run_id:
            raise DaggerError(
                f"the aggregator now records another run, {status.run_directory}, and this "
                f"robot's steps belong to {self._status.run_directory}; restart the robot's side"
            )
        if not queue.continues_from(status.get_robot_totals(self._robot)):
            raise DaggerError(
                f"the run {status.run_directory} has gained or lost steps while its aggregator "
                "was down; restart the robot's side"
            )

    def _start_upload(self) -> None:
        self._log_spools([path for path in self._list_spools() if path != self._directory])
        self._upload = SpoolUpload(self._directory, self._spec, self._send_chunk, self._log)
        if not self._upload.is_finished:
            self._log(f"delivering the spooled steps in {self._directory}")

    def _list_spools(self) -> list[Path]:
        """Return this robot's spool directories, for all runs."""
        directories = sorted(self._root.glob("*/"))
        return [path for path in directories if path.name.partition(".")[2] == self._robot]

    def _log_spools(self, directories: list[Path]) -> None:
        for directory in directories:
            with suppress(OSError):
                step_count, run_directory = spool_format.summarize_spool(directory)
                if step_count:
                    self._log_waiting(step_count, directory, run_directory)

    def _log_waiting(self, step_count: int, directory: Path, run_directory: str) -> None:
        self._log(
            f"{step_count} undelivered steps wait in {directory}; they are delivered when this "
            f"robot next starts with the run {run_directory}"
        )
