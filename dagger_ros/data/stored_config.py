"""A run's config.yaml. Its first line is a comment that holds the CRC-32 of the other lines."""

import json
import shlex
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from dagger_ros.data import checksums, layout
from dagger_ros.data.checksums import CorruptionError

_HEADER_START = b"# crc32 "
_HEADER = _HEADER_START + b"%08x. Do not edit; give key=value to a command instead.\n"
_MAX_NAMED_KEYS = 10


def add_config_checksum(yaml_text: bytes) -> bytes:
    """Return `yaml_text` under a checksum line, which replaces any that it has."""
    if yaml_text.startswith(_HEADER_START):
        yaml_text = yaml_text.partition(b"\n")[2]
    return _HEADER % zlib.crc32(yaml_text) + yaml_text


def has_valid_config_checksum(data: bytes) -> bool:
    """Return whether `data` is an unchanged result of `add_config_checksum`."""
    return data == add_config_checksum(data)


def verify_config(run_directory: Path) -> None:
    """Raise unless config.yaml holds the settings that the run stored. Comments may differ."""
    path = run_directory / layout.CONFIG
    data = checksums.read_optional_file(path)
    if has_valid_config_checksum(data):
        return
    if not path.exists():
        raise CorruptionError(run_directory, f"{path} does not exist")
    copy = checksums.read_optional_file(run_directory / layout.JOURNAL / layout.CONFIG)
    difference = "its checksum is wrong"
    if has_valid_config_checksum(copy):
        difference = describe_difference(copy, data)
    if difference:
        raise create_config_error(run_directory, difference)


def create_config_error(run_directory: Path, reason: str) -> CorruptionError:
    """Return the error for a config.yaml that was edited or damaged."""
    path = run_directory / layout.CONFIG
    advice = (
        f"To keep the file's settings, add `--config {shlex.quote(str(path))}`. "
        "To change a setting for one command, give it key=value."
    )
    return CorruptionError(run_directory, f"{path} was edited or is damaged: {reason}", advice)


def describe_difference(stored: bytes, found: bytes) -> str:
    """Return the settings in which two YAML texts differ, or "" if there are none."""
    try:
        stored_values, found_values = _parse_settings(stored), _parse_settings(found)
    except YAMLError, ValueError, TypeError, RecursionError:
        return "it is not valid YAML"
    differences = [
        f"{key} is {found_values.get(key, 'absent')}, not {stored_values.get(key, 'absent')}"
        for key in stored_values | found_values
        if stored_values.get(key) != found_values.get(key)
    ]
    # The order of a robot's sensors and actions is the order of their values.
    if not differences and list(stored_values) != list(found_values):
        return "its keys are in another order"
    return "; ".join(differences[:_MAX_NAMED_KEYS])


def _parse_settings(text: bytes) -> dict[str, str]:
    return dict(_flatten_settings(YAML(typ="safe", pure=True).load(text), ""))


def _flatten_settings(value: Any, prefix: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for key, child in value.items():
            yield from _flatten_settings(child, f"{prefix}{key}.")
    else:
        yield prefix.removesuffix(".") or "the document", json.dumps(value)
