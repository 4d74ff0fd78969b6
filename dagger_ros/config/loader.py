"""Loads a config from a YAML file or a bundled name, with `key=value` overrides."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.error import MarkedYAMLError

from dagger_ros.config.code_paths import locate_code
from dagger_ros.config.expert import MOTION_DEVICES, ExpertConfig
from dagger_ros.config.invisible_characters import is_invisible, reject_invisible_characters
from dagger_ros.config.presets import METHOD_PRESETS, get_preset_keys
from dagger_ros.config.schema import Config, validate_config
from dagger_ros.core.errors import DaggerError

MAX_BYTES = 100_000
MAX_VALUES = 100_000
BUNDLED_DIRECTORY = Path(__file__).parents[1] / "bundled"
# Parameters of a ROS parameter file that are not settings: node options, and the base config.
_ROS_OPTION_KEYS = ("ros:run", "ros:use_sim_time")
_BASE_CONFIG_KEY = "ros:config"
# In a stored config: the directory that its relative `code` entries were written for.
_SAVED_IN = "saved_in"
# Keys that format-1 runs store, and that no longer have any effect.
_REMOVED_KEYS = ("wake_early",)
# An override of this prefix and a name with null removes that sensor.
_SENSOR_PREFIX = "robot.observations."
_QUOTED_PATTERN = re.compile(r""""([^"\\]|\\.)*"|'[^']*'""")
# The node names and wildcards of a ROS parameter file that address this package.
_NODE_NAME_PATTERN = re.compile(
    r"^(/\*\*?|/dagger(_ros)?|/robot|/policy|/expert|/aggregator|/trainer|/console)+$"
)


