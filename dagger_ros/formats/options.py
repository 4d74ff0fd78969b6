"""The options of an import, which state what a recording leaves ambiguous."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from dagger_ros.core.errors import DaggerError

# The default of `gap`, in seconds.
DEFAULT_GAP = 1.0
SOURCE_CONTROLS = ("position", "relative", "velocity")
# The attributes that only a dataset has a use for, and those that a stored run has no use for.
DATASET_OPTIONS = ("source_rate", "match_by_index", "action_keys", "mask")
CONVERSION_OPTIONS = (*DATASET_OPTIONS, "source_control", "names", "scale", "offset")
_MAX_GAP = 3600
_MAX_SOURCE_RATE = 100_000
_NAMED_FACTORS = {"deg": math.pi / 180, "-deg": -math.pi / 180}


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """How to interpret a recording. Each attribute is an option of `dagger-ros import`.

    Attributes:
        gap: Seconds without a command that end an episode.
        source_rate: A dataset's frames per second. It overrides the dataset's timestamps.
        source_control: What the recorded commands are. The default is the robot's own commands.
        names: The source's name for a joint, a value, a sensor or a camera of the run.
        match_by_index: Whether values whose names differ are matched in order.
        scale: Factors by value name or pattern. A value becomes `source * scale + offset`.
        offset: Offsets in the run's units, likewise.
        max_clipped: The largest fraction of steps that may be beyond the config's limits.
        action_keys: The dataset's features that, concatenated, are the action.
        mask: The robomimic filter key that selects the episodes.
    """

    gap: float | None = None
    source_rate: float | None = None
    source_control: str | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    match_by_index: bool = False
    scale: Mapping[str, float] = field(default_factory=dict)
    offset: Mapping[str, float] = field(default_factory=dict)
    max_clipped: float = 0.1
    action_keys: tuple[str, ...] = ()
    mask: str = ""

    def __post_init__(self) -> None:
        _require_positive("--gap", self.gap, _MAX_GAP)
        _require_positive("--source-rate", self.source_rate, _MAX_SOURCE_RATE)
        if self.source_control not in (None, *SOURCE_CONTROLS):
            raise DaggerError(
                f"--source-control is {self.source_control!r}; expected one of "
                f"{', '.join(SOURCE_CONTROLS)}"
            )
        if not 0 <= self.max_clipped <= 1:
            raise DaggerError(f"--max-clipped is {self.max_clipped}; expected a fraction, 0 to 1")
        for name, factor in self.scale.items():
            if not (math.isfinite(factor) and factor):
                raise DaggerError(f"--scale {name} is {factor}; expected a finite, non-zero factor")
        for name, offset in self.offset.items():
            if not math.isfinite(offset):
                raise DaggerError(f"--offset {name} is {offset}; expected a finite number")

    def reject_options(self, names: Iterable[str], source_description: str) -> None:
        """Raise if any of the attributes `names` is set, because the source has no use for it."""
        for name in names:
            if getattr(self, name):
                flag = {"names": "map", "action_keys": "action-key"}.get(name, name)
                raise DaggerError(
                    f"--{flag.replace('_', '-')} does not apply to {source_description}"
                )


def parse_names(arguments: Iterable[str]) -> dict[str, str]:
    """Parse the arguments of `--map`, each `RUN_NAME=SOURCE_NAME`."""
    names: dict[str, str] = {}
    for argument in arguments:
        run_name, _, source_name = map(str.strip, argument.partition("="))
        if not (run_name and source_name):
            raise DaggerError(f"--map is {argument!r}; expected RUN_NAME=SOURCE_NAME")
        if names.setdefault(run_name, source_name) != source_name:
            raise DaggerError(f"--map gives two names for {run_name}")
    return names


def parse_numbers(arguments: Iterable[str], flag: str) -> dict[str, float]:
    """Parse the arguments of `--scale` or `--offset`, each `[NAME=]NUMBER`."""
    numbers: dict[str, float] = {}
    named_numbers = _NAMED_FACTORS if flag == "--scale" else {}
    for argument in arguments:
        name, _, text = map(str.strip, argument.rpartition("="))
        try:
            number = named_numbers.get(text) or float(text)
        except ValueError:
            raise DaggerError(f"{flag} is {argument!r}; expected [NAME=]NUMBER") from None
        name = name or "*"
        if name in numbers:
            raise DaggerError(f"{flag} gives two numbers for {name}")
        numbers[name] = number
    return numbers


def _require_positive(flag: str, value: float | None, maximum: float) -> None:
    if value is not None and not 0 < value <= maximum:
        raise DaggerError(f"{flag} is {value}; expected a number above 0, up to {maximum}")
