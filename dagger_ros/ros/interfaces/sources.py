"""Finds the definition files of an interface package."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

from dagger_ros.core.errors import DaggerError, find_closest_match
from dagger_ros.ros.installation import WHEEL_PREFIX, read_path_variable

_PACKAGE_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
_TYPE_NAME = re.compile(r"(\w+)/((?:msg|srv|action)/\w+)")
_INSTALLATION_ROOT = Path("/opt/ros")
# Its share/ defines TFMessage, so that TF lookups need no ROS installation.
_BUNDLED_PREFIX = Path(__file__).parent


@dataclass(frozen=True)
class SourcePackage:
    """A source directory, or a package's directory under an installation's share/.

    Attributes:
        definitions: Each type's file, relative to `directory`, by a name such as `msg/Pose`.
        requested_type: The one type to build, or "" for all of them.
    """

    name: str
    directory: Path
    definitions: dict[str, Path]
    requested_type: str = ""

    def require_type(self, type_name: str) -> None:
        """Raise unless the package defines `type_name`, such as `msg/Pose`."""
        if type_name not in self.definitions:
            raise DaggerError(
                f"{self.directory} does not define {self.name}/{type_name}; the closest name is "
                f"{find_closest_match(type_name, self.definitions)}"
            )


def resolve_source(argument: str) -> SourcePackage:
    """Return the package for a package name, a type name, a directory or a definition file."""
    path = Path(argument).expanduser().absolute()
    if path.is_file() and _list_definitions(path.parent.parent):
        return _request_type(read_source(path.parent.parent), f"{path.parent.name}/{path.stem}")
    # A repository often holds its package in a subdirectory of the same name.
    for directory in (path, path / path.resolve().name):
        if _list_definitions(directory):
            return read_source(directory)
    if _PACKAGE_NAME.fullmatch(argument):
        return find_source(argument)
    if match := _TYPE_NAME.fullmatch(argument):
        return _request_type(find_source(match[1], [Path.cwd()]), match[2])
    raise DaggerError(f"{path} has no msg/*.msg, srv/*.srv or action/*.action file")


def find_source(name: str, search_directories: Sequence[Path] = ()) -> SourcePackage:
    """Return the package `name` from `search_directories`, or else from a ROS installation."""
    prefixes = [Path(entry) for entry in read_path_variable("AMENT_PREFIX_PATH")]
    prefixes += sorted(_INSTALLATION_ROOT.glob("*/"), reverse=True)
    prefixes += [WHEEL_PREFIX, _BUNDLED_PREFIX]
    for parent in (*search_directories, *(prefix / "share" for prefix in prefixes)):
        if _list_definitions(parent / name):
            return read_source(parent / name)
    raise DaggerError(
        f"found no definitions of {name} under AMENT_PREFIX_PATH or {_INSTALLATION_ROOT}. Source "
        "the workspace that has it, or pass its directory: a clone of its source, or a copy of "
        f"share/{name} from the robot."
    )


def read_source(directory: Path) -> SourcePackage:
    """Return the package in `directory`, named by its package.xml if it has one."""
    directory = directory.resolve()
    name = directory.name
    manifest = directory / "package.xml"
    if manifest.is_file():
        try:
            name = ElementTree.parse(manifest).findtext("name", name).strip()
        except ElementTree.ParseError as error:
            raise DaggerError(f"{manifest} is not valid XML: {error}") from None
    if not _PACKAGE_NAME.fullmatch(name):
        raise DaggerError(
            f"'{name}' is not a valid package name; rename {directory}, or give it a package.xml"
        )
    return SourcePackage(name, directory, _list_definitions(directory))


def _request_type(source: SourcePackage, type_name: str) -> SourcePackage:
    source.require_type(type_name)
    return replace(source, requested_type=type_name)


def _list_definitions(directory: Path) -> dict[str, Path]:
    definitions: dict[str, Path] = {}
    for kind in ("msg", "srv", "action"):
        # An installation has both forms of each definition, and the later suffix is preferred.
        for suffix in ("idl", kind):
            for path in sorted(directory.glob(f"{kind}/*.{suffix}")):
                definitions[f"{kind}/{path.stem}"] = path.relative_to(directory)
    return definitions
