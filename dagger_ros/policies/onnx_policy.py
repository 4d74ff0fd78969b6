"""Inference with ONNX Runtime. This module imports neither torch nor the `onnx` package."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidProtobuf

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.core.tasks import get_task_input_size
from dagger_ros.policies import onnx_checksum
from dagger_ros.policies.file_types import has_onnx_signature, reject_foreign_file
from dagger_ros.policies.header import ModelHeader, parse_header
from dagger_ros.policies.policy import Design, Frame, Policy

HEADER_KEY = "dagger_ros"
# Format 1 has no checksum. Every later header has further keys, so a file whose checksum entry
# is corrupt or missing cannot be mistaken for format 1.
_FORMAT_1_KEYS = {"version", "spec", "design", "scale"}


class OnnxPolicy(Policy):
    """A model written by `dagger-ros export --to onnx`."""

    def __init__(
        self, session: onnxruntime.InferenceSession, header: ModelHeader, scale: NDArray[np.float32]
    ) -> None:
        super().__init__(header.spec, header.version, header.design, scale, header.constant_actions)
        self._session = session
        self._input_names = list(get_input_widths(self.spec, self.design))

    def _predict_members(self, window: Sequence[Frame]) -> NDArray[np.float32]:
        size = self.spec.size
        inputs: dict[str, list[np.ndarray]] = {
            "observation": [frame.vector[:size] for frame in window],
            "pixels": [frame.pixels for frame in window],
        }
        appended_values = window[-1].vector[size:]
        if "base_action" in self._input_names:
            base_action, appended_values = np.split(appended_values, [self.spec.action.size])
            inputs["base_action"] = [base_action]
        if "task" in self._input_names:
            inputs["task"] = [np.flatnonzero(appended_values)]
        feed = {name: np.concatenate(inputs[name])[None] for name in self._input_names}
        (members,) = self._session.run(["members"], feed)
        return np.asarray(members[:, 0])


def get_input_widths(spec: Spec, design: Design) -> dict[str, int]:
    """Return the width of each graph input by name. An input has shape (batch, width)."""
    sizes = {"observation": spec.size, "pixels": spec.pixel_count}
    widths = {name: design.history * size for name, size in sizes.items() if size}
    if design.is_corrector:
        widths["base_action"] = spec.action.size
    return widths | {"task": 1} if get_task_input_size(design.tasks) else widths


def load_onnx_policy(path: Path, *, name: str = "") -> OnnxPolicy:
    """Load an ONNX model, after verifying its checksum, and run it once.

    Args:
        name: Identifies the model in error messages. Defaults to `path`.
    """
    name = name or str(path)
    reject_foreign_file(path, name, expects_onnx=True)
    data = path.read_bytes()
    has_checksum = onnx_checksum.has_checksum(data)
    if has_checksum and not onnx_checksum.is_checksum_valid(data):
        raise DaggerError(
            f"{name} is corrupt, or was modified after export: its checksum does not match"
        )
    try:
        session = _create_session(data)
        fields = _read_header_fields(session, name)
        if not has_checksum and fields.keys() != _FORMAT_1_KEYS:
            raise DaggerError(f"{name} is corrupt: its checksum is missing")
        header = parse_header(fields, path, name)
        policy = OnnxPolicy(session, header, np.array(fields["scale"], np.float32))
        policy.check_inference(name)
    except DaggerError:
        raise
    except Exception as error:  # ONNX Runtime's exceptions have no common base class.
        # A foreign graph can also fail to load, such as for its operators or its external data.
        is_onnx = has_onnx_signature(data) and not isinstance(error, InvalidProtobuf)
        if is_onnx and HEADER_KEY.encode() not in data:
            raise _create_foreign_model_error(name) from None
        raise DaggerError(f"{name} is corrupt, or not a dagger_ros model: {error}") from None
    return policy


def _create_session(data: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # The fallback prints to stdout, and would only retry the same provider.
    return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"], enable_fallback=0)


def _read_header_fields(session: onnxruntime.InferenceSession, name: str) -> dict[str, Any]:
    metadata = session.get_modelmeta().custom_metadata_map
    if HEADER_KEY not in metadata:
        raise _create_foreign_model_error(name)
    return dict(json.loads(metadata[HEADER_KEY]))


def _create_foreign_model_error(name: str) -> DaggerError:
    return DaggerError(
        f"{name} is an ONNX model without dagger_ros metadata; "
        "create one with `dagger-ros export --to onnx`"
    )
