"""One stored episode for playback: its timeline, its plots, and its images and scans."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.operator_view import ScanGauge, compress_reading
from dagger_ros.core.readings import Scan
from dagger_ros.core.spec import Spec
from dagger_ros.data import columns
from dagger_ros.data.originals.reader import OriginalsReader
from dagger_ros.data.step_categories import compute_intervention_mask, match_text

_MAX_PLOTTED_VALUES = 32
_MAX_PLOT_POINTS = 1500
_PLOTTED_COLUMNS = ("action", "policy_action", "base_action")


class StoredTakeover(NamedTuple):
    """One takeover. `start` and `end` are a half-open range of the episode's rows."""

    stamp: int
    start: int
    end: int
    label_count: int
    index_range: tuple[int, int]


class EpisodePlayback:
    """Decodes an episode's images on request. In ascending order, each is decoded once."""

    def __init__(self, spec: Spec, steps: pa.Table) -> None:
        self.spec = spec
        self.steps = steps
        self.indices = columns.to_array(steps["index"])
        self._originals = OriginalsReader(steps, spec)
        self._cameras = {camera.name: camera for camera in spec.all_cameras}
        self._scans = {part.name: part for part in spec.all_parts if part.is_scan}

    def list_takeovers(self) -> list[StoredTakeover]:
        """Return each press of the take-over button, or span that a scripted expert drove."""
        steps = self.steps
        is_engaged = match_text(steps, "driver", "expert") | columns.to_bool_array(steps["engaged"])
        starts = np.flatnonzero(compute_intervention_mask(steps))
        is_labelled = columns.to_bool_array(steps["label"].is_valid())
        if len(steps) > 1 and is_labelled[-1] and steps["driver"][-1].as_py() == "hold":
            is_engaged[-1] |= is_engaged[-2]  # The operator ended the episode during a takeover.
        ends = np.flatnonzero(is_engaged & ~np.append(is_engaged[1:], False)) + 1
        stamps = columns.to_array(steps["stamp"])
        return [
            StoredTakeover(
                stamp=int(stamps[start]),
                start=start,
                end=end,
                label_count=int(is_labelled[start:end].sum()),
                index_range=(int(self.indices[start]), int(self.indices[end - 1]) + 1),
            )
            for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
        ]

    def describe(self, hidden_mask: NDArray[np.bool_]) -> dict[str, Any]:
        """Return the page's data, given the dataset's `hidden_mask`. Long plots are subsampled."""
        is_hidden = hidden_mask[self.indices]
        rows = columns.select_evenly_spaced(len(self.steps), _MAX_PLOT_POINTS)
        sampled = self.steps.select([*_PLOTTED_COLUMNS, "uncertainty"]).take(rows)
        shapes = self._originals.get_shapes(0)
        action = self.spec.action
        return {
            "step_count": len(self.steps),
            "cameras": [name for name in self._cameras if name in shapes],
            "scans": [name for name in self._scans if name in shapes],
            "drivers": _find_spans(np.array(self.steps["driver"].to_pylist())),
            "hidden": [span for span in _find_spans(is_hidden) if span["value"]],
            "takeovers": [
                {
                    "stamp": str(takeover.stamp),  # It exceeds JavaScript's integers.
                    "start": takeover.start,
                    "end": takeover.end,
                    "labels": takeover.label_count,
                    "is_hidden": bool(is_hidden[takeover.start : takeover.end].all()),
                }
                for takeover in self.list_takeovers()
            ],
            "rows": rows.tolist(),
            "action_names": action.names[:_MAX_PLOTTED_VALUES],
            "uncertainty": _round_values(sampled["uncertainty"].to_pylist()),
            **{name: self._list_series(sampled[name]) for name in _PLOTTED_COLUMNS},
        }

    def read_jpeg(self, name: str, row: int) -> bytes:
        """Return the image of camera `name` at the episode's step `row`."""
        try:
            return compress_reading(self._cameras[name], self._originals.read_image(row, name))
        except KeyError:
            raise DaggerError(f"step {row} has no image of a camera {name!r}") from None

    def read_scan(self, name: str, row: int) -> ScanGauge:
        """Return the scan `name` at the episode's step `row`."""
        scan = self._originals.read_original(row, name) if name in self._scans else None
        if not isinstance(scan, Scan):
            raise DaggerError(f"step {row} has no scan {name!r}")
        return ScanGauge.from_scan(name, scan, self._scans[name].max_range)

    def _list_series(self, column: pa.ChunkedArray) -> list[list[float | None]]:
        """Return one series for each value of an action column."""
        if column.null_count == len(column):
            return []
        actions = column.to_pylist()
        return [
            _round_values([action and action[index] for action in actions])
            for index in range(min(self.spec.action.size, _MAX_PLOTTED_VALUES))
        ]


def _find_spans(values: NDArray[Any]) -> list[dict[str, Any]]:
    """Return the half-open row ranges of equal consecutive `values`."""
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1])).tolist()
    ends = [*starts[1:], len(values)]
    return [
        {"start": start, "end": end, "value": values[start].item()}
        for start, end in zip(starts, ends, strict=True)
    ]


def _round_values(values: list[float | None]) -> list[float | None]:
    return [None if value is None else float(f"{value:.4g}") for value in values]
