"""Builds interface packages in dependency order, and installs them as Python packages.

A built package is one directory. Beside its Python modules it holds its libraries, include/ with
its headers, and share/NAME with the .idl files from which it can be rebuilt.
"""

import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from dagger_ros.core.errors import DaggerError
from dagger_ros.ros.installation import (
    WHEEL_PREFIX,
    find_package_directory,
    is_incompatible_path,
)
from dagger_ros.ros.interfaces import compiler, generator
from dagger_ros.ros.interfaces.sources import SourcePackage, find_source, read_source


def build_interfaces(
    sources: Sequence[SourcePackage], target_directory: Path, log: Callable[[str], None]
) -> None:
    """Install `sources` in `target_directory`, with the dependencies that are not installed.

    Installed packages that depend on a rebuilt one are rebuilt too, since they embed its
    structures. A package is replaced only after all have compiled.
    """
    compiler.require_toolchain()
    target_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".build-", dir=target_directory) as temporary:
        build = _Build(target_directory.resolve(), Path(temporary).resolve())
        for source in sources:
            if _is_wheel(source.name):
                log(f"The `ros` extra has {source.name} already.")
            else:
                build.add_source(source)
        build.add_dependencies()
        build.add_dependents()
        names = build.sort_packages()
        for name in names:
            log(f"Building {name} from {build.sources[name].directory}")
            build.compile_package(name)
        for name in names:
            build.install_package(name)
            log(f"Installed {target_directory / name}")


class _Build:
    def __init__(self, target_directory: Path, staging_directory: Path) -> None:
        self._target_directory = target_directory
        self._staging_directory = staging_directory
        self.sources: dict[str, SourcePackage] = {}

    def add_source(self, source: SourcePackage) -> None:
        """Stage a whole package, or its requested type beside the types that are installed."""
        name = source.name
        if name not in self.sources:
            self._stage_package(source)
        elif self.sources[name].directory != source.directory:
            first_directory = self.sources[name].directory
            raise DaggerError(f"{name} is given twice: {first_directory} and {source.directory}")
        for type_name in [source.requested_type] if source.requested_type else source.definitions:
            generator.translate_to_idl(source, type_name, self._get_share_directory(name))

    def add_dependencies(self) -> None:
        """Stage each type that a staged type refers to and that is not installed."""
        while missing_type := self._find_missing_type():
            dependent, package, type_name = missing_type
            try:
                source = self._find_dependency_source(package, dependent)
                source.require_type(type_name)
            except DaggerError as error:
                raise DaggerError(f"{dependent} needs {package}/{type_name}: {error}") from None
            self.add_source(replace(source, requested_type=type_name))

    def add_dependents(self) -> None:
        """Stage the installed packages that depend on a staged one."""
        for directory in sorted(self._target_directory.iterdir()):
            name = directory.name
            if name in self.sources or not _is_built_package(directory):
                continue
            if self._list_transitive_dependencies(name) & self.sources.keys():
                self.add_source(read_source(self._get_share_directory(name)))
        self.add_dependencies()

    def sort_packages(self) -> list[str]:
        graph = {name: self._list_dependencies(name) for name in self.sources}
        try:
            return [name for name in TopologicalSorter(graph).static_order() if name in graph]
        except CycleError as error:
            cycle = " -> ".join(error.args[1])
            raise DaggerError(f"the packages depend on each other: {cycle}") from None

    def compile_package(self, name: str) -> None:
        share_directory = self._get_share_directory(name)
        dependencies = sorted(self._list_transitive_dependencies(name))
        built_dependencies = [package for package in dependencies if not _is_wheel(package)]
        directory = self._get_package_directory(name)
        dependency_shares = [self._get_share_directory(package) for package in built_dependencies]
        generator.generate_code(
            share_directory, [WHEEL_PREFIX / "share", *dependency_shares], directory
        )
        compiler.compile_package(
            directory, list(map(self._get_package_directory, built_dependencies))
        )

    def install_package(self, name: str) -> None:
        installed_directory = self._target_directory / name
        if installed_directory.exists():
            installed_directory.rename(self._staging_directory / f"{name}.old")
        (self._staging_directory / name).rename(installed_directory)

    def _stage_package(self, source: SourcePackage) -> None:
        self._require_unused_name(source.name)
        installed_share = self._get_share_directory(source.name)
        self.sources[source.name] = source
        if not source.requested_type or not installed_share.is_dir():
            return
        installed = read_source(installed_share)
        for type_name in installed.definitions:
            newest = source if type_name in source.definitions else installed
            generator.translate_to_idl(newest, type_name, self._get_share_directory(source.name))

    def _find_missing_type(self) -> tuple[str, str, str] | None:
        """Return a staged package, and the package and name of a type that it lacks."""
        for name in self.sources:
            for full_name in sorted(
                generator.list_referenced_types(self._get_share_directory(name))
            ):
                package, _, type_name = full_name.partition("/")
                if not (self._get_share_directory(package) / f"{type_name}.idl").is_file():
                    return name, package, type_name
        return None

    def _find_dependency_source(self, name: str, dependent: str) -> SourcePackage:
        if name in self.sources:
            return self.sources[name]
        if _is_wheel(name):
            raise DaggerError(f"the `ros` extra has Kilted's {name}, which lacks that type")
        return find_source(name, [self.sources[dependent].directory.parent])

    def _require_unused_name(self, name: str) -> None:
        """Raise if installing `name` would replace or conflict with an unrelated package."""
        if name in sys.stdlib_module_names:
            raise DaggerError(f"the package name {name} is a module of Python's standard library")
        for directory in (self._target_directory / name, find_package_directory(name)):
            if not directory or not directory.exists() or _is_built_package(directory):
                continue
            if not is_incompatible_path(directory.parent):
                raise DaggerError(f"{directory} exists, and was not built by this command")

    def _get_package_directory(self, name: str) -> Path:
        return (self._staging_directory if name in self.sources else self._target_directory) / name

    def _get_share_directory(self, name: str) -> Path:
        prefix = WHEEL_PREFIX if _is_wheel(name) else self._get_package_directory(name)
        return prefix / "share" / name

    def _list_dependencies(self, name: str) -> set[str]:
        type_names = generator.list_referenced_types(self._get_share_directory(name))
        return {type_name.partition("/")[0] for type_name in type_names} - {name}

    def _list_transitive_dependencies(self, name: str) -> set[str]:
        dependencies: set[str] = set()
        pending = [name]
        while pending:
            new_dependencies = self._list_dependencies(pending.pop()) - dependencies
            dependencies |= new_dependencies
            pending += new_dependencies
        return dependencies


def _is_wheel(name: str) -> bool:
    return (WHEEL_PREFIX / "lib" / f"lib{name}__rosidl_generator_c.so").is_file()


def _is_built_package(directory: Path) -> bool:
    return (directory / f"lib{directory.name}__rosidl_generator_c.so").is_file()
