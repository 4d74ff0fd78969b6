"""Imports the code that a config references as `module:name`."""

import pkgutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dagger_ros.core.errors import DaggerError, create_user_code_error


def add_import_directories(directories: Sequence[str]) -> None:
    """Append `directories` to `sys.path`, so that installed packages take precedence."""
    sys.path.extend(directory for directory in directories if directory not in sys.path)


def import_callable(name: str, *, key: str) -> Callable[..., Any]:
    """Import the callable that the setting `key` names."""
    if ":" not in name or "<" in name or name.startswith("__main__:"):
        raise DaggerError(
            f"{key} is '{name}', which cannot be imported; give {key}=module:name, "
            "with a function at the top level of a module"
        )
    try:
        target: Callable[..., Any] = pkgutil.resolve_name(name)
    except Exception as error:
        raise create_user_code_error(f"importing {key} '{name}'", error) from error
    if not callable(target):
        raise DaggerError(f"{key} '{name}' is a {type(target).__name__}, which cannot be called")
    return target


def get_import_name(target: object) -> str:
    """Return the `module:name` of a function or class, or `<TypeName>` for another object."""
    if isinstance(target, str):
        return target
    if hasattr(target, "__qualname__") and not hasattr(target, "__self__"):
        return f"{target.__module__}:{target.__qualname__}"
    return f"<{type(target).__name__}>"


def find_import_directories(*targets: object) -> list[str]:
    """Return the `sys.path` entries that another process needs to import `targets`."""
    directories = []
    for target in targets:
        module = sys.modules.get(getattr(target, "__module__", ""))
        file = getattr(module, "__file__", None)
        if module and file:
            depth = module.__name__.count(".")
            if hasattr(module, "__path__"):  # A package: `file` is its __init__.py.
                depth += 1
            directories.append(Path(file).resolve().parents[depth])
    # Installed packages are already importable, and must not leak into another environment.
    return sorted(
        {str(directory) for directory in directories if not directory.is_relative_to(sys.prefix)}
    )
