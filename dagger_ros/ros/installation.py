"""Selects one ROS installation when both the wheels and a sourced distribution are present.

This module runs before any third-party import, so it uses only the standard library.
"""

import os
import re
import sys
import sysconfig
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path

from dagger_ros.core.errors import DaggerError

WHEEL_PREFIX = Path(sys.prefix)
WHEEL_SITE_PACKAGES = Path(sysconfig.get_path("platlib"))
_WHEEL_RMW = "rmw_fastrtps_cpp"
# Passes the entries that were moved out of PYTHONPATH on to child processes.
_FALLBACK_VARIABLE = "DAGGER_ROS_FALLBACK_PYTHONPATH"
_VERSIONED_SITE_DIRECTORY = re.compile(r"/python(3\.\d+)/(?:site|dist)-packages/?$")


def select_ros_installation() -> None:
    """Make this process and its children load all of ROS from one installation.

    That is the sourced one if it was built for this Python version, and otherwise the wheels. The
    dynamic linker reads LD_LIBRARY_PATH only at start-up, so changing it restarts the process.
    """
    _demote_incompatible_python_paths()
    if not (WHEEL_SITE_PACKAGES / "rclpy").is_dir():
        return
    uses_wheels = is_using_wheels()
    if uses_wheels and os.environ.get("ROS_LOCALHOST_ONLY") == "1":
        # Humble and Jazzy obey this variable, which the wheels ignore.
        os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    library_paths = read_path_variable("LD_LIBRARY_PATH")
    ordered_paths = _order_library_paths(library_paths, prefer_wheels=uses_wheels)
    if ordered_paths != library_paths:
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(ordered_paths)
        # Otherwise the wheels' start-up hook would shuffle the paths again.
        os.environ["_ROS_WHEELS_BOOTSTRAP_COMPLETE"] = "1"
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def require_ros() -> None:
    """Raise unless rclpy can be imported and has the middleware that the environment selects."""
    directory = find_package_directory("rclpy")
    if directory is None:
        raise DaggerError(
            "ROS 2 was not found: source its setup.bash, or install this package with its `ros` "
            "extra. `dagger-ros train` needs no ROS."
        )
    if is_incompatible_path(directory.parent):
        raise DaggerError(
            f"the ROS 2 in {directory.parent} was not built for Python "
            f"{sysconfig.get_python_version()}; install this package with its `ros` extra, which "
            "runs beside it. `dagger-ros train` needs no ROS."
        )
    middleware = os.environ.get("RMW_IMPLEMENTATION") or _WHEEL_RMW
    if middleware != _WHEEL_RMW and is_using_wheels():
        raise DaggerError(
            f"RMW_IMPLEMENTATION is '{middleware}', but the `ros` extra has only {_WHEEL_RMW}. "
            f"Set RMW_IMPLEMENTATION={_WHEEL_RMW} here and for the robot's drivers: services and "
            "actions do not work reliably between different implementations."
        )


def is_using_wheels() -> bool:
    """Return whether `import rclpy` loads the `ros` extra's wheel."""
    directory = find_package_directory("rclpy")
    if directory is None or not (WHEEL_SITE_PACKAGES / "ros_wheels_bootstrapper").is_dir():
        return False
    return directory.parent.samefile(WHEEL_SITE_PACKAGES)


def find_package_directory(name: str) -> Path | None:
    """Return the directory of the top-level Python package `name`, without importing it."""
    spec = find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def is_incompatible_path(directory: Path) -> bool:
    """Return whether the packages in `directory` were installed for another Python version."""
    match = _VERSIONED_SITE_DIRECTORY.search(str(directory))
    if match and match[1] != sysconfig.get_python_version():
        return True
    extensions = directory.glob("rclpy/_rclpy_pybind11.*.so")
    suffixes = [path.name.removeprefix("_rclpy_pybind11") for path in extensions]
    return bool(suffixes) and set(suffixes).isdisjoint(EXTENSION_SUFFIXES)


def read_path_variable(name: str) -> list[str]:
    """Return the non-empty entries of a path list such as PYTHONPATH."""
    return [entry for entry in os.environ.get(name, "").split(os.pathsep) if entry]


def _demote_incompatible_python_paths() -> None:
    """Move them behind site-packages, where a workspace's pure-Python modules stay importable."""
    entries = read_path_variable("PYTHONPATH")
    incompatible = [entry for entry in entries if is_incompatible_path(Path(entry))]
    fallback_entries = [*incompatible, *read_path_variable(_FALLBACK_VARIABLE)]
    fallback_paths = list(dict.fromkeys(map(os.path.abspath, fallback_entries)))
    if incompatible:
        compatible = [entry for entry in entries if entry not in incompatible]
        os.environ["PYTHONPATH"] = os.pathsep.join(compatible)
        os.environ[_FALLBACK_VARIABLE] = os.pathsep.join(fallback_paths)
    sys.path[:] = [path for path in sys.path if path not in fallback_paths] + fallback_paths


def _order_library_paths(paths: list[str], *, prefer_wheels: bool) -> list[str]:
    """Return `paths` with the wheels' libraries before all other ROS libraries, or removed."""
    wheel_path = str(WHEEL_PREFIX / "lib")
    other_paths = [path for path in paths if path != wheel_path]
    if not prefer_wheels:
        return other_paths
    if wheel_path in paths:
        earlier_paths = paths[: paths.index(wheel_path)]
        if not any(map(_shadows_wheel_library, earlier_paths)):
            return paths
    bundled_paths = sorted(map(str, WHEEL_SITE_PACKAGES.resolve().glob("ros_*.libs")))
    return list(dict.fromkeys([wheel_path, *bundled_paths, *other_paths]))


def _shadows_wheel_library(directory: str) -> bool:
    libraries = Path(directory).glob("lib*.so*")
    return any((WHEEL_PREFIX / "lib" / library.name).exists() for library in libraries)
