"""Rebuilds the metrics from the intact rows of both copies, and the intact models."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.core.spec import Spec
from dagger_ros.data import checksums, columns, layout, metrics_file, model_checksum
from dagger_ros.data.checksums import CorruptionError
from dagger_ros.data.views import View

# A newline, or the start of a row whose preceding newline is damaged.
_ROW_BOUNDARY = re.compile(rb'\n|(?=\{"round":)')


class RoundsSalvage:
    """Scans a run's metrics and models on construction.

    Attributes:
        rounds: The rows to keep. Their totals still count the lost steps.
        lost_models: The versions whose files are corrupt or missing.
    """

    def __init__(
        self,
        run_directory: Path,
        steps: pa.Table,
        views: Sequence[View],
        *,
        require_checksums: bool,
    ) -> None:
        self._views = views
        self.problems: list[str] = []
        self.notes: list[str] = []
        try:
            metrics_file.read_rounds(run_directory, require_checksums=require_checksums)
        except CorruptionError as error:
            self.problems.append(error.problem)
        journal_path = run_directory / layout.JOURNAL / layout.METRICS
        journal_lines = checksums.split_json_lines(checksums.read_optional_file(journal_path))
        if not all(map(checksums.has_valid_checksum, journal_lines)):
            self.problems.append(f"{journal_path} is damaged")
        rows = dict(_read_intact_rows(run_directory / layout.METRICS, require_checksums))
        rows |= _read_intact_rows(journal_path, require_checksums=True)
        self.lost_models = [
            row.model
            for _, row in sorted(rows.items())
            if not row.model_lost and not model_checksum.is_model_intact(run_directory, row.model)
        ]
        self.problems += [
            f"{layout.get_model_path(run_directory, version)} is corrupt or missing"
            for version in self.lost_models
        ]
        self.rounds: list[RoundMetrics] = []
        for index in range(self._count_kept_rounds(rows)):
            row = rows.get(index) or self._create_placeholder(run_directory, index, steps)
            self.rounds.append(self._exclude_lost_models(row))
        newest_model = max(layout.list_model_versions(run_directory), default=0)
        if self.problems and newest_model > max(rows, default=-1) + 1:
            self.notes.append(
                "the newest models have no intact metrics, so their rounds will be trained again; "
                "repeat any rollback of those models"
            )

    def _count_kept_rounds(self, rows: dict[int, RoundMetrics]) -> int:
        """Leave out the last rounds whose model or row is lost: the trainer redoes those."""
        kept = (
            index
            for index, row in rows.items()
            if row.model not in self.lost_models or row.rolled_back
        )
        return max(kept, default=-1) + 1

    def _create_placeholder(self, run_directory: Path, index: int, steps: pa.Table) -> RoundMetrics:
        """Return a row for a round whose metrics are lost. Its model is not trained further."""
        self.notes.append(f"the metrics of round {index} are lost")
        if not model_checksum.is_model_intact(run_directory, index + 1):
            self.lost_models.append(index + 1)
        row_count = np.searchsorted(steps["round"].to_numpy(), index, "right")
        view_index = self._find_view_index(run_directory, index + 1)
        previous = next((row for row in reversed(self.rounds) if row.view == view_index), None)
        return RoundMetrics(
            round=index,
            model=index + 1,
            steps=steps["index"][row_count - 1].as_py() + 1 if row_count else 0,
            labels=0,
            episodes=0,
            beta=math.nan,
            loss=math.nan,
            risk=None,
            risk_bias=None,
            held_out=None,
            collected=None,
            interventions={},
            warning="",
            trials={},
            accepted=False,
            driving=previous.driving if previous else 0,
            best=previous.best if previous else 0,
            train_seconds=0.0,
            judge_seconds=0.0,
            view=view_index,
        )

    def _find_view_index(self, run_directory: Path, version: int) -> int:
        """Return a view whose spec fits the model, preferably that of the preceding round."""
        previous_index = self.rounds[-1].view if self.rounds else 0
        if not self._views or version in self.lost_models:
            return previous_index
        header = model_checksum.read_model_header(layout.get_model_path(run_directory, version))
        assert header
        spec = Spec.model_validate(header["spec"])
        fitting_indices = (
            index
            for index in (previous_index, *range(len(self._views)))
            if spec.has_same_observations(self._views[index].spec)
        )
        return next(fitting_indices, previous_index)

    def _exclude_lost_models(self, row: RoundMetrics) -> RoundMetrics:
        """Return `row` with the newest accepted model in place of any lost one that it names."""
        if row.model in self.lost_models:
            row = row.model_copy(update={"model_lost": True, "accepted": False, "loss": math.nan})
        same_view = [kept for kept in (*self.rounds, row) if kept.view == row.view]
        accepted = [kept.model for kept in same_view if kept.accepted]
        replacement = max(accepted, default=0)
        named = {"driving": row.driving, "best": row.best}
        update = {key: replacement for key, model in named.items() if model in self.lost_models}
        return row.model_copy(update=update)


def list_unended_rounds(rounds: Sequence[RoundMetrics], steps: pa.Table) -> list[RoundMetrics]:
    """Return the rows of the rounds whose last step is not among `steps`."""
    ended = set(steps["round"].to_numpy()[columns.to_bool_array(steps["ends_round"])].tolist())
    return [row for row in rounds if row.round not in ended]


def recount_totals(rounds: Sequence[RoundMetrics], steps: pa.Table) -> list[RoundMetrics]:
    """Return `rounds` with the totals of the renumbered dataset `steps`."""
    all_totals = columns.count_round_totals(steps, len(rounds))
    return [
        row.model_copy(update=dict(zip(("steps", "labels", "episodes"), totals, strict=True)))
        for row, totals in zip(rounds, all_totals, strict=True)
    ]


def _read_intact_rows(path: Path, require_checksums: bool) -> Iterator[tuple[int, RoundMetrics]]:
    rows: list[RoundMetrics] = []
    for text in _ROW_BOUNDARY.split(checksums.read_optional_file(path)):
        line = text[: text.rfind(b"}") + 1]
        with suppress(ValueError):
            row = metrics_file.decode_round(line, require_checksum=require_checksums)
            if checksums.has_valid_checksum(line) or _is_plausible(row, rows):
                rows.append(row)
                yield row.round, row


def _is_plausible(row: RoundMetrics, earlier_rows: list[RoundMetrics]) -> bool:
    if row.round == len(earlier_rows):
        return metrics_file.is_consistent_format1_row(row, earlier_rows)
    return row.model == row.round + 1 and max(row.driving, row.best) <= row.model
