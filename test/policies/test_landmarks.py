"""The chunked policy on pretrained landmarks: its selection, pretraining, resumption and export."""

import numpy as np
import pyarrow as pa
import pytest
import torch

import dagger_ros
from dagger_ros.config import loader
from dagger_ros.core.camera import Camera
from dagger_ros.core.spec import ActionSpec, ObservationPart, Spec
from dagger_ros.core.step import IMPORTED, Row, Tick
from dagger_ros.data import columns
from dagger_ros.learning import design_selection, landmark_pretraining, update_loop
from dagger_ros.learning.landmark_loss import LandmarkLoss
from dagger_ros.learning.learner import Learner
from dagger_ros.policies import checkpoint, onnx_export
from dagger_ros.policies.landmarks import LANDMARK_COUNT, compute_cell_centres
from dagger_ros.policies.model_slot import ModelSlot
from dagger_ros.policies.networks import Runtime
from dagger_ros.policies.threads import use_single_thread
from support import create_step

SPEC = Spec(
    parts=(ObservationPart(path=("tool",), shape=(2,)),),
    cameras=(
        Camera.from_source(("top",), (16, 24, 3), 64),
        Camera.from_source(("blank",), (9, 8, 1), 64),
    ),
    action=ActionSpec(names=("x", "y"), shape=(2,), low=(-99, -99), high=(99, 99)),
)
SMALL_LEARNER = {"kind": "landmarks", "hidden": [32], "chunk": 2, "modes": 2, "batch": 8}


@pytest.fixture(autouse=True, scope="module")
def _accept_a_small_dataset():
    with pytest.MonkeyPatch.context() as monkeypatch, use_single_thread():
        monkeypatch.setattr(design_selection, "_MIN_DEMONSTRATION_COUNT", 200)
        monkeypatch.setattr(landmark_pretraining, "_UPDATES_PER_EPOCH", 4)
        monkeypatch.setattr(update_loop, "_REPORT_INTERVAL_SECONDS", 0)
        yield


def render_pixels(motion):
    """Return an image with a spot at `motion`, followed by a blank image."""
    pixel_rows, pixel_columns = np.ogrid[-2:2:16j, -3:3:24j]
    spot = 255 * np.exp(-2 * ((pixel_rows - motion[0]) ** 2 + (pixel_columns - motion[1]) ** 2))
    return np.append(np.dstack([spot, spot, 255 - spot]), np.zeros(72)).astype(np.uint8)


def create_learner(directory, *, step_count=200, **settings):
    """Return a learner whose labels are the tool's position plus the spot's."""
    rng = np.random.default_rng(0)
    rows = []
    for index in range(step_count):
        tool, motion = rng.uniform(-20, 20, 2), rng.uniform(-1, 1, 2)
        label = list(tool + motion)
        step = create_step(index, episode=index, label=label, action=label, robot=IMPORTED)
        rows.append(Row(tool, step, render_pixels(motion)))
    config = loader.apply_overrides({"env": "e", "expert": "x", "learner": settings}, {})
    learner = Learner(SPEC, config, Runtime(), directory)
    learner.set_network(None)
    batch = columns.to_batch(columns.create_schema(SPEC), rows)
    learner.replay_buffer.add_steps(pa.Table.from_batches([batch]))
    return learner


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    learner = create_learner(tmp_path_factory.mktemp("run"), **SMALL_LEARNER, epochs=25)
    learner.fit(0, 1)
    return checkpoint.TorchPolicy(learner.network, 1)


@pytest.mark.parametrize(
    ("settings", "expected_kind"),
    [({}, "landmarks"), ({"kind": "chunked"}, "chunked"), ({"spatial_softmax": False}, "chunked")],
)
def test_auto_selects_landmarks_unless_an_encoder_is_set(tmp_path, settings, expected_kind):
    replay_buffer = create_learner(tmp_path).replay_buffer
    config = loader.apply_overrides({"env": "e", "expert": "x", "learner": settings}, {})
    assert design_selection.select_design(SPEC, config.learner, replay_buffer).kind == expected_kind


def test_too_few_labels_are_rejected(tmp_path):
    with pytest.raises(dagger_ros.DaggerError, match=r"needs 200 labels .* there are 10"):
        create_learner(tmp_path, step_count=10, **SMALL_LEARNER).fit(0, 1)


def test_an_exact_detector_has_no_equivariance_error():
    camera = Camera.from_source(("top",), (48, 64, 1), 64)
    centres = torch.cartesian_prod(*compute_cell_centres(camera, 1))

    def find_centroids(images):
        weights = images.flatten(1).float()
        centroids = weights @ centres / weights.sum(dim=1, keepdim=True)
        return centroids[:, None].expand(-1, LANDMARK_COUNT, -1)

    find_centroids.errors = torch.zeros(LANDMARK_COUNT)
    images = torch.zeros(20, 1, 48, 64, dtype=torch.uint8)
    images[..., 14:20, 36:42] = 255
    LandmarkLoss(camera)(find_centroids, images, 1.0)
    # The running mean has received a hundredth of the error. A pixel is 2 / 64.
    assert 100 * find_centroids.errors.max() < 0.3 * 2 / 64


def test_the_policy_follows_what_only_the_image_shows(policy):
    motions = np.random.default_rng(1).uniform(-1, 1, (20, 2))
    tool = np.array([5.0, -5.0])
    actions = [policy.propose(tool, render_pixels(motion)).action for motion in motions]
    assert np.abs(actions - tool - motions).mean() < 0.15  # Ignoring the image gives 0.5.


def test_a_swapped_checkpoint_and_onnx_act_as_the_trained_policy(policy, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(checkpoint.encode_checkpoint(policy.network, 1))
    (tmp_path / "model.onnx").write_bytes(onnx_export.encode_onnx(policy))
    slot = ModelSlot(SPEC, lambda path, name: dagger_ros.load_policy(path))
    for episode, name in enumerate(["model.safetensors", "model.onnx"]):
        slot.stage_model(tmp_path / name, episode)
        executor = policy.create_executor()
        for index in range(3):
            pixels = render_pixels([0.2 * index, -0.5])
            tick = Tick(1 + 10 * episode + index, episode, np.full(2, 5.0), pixels, index)
            expected, actual = executor.propose(tick), slot.answer_tick(tick).proposal
            assert actual.action == pytest.approx(expected.action, abs=0.01)


def test_pretraining_resumes_and_is_not_repeated_in_later_rounds(tmp_path):
    settings = SMALL_LEARNER | {"epochs": 2, "updates": 2}
    reports = []

    def interrupt(progress):
        if progress.update == 3:
            raise KeyboardInterrupt

    learner = create_learner(tmp_path, **settings)
    learner.on_progress = interrupt
    with pytest.raises(KeyboardInterrupt):
        learner.fit(0, 1)
    learner = create_learner(tmp_path, **settings)
    learner.on_progress = reports.append
    learner.fit(0, 1)
    assert [report.update for report in reports if report.is_pretraining] == list(range(3, 9))
    assert not list(tmp_path.iterdir())

    pixels = torch.from_numpy(render_pixels([0, 0]))[None].to(learner.network.device)
    landmarks = learner.network.encode_images(pixels)[0]
    learner.fit(1, 1)
    assert torch.equal(learner.network.encode_images(pixels)[0], landmarks)
