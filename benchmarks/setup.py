"""Time from a fresh clone to the demo's report with cold caches, at two git revisions.

`make bench PARTS=setup BEFORE_REVISION=REV` compares the revision REV with HEAD.
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.common import OUTPUT_DIRECTORY, ROOT, create_clean_environment, print_records

_DEFAULT_BEFORE_REVISION = "a808e5e"
# An enclosing `make bench` passes its options and variables to a nested make through these.
_MAKE_VARIABLES = ("MAKEFLAGS", "MAKELEVEL", "MAKEOVERRIDES", "MFLAGS", "RUN")
_CACHE_VARIABLES = ("PIP_CACHE_DIR", "UV_CACHE_DIR")


def main() -> None:
    """Run `make demo` in a clone of each revision, one after the other."""
    before_revision = os.environ.get("BEFORE_REVISION", _DEFAULT_BEFORE_REVISION)
    commits = {"before": _resolve_commit(before_revision), "after": _resolve_commit("HEAD")}
    results = {
        name: _measure_demo(commit, OUTPUT_DIRECTORY / f"setup-{name}.log")
        for name, commit in commits.items()
    }
    before_seconds, before_bytes = results["before"]
    records: list[dict[str, object]] = [
        {
            "Revision": f"{name} ({commits[name]})",
            "Time to the report (s)": f"{seconds:.0f}",
            "Time ratio": f"{seconds / before_seconds:.2f}x",
            ".venv (MB)": f"{venv_bytes / 1e6:,.0f}",
            "Size ratio": f"{venv_bytes / before_bytes:.2f}x",
        }
        for name, (seconds, venv_bytes) in results.items()
    ]
    print_records("`make demo` in a fresh clone, with cold caches", records)


def _resolve_commit(revision: str) -> str:
    command = ["git", "rev-parse", "--short", "--verify", "--quiet", f"{revision}^{{commit}}"]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(f"{revision!r} is not a git revision of {ROOT}; set BEFORE_REVISION")
    return process.stdout.strip()


def _measure_demo(commit: str, log_path: Path) -> tuple[float, int]:
    """Return the seconds that `make demo` takes, and the disk usage of its .venv in bytes."""
    with tempfile.TemporaryDirectory() as directory, log_path.open("wb") as log_file:
        clone_directory = Path(directory, "clone")
        subprocess.run(["git", "clone", "-q", "--no-checkout", ROOT, clone_directory], check=True)
        subprocess.run(["git", "-C", clone_directory, "switch", "-q", "-d", commit], check=True)
        environment = _create_cold_environment(Path(directory))
        start_time = time.perf_counter()
        process = subprocess.run(
            ["make", "demo"], cwd=clone_directory, env=environment, stdout=log_file, stderr=log_file
        )
        seconds = time.perf_counter() - start_time
        if process.returncode or not (clone_directory / "runs/demo/report.html").exists():
            raise RuntimeError(f"`make demo` at {commit} wrote no report; see {log_path}")
        return seconds, _measure_disk_usage(clone_directory / ".venv")


def _create_cold_environment(cache_parent: Path) -> dict[str, str]:
    """Return environment variables that point each installer at an empty cache directory."""
    environment = create_clean_environment()
    for variable in _MAKE_VARIABLES:
        environment.pop(variable, None)
    for variable in _CACHE_VARIABLES:
        environment[variable] = tempfile.mkdtemp(dir=cache_parent)
    return environment


def _measure_disk_usage(directory: Path) -> int:
    output = subprocess.check_output(["du", "--summarize", "--block-size=1", directory], text=True)
    return int(output.split()[0])
