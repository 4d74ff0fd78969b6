"""Finds a stored run's code after the run, or its whole project, was copied or moved."""

import logging
from collections.abc import Sequence
from functools import cache
from importlib.machinery import all_suffixes
from pathlib import Path

from dagger_ros.config.base_policy import is_import_name
from dagger_ros.config.schema import Config

_logger = logging.getLogger(__name__)


def locate_code(config: Config, run_directory: Path, saved_in: Path | None) -> list[Path]:
    """Return the directories to import a stored config's code from.

    Code that was copied or moved with the run takes precedence over the original. A warning
    names the directory whenever the run's location does not determine it.

    Args:
        config: The stored config, with `code` as it is in the file.
        run_directory: The resolved directory that holds the file now.
        saved_in: The directory that held it when it was written. A format-1 file does not record
            this, and its `code` is absolute unless it was edited.
    """
    modules = _list_modules(config)
    entries = [Path(entry).expanduser() for entry in config.code]
    if saved_in is None and not any(entry.is_absolute() for entry in entries):
        saved_in = run_directory
    originals = [((saved_in or run_directory) / entry).resolve() for entry in entries]
    if saved_in:
        relocated = [(run_directory / entry).resolve() for entry in entries]
    else:
        relocated = _infer_relocation(originals, run_directory, modules)

    directories = originals
    if _find_providers(relocated, modules):
        pairs = zip(relocated, originals, strict=True)
        directories = [new if new.is_dir() else original for new, original in pairs]
    working_directory = Path.cwd().resolve()
    for module in modules:
        providers = _find_providers(directories, [module])
        in_working_directory = bool(_find_providers([working_directory], [module]))
        if not providers:
            if in_working_directory:
                directories = [*directories, working_directory]
            continue
        provider = providers[0]
        is_fallback = provider not in relocated
        is_inferred = saved_in is None and not run_directory.is_relative_to(provider)
        is_ambiguous = in_working_directory and provider != working_directory
        if is_fallback or is_inferred or is_ambiguous:
            _warn_once(run_directory, module, provider)
    return directories


def _list_modules(config: Config) -> list[str]:
    """Return the user's modules of the `module:name` references in a config."""
    references = [config.env, config.learner.module]
    if isinstance(config.expert, str):
        references.append(config.expert)
    if isinstance(config.base_policy, str) and is_import_name(config.base_policy):
        references.append(config.base_policy)
    if config.operator:
        references.append(config.operator.script)
    modules = {reference.partition(":")[0] for reference in references if ":" in reference}
    return sorted(module for module in modules if not module.startswith("dagger_ros."))


def _find_providers(directories: Sequence[Path], modules: Sequence[str]) -> list[Path]:
    """Return the directories from which at least one of `modules` can be imported."""
    return [
        directory
        for directory in directories
        if any(_provides_module(directory, module) for module in modules)
    ]


def _provides_module(directory: Path, module: str) -> bool:
    stem = module.replace(".", "/")
    names = [f"{stem}{infix}{suffix}" for infix in ("", "/__init__") for suffix in all_suffixes()]
    return any((directory / name).is_file() for name in names)


def _infer_relocation(
    originals: list[Path], run_directory: Path, modules: Sequence[str]
) -> list[Path]:
    """Map a format-1 run's code directories into the nearest enclosing copy of its project."""
    for new_root in run_directory.parents:
        for original in originals:
            # Longest suffix first: /copy/src is a better match for /project/src than /copy is.
            for old_root in (*reversed(original.parents), original):
                candidate = new_root / original.relative_to(old_root)
                if _find_providers([candidate], modules):
                    return [_replace_root(path, old_root, new_root) for path in originals]
    return []


def _replace_root(path: Path, old_root: Path, new_root: Path) -> Path:
    return new_root / path.relative_to(old_root) if path.is_relative_to(old_root) else path


@cache
def _warn_once(run_directory: Path, module: str, directory: Path) -> None:
    _logger.warning(
        "%s imports the module '%s' from %s; give code=[DIRECTORY] to use another copy",
        run_directory,
        module,
        directory,
    )
