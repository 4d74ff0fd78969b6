"""Finds the definition of a bag's message type: in the bag, among ROS's own, or installed."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from rosbags.interfaces import Nodetype
from rosbags.interfaces.typing import Typesdict
from rosbags.typesys import (
    Stores,
    TypesysError,
    get_types_from_idl,
    get_types_from_msg,
    get_typestore,
)
from rosbags.typesys.store import Typestore

from dagger_ros.core.errors import DaggerError
from dagger_ros.ros import installation

_IDL_SEPARATOR = re.compile(r"^={80}\nIDL: .*\n", re.MULTILINE)
_IDL_DIRECTIVE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_TYPE_NAME = re.compile(r"\w+/msg/\w+")


@lru_cache(maxsize=256)
def create_typestore(type_name: str, definition: str, *, is_idl: bool) -> Typestore:
    """Return a store with `type_name` and its dependencies, given the bag's `definition` or ""."""
    try:
        stored_types = _parse_definition(type_name, definition, is_idl=is_idl) if definition else {}
        types: Typesdict = {}
        pending_names = [type_name]
        while pending_names:
            name = pending_names.pop()
            if name not in types:
                types[name] = stored_types.get(name) or _find_definition(name)
                pending_names += _list_dependencies(types[name])
        typestore = get_typestore(Stores.EMPTY)
        typestore.register(types)
    except (TypesysError, KeyError, ValueError) as error:
        raise DaggerError(f"the definition of {type_name} is invalid: {error!s:.300}") from None
    return typestore


def _parse_definition(type_name: str, text: str, *, is_idl: bool) -> Typesdict:
    if not is_idl:
        return get_types_from_msg(text, type_name)
    types: Typesdict = {}
    for section in filter(str.strip, _IDL_SEPARATOR.split(_IDL_DIRECTIVE.sub("", text))):
        types |= get_types_from_idl(section)
    return types


def _list_dependencies(definition: Any) -> Iterator[str]:
    _, fields = definition
    for _, description in fields:
        is_array = description[0] in (Nodetype.ARRAY, Nodetype.SEQUENCE)
        node_type, detail = description[1][0] if is_array else description
        if node_type == Nodetype.NAME:
            yield detail


def _find_definition(type_name: str) -> Any:
    """Return the fields of a type that the bag does not define. Bags do so from Iron on."""
    if standard_definition := get_typestore(Stores.ROS2_HUMBLE).fielddefs.get(type_name):
        return standard_definition
    if not _TYPE_NAME.fullmatch(type_name):
        raise ValueError(f"{type_name!r} is not the name of a message type")
    for directory in _list_share_directories(type_name.partition("/")[0]):
        for suffix in (".msg", ".idl"):
            path = directory / f"{type_name}{suffix}"
            if path.is_file():
                text = path.read_text(encoding="utf-8")
                return _parse_definition(type_name, text, is_idl=suffix == ".idl")[type_name]
    raise DaggerError(
        f"the bag does not define the type {type_name}, and it is not installed: source the "
        f"workspace that has it, or build it with `dagger-ros interfaces {type_name}`"
    )


def _list_share_directories(package: str) -> list[Path]:
    """Return those of sourced workspaces, of `dagger-ros interfaces`, and of the wheels."""
    prefixes = list(map(Path, installation.read_path_variable("AMENT_PREFIX_PATH")))
    if package_directory := installation.find_package_directory(package):
        prefixes.append(package_directory)
    return [prefix / "share" for prefix in (*prefixes, installation.WHEEL_PREFIX)]
