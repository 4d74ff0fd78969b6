"""Completes format-1 specs, which hold sizes and limits but not what the values mean."""

import json
from pathlib import Path

from dagger_ros.config import loader
from dagger_ros.config.robot_spec import create_robot_spec
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.core.spec_differences import find_differences


def migrate_run_spec(spec: Spec, run_directory: Path) -> Spec:
    """Add the meaning that the run's config.yaml records to a real robot's format-1 spec.

    Any other spec is returned as it is. So is one whose config cannot be read: the steps remain
    readable, and resuming reports the config's error.
    """
    if not _may_need_migration(spec):
        return spec
    try:
        config = loader.load_settings(run_directory / "config.yaml")
    except DaggerError, OSError:
        return spec
    if config.robot is None:
        return spec
    return _copy_meaning(create_robot_spec(config.robot, config.rate, spec.cameras), spec)


def migrate_model_spec(spec: Spec, model_path: Path) -> Spec:
    """Add the run's meaning to the format-1 spec of a model in that run's models/ directory."""
    models_directory = model_path.resolve().parent
    if not _may_need_migration(spec) or models_directory.name != "models":
        return spec
    run_directory = models_directory.parent
    try:
        manifest = json.loads((run_directory / "run.json").read_bytes())
        run_spec = Spec.model_validate(manifest["spec"])
    except OSError, ValueError, LookupError, TypeError:
        return spec
    return _copy_meaning(migrate_run_spec(run_spec, run_directory), spec)


def _may_need_migration(spec: Spec) -> bool:
    """Rule out most specs without reading a file: a real robot's names are `action.value`."""
    return not spec.action.controls and all("." in name for name in spec.action.names)


def _copy_meaning(source: Spec, target: Spec) -> Spec:
    """Return `target` with the meaning that `source` records, unless their layouts differ."""
    if find_differences(source, target, check_limits=False):
        return target
    retained = target.action.model_dump(include={"names", "low", "high"})
    action = source.action.model_copy(update=retained)
    return source.model_copy(update={"action": action, "encoding": target.encoding})