def load_config(source: str | Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """Read a config.

    Args:
        source: The path of a YAML file, or a bundled name such as `drive`.
        overrides: Values by dotted key, which take precedence over the file's.
    """
    overrides = overrides or {}
    path, config, saved_in = _load_file(source, overrides)
    if "code" not in overrides and config.code and (saved_in or _is_in_run(path)):
        directories = locate_code(config, path.parent.resolve(), saved_in)
    else:
        base = Path.cwd() if path.parent == BUNDLED_DIRECTORY else path.parent
        directories = [base / Path(entry).expanduser() for entry in config.code]
        directories = directories or [base, Path.cwd()]
    code = list(dict.fromkeys(str(directory.resolve()) for directory in directories))
    return config.model_copy(update={"code": code})


def load_settings(source: str | Path) -> Config:
    """Read a config without resolving its `code` directories."""
    return _load_file(source, {})[1]


def _load_file(
    source: str | Path, overrides: Mapping[str, Any]
) -> tuple[Path, Config, Path | None]:
    """Return the file that holds the settings, their config, and the file's `saved_in`."""
    path = _find_file(source)
    values = _read_settings(path)
    for key in _ROS_OPTION_KEYS:
        values.pop(key, None)
    if base := values.pop(_BASE_CONFIG_KEY, None):
        sibling_path = path.parent / str(base)
        path = _find_file(sibling_path if sibling_path.is_file() else str(base))
        overrides = values | dict(overrides)
        values = _read_settings(path)
    saved_in = values.pop(_SAVED_IN, None)
    if _is_in_run(path):
        values = {key: value for key, value in values.items() if key not in _REMOVED_KEYS}
    saved_directory = Path(str(saved_in)) if saved_in else None
    return path, apply_overrides(values, overrides), saved_directory


def _is_in_run(path: Path) -> bool:
    """Return whether `path` is the config that a run directory stores."""
    return path.name == "config.yaml" and (path.parent / "run.json").is_file()


def read_ros_options(source: str | Path) -> dict[str, Any]:
    """Return the node options, such as `use_sim_time`, of a ROS parameter file."""
    return {
        key.removeprefix("ros:"): value
        for key, value in _read_settings(_find_file(source)).items()
        if key in _ROS_OPTION_KEYS
    }


def apply_overrides(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> Config:
    """Return the config of `values` with `overrides` applied. Dots in a key denote nesting."""
    values = dict(values)
    if overrides.get("method", values.get("method")) != values.get("method"):
        # Drop the settings of the previous method, and those that the new method fixes.
        fixed_keys = METHOD_PRESETS.get(str(overrides["method"]), {}).keys()
        for key in get_preset_keys(values.get("method")) | fixed_keys:
            values.pop(key, None)
    merged: dict[str, Any] = {}
    for key, value in (*values.items(), *overrides.items()):
        if key == "expert" and value in list(ExpertConfig.model_fields):
            # `expert=joystick` keeps an existing `joystick` section; likewise the other types.
            previous = merged.pop("expert", None)
            sections = set(previous) if isinstance(previous, dict) else set()
            if sections & MOTION_DEVICES:
                sections.add("joystick")
            value = previous if value in sections else {value: {}}
        if value is None and _has_sensor(merged, key):
            merged = _remove_sensor(merged, key)
            continue
        for part in reversed(str(key).split(".")):
            value = {part: value}
        merged = _merge_mappings(merged, value)
    # A simulated operator imitates the scripted expert that it overrides.
    script = values.get("expert")
    expert = merged.get("expert")
    is_scripted = isinstance(script, str) and ":" in script
    if is_scripted and isinstance(expert, dict) and "operator" in expert:
        expert["operator"] = _merge_mappings({"script": script}, expert["operator"] or {})
    if isinstance(merged.get("observations"), str):  # `observations=a,b`
        merged["observations"] = [name.strip() for name in merged["observations"].split(",")]
    # YAML parses a section without entries as null.
    for key in ("env_args", "learner", "console", "code", "expert", "observations", "task"):
        if merged.get(key) is None:
            merged.pop(key, None)
    return validate_config(merged)


def _has_sensor(values: Mapping[str, Any], key: object) -> bool:
    """Return whether `key` is `robot.observations.NAME` for a sensor that `values` bind."""
    robot = values.get("robot")
    bindings = robot.get("observations") if isinstance(robot, dict) else None
    return isinstance(bindings, dict) and any(
        key == _SENSOR_PREFIX + str(name) for name in bindings
    )


def _remove_sensor(values: dict[str, Any], key: str) -> dict[str, Any]:
    bindings = values["robot"]["observations"].items()
    retained = {name: binding for name, binding in bindings if key != _SENSOR_PREFIX + str(name)}
    return values | {"robot": values["robot"] | {"observations": retained}}


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """Parse `key=value` arguments. Each value is parsed as YAML, except an unquoted `task`."""
    overrides = {}
    for argument in arguments:
        key, separator, text = argument.partition("=")
        if not separator:
            raise DaggerError(f"'{argument}' should be key=value, such as labels=600")
        reject_invisible_characters(text, f"the value of {key}")
        key = key.removesuffix(":").strip()
        is_text = key == "task" and not _QUOTED_PATTERN.fullmatch(text)
        overrides[key] = text if is_text else _parse_yaml(text, f"the value of {key}")
    return overrides


def dump_config(config: Config, directory: Path | None = None) -> bytes:
    """Return a config as YAML that `load_config` reads back.

    Args:
        directory: The run directory that will hold the file. `code` is written relative to it,
            so that a copy of the project uses its own code.
    """
    values = config.model_dump(mode="json")
    if directory is not None:
        directory = directory.resolve()
        code_directories = [Path(entry).expanduser().resolve() for entry in config.code]
        values["code"] = [os.path.relpath(entry, directory) for entry in code_directories]
        values[_SAVED_IN] = str(directory)
    yaml = YAML(pure=True)
    # Escape invisible characters, which `load_config` rejects in unquoted scalars.
    yaml.allow_unicode = not any(map(is_invisible, json.dumps(values, ensure_ascii=False)))
    stream = io.BytesIO()
    yaml.dump(values, stream)
    return stream.getvalue()


def _find_file(source: str | Path) -> Path:
    path = Path(source).expanduser()
    bundled = {file.stem: file for file in BUNDLED_DIRECTORY.glob("*.yaml")}
    if path.exists() and not path.is_dir():
        return path
    if str(source) in bundled:
        return bundled[str(source)]
    raise DaggerError(
        f"no config file '{source}'; the bundled configs are {', '.join(sorted(bundled))}"
    )


def _read_settings(path: Path) -> dict[str, Any]:
    values = _parse_yaml(_read_text(path), str(path))
    if not isinstance(values, dict):
        raise DaggerError(f"{path} should hold `key: value` lines, such as `env: CartPole-v1`")
    blocks = dict(_iterate_parameter_blocks(values, ""))
    return _merge_parameter_blocks(blocks, path) if blocks else values


def _read_text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise DaggerError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a config")
    try:
        text = data.decode(json.detect_encoding(data))  # YAML and JSON allow the same encodings.
    except UnicodeDecodeError as error:
        raise DaggerError(f"{path} is not UTF-8 YAML: {error}") from None
    if not _is_in_run(path):  # A format-1 run stores such characters unescaped.
        reject_invisible_characters(text, str(path))
    return text


def _merge_parameter_blocks(blocks: dict[str, dict[str, Any]], path: Path) -> dict[str, Any]:
    """Return the union of the `ros__parameters` blocks that address this package's nodes."""
    node_names = [name for name in blocks if len(blocks) == 1 or _NODE_NAME_PATTERN.search(name)]
    if not node_names:
        raise DaggerError(
            f"{path} has parameters for {', '.join(blocks)}; put those of dagger_ros under /**"
        )
    merged: dict[str, Any] = {}
    for name in node_names:
        union = _merge_mappings(merged, blocks[name])
        if union != _merge_mappings(blocks[name], merged):
            raise DaggerError(f"{path}: {name} contradicts another block, and all nodes must agree")
        merged = union
    for key in (*_ROS_OPTION_KEYS, _BASE_CONFIG_KEY):
        parameter_name = key.removeprefix("ros:")
        if parameter_name in merged:
            merged[key] = merged.pop(parameter_name)
    return merged


def _iterate_parameter_blocks(
    values: dict[Any, Any], node: str
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and the parameters of each node in a ROS parameter file."""
    for key, value in values.items():
        if key == "ros__parameters" and isinstance(value, dict | None):
            yield node, value or {}
        elif isinstance(value, dict):
            yield from _iterate_parameter_blocks(value, f"{node}/{str(key).strip('/')}")


def _parse_yaml(text: str, name: str) -> Any:
    try:
        values = YAML(typ="safe", pure=True).load(text)
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise DaggerError(f"{name}{line}: {error.problem}") from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise DaggerError(f"{name} is not valid YAML: {error}") from None
    # YAML aliases can expand a small file exponentially or recursively.
    expanded = [values]
    for value in expanded:
        if isinstance(value, dict | list):
            expanded += value.values() if isinstance(value, dict) else value
        if len(expanded) > MAX_VALUES:
            raise DaggerError(f"{name} is over the limit of {MAX_VALUES:,} values")
    return values


def _merge_mappings(base: Any, override: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    return base | {key: _merge_mappings(base.get(key), value) for key, value in override.items()}
