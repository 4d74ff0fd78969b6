"""A checkpoint is one safetensors file: weights, normalisation, spec, design and version."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from dagger_ros.core.errors import DaggerError
from dagger_ros.data.model_checksum import METADATA_KEY, compute_digest, create_model_error
from dagger_ros.policies import networks
from dagger_ros.policies.checkpoint_migrations import migrate_format_1
from dagger_ros.policies.file_types import is_lerobot_checkpoint, reject_foreign_file
from dagger_ros.policies.header import ModelHeader, parse_header
from dagger_ros.policies.torch_policy import TorchPolicy
from dagger_ros.policies.trainable import TrainablePolicy

_DEFAULT_RUNTIME = networks.Runtime()


def encode_checkpoint(network: TrainablePolicy, version: int) -> bytes:
    """Serialise `network` as a checkpoint with the model number `version`."""
    header = ModelHeader(
        version=version,
        spec=network.robot_spec,
        design=network.design,
        constant_actions=network.constant_actions,
    )
    return encode_state(network, header.model_dump(mode="json"))


def encode_state(network: TrainablePolicy, header: dict[str, Any]) -> bytes:
    """Serialise the weights of `network` and a JSON `header`, with their checksum."""
    tensors = copy_state(network)
    header = header | {"sha256": compute_checksum(header, tensors)}
    # One metadata key, since safetensors writes several in arbitrary order.
    return safetensors.torch.save(tensors, {METADATA_KEY: json.dumps(header)})


def copy_state(network: TrainablePolicy) -> dict[str, Tensor]:
    """Return the `state_dict` on the CPU, without the shared memory that safetensors rejects."""
    return {
        key: tensor.to("cpu", copy=True).contiguous()
        for key, tensor in network.state_dict().items()
    }


def load_checkpoint(
    path: Path, *, name: str = "", runtime: networks.Runtime = _DEFAULT_RUNTIME
) -> TorchPolicy:
    """Load a checkpoint, after verifying its checksum, and run it once.

    Args:
        name: Identifies the model in error messages. Defaults to `path`.
    """
    name = name or str(path)
    try:
        reject_foreign_file(path, name, expects_onnx=False)
    except DaggerError as error:
        raise create_model_error(path, str(error)) from None
    try:
        fields, state = read_state(path, name)
        header = parse_header(fields, path, name)
        design = header.design
        if header.format == 1:
            design, state = migrate_format_1(design, state)
        network = networks.restore_network(header.spec, design, state, runtime)
        network.constant_actions = header.constant_actions
        policy = TorchPolicy(network, header.version)
        policy.check_inference(name)
    except (SafetensorError, ValueError, LookupError, TypeError, RuntimeError) as error:
        problem = f"{name} is corrupt, or not a dagger_ros model: {error}"
        raise create_model_error(path, problem) from None
    return policy


def read_state(path: Path, name: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return the header and the tensors that `encode_state` wrote, after verifying them."""
    with safe_open(path, framework="pt") as file:
        metadata = file.metadata() or {}
        if METADATA_KEY not in metadata:
            problem = f"{name} is a safetensors file without dagger_ros metadata"
            if is_lerobot_checkpoint(path.parent):
                problem += ": it is a LeRobot checkpoint"
            raise create_model_error(path, problem)
        # torch releases the GIL while it copies, so other threads keep running.
        tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
    fields = dict(json.loads(metadata[METADATA_KEY]))
    if fields.pop("sha256") != compute_checksum(fields, tensors):
        raise create_model_error(path, f"{name} is corrupt: its checksum does not match")
    return fields, tensors


def compute_checksum(header: dict[str, Any], tensors: dict[str, Tensor]) -> str:
    """Return the checksum. It is the same in every format, so it is verified first."""
    buffers = {}
    for key, tensor in tensors.items():
        data = tensor.flatten().view(torch.uint8).numpy().data if tensor.numel() else b""
        buffers[key] = tuple(tensor.shape), str(tensor.dtype), data
    return compute_digest(header, buffers)
