"""Decides whether a config and a spec may continue a stored run."""

from typing import TYPE_CHECKING

from dagger_ros.config.base_policy import describe_base_policy
from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.core.spec_differences import find_differences
from dagger_ros.core.spec_sensors import compare_sensor_sets, find_conflicts, list_missing_sensors
from dagger_ros.core.step import IMPORTED, Progress

if TYPE_CHECKING:
    from dagger_ros.data.run import Run

# Settings that give the stored steps and trial scores their meaning.
_FIXED_KEYS = (
    *("env", "env_args", "expert", "method", "seed"),
    *("trials", "episode_steps", "labelling", "base_policy"),
)


def require_compatible(
    run: Run, config: Config, spec: Spec, progress: Progress, *, may_change_view: bool
) -> None:
    """Raise unless `config` and `spec` may append steps to `run`, naming each difference.

    The run keeps its own action limits, which may be wider than those of `spec`.

    Args:
        may_change_view: If false, `spec` must have every sensor that the run's policy sees.
    """
    stored_config = run.load_config()
    has_common_sensor, has_same_sensors = compare_sensor_sets(spec, run.spec)
    problems = []
    # Until a model is trained on them, imported steps fit any expert.
    if progress.robots.keys() != {IMPORTED} or run.read_rounds():
        changes_sensors = has_common_sensor and not has_same_sensors
        problems = _compare_settings(stored_config, config, changes_sensors=changes_sensors)
    differences = _find_all_conflicts(run, config, spec)
    if not has_common_sensor or (not may_change_view and list_missing_sensors(spec, run.spec)):
        differences = [*find_differences(spec, run.spec), *differences]
    if differences:
        unique_differences = "; ".join(dict.fromkeys(differences))
        problems.append(f"its data does not fit this robot: {unique_differences}")
    if problems:
        raise DaggerError(
            f"the config does not fit {run.path}: {'; '.join(problems)}. "
            "Use the run's settings, or another run directory."
        )
    # An open round needs one more label to end on.
    min_labels = progress.labels + int(progress.round_open)
    # A fleet overshoots its budget until its robots receive the status.
    is_finished_budget = config.labels == stored_config.labels <= progress.round_began
    if config.labels < min_labels and not is_finished_budget:
        raise DaggerError(
            f"{run.path} has used {progress.labels} labels; give labels={min_labels} or more"
        )


def _find_all_conflicts(run: Run, config: Config, spec: Spec) -> list[str]:
    # A dataset's limits are only the range of its actions.
    conflicts = find_conflicts(spec, run.spec, check_limits=not config.spec_from_dataset)
    for view in run.manifest.views:  # They hold the sensors that the run has dropped.
        conflicts += find_conflicts(spec, view.spec, check_limits=False)
    if config.robot and run.spec.action.controls:
        # An import passes its own spec with the run's config.
        conflicts += find_conflicts(create_config_spec(config), run.spec)
    return conflicts


def _compare_settings(stored: Config, requested: Config, *, changes_sensors: bool) -> list[str]:
    """Return a sentence for each fixed setting that `requested` changes."""
    mutable_keys = set()
    # A real robot's run may change its expert, and any gamepad may be remapped.
    if requested.robot:
        mutable_keys |= {"expert", "method"}
    elif requested.mode.has_operator and stored.mode.has_operator:
        mutable_keys.add("expert")
    # A simulation's sensors are defined by its code, and its expert must read them.
    if changes_sensors and stored.env and requested.env:
        mutable_keys |= {"env", "env_args", "expert"}
    stored_values, requested_values = stored.flatten(), requested.flatten()
    stored_values["base_policy"] = describe_base_policy(stored.base_policy)
    requested_values["base_policy"] = describe_base_policy(requested.base_policy)
    return [
        f"the run was made with {key}={stored_values[key]}, not {requested_values[key]}"
        for key in _FIXED_KEYS
        if key not in mutable_keys and stored_values[key] != requested_values[key]
    ]
