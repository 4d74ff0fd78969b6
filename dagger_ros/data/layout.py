"""The paths inside a run directory."""

from pathlib import Path

MANIFEST = "run.json"
CONFIG = "config.yaml"
METRICS = "metrics.jsonl"
RECOVERABILITY = "recoverability.json"
DATASET = "dataset"
MODELS = "models"
COMPARISONS = "comparisons"
# Observations that are derived from the dataset. It may be deleted.
CACHE = "cache"
# The commit log of the dataset, and a second copy of MANIFEST, CONFIG and METRICS.
JOURNAL = "journal"
COMMIT_LOG = f"{JOURNAL}/commits.jsonl"
# The files that a recovery has replaced, in one numbered subdirectory for each recovery.
ARCHIVE = "before-recovery"
RECOVERY_STAGING = ".recovery"
RECOVERY_PLAN = f"{RECOVERY_STAGING}/plan.json"

_NUMBER_PATTERN = "[0-9]" * 6


def get_segment_path(run_directory: Path, number: int) -> Path:
    """Return the path of a dataset file."""
    return run_directory / DATASET / f"{number:06d}.arrows"


def get_spec_copy_path(run_directory: Path, number: int) -> Path:
    """Return the path of the second copy of a dataset file's recorded spec."""
    return run_directory / JOURNAL / f"spec-{number:06d}.json"


def get_model_path(run_directory: Path, version: int) -> Path:
    """Return the path of a model file."""
    return run_directory / MODELS / f"{version:06d}.safetensors"


def list_segment_numbers(run_directory: Path) -> list[int]:
    """Return the numbers of the dataset files that exist, in ascending order."""
    return list_numbers(run_directory / DATASET, ".arrows")


def list_model_versions(run_directory: Path) -> list[int]:
    """Return the versions of the model files that exist, in ascending order."""
    return list_numbers(run_directory / MODELS, ".safetensors")


def list_numbers(directory: Path, suffix: str) -> list[int]:
    """Return the numbers of a directory's numbered files, in ascending order."""
    return sorted(int(path.stem) for path in directory.glob(_NUMBER_PATTERN + suffix))
