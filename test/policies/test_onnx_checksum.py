import subprocess
import sys

import numpy as np
import onnx
import pytest

import dagger_ros
from dagger_ros.policies import checkpoint, onnx_export
from dagger_ros.policies.onnx_checksum import CHECKSUM_KEY
from dagger_ros.policies.onnx_policy import load_onnx_policy
from support import create_network


@pytest.fixture(scope="module")
def exported():
    return onnx_export.encode_onnx(checkpoint.TorchPolicy(create_network(), 1))


def assert_rejected(path, data, message="corrupt"):
    path.write_bytes(data)
    with pytest.raises(dagger_ros.DaggerError, match=message):
        load_onnx_policy(path)


def flip_bits(data, *bit_indices):
    flipped = bytearray(data)
    for index in bit_indices:
        flipped[index // 8] ^= 1 << index % 8
    return flipped


def test_a_flipped_bit_in_any_byte_is_rejected(tmp_path, exported):
    entry_start = exported.rindex(CHECKSUM_KEY.encode()) - 4
    one_bit_per_byte = [8 * index + index % 8 for index in range(entry_start)]
    for index in [*one_bit_per_byte, *range(8 * entry_start, 8 * len(exported))]:
        assert_rejected(tmp_path / "model.onnx", flip_bits(exported, index))


def test_a_file_with_a_lost_checksum_is_not_accepted_as_format_1(tmp_path, exported):
    path = tmp_path / "model.onnx"
    key_start = exported.rindex(CHECKSUM_KEY.encode())
    format_start = exported.rindex(b'{"format"') + 2
    assert_rejected(path, flip_bits(exported, 8 * key_start, 8 * format_start), "is missing")
    assert_rejected(path, exported[: key_start - 4], "is missing")
    assert_rejected(path, exported + b"\x28\x01", "does not match")


def test_an_exported_file_is_valid_onnx_and_survives_reserialization(tmp_path, exported):
    model = onnx.load_from_string(exported)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, tmp_path / "model.onnx")
    assert np.isfinite(load_onnx_policy(tmp_path / "model.onnx").propose(np.ones(3)).action).all()


def test_a_foreign_onnx_model_is_not_reported_as_corrupt(tmp_path, exported):
    model = onnx.load_from_string(exported)
    del model.metadata_props[:]
    assert_rejected(tmp_path / "model.onnx", model.SerializeToString(), "without dagger_ros meta")


def test_loading_needs_neither_torch_nor_the_onnx_package(tmp_path, exported):
    (tmp_path / "model.onnx").write_bytes(exported)
    script = """
import pathlib, sys
sys.modules.update(torch=None, onnx=None)
from dagger_ros.policies.onnx_policy import load_onnx_policy
assert load_onnx_policy(pathlib.Path(sys.argv[1])).version == 1
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "model.onnx"], check=True, timeout=60)
