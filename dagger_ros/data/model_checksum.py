"""The SHA-256 inside a safetensors model file. Verifying it needs neither torch nor user code."""

import hashlib
import json
from collections.abc import Buffer, Mapping
from pathlib import Path
from typing import Any

import safetensors

from dagger_ros.core.errors import DaggerError
from dagger_ros.data import layout
from dagger_ros.data.checksums import CorruptionError

METADATA_KEY = "dagger_ros"
# The digest includes torch's name of each dtype.
_TORCH_DTYPES = {
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "BF16": "bfloat16",
    "BOOL": "bool",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
}
_READ_ERRORS = (OSError, safetensors.SafetensorError, ValueError, LookupError, TypeError)


def read_model_header(path: Path) -> dict[str, Any] | None:
    """Return a model file's header without verifying it, or None if it is unreadable."""
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            return dict(json.loads(file.metadata()[METADATA_KEY]))
    except _READ_ERRORS:
        return None


def is_model_intact(run_directory: Path, version: int) -> bool:
    """Return whether a run's model file exists, has this `version` and matches its checksum."""
    path = layout.get_model_path(run_directory, version)
    header = read_model_header(path)
    if header is None or header.get("version") != version:
        return False
    try:
        tensors = {
            name: (tuple(entry["shape"]), f"torch.{_TORCH_DTYPES[entry['dtype']]}", entry["data"])
            for name, entry in safetensors.deserialize(path.read_bytes())
        }
        return bool(header.pop("sha256") == compute_digest(header, tensors))
    except _READ_ERRORS:
        return False


def create_model_error(path: Path, problem: str) -> DaggerError:
    """Return the error for a corrupt model file. If a run holds the file, it names the remedy."""
    run_directory = path.parent.parent
    if path.parent.name == layout.MODELS and (run_directory / layout.MANIFEST).is_file():
        return CorruptionError(run_directory, problem)
    return DaggerError(problem)


def compute_digest(
    header: Mapping[str, Any], tensors: Mapping[str, tuple[tuple[int, ...], str, Buffer]]
) -> str:
    """Return the checksum of a model.

    Args:
        tensors: By name: the shape, torch's name of the dtype, and the bytes.
    """
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name in sorted(tensors):
        shape, dtype, data = tensors[name]
        digest.update(f"{name}{shape}{dtype}".encode())
        digest.update(data)
    return digest.hexdigest()
