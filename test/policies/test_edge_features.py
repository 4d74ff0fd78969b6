"""The edge features, and the ensemble's default image encoder."""

import pytest
import torch

from dagger_ros.config.learner import LearnerConfig
from dagger_ros.core.camera import Camera
from dagger_ros.policies import networks
from dagger_ros.policies.edge_features import compute_edge_features
from support import SPEC


def test_edges_do_not_depend_on_the_lighting_and_the_input_is_unchanged():
    images = torch.randint(
        60, 200, (2, 3, 8, 12), generator=torch.Generator().manual_seed(0)
    ).float()
    original = images.clone()
    light = torch.tensor([0.5, 0.7, 1.2]).reshape(3, 1, 1)
    features, relit_features = map(compute_edge_features, (images, light * images))
    assert features.shape == (2, 5, 8, 12)
    assert (features - relit_features)[:, :2].abs().max() < 0.15
    assert images.equal(original)


@pytest.mark.parametrize("channel_count", [1, 3])
def test_uniform_images_remain_distinguishable(channel_count):
    levels = torch.tensor([0, 128, 255], dtype=torch.uint8).reshape(3, 1, 1, 1)
    features = compute_edge_features(levels.expand(3, channel_count, 8, 8))
    assert (features[:, 2].diff(dim=0) > 0.05).all()


@pytest.mark.parametrize(
    ("side", "settings", "expected"),
    [
        (48, {}, (True, False)),
        (48, {"spatial_softmax": True}, (True, True)),
        (16, {}, (True, False)),
        (48, {"edges": False, "spatial_softmax": False}, (False, False)),
        (48, {"encoder": "resnet18"}, (False, False)),
    ],
)
def test_default_encoder_has_edges_and_no_spatial_softmax(side, settings, expected):
    camera = Camera.from_source(("camera",), (side, side, 3), side, channels_first=False)
    design = networks.create_design(SPEC.replace(cameras=[camera]), LearnerConfig(**settings))
    assert (design.edges, design.spatial_softmax) == expected
