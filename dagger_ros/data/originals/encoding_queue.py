"""Encodes originals on a thread, between the control tick and the send buffer."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

from dagger_ros.core.readings import Readings, is_image
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import Row
from dagger_ros.data.originals.encoder import OriginalsEncoder

# Outlasts a brief overload, and bounds both memory and the further steps that a kill then loses.
MAX_BACKLOG_NANOSECONDS = 2_000_000_000


class EncodingQueue:
    """Returns rows in the order of `add_row`, with their `originals`.

    Attributes:
        skipped_count: The rows whose full-size images were dropped, because the encoder was more
            than `MAX_BACKLOG_NANOSECONDS` behind the newest row.
    """

    def __init__(self, spec: Spec) -> None:
        self._encoder = OriginalsEncoder(spec)
        self._executor = ThreadPoolExecutor(1, "originals")
        self._results: deque[Row | Future[Row]] = deque()
        self._newest_stamp = 0
        self.skipped_count = 0

    def __len__(self) -> int:
        return len(self._results)

    def add_row(self, row: Row, readings: Readings) -> None:
        """Queue a row. Its readings must not be modified afterwards."""
        self._newest_stamp = row.stamp
        if readings := self._encoder.select_readings(readings):
            self._results.append(self._executor.submit(self._encode_row, row, readings))
        else:
            self._results.append(row)

    def pop_rows(self, *, wait: bool) -> list[Row]:
        """Remove and return the leading rows that are encoded, or all rows if `wait`."""
        rows = []
        while self._results:
            result = self._results[0]
            if isinstance(result, Future):
                if not wait and not result.done():
                    break
                result = result.result()
            rows.append(result)
            self._results.popleft()
        return rows

    def _encode_row(self, row: Row, readings: Readings) -> Row:
        is_behind = self._newest_stamp - row.stamp > MAX_BACKLOG_NANOSECONDS
        if is_behind and any(map(is_image, readings.values())):
            self.skipped_count += 1
            readings = {name: value for name, value in readings.items() if not is_image(value)}
        return row._replace(originals=self._encoder.encode_readings(readings, row.step.episode))
