"""What a robot or a simulation adopts from the run that it resumes."""

from pathlib import Path
from typing import Any

from dagger_ros.config.schema import Config
from dagger_ros.config.training_choices import get_inherited_choices
from dagger_ros.data import layout, manifest
from dagger_ros.data.run import Run


def read_run_encoding(run_directory: Path) -> int:
    """Return the `Spec.encoding` of the run in `run_directory`, or 0 if any encoding fits."""
    if not (run_directory / layout.MANIFEST).is_file():
        return 0
    return Run(run_directory).manifest.required_encoding


def read_inherited_choices(config: Config, run_directory: Path) -> dict[str, Any]:
    """Return the overrides that give `config` each choice of the run that it does not state."""
    if not manifest.has_run_data(run_directory):
        return {}
    return get_inherited_choices(config, Run(run_directory).load_config())
