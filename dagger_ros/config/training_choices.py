"""The settings that need a new network when they change, but reinterpret no stored step."""

from collections.abc import Mapping
from typing import Any

from dagger_ros.config import presets
from dagger_ros.config.learner import LearnerConfig
from dagger_ros.config.schema import Config
from dagger_ros.core.run_mode import RunMode
from dagger_ros.core.spec import Spec

# The settings of the `learner` section that a network's weights depend on.
ARCHITECTURE_KEYS = (
    *("kind", "module", "hidden", "members", "features", "differences", "task_input"),
    *("history", "chunk", "recency", "modes", "encoder", "spatial_softmax", "edges", "offsets"),
)
_SELECTOR_KEYS = ("kind", "module")


def get_architecture_settings(learner: LearnerConfig) -> dict[str, Any]:
    """Return the value of each of `ARCHITECTURE_KEYS`."""
    return learner.model_dump(mode="json", include=set(ARCHITECTURE_KEYS))


def has_architecture(learner: LearnerConfig, settings: Mapping[str, Any]) -> bool:
    """Return whether `learner` has the stored `settings`. An absent key has its default."""
    defaults = get_architecture_settings(LearnerConfig())
    return get_architecture_settings(learner) == defaults | dict(settings)


def get_inherited_choices(config: Config, stored: Config) -> dict[str, Any]:
    """Return the overrides that give `config` each choice of `stored` that it does not state."""
    keys = [key for key in ("image_size", "observations") if key not in config.model_fields_set]
    values, stored_values = config.flatten(), stored.flatten()
    stated_keys = config.learner.model_fields_set
    selectors = [f"learner.{key}" for key in _SELECTOR_KEYS if key in stated_keys]
    # The settings of one architecture may be invalid for another.
    if all(values[key] == stored_values[key] for key in selectors):
        keys += [f"learner.{key}" for key in ARCHITECTURE_KEYS if key not in stated_keys]
    choices = {key: stored_values[key] for key in keys if values[key] != stored_values[key]}
    return choices | _get_inherited_method(config, stored)


def get_model_choices(config: Config, model_spec: Spec) -> dict[str, Any]:
    """Return the overrides under which the robot of `config` supplies a model's observations."""
    choices: dict[str, Any] = {}
    if model_spec.cameras:
        choices["image_size"] = model_spec.image_size
    if config.robot is None:
        is_subset = bool(model_spec.available_parts or model_spec.available_cameras)
        return choices | {"observations": model_spec.observation_names} if is_subset else choices
    bindings = config.robot.observations
    # Otherwise the policy node refuses the model, and names every difference.
    if set(model_spec.observation_names) <= bindings.keys():
        choices["observations"] = model_spec.observation_names
    for part in model_spec.parts:
        if part.is_scan and part.name in bindings and bindings[part.name].rays:
            choices[f"robot.observations.{part.name}.rays"] = part.size
    return choices


def list_changed_choices(stored: Config, config: Config) -> list[str]:
    """Return `key=value` for each training choice in which `config` differs from `stored`."""
    values, stored_values = _flatten_choices(config), _flatten_choices(stored)
    return [
        f"{key}={value}" for key, value in values.items() if stored_values.get(key, value) != value
    ]


def may_change_view(stored: Config, config: Config) -> bool:
    """Return whether the configs differ in a training choice, or possibly in their sensors."""
    is_same_env = (config.env, config.env_args) == (stored.env, stored.env_args)
    return not is_same_env or list(_flatten_choices(config).items()) != list(
        _flatten_choices(stored).items()
    )


def _get_inherited_method(config: Config, stored: Config) -> dict[str, Any]:
    """Return the overrides that replace an operator's default method with that of `stored`.

    `bc` and `dart` are not inherited, so a real robot can go on from them to corrections.
    """
    method = presets.DEFAULT_OPERATOR_METHOD
    has_default_method = config.method == method and "method" not in config.model_fields_set
    is_interactive = stored.mode is RunMode.TELEOPERATE and stored.beta != "always"
    if not (has_default_method and is_interactive) or stored.method == method:
        return {}
    keys = {"method"} | presets.get_preset_keys(method) | presets.get_preset_keys(stored.method)
    # An override of `method` drops the previous method's settings, so the stated ones are repeated.
    stated_values = config.model_dump(include=keys & config.model_fields_set)
    return stored.model_dump(include=keys) | stated_values


def _flatten_choices(config: Config) -> dict[str, Any]:
    choices: dict[str, Any] = {"image_size": config.image_size, "observations": config.observations}
    for key, value in get_architecture_settings(config.learner).items():
        choices[f"learner.{key}"] = value
    for name, binding in config.robot.observations.items() if config.robot else ():
        choices[f"robot.observations.{name}.rays"] = binding.rays
    return choices
