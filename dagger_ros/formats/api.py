"""The Python API's import, which the `import` command also calls."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dagger_ros.config import loader
from dagger_ros.config.schema import Config
from dagger_ros.data import layout
from dagger_ros.data.run import Run
from dagger_ros.formats import importer
from dagger_ros.formats.options import ImportOptions


def import_dataset(
    source: str | Path,
    *,
    run: str | Path,
    config: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Add recorded demonstrations to a run, and return the summary that `import --json` prints.

    Args:
        source: A ROS bag, a LeRobot dataset, ALOHA or robomimic files, or a run directory.
        run: The run directory to create or extend.
        config: A YAML file or a bundled name. The default is the config of an existing `run`. A
            new one takes its spec from the dataset.
        settings: Overrides of the config, such as `{"rate": 10}`.
        **options: The attributes of `ImportOptions`, such as `source_rate=30`.

    Raises:
        DaggerError: If the source is damaged, is ambiguous or does not fit. The run is unchanged.
    """
    path = Path(run).expanduser()
    run_config = _load_config(path, config, dict(settings or {}))
    return importer.import_dataset(
        path, Path(source).expanduser(), run_config, ImportOptions(**options)
    )


def _load_config(path: Path, config: str | Path | None, overrides: dict[str, Any]) -> Config:
    if config is not None:
        return loader.load_config(config, overrides)
    if (path / layout.MANIFEST).exists():
        return Run(path).load_config(overrides)
    has_robot = any(key.partition(".")[0] in ("env", "robot") for key in overrides)
    return loader.apply_overrides({"spec_from_dataset": not has_robot}, overrides)
