"""LeRobot's names for the values of a spec, such as `shoulder_pan.pos`."""

from collections import Counter
from collections.abc import Sequence

from dagger_ros.core.spec import ObservationPart, Spec

_STATE_SUFFIXES = {"position": "pos", "velocity": "vel"}
# By control mode and unit. Only the values of joints have these units.
_ACTION_SUFFIXES = {
    ("position", "rad or m"): "pos",
    ("relative", "rad or m"): "delta",
    ("velocity", "rad/s or m/s"): "vel",
}
_JOINT_UNITS = ("rad or m", "rad/s or m/s", "N m or N")


def list_state_names(spec: Spec, parts: Sequence[ObservationPart]) -> list[str]:
    """Return a distinct name for each value of `parts`, which belong to `spec`."""
    return _choose_names([pair for part in parts for pair in _name_part(spec, part)])


def list_action_names(spec: Spec) -> list[str]:
    """Return a distinct name for each value of the action."""
    action = spec.action
    if not action.controls:
        return list(action.names)
    pairs = []
    for name, control, unit in zip(action.names, action.controls, action.units, strict=True):
        if suffix := _ACTION_SUFFIXES.get((control, unit)):
            pairs.append((f"{name.partition('.')[2]}.{suffix}", f"{name}.{suffix}"))
        else:
            pairs.append((name, name))
    return _choose_names(pairs)


def _name_part(spec: Spec, part: ObservationPart) -> list[tuple[str, str]]:
    """Return each value's preferred name, and a name that includes the part's."""
    if not part.names:
        return [(f"{part.name}[{index}]",) * 2 for index in range(part.size)]
    pairs = []
    for name, unit in zip(part.names, part.units or [""] * part.size, strict=True):
        if unit in _JOINT_UNITS:
            joint, _, quantity = name.rpartition(".")
            name = f"{joint}.{_STATE_SUFFIXES.get(quantity, quantity)}"
        qualified_name = f"{part.name}.{name}"
        is_standalone = unit in _JOINT_UNITS or spec.is_from_dataset
        pairs.append((name if is_standalone else qualified_name, qualified_name))
    return pairs


def _choose_names(pairs: Sequence[tuple[str, str]]) -> list[str]:
    """Return each preferred name, or the qualified one where two values would share a name."""
    counts = Counter(preferred for preferred, _ in pairs)
    return [preferred if counts[preferred] == 1 else qualified for preferred, qualified in pairs]
