"""Identifies model files that dagger_ros did not write, by their signatures and file names.

Nothing is unpickled or decompressed.
"""

import json
import re
import zipfile
from pathlib import Path

from dagger_ros.core.errors import DaggerError

_PREFIX_LENGTH = 32
# The magic number with which `torch.save` begins a file that is not a zip archive, pickled.
_TORCH_MAGIC = b"\x8a\x0a" + 0x1950A86A20F9469CFC6C.to_bytes(10, "little")
_PICKLE_SIGNATURE = re.compile(rb"\x80[\x02-\x05]")
# `ModelProto.ir_version`, then the protobuf tag of any field that may follow it.
_ONNX_SIGNATURE = re.compile(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]")
# A little-endian header length below 4 GB, then the start of the JSON header.
_SAFETENSORS_SIGNATURE = re.compile(rb".{4}\x00{4}\{", re.DOTALL)
_LFS_SIGNATURE = b"version https://git-lfs"
_EXPECTED = "expected a .safetensors or .onnx file that dagger_ros wrote"


def has_onnx_suffix(path: str | Path) -> bool:
    """Return whether `path` selects the ONNX loader."""
    return Path(path).suffix.lower() == ".onnx"


def has_onnx_signature(data: bytes) -> bool:
    """Return whether `data` begins as a serialized ONNX model does."""
    return _ONNX_SIGNATURE.match(data) is not None


def is_lerobot_checkpoint(directory: Path) -> bool:
    """Return whether `directory` holds the `config.json` of a LeRobot policy."""
    try:
        config = json.loads((directory / "config.json").read_bytes())
    except OSError, ValueError:
        return False
    return isinstance(config, dict) and ("input_features" in config or "input_shapes" in config)


def reject_foreign_file(path: Path, name: str, *, expects_onnx: bool) -> None:
    """Raise if `path` has a recognised format other than the expected one.

    Args:
        name: Identifies the model in error messages.
        expects_onnx: Whether the caller loads ONNX rather than safetensors.
    """
    if path.is_dir():
        kind = "a LeRobot checkpoint" if is_lerobot_checkpoint(path) else "a directory"
        raise DaggerError(f"{name} is {kind}; {_EXPECTED}")
    with path.open("rb") as file:
        prefix = file.read(_PREFIX_LENGTH)
    if _SAFETENSORS_SIGNATURE.match(prefix):
        if expects_onnx:
            raise DaggerError(f"{name} is a safetensors file, but its suffix is .onnx")
    elif has_onnx_signature(prefix):
        if not expects_onnx:
            raise DaggerError(
                f"{name} is an ONNX model, but it is being loaded as a safetensors checkpoint; "
                "to deploy it, give it the suffix .onnx"
            )
    elif kind := _identify_format(path, prefix):
        raise DaggerError(f"{name} is {kind}; {_EXPECTED}")


def _identify_format(path: Path, prefix: bytes) -> str:
    """Return a description of the file's format, or "" if it is not recognised."""
    if prefix.startswith(_LFS_SIGNATURE):
        return "a Git LFS pointer, whose content `git lfs pull` fetches"
    is_pickle = bool(_PICKLE_SIGNATURE.match(prefix))
    member_names = _list_zip_members(path) if prefix.startswith(b"PK") else []
    if (is_pickle and _TORCH_MAGIC in prefix) or "data.pkl" in member_names:
        return "a PyTorch checkpoint, which is a pickle and is never loaded"
    if "_stable_baselines3_version" in member_names:
        return "a Stable-Baselines3 checkpoint, which holds pickles and is never loaded"
    if member_names:
        return "a zip archive"
    # A safetensors file with a corrupt header can begin likewise, but its length has zero bytes.
    if is_pickle and prefix[2:8] != bytes(6):
        return "a pickle, which is never loaded"
    return ""


def _list_zip_members(path: Path) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return [member.rpartition("/")[2] for member in archive.namelist()]
    except zipfile.BadZipFile:
        return []
