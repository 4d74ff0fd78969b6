"""Stores the steps received from one robot or a fleet in the dataset."""

from collections import Counter

from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.core.spec_sensors import find_conflicts
from dagger_ros.core.status import TrainerStatus
from dagger_ros.core.step import Row
from dagger_ros.data import columns
from dagger_ros.data.dataset import DatasetWriter
from dagger_ros.data.reorder_buffer import ReorderBuffer, matches_spec
from dagger_ros.data.run import Run
from dagger_ros.data.spool_format import Origin, SpooledStep
from dagger_ros.data.spool_renumbering import SpoolRenumbering
from dagger_ros.data.spool_upload import SpoolReceipt
from dagger_ros.data.step_sequencer import StepSequencer


class StepReceiver:
    """Orders received steps. A fleet's steps are also renumbered and divided into rounds.

    Attributes:
        counts: The rows that were dropped, by cause.
    """

    def __init__(self, config: Config, spec: Spec, run: Run, dataset: DatasetWriter) -> None:
        self._config = config
        self._spec = spec
        self._run = run
        self.dataset = dataset
        self._fleet_sequencer: StepSequencer | None = None
        if config.fleet:
            self._fleet_sequencer = StepSequencer(
                dataset.synced_progress, columns.group_indices_by_robot(run.read_steps())
            )
        self._reorder_buffers: dict[str, ReorderBuffer] = {}
        self._renumberings: dict[str, SpoolRenumbering] = {}
        self.counts = Counter(duplicate=0, misshapen=0)

    def add_row(self, robot: str, row: Row) -> None:
        """Buffer a row from a running robot, and store the rows that are now in order."""
        if robot not in self._reorder_buffers:
            self._reorder_buffers[robot] = ReorderBuffer(
                self._spec, self.dataset.synced_progress.get_robot_totals(robot), self.counts
            )
            self._renumberings.pop(robot, None)
        for ordered_row in self._reorder_buffers[robot].add_row(row):
            step = ordered_row.step
            step.robot = robot
            if self._fleet_sequencer:
                self._fleet_sequencer.renumber_step(step)
                round_tracker = self._fleet_sequencer.round_tracker
                round_tracker.close_round_if_due(step, self._config, cuts_episode=False)
            self.dataset.append(ordered_row)

    def update_trainer_status(self, status: TrainerStatus) -> None:
        """Pass the status to the tracker of a fleet's rounds."""
        if self._fleet_sequencer:
            self._fleet_sequencer.round_tracker.update_trainer_status(status)

    def add_spooled(self, robot: str, origin: Origin, steps: list[SpooledStep]) -> SpoolReceipt:
        """Store those of a restarted robot's spooled `steps` that the run lacks, and sync them."""
        last_stamp = steps[-1].row.stamp
        try:
            self._require_matching_origin(robot, origin, steps)
        except DaggerError as error:
            return SpoolReceipt(last_stamp=last_stamp, refusal=str(error))
        self.dataset.sync()
        self._reorder_buffers.pop(robot, None)
        if robot not in self._renumberings:
            self._renumberings[robot] = SpoolRenumbering(
                self._config, robot, self._run.create_reader()
            )
        progress = self.dataset.synced_progress
        sequencer = self._fleet_sequencer or StepSequencer(progress)
        rows = self._renumberings[robot].renumber(
            steps, sequencer, progress.get_robot_totals(robot).lost
        )
        recorded_spec = self._find_recorded_spec(origin)
        for row in rows:
            self.dataset.append(row, recorded_spec)
        self.dataset.sync()
        return SpoolReceipt(
            last_stamp=last_stamp,
            run_steps=self.dataset.synced_progress.steps,
            added_steps=len(rows),
        )

    def _require_matching_origin(
        self, robot: str, origin: Origin, steps: list[SpooledStep]
    ) -> None:
        if (origin.run_id, origin.robot) != (self._run.run_id, robot):
            raise DaggerError(f"it belongs to robot '{origin.robot}' of {origin.run_directory}")
        spec = origin.spec or self._spec
        if conflicts := find_conflicts(spec, self._run.spec, check_limits=False):
            raise DaggerError(f"the run does not fit this robot: {'; '.join(conflicts)}")
        if not all(matches_spec(step.row, spec) for step in steps):
            raise DaggerError("its observations or actions have other sizes than the run's")

    def _find_recorded_spec(self, origin: Origin) -> Spec | None:
        """Return the spec of spooled steps, if the run's view or sensors have changed since."""
        if origin.spec is None:
            return None
        run_spec = self._run.spec
        spec = origin.spec.with_encoding(run_spec.encoding).replace(action=run_spec.action)
        return None if spec == run_spec else spec
