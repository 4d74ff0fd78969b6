"""The settings that the method and the type of expert imply."""

from typing import Any, Literal

Method = Literal[
    "dagger",
    "plain-dagger",
    "bc",
    "dart",
    "shadow",
    "hg-dagger",
    "iwr",
    "sirius",
    "robot-gated",
    "guided",
]
_DEMONSTRATION_PRESET = {"beta": "always", "label_share": 1.0}
# The settings that each method fixes. A config may not contradict them.
METHOD_PRESETS: dict[str, dict[str, Any]] = {
    "dagger": {},
    "plain-dagger": {"label_share": 1.0},
    "bc": _DEMONSTRATION_PRESET | {"noise": 0.0},
    "dart": _DEMONSTRATION_PRESET,
    "shadow": _DEMONSTRATION_PRESET | {"noise": 0.0},
    "hg-dagger": {"weights": "labels", "ask_share": 0.0},
    "iwr": {"weights": "iwr", "ask_share": 0.0},
    "sirius": {"weights": "sirius", "ask_share": 0.0},
    "robot-gated": {"weights": "labels"},
    "guided": {},
}
# Per-method defaults that replace the schema's. A config may override them.
_METHOD_DEFAULTS: dict[str, dict[str, Any]] = {
    "plain-dagger": {"beta": "first"},
    "dart": {"noise": 1.0},
    "sirius": {"reaction": 1.5},
    "robot-gated": {"ask_share": 0.02},
    "guided": {"ask_share": 0.005, "agreement": 2.0, "weights": "iwr", "reaction": 1.0},
}
OPERATOR_METHODS = ("guided", "robot-gated", "hg-dagger", "iwr", "sirius", "bc", "dart")
# Of the methods in which the policy drives, it takes the least of an operator's total time.
DEFAULT_OPERATOR_METHOD = "sirius"
SCRIPTED_METHODS = ("dagger", "plain-dagger", "bc", "dart", "shadow")
# An operator's labels are scarce and noisy under every method: short rounds and fewer updates.
_OPERATOR_DEFAULTS = {"labels": 20_000, "round_labels": 20, "round_growth": 0.05}
_OPERATOR_LEARNER_DEFAULTS = {"loss": "squared", "updates": 20}
OPERATOR_RATE = 10.0
_OPERATOR_KEYS = {"joystick", "leader", "spacemouse", "operator"}


def apply_presets(values: dict[str, Any]) -> dict[str, Any]:
    """Return `values` merged over the applicable presets and defaults."""
    expert = values.get("expert")
    has_operator = isinstance(expert, dict) and bool(expert.keys() & _OPERATOR_KEYS)
    is_deployment = bool(values.get("model"))
    defaults: dict[str, Any] = {}
    if has_operator:
        defaults["method"] = "hg-dagger" if is_deployment else _select_operator_method(values)
        defaults |= _OPERATOR_DEFAULTS
        learner = values.get("learner", {})
        if isinstance(learner, dict):
            values = values | {"learner": _OPERATOR_LEARNER_DEFAULTS | learner}
    if values.get("labelling") == "discounted":
        values = {"beta": "first"} | METHOD_PRESETS.get(str(values.get("method")), {}) | values
    if is_deployment:
        if values.get("method") == "shadow":
            raise ValueError("method shadow never moves the robot, so it cannot deploy a model")
        # Deployment ignores the method that the model was trained with.
        training_keys = {"method"}.union(*map(get_preset_keys, METHOD_PRESETS))
        values = {key: value for key, value in values.items() if key not in training_keys}
    if not values.get("robot") and (has_operator or is_deployment):
        defaults["rate"] = OPERATOR_RATE
    method = str(values.get("method", defaults.get("method")))
    return defaults | _METHOD_DEFAULTS.get(method, {}) | METHOD_PRESETS.get(method, {}) | values


def get_preset_keys(method: object) -> set[str]:
    """Return the keys that `method` fixes or has its own defaults for."""
    return {*METHOD_PRESETS.get(str(method), {}), *_METHOD_DEFAULTS.get(str(method), {})}


def _select_operator_method(values: dict[str, Any]) -> str:
    """Return the default method, or `guided`, which fixes nothing, if `values` contradict it."""
    preset = METHOD_PRESETS[DEFAULT_OPERATOR_METHOD]
    has_conflict = any(values.get(key, value) != value for key, value in preset.items())
    return "guided" if has_conflict else DEFAULT_OPERATOR_METHOD
