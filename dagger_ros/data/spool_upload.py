"""Uploads the spool that an earlier robot process left, one acknowledged chunk at a time."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from dagger_ros.core.record import Record
from dagger_ros.core.spec import Spec
from dagger_ros.data import spool_format
from dagger_ros.data.step_queue import split_batches

RESEND_SECONDS = 1.0
# Below Linux's default UDP receive buffer, so that a chunk's fragments do not overflow it.
_CHUNK_BYTES = 150_000
_STEP_METADATA_BYTES = 600


class SpoolReceipt(Record):
    """The aggregator's reply to a chunk, sent once the chunk is on its disk.

    Attributes:
        last_stamp: The stamp of the chunk's last step, which identifies the chunk.
        run_steps: The run's step count after the chunk.
        added_steps: The chunk's steps that the run did not already have.
        refusal: Why the chunk was not stored, or "".
    """

    last_stamp: int
    run_steps: int = 0
    added_steps: int = 0
    refusal: str = ""


class SpoolUpload:
    """Deletes a segment only after the aggregator has stored all of its steps.

    This reads the disk in the calling thread, so it must finish before control begins.

    Attributes:
        run_steps: The run's step count according to the latest receipt.
        added_steps: The steps that the run has gained from this upload.
    """

    def __init__(
        self,
        directory: Path,
        spec: Spec,
        send_chunk: Callable[[bytes], None],
        warn: Callable[[str], None],
    ) -> None:
        self._directory, self._send_chunk, self._warn = directory, send_chunk, warn
        step_bytes = _STEP_METADATA_BYTES + 8 * spec.size + spec.pixel_count
        self._chunk_steps = max(1, _CHUNK_BYTES // step_bytes)
        self.run_steps = self.added_steps = 0
        self._refusal = ""
        self._resend_time = 0.0
        self._chunks = self._read_chunks()
        self._chunk = next(self._chunks, None)

    @property
    def is_finished(self) -> bool:
        """Whether every segment has been stored or refused."""
        return self._chunk is None

    def send_if_due(self) -> None:
        """Send the current chunk, unless its receipt may still be on its way."""
        if self._chunk and time.monotonic() >= self._resend_time:
            self._resend_time = time.monotonic() + RESEND_SECONDS
            self._send_chunk(self._chunk[1])

    def on_receipt(self, receipt: SpoolReceipt) -> None:
        """Advance to the next chunk, if `receipt` is for the current one."""
        if self._chunk is None or receipt.last_stamp != self._chunk[0]:
            return
        self._refusal = receipt.refusal
        self.run_steps = max(self.run_steps, receipt.run_steps)
        self.added_steps += receipt.added_steps
        self._chunk, self._resend_time = next(self._chunks, None), 0.0
        self.send_if_due()

    def _read_chunks(self) -> Iterator[tuple[int, bytes]]:
        """Yield each chunk's last stamp and bytes. The generator resumes after its receipt."""
        for path in spool_format.list_segments(self._directory):
            try:
                yield from self._read_segment(path)
            except OSError as error:
                self._warn(f"cannot process the spool file {path}: {error.strerror}; it is kept")
        with suppress(OSError):
            self._directory.rmdir()

    def _read_segment(self, path: Path) -> Iterator[tuple[int, bytes]]:
        reader = spool_format.SegmentReader(path)
        all_steps = list(reader)
        rows = [step.row for step in all_steps]
        for span in split_batches(rows, self._chunk_steps, _CHUNK_BYTES):
            steps = all_steps[span]
            assert reader.origin
            yield steps[-1].row.stamp, spool_format.encode_record(reader.origin, steps)
            if self._refusal:
                self._warn(f"the spool file {path} was refused, and is kept: {self._refusal}")
                return
        if reader.is_corrupt:
            kept_path = path.rename(path.with_suffix(".corrupt"))
            self._warn(f"the spool file {kept_path} is corrupt; only its intact steps were stored")
        else:
            path.unlink()
