"""Compiles generated code into the shared libraries that rclpy and Fast DDS load."""

import os
import shlex
import shutil
import subprocess
import sysconfig
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from dagger_ros.core.errors import DaggerError
from dagger_ros.ros.installation import WHEEL_PREFIX

# Each library's sources, relative to the package directory. A library needs only earlier ones.
_LIBRARY_SOURCES = {
    "generator_c": (
        "include/*/*/detail/*__functions.c",
        "include/*/*/detail/*__description.c",
        "include/*/*/detail/*__type_support_handle.c",
    ),
    "typesupport_introspection_c": ("include/*/*/detail/*__type_support.c",),
    "typesupport_fastrtps_c": ("include/*/*/detail/*__type_support_c.cpp",),
    "typesupport_c": ("include/*/*/*__type_support.cpp",),
    "generator_py": ("*/_*_s.c",),
}
_RUNTIME_LIBRARIES = ("librosidl_*_c.so", "librosidl_*_cpp.so", "librcutils.so", "libfastcdr.so")
_MAX_ERROR_CHARACTERS = 2000


def require_toolchain() -> None:
    """Raise unless a C++ compiler and the Python headers are installed."""
    compiler = _get_compiler()[0]
    if not shutil.which(compiler):
        raise DaggerError(f"the C++ compiler '{compiler}' was not found; install g++, or set CXX")
    header = Path(sysconfig.get_path("include"), "Python.h")
    if not header.is_file():
        package = f"python{sysconfig.get_python_version()}-dev"
        raise DaggerError(f"{header} does not exist; install the Python headers ({package})")


def compile_package(directory: Path, dependency_directories: Sequence[Path]) -> None:
    """Compile the generated sources in the package `directory` into libraries in it.

    Args:
        directory: Named after the package.
        dependency_directories: The built packages that it needs, which are installed beside it.
    """
    name = directory.name
    wheel_headers = WHEEL_PREFIX / "include"
    include_directories = [package / "include" for package in (directory, *dependency_directories)]
    include_directories += [wheel_headers, *sorted(wheel_headers.glob("*/"))]
    include_directories += [Path(sysconfig.get_path("include")), Path(np.get_include())]
    compile_source = partial(_compile_source, include_directories=include_directories)

    patterns = {f"lib{name}__rosidl_{kind}.so": globs for kind, globs in _LIBRARY_SOURCES.items()}
    patterns[f"{name}_s__rosidl_typesupport_c.so"] = ("_*_s.ep.rosidl_typesupport_c.c",)
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        for library, globs in patterns.items():
            sources = [path for pattern in globs for path in sorted(directory.glob(pattern))]
            objects = list(pool.map(compile_source, sources))
            _link_library(directory / library, objects, dependency_directories)
            for path in (*sources, *objects):
                path.unlink()


def _compile_source(source: Path, include_directories: Sequence[Path]) -> Path:
    output = source.with_name(f"{source.name}.o")
    language = ["-x", "c"] if source.suffix == ".c" else ["-std=c++17"]
    includes = [f"-I{directory}" for directory in include_directories]
    _run_compiler(["-c", "-fPIC", "-O1", "-DNDEBUG", "-w", *includes, *language, source], output)
    return output


def _link_library(
    output: Path, objects: Sequence[Path], dependency_directories: Sequence[Path]
) -> None:
    own_libraries = sorted(output.parent.glob("lib*.so"))
    wheel_directory = WHEEL_PREFIX / "lib"
    other_libraries = [
        library
        for directory in (*dependency_directories, wheel_directory)
        for kind in _LIBRARY_SOURCES
        for library in sorted(directory.glob(f"lib*__rosidl_{kind}.so"))
    ]
    other_libraries += [path for name in _RUNTIME_LIBRARIES for path in wheel_directory.glob(name)]
    # Type support is opened by file name at run time, which finds a library that is loaded
    # already. So the package's own libraries are linked even where no symbol needs them.
    inputs: list[str | Path] = [*objects, "-Wl,--no-as-needed", *own_libraries]
    inputs += ["-Wl,--as-needed", *other_libraries]
    # Unlike RUNPATH, RPATH takes precedence over a sourced installation's LD_LIBRARY_PATH.
    sibling_paths = [f"$ORIGIN/../{directory.name}" for directory in dependency_directories]
    search_path = os.pathsep.join(["$ORIGIN", *sibling_paths])
    options = [f"-Wl,-soname,{output.name}", "-Wl,--disable-new-dtags"]
    _run_compiler(["-shared", "-s", *options, "-Xlinker", f"-rpath={search_path}", *inputs], output)


def _get_compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX", "")) or ["c++"]


def _run_compiler(arguments: Sequence[str | Path], output: Path) -> None:
    command = [*_get_compiler(), *arguments, "-o", output]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        details = result.stderr[:_MAX_ERROR_CHARACTERS]
        raise DaggerError(f"the compiler failed on {output.name}:\n{details}")
