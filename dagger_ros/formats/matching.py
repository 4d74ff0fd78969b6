"""Finds the dataset's column for each value of a run: by name, or by index if that is safe."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from dagger_ros.core.errors import DaggerError
from dagger_ros.formats.options import ImportOptions
from dagger_ros.formats.value_names import RunValue, normalize_name, split_quantity

# In this order, these features are a whole observation by their formats' conventions.
_STATE_FEATURES = ("state", "qpos", "environment_state")
# A name that only numbers its value, such as `motor_0` or `state[0]`.
_NUMBERED_NAME = re.compile(r"(motor|state|action|dim|axis)?_?\d+|.*\[\d+\]")


class Feature(Protocol):
    """A numeric array in each frame of a dataset."""

    @property
    def key(self) -> str:
        """Its name in the dataset."""

    @property
    def name(self) -> str:
        """The key without the format's prefix."""

    @property
    def size(self) -> int:
        """The number of values."""

    @property
    def value_names(self) -> tuple[str, ...]:
        """The name of each value; empty if the dataset gives none."""


class Column(NamedTuple):
    """One value of a feature. Its `name` is "" if the dataset gives none."""

    feature_index: int
    value_index: int
    name: str


class ColumnMatcher:
    """Matches the values of an observation, or of an action, with the columns of `features`.

    Attributes:
        used_names: The keys of `options.names` that applied to a value.
        is_reordered: Whether the names gave an order other than the dataset's.
        index_matched: The descriptions of the values that were matched by index.
    """

    def __init__(self, features: Sequence[Feature], options: ImportOptions, kind: str) -> None:
        self._features, self._options, self._kind = features, options, kind
        self.used_names: set[str] = set()
        self.is_reordered = False
        self.index_matched: list[str] = []
        self._columns = [_list_columns(index, feature) for index, feature in enumerate(features)]
        self._columns_by_name: dict[str, list[Column]] = defaultdict(list)
        for feature, columns in zip(features, self._columns, strict=True):
            for column in columns:
                for name in self._list_column_names(feature, column):
                    self._columns_by_name[name].append(column)

    def match_groups(self, groups: Sequence[Sequence[RunValue]]) -> list[Column]:
        """Return a column for each value of the sensors or action bindings `groups`, or raise."""
        values = [value for group in groups for value in group]
        found = [column for group in groups for column in self.match_group(group)]
        columns = [column for column in found if column]
        if len(set(columns)) == len(values):
            self.is_reordered = columns != sorted(columns)
            return columns
        ordered = self.list_leading_columns(len(values), is_forced=self._options.match_by_index)
        is_consistent = all(
            column in (None, expected) for column, expected in zip(found, ordered, strict=False)
        )
        if ordered and self._is_order_safe(values, ordered, is_consistent=is_consistent):
            self.index_matched.append(f"the {self._kind}")
            return ordered
        raise self._create_error(values, found)

    def match_group(self, values: Sequence[RunValue]) -> list[Column | None]:
        """Return the column of each value of one sensor or binding, or None where it has none."""
        group_name = values[0].groups[0]
        feature_index = self._find_feature(group_name)
        found = [self.find_column(value, feature_index) for value in values]
        if any(found) or feature_index is None:
            return found
        columns = self._columns[feature_index]
        if len(columns) != len(values) or not self._is_order_safe(values, columns):
            return found
        if any(value.is_named for value in values):
            self.index_matched.append(group_name)
        return list(columns)

    def find_column(self, value: RunValue, feature_index: int | None = None) -> Column | None:
        """Return the only column with one of the names of `value`, preferring one feature's."""
        for name in self._list_source_names(value):
            columns = self._columns_by_name.get(name, [])
            preferred = [column for column in columns if column.feature_index == feature_index]
            if len(preferred or columns) == 1:
                return (preferred or columns)[0]
        return None

    def list_leading_columns(self, count: int, *, is_forced: bool) -> list[Column]:
        """Return the columns of the first features if they total `count`, or else none.

        Args:
            is_forced: Whether to use features whose order no format defines.
        """
        columns: list[Column] = []
        is_any_allowed = is_forced or self._kind == "action" or len(self._features) == 1
        for feature, feature_columns in zip(self._features, self._columns, strict=True):
            if len(columns) < count and (is_any_allowed or feature.name in _STATE_FEATURES):
                columns += feature_columns
        return columns if len(columns) == count else []

    def _list_column_names(self, feature: Feature, column: Column) -> set[str]:
        """Return the names of a column. One with an index is for `--map`."""
        names = {f"{feature.key}[{column.value_index}]"}
        if feature.size == 1:
            names |= {feature.key, feature.name}
        if not column.name:
            return names
        name = normalize_name(column.name)
        joint, quantity = split_quantity(name)
        if not quantity and feature.name in ("qvel", "velocity", "effort"):
            name += ".effort" if feature.name == "effort" else ".velocity"
        if self._kind == "action":
            names.add(joint)
        return names | {name, f"{feature.key}.{name}", f"{feature.name}.{name}"}

    def _list_source_names(self, value: RunValue) -> list[str]:
        """Return the names that the source may have for `value`, after `--map`."""
        for run_name, source_name in self._options.names.items():
            source_name = normalize_name(source_name)
            if run_name == value.joint and self._kind == "observation":
                joint = split_quantity(source_name)[0]
                names = [f"{joint}.{value.quantity}"]
                if value.quantity == "position":
                    names.append(joint)
            elif normalize_name(run_name) in value.aliases:
                names = [source_name]
            else:
                continue
            if any(name in self._columns_by_name for name in names):
                self.used_names.add(run_name)
                return names
        # A name that `--map` gives to another value is not this value's.
        reserved = {split_quantity(name)[0] for name in self._options.names.values()}
        return [name for name in value.aliases if split_quantity(name)[0] not in reserved]

    def _find_feature(self, group_name: str) -> int | None:
        source_name = self._options.names.get(group_name, group_name)
        for index, feature in enumerate(self._features):
            if source_name in (feature.key, feature.name):
                self.used_names.add(group_name)
                return index
        return None

    def _is_order_safe(
        self, values: Sequence[RunValue], columns: Sequence[Column], *, is_consistent: bool = True
    ) -> bool:
        """Return whether no name contradicts a match by index."""
        if self._options.match_by_index:
            return True
        if not is_consistent:
            return False
        if len(values) == 1:
            return True
        return not any(
            value.is_named and _is_meaningful(column) and self.find_column(value) != column
            for value, column in zip(values, columns, strict=True)
        )

    def _create_error(
        self, values: Sequence[RunValue], found: Sequence[Column | None]
    ) -> DaggerError:
        counts = Counter(found)
        unmatched = [
            value.name
            for value, column in zip(values, found, strict=True)
            if column is None or counts[column] > 1
        ]
        features = "; ".join(map(_describe_feature, self._features)) or "none"
        remedy = "Name each with --map RUN_NAME=SOURCE_NAME"
        if self.list_leading_columns(len(values), is_forced=True):
            remedy += ", or pass --match-by-index if both have the same order"
        return DaggerError(
            f"the dataset does not fit this robot: its {self._kind} has no unique match for "
            f"{len(unmatched)} of the robot's {len(values)} values: {', '.join(unmatched):.400}. "
            f"Its features are {features:.800}. {remedy}."
        )


def _list_columns(feature_index: int, feature: Feature) -> list[Column]:
    names = feature.value_names or ("",) * feature.size
    return [Column(feature_index, index, name) for index, name in enumerate(names)]


def _is_meaningful(column: Column) -> bool:
    """Return whether the column's name says more than its index does."""
    return bool(column.name) and not _NUMBERED_NAME.fullmatch(column.name)


def _describe_feature(feature: Feature) -> str:
    return f"{feature.key} ({', '.join(feature.value_names) or f'{feature.size} unnamed values'})"
