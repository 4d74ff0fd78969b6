"""Replaces several files of a run as one transaction, and archives the originals.

New files are staged first. Writing the plan commits the update. From then on the run refuses to
open until `apply_update` has finished, which it can do after any interruption.
"""

import json
import shutil
from collections.abc import Buffer, Iterable
from itertools import count
from pathlib import Path
from typing import Any

from dagger_ros.data import checksums, durable, layout

_STAGED_FILES = f"{layout.RECOVERY_STAGING}/files"
_REPORT = "recovery.json"


class StagedUpdate:
    """Collects changes without touching the run's files."""

    def __init__(self, run_directory: Path) -> None:
        self._run_directory = run_directory
        self._written_names: list[str] = []
        self._archived_names: list[str] = []

    def write_file(self, path: Path, data: bytes | Iterable[Buffer]) -> None:
        """Stage new contents for `path`, unless it holds these bytes already."""
        if isinstance(data, bytes) and path.exists() and path.read_bytes() == data:
            return
        name = str(path.relative_to(self._run_directory))
        staged_path = self._run_directory / _STAGED_FILES / name
        durable.create_directory(staged_path.parent)
        durable.replace_file(staged_path, data)
        self._written_names.append(name)
        self.archive_file(path)

    def archive_file(self, path: Path) -> None:
        """Have `path` moved to the archive, if it exists."""
        if path.exists():
            self._archived_names.append(str(path.relative_to(self._run_directory)))

    def commit(self, report: dict[str, Any]) -> None:
        """Write the plan. `report` is stored in the archive and returned by `apply_update`."""
        names = (f"{layout.ARCHIVE}/{number}" for number in count(1))
        plan = {
            "archive": next(name for name in names if not (self._run_directory / name).exists()),
            "archived": self._archived_names,
            "written": self._written_names,
            "report": report,
        }
        durable.create_directory(self._run_directory / layout.RECOVERY_STAGING)
        durable.replace_file(self._run_directory / layout.RECOVERY_PLAN, json.dumps(plan).encode())


def apply_update(run_directory: Path) -> dict[str, Any]:
    """Carry out the rest of a committed plan, and return its report."""
    plan_path = run_directory / layout.RECOVERY_PLAN
    plan = json.loads(checksums.read_optional_file(plan_path))
    archive = run_directory / plan["archive"]
    for name in plan["archived"]:
        if not (archive / name).exists():
            durable.move_file(run_directory / name, archive / name)
    for name in plan["written"]:
        staged_path = run_directory / _STAGED_FILES / name
        if staged_path.exists():
            durable.move_file(staged_path, run_directory / name)
    report: dict[str, Any] = plan["report"] | {"originals": str(archive)}
    for directory in (archive, run_directory / layout.DATASET, run_directory / layout.MODELS):
        durable.create_directory(directory)
    durable.replace_file(archive / _REPORT, json.dumps(report, indent=1).encode())
    plan_path.unlink()
    discard_uncommitted_update(run_directory)
    return report


def discard_uncommitted_update(run_directory: Path) -> None:
    """Remove staged files that no plan refers to. None of them is an original."""
    if not (run_directory / layout.RECOVERY_PLAN).exists():
        shutil.rmtree(run_directory / layout.RECOVERY_STAGING, ignore_errors=True)
