import numpy as np
import pytest
import safetensors.torch
import torch

from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import ObservationPart, Spec
from dagger_ros.core.step import Tick
from dagger_ros.policies import checkpoint, header
from dagger_ros.policies.model_slot import ModelSlot
from support import SPEC, create_network


def encode_model(version=1, spec=SPEC, has_nan=False):
    mlp = create_network(spec, version)
    if has_nan:
        mlp.layers[0].weight.data[0, 0, 0] = float("nan")
    return checkpoint.encode_checkpoint(mlp, version)


def stage_model(slot, tmp_path, data):
    (tmp_path / "model").write_bytes(data)
    slot.stage_model(tmp_path / "model", 1)


def test_no_flipped_bit_changes_a_model_silently(tmp_path):
    original = encode_model()
    path = tmp_path / "model"
    rejected_count = 0
    for position in range(len(original)):
        data = bytearray(original)
        data[position] ^= 1 << position % 8
        path.write_bytes(data)
        try:
            policy = checkpoint.load_checkpoint(path)
        except DaggerError:
            rejected_count += 1
        else:
            assert checkpoint.encode_checkpoint(policy.network, policy.version) == original
    assert rejected_count > 0.95 * len(original)


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "corrupt"),
        (encode_model(2)[:-4], "corrupt"),
        (encode_model(2, has_nan=True), "finite"),
        (
            encode_model(
                2, Spec(parts=(ObservationPart(path=("other",), shape=(3,)),), action=SPEC.action)
            ),
            "not fit",
        ),
    ],
    ids=["empty", "short", "nan", "mismatched"],
)
def test_a_rejected_model_leaves_the_current_one_active(tmp_path, data, problem):
    slot = ModelSlot(SPEC, checkpoint.load_checkpoint)
    stage_model(slot, tmp_path, encode_model(1))
    stage_model(slot, tmp_path, data)
    assert problem in slot.status.problem
    assert slot.answer_tick(Tick(1, 0, np.ones(3))).proposal.model == 1


def test_models_swap_only_between_episodes(tmp_path):
    slot = ModelSlot(SPEC, checkpoint.load_checkpoint)
    assert slot.answer_tick(Tick(1, 0, np.ones(3))) is None
    stage_model(slot, tmp_path, encode_model(1))
    assert slot.answer_tick(Tick(2, 0, np.ones(3))).proposal.model == 1
    stage_model(slot, tmp_path, encode_model(2))
    assert slot.answer_tick(Tick(3, 0, np.ones(3))).proposal.model == 1
    assert slot.answer_tick(Tick(4, 1, np.ones(3))).proposal.model == 2


def test_a_foreign_checkpoint_is_not_reported_as_corrupt(tmp_path):
    safetensors.torch.save_file({"weight": torch.zeros(2)}, tmp_path / "model")
    with pytest.raises(DaggerError, match="safetensors file without dagger_ros metadata"):
        checkpoint.load_checkpoint(tmp_path / "model")


def test_a_newer_format_is_rejected(tmp_path, monkeypatch):
    (tmp_path / "model").write_bytes(encode_model())
    monkeypatch.setattr(header, "FORMAT", 1)
    with pytest.raises(DaggerError, match="needs a newer dagger_ros: it has format 2"):
        checkpoint.load_checkpoint(tmp_path / "model")
