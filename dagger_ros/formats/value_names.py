"""The names by which a source or an option may refer to each value of a run."""

from typing import NamedTuple

from dagger_ros.core.spec import ObservationPart, Spec

_QUANTITIES = {
    "pos": "position",
    "position": "position",
    "vel": "velocity",
    "velocity": "velocity",
    "delta": "delta",
    "effort": "effort",
    "torque": "effort",
}


class RunValue(NamedTuple):
    """One value of an observation or an action.

    Attributes:
        aliases: Its names, the most specific first.
        groups: The names of its sensor or action binding, then "observation" or "action".
        joint: The joint that it measures or commands, or "".
        quantity: For a joint, "position", "velocity", "delta" or "effort".
        is_named: Whether its name is meaningful outside this run.
    """

    aliases: tuple[str, ...]
    groups: tuple[str, ...]
    joint: str = ""
    quantity: str = ""
    is_named: bool = True

    @property
    def name(self) -> str:
        """The most specific name."""
        return self.aliases[0]


def split_quantity(name: str) -> tuple[str, str]:
    """Split a name such as `elbow.pos` into the joint and the quantity, which may be ""."""
    joint, _, suffix = name.rpartition(".")
    return (joint, _QUANTITIES[suffix]) if joint and suffix in _QUANTITIES else (name, "")


def normalize_name(name: str) -> str:
    """Spell out a quantity, so that `elbow.pos` equals `elbow.position`."""
    joint, quantity = split_quantity(name)
    return f"{joint}.{quantity}" if quantity else name


def list_part_values(part: ObservationPart) -> list[RunValue]:
    """Return the values of one sensor."""
    groups = (part.name, "observation")
    values = []
    for index in range(part.size):
        aliases = [f"{part.name}[{index}]"] + [part.name] * (part.size == 1)
        if not part.names:
            values.append(RunValue(tuple(aliases), groups, is_named=False))
            continue
        name = normalize_name(part.names[index])
        joint, quantity = split_quantity(name)
        aliases = [f"{part.name}.{name}", name, *[joint] * (quantity == "position"), *aliases]
        joint = joint if quantity else ""
        values.append(RunValue(tuple(aliases), groups, joint, quantity, not part.is_scan))
    return values


def list_action_values(spec: Spec) -> list[RunValue]:
    """Return the values of the action. Their quantity is that of the robot's own command."""
    action = spec.action
    if not action.controls:
        return [
            RunValue((normalize_name(name),), ("action",), is_named=spec.is_from_dataset)
            for name in action.names
        ]
    binding_names = [name.partition(".")[0] for name in action.names]
    values = []
    for full_name, control in zip(action.names, action.controls, strict=True):
        binding_name, _, name = full_name.partition(".")
        aliases = [full_name, name] + [binding_name] * (binding_names.count(binding_name) == 1)
        quantity = "velocity" if control == "velocity" else "position"
        values.append(RunValue(tuple(aliases), (binding_name, "action"), name, quantity))
    return values


def create_position_value(joint: str) -> RunValue:
    """Return the measured position of a joint that is commanded, but that no sensor observes."""
    return RunValue((f"{joint}.position", joint), ("observation",), joint, "position")
