"""The names under which a base policy appears in a config and in a corrector's input."""

from dagger_ros.core.spec import ObservationPart, Spec

# The `learner.kind` of every model in a run with a base policy.
CORRECTOR_KIND = "corrector"
BASE_ACTION_PATH = ("(base action)",)


def append_base_part(spec: Spec) -> Spec:
    """Return the spec of a corrector's input: `spec`, followed by the base policy's action."""
    part = ObservationPart(path=BASE_ACTION_PATH, shape=(spec.action.size,))
    return spec.replace(parts=(*spec.parts, part))


def list_gripper_indices(spec: Spec) -> list[int]:
    """Return the indices of the action values whose names show that they are grippers."""
    # A controller of many joints may be named after both an arm and its gripper.
    value_names = [name.rpartition(".")[2].lower() for name in spec.action.names]
    return [index for index, name in enumerate(value_names) if "grip" in name]


def list_switch_indices(spec: Spec) -> list[int]:
    """Return the indices of the action values that are known to have only a few states."""
    action = spec.action
    if action.choices:
        return list(range(action.size))
    if action.controls:
        return [index for index, control in enumerate(action.controls) if control == "switch"]
    return list_gripper_indices(spec)
