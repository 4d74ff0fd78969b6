"""The spec that a robot must adopt to deploy a model. Reading it needs no torch."""

from pathlib import Path

from dagger_ros.core.errors import DaggerError, require_extra
from dagger_ros.core.spec import Spec
from dagger_ros.data.model_checksum import read_model_header
from dagger_ros.policies.file_types import has_onnx_suffix


def read_model_spec(path: Path) -> Spec | None:
    """Return the spec of a model file, or None if it is unreadable."""
    try:
        if has_onnx_suffix(path):
            with require_extra("onnx"):
                from dagger_ros.policies.onnx_policy import load_onnx_policy
            return load_onnx_policy(path).spec
        header = read_model_header(path) or {}
        return Spec.model_validate(header.get("spec"))
    except DaggerError, OSError, ValueError:
        return None


def read_model_encoding(path: Path) -> int:
    """Return the `Spec.encoding` of a model file, or 0 if it is unreadable."""
    spec = read_model_spec(path)
    return spec.encoding if spec else 0
