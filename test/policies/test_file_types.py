"""A model file that dagger_ros did not write is named for its format."""

import json
import zipfile

import onnx
import pytest
import safetensors.torch
import torch

from dagger_ros.core.errors import DaggerError
from dagger_ros.policies.loading import create_policy_loader

WEIGHTS = {"weight": torch.zeros(2)}


def write_torch(path):
    torch.save(WEIGHTS, path)


def write_legacy_torch(path):
    torch.save(WEIGHTS, path, _use_new_zipfile_serialization=False)


def write_safetensors(path):
    safetensors.torch.save_file(WEIGHTS, path)


def write_lerobot(path):
    write_safetensors(path)
    (path.parent / "config.json").write_text(json.dumps({"type": "act", "input_features": {}}))


def write_lerobot_directory(path):
    path.mkdir()
    write_lerobot(path / "model.safetensors")


def write_stable_baselines(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_stable_baselines3_version", "2.7.0")


def write_lfs_pointer(path):
    path.write_text("version https://git-lfs.github.com/spec/v1\n")


def write_onnx(path, operator="Relu"):
    graph = f"graph (float[2] x) => (float[2] y) {{ y = {operator}(x) }}"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {graph}')
    path.write_bytes(model.SerializeToString())


def write_onnx_with_custom_operator(path):
    write_onnx(path, "CustomOperator")


@pytest.mark.parametrize(
    ("write_file", "file_name", "message"),
    [
        (write_torch, "model.pt", "is a PyTorch checkpoint"),
        (write_torch, "model.onnx", "is a PyTorch checkpoint"),
        (write_legacy_torch, "model.pth", "is a PyTorch checkpoint"),
        (write_stable_baselines, "model.zip", "is a Stable-Baselines3 checkpoint"),
        (write_safetensors, "model.safetensors", "is a safetensors file without dagger_ros"),
        (write_safetensors, "model.onnx", "is a safetensors file, but"),
        (write_lerobot, "model.safetensors", "is a LeRobot checkpoint"),
        (write_lerobot_directory, "pretrained_model", "is a LeRobot checkpoint"),
        (write_lfs_pointer, "model.safetensors", "is a Git LFS pointer"),
        (write_onnx, "model.onnx", "is an ONNX model without dagger_ros"),
        (write_onnx_with_custom_operator, "model.onnx", "is an ONNX model without dagger_ros"),
        (write_onnx, "model.bin", "is an ONNX model, but"),
    ],
)
def test_foreign_file_is_named_and_not_called_corrupt(tmp_path, write_file, file_name, message):
    path = tmp_path / file_name
    write_file(path)
    with pytest.raises(DaggerError, match=message) as raised:
        create_policy_loader(path, None)(path, name="the model")
    assert "corrupt" not in str(raised.value)
