"""Reads every intact batch of a damaged dataset, and collects what is known about the others."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from dagger_ros.core.spec import Spec
from dagger_ros.data import checksums, columns, commit_log, dataset, layout
from dagger_ros.data.arrow_messages import DECODE_ERRORS
from dagger_ros.data.commit_log import Commit, HiddenRange
from dagger_ros.data.segment import Segment, decode_spec_copy


@dataclass
class SalvagedSegment:
    """The intact steps of one dataset file, with a commit for each of their batches.

    Attributes:
        spec: The file's recorded spec.
    """

    number: int
    spec: Spec
    steps: pa.Table
    commits: list[Commit] = field(default_factory=list)
    problem: str = ""


class DatasetSalvage:
    """Scans a run's dataset on construction. All indices are those that the files store.

    Args:
        first_spec: The recorded spec of the files that store none.

    Attributes:
        steps: The intact steps, without the columns that depend on a file's spec.
        step_count: The number of steps that the dataset is known to have held.
        label_count: Likewise, of labels that were asked for.
        has_unreadable_tail: Whether an unknown number of further steps may be lost.
        logged_ranges: The `hides` values in the commit log.
        unverified_ranges: The `hides` values read from damaged batches that are not in the log.
        accounted_spans: Index spans whose `hides` values are all in one of those two lists.
    """

    def __init__(self, run_directory: Path, first_spec: Spec) -> None:
        self._first_spec = first_spec
        log_path = run_directory / layout.COMMIT_LOG
        commits, is_log_intact = commit_log.decode_commits(checksums.read_optional_file(log_path))
        self.problems = [] if is_log_intact else [f"{log_path} is damaged"]
        self.step_count = self._next_intact_index = 0
        self.label_count = max((commit.labels for commit in commits), default=0)
        self.has_unreadable_tail = False
        self.logged_ranges = [hidden for commit in commits for hidden in commit.hides]
        self.unverified_ranges: list[HiddenRange] = []
        self.accounted_spans = [(commit.index, commit.index + commit.rows) for commit in commits]
        commits_by_segment: dict[int, dict[int, Commit]] = defaultdict(dict)
        for commit in commits:
            commits_by_segment[commit.segment][commit.offset] = commit
        self.segments = [
            self._salvage_segment(run_directory, number, commits_by_segment[number])
            for number in sorted({*commits_by_segment, *layout.list_segment_numbers(run_directory)})
        ]
        self.problems += [segment.problem for segment in self.segments if segment.problem]
        self.step_count = max([self.step_count, *(end for _, end in self.accounted_spans)])
        tables = [columns.create_schema(first_spec).empty_table()]
        tables += [segment.steps for segment in self.segments]
        self.steps = pa.concat_tables(table.select(columns.COMMON_COLUMNS) for table in tables)

    def _salvage_segment(
        self, run_directory: Path, number: int, commits: dict[int, Commit]
    ) -> SalvagedSegment:
        path = layout.get_segment_path(run_directory, number)
        spec = self._find_recorded_spec(run_directory, number)
        schema = columns.create_schema(spec)
        result = SalvagedSegment(number, spec, schema.empty_table())
        if path.exists():
            batches = self._salvage_batches(Segment(path, schema), commits, result)
            result.steps = dataset.combine_batches(batches, schema)
        missing_offsets = commits.keys() - {commit.offset for commit in result.commits}
        if missing_offsets and not result.problem:
            result.problem = dataset.describe_missing_steps(path, commits, min(missing_offsets))
        return result

    def _find_recorded_spec(self, run_directory: Path, number: int) -> Spec:
        """Prefer the journal's copy, whose checksum needs no other file."""
        copy_path = layout.get_spec_copy_path(run_directory, number)
        if copy_path.exists():
            if spec := decode_spec_copy(checksums.read_optional_file(copy_path)):
                return spec
            self.problems.append(f"{copy_path} is damaged")
        with suppress(*DECODE_ERRORS):
            path = layout.get_segment_path(run_directory, number)
            segment = Segment(path, columns.create_schema(self._first_spec))
            segment.read_schema()
            return segment.spec or self._first_spec
        return self._first_spec

    def _salvage_batches(
        self, segment: Segment, commits: dict[int, Commit], result: SalvagedSegment
    ) -> Iterator[pa.RecordBatch]:
        last_committed_offset = max(commits, default=-1)
        offset = 0
        while offset < len(segment.data):
            batch: pa.RecordBatch | None = None
            try:
                if offset == 0:
                    end = segment.read_schema()
                else:
                    batch, end = segment.read_batch(offset, commits.get(offset))
            except DECODE_ERRORS as error:
                if offset > last_committed_offset and segment.is_torn_tail(offset):
                    return
                problem = f"{segment.path} is damaged at byte {offset}: {error}"
                result.problem = result.problem or problem
                if offset == 0:
                    end = self._skip_schema(segment, result.spec, commits)
                else:
                    batch, end = self._salvage_damaged_batch(segment, offset, offset in commits)
            if batch is not None:
                commit = dataset.describe_batch(segment, offset, batch)
                if commit.index >= self._next_intact_index:
                    self.step_count = self._next_intact_index = commit.index + commit.rows
                    self.has_unreadable_tail = False
                    result.commits.append(commit)
                    yield batch
                else:
                    problem = f"{segment.path} repeats step {commit.index}"
                    result.problem = result.problem or problem
            offset = end

    def _skip_schema(self, segment: Segment, spec: Spec, commits: dict[int, Commit]) -> int:
        """Infer the columns of a file whose schema is damaged, and return the first offset."""
        infer_schema(segment, columns.create_schema(spec))
        offset = min(commits, default=0) or segment.find_intact_batch(1)
        self.has_unreadable_tail = offset is None
        return offset or len(segment.data)

    def _salvage_damaged_batch(
        self, segment: Segment, offset: int, is_logged: bool
    ) -> tuple[pa.RecordBatch | None, int]:
        """Return the batch if only its header is damaged, and the offset at which to continue."""
        with suppress(*DECODE_ERRORS):
            return segment.read_batch(offset, None)
        if segment.find_intact_batch(offset) != offset:
            with suppress(*DECODE_ERRORS):
                batch, end = segment.read_unverified_batch(offset)
                if not is_logged:
                    self._account_for_batch(batch)
                return None, end
        with suppress(*DECODE_ERRORS):
            return segment.repair_batch(offset)
        self.has_unreadable_tail = not is_logged
        return None, segment.find_intact_batch(offset + 1) or len(segment.data)

    def _account_for_batch(self, batch: pa.RecordBatch) -> None:
        """Count the steps of a batch whose body is damaged, and keep its plausible `hides`."""
        start, end = self.step_count, self.step_count + len(batch)
        self.step_count = end
        with suppress(*DECODE_ERRORS):
            hidden_ranges: tuple[HiddenRange, ...] = ()
            if batch["hides"].null_count < len(batch):
                needed = batch.select(["index", "hides", "robot"])
                needed.validate(full=True)
                hidden_ranges = commit_log.list_hidden_ranges(needed)
            if all(
                start <= hidden.step_index < end
                and 0 <= hidden.start < hidden.end <= hidden.step_index + 1
                for hidden in hidden_ranges
            ):
                self.unverified_ranges += hidden_ranges
                self.accounted_spans.append((start, end))


def infer_schema(segment: Segment, current: pa.Schema) -> bool:
    """Make `segment` use the first known schema that decodes a batch. Return whether one does."""
    offset = segment.find_intact_batch(1)
    if offset is not None:
        for schema in columns.list_earlier_schemas(current):
            segment.use_schema(schema)
            with suppress(*DECODE_ERRORS):
                segment.read_batch(offset, None)
                return True
    segment.use_schema(current)
    return False


def contradicts_schema(run_directory: Path, schema: pa.Schema) -> bool:
    """Return whether the dataset has intact batches, and none of its files fits `schema`."""
    has_intact_batch = False
    for number in layout.list_segment_numbers(run_directory):
        segment = Segment(layout.get_segment_path(run_directory, number), schema)
        with suppress(*DECODE_ERRORS):
            segment.read_schema()
            return False
        if infer_schema(segment, schema):
            return False
        has_intact_batch = has_intact_batch or segment.find_intact_batch(1) is not None
    return has_intact_batch
