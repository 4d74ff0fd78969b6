"""Image encoders on the room scenes: the loss in unseen rooms, from the same labels."""

import time
from collections.abc import Iterator
from contextlib import closing
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.common import OUTPUT_DIRECTORY, print_records, save_results
from dagger_ros.config import loader
from dagger_ros.config.learner import LearnerConfig
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import Tick
from dagger_ros.experts.scripted import ScriptedExpert
from dagger_ros.learning.augmentation import shift_images
from dagger_ros.learning.loss import ActionLoss
from dagger_ros.learning.round_plan import plan_round
from dagger_ros.learning.update_loop import UpdateLoop
from dagger_ros.policies import networks
from dagger_ros.policies.threads import use_single_thread
from dagger_ros.policies.trainable import TrainablePolicy, TrainingBatch
from dagger_ros.sim.simulation import GymnasiumRobot

# The standard deviation of the noise in the executed actions, as a fraction of their half range.
ACTION_NOISE = {"drive-room": 0.3, "pick-room": 0.22}
# The label count, and the probability that a step is labelled.
SPLITS = {"training": (3000, 0.25), "validation": (700, 0.1)}
BACKBONE = "resnet18.a1_in1k"
_CONV_SETTINGS = {"updates": 500, "edges": False, "spatial_softmax": False}
ENCODERS: dict[str, dict[str, Any]] = {
    "CNN": _CONV_SETTINGS,
    "CNN, spatial softmax": _CONV_SETTINGS | {"spatial_softmax": True},
    "CNN, edges": _CONV_SETTINGS | {"edges": True},
    "CNN, edges, spatial softmax": _CONV_SETTINGS | {"edges": True, "spatial_softmax": True},
    "ResNet-18, frozen": {"updates": 500, "encoder": BACKBONE},
    # Fewer and smaller updates, since each costs several times as much as the CNN's.
    "ResNet-18, fine-tuned": {
        "updates": 150,
        "batch": 64,
        "members": 1,
        "module": "benchmarks.encoders:FineTunedResNet",
    },
}
_BLOCK_SIZE = 100


class Labels(NamedTuple):
    """Flat observations and images, with the expert's actions."""

    observations: Tensor
    pixels: Tensor
    actions: Tensor


class FineTunedResNet(nn.Module):
    """The pretrained stem and first stage for each camera, and a perceptron, trained together."""

    def __init__(
        self, observations: tuple[int, int], images: dict[str, tuple[int, ...]], outputs: int
    ) -> None:
        super().__init__()
        model = timm.create_model(BACKBONE, pretrained=True).to(memory_format=torch.channels_last)
        self.encoders = nn.ModuleList(_create_resnet_encoder(deepcopy(model)) for _ in images)
        self.head = nn.Sequential(nn.LazyLinear(96), nn.SiLU(), nn.Linear(96, outputs))

    def forward(self, observations: Tensor, images: dict[str, Tensor]) -> Tensor:
        """Map the latest observation and images to the outputs."""
        features = [observations[:, -1]]
        for encoder, frames in zip(self.encoders, images.values(), strict=True):
            encoded = encoder((frames[:, -1] - 0.45) / 0.225)
            features.append(functional.layer_norm(encoded, encoded.shape[-1:]))
        return self.head(torch.cat(features, dim=1))


def main() -> None:
    """Train each encoder once on each scene, on one thread."""
    records: dict[str, dict[str, object]] = {name: {"Encoder": name} for name in ENCODERS}
    for task in ACTION_NOISE:
        spec, training, validation = load_labels(task)
        for name, settings in ENCODERS.items():
            config = LearnerConfig(camera_effort=1, **settings)
            with use_single_thread():
                loss, seconds = measure_encoder(spec, config, training, validation)
            records[name] |= {f"{task}: loss": f"{loss:.3f}", f"{task}: CPU s": f"{seconds:.0f}"}
            print(records[name], flush=True)
    save_results("encoders", records)
    print_records("Image encoders", list(records.values()))


def load_labels(task: str) -> tuple[Spec, Labels, Labels]:
    """Return the spec and both splits, which share no room. The first call collects them."""
    config = loader.load_config(task, {"env_args.room_steps": 0})
    path = OUTPUT_DIRECTORY / f"encoders-{task}.npz"
    with closing(GymnasiumRobot(config)) as simulation:
        if not path.exists():
            expert = ScriptedExpert.from_config(config)
            np.savez(path, **_collect_arrays(simulation, expert, ACTION_NOISE[task]))
    with np.load(path) as arrays:
        training, validation = (
            Labels(*(torch.from_numpy(arrays[f"{split}_{field}"]) for field in Labels._fields))
            for split in SPLITS
        )
    return simulation.spec, training, validation


def measure_encoder(
    spec: Spec, config: LearnerConfig, training: Labels, validation: Labels
) -> tuple[float, float]:
    """Return the validation loss, and the CPU seconds of training."""
    runtime = networks.Runtime(FineTunedResNet if config.module else None, "cpu")
    network = networks.create_network(spec, networks.create_design(spec, config), 0, runtime)
    start_time = time.process_time()
    label_range = torch.stack(training.actions.aminmax(dim=0)).numpy()
    network.fit_normalisation(training.observations, training.actions[:, None], label_range)
    action_loss = ActionLoss(network, config)
    plan = plan_round(network, config, len(training.actions), effort=1)
    batches = _iterate_batches(network, training, plan.batch_size, action_loss)
    UpdateLoop(network.train(), plan.optimiser, batches, plan.peak_rate).run(plan.schedule)
    seconds = time.process_time() - start_time
    with torch.no_grad():
        outputs = network.eval()(validation.observations, _encode_images(network, validation))
        losses = action_loss(outputs.mean(dim=0, keepdim=True), validation.actions[:, None])
    return float(losses.mean()), seconds


def _create_resnet_encoder(model: nn.Module) -> nn.Module:
    stages = (model.conv1, model.bn1, model.act1, model.maxpool, model.layer1)
    reduction = (nn.Conv2d(64, 32, 3, 2, 1), nn.ReLU(), nn.Flatten(), nn.LazyLinear(32))
    return nn.Sequential(*stages, *reduction)


def _collect_arrays(
    simulation: GymnasiumRobot, expert: ScriptedExpert, noise_fraction: float
) -> dict[str, Any]:
    """Label random steps of an expert whose executed actions have autocorrelated noise."""
    action = simulation.spec.action
    noise_scale = noise_fraction * np.subtract(action.high, action.low, dtype=np.float32) / 2
    rng = np.random.default_rng(0)
    arrays = {}
    seed = 0
    for split, (label_count, probability) in SPLITS.items():
        rows: list[tuple[Any, ...]] = []
        while len(rows) < label_count:
            simulation.reset(seed)
            seed += 1
            noise, ending = np.zeros(action.size), None
            while not ending:
                query = Tick(0, 0, simulation.get_privileged_state())
                label = expert.compute_label(query, simulation.spec)
                if rng.random() < probability:
                    observation = np.float32(simulation.observe())
                    rows.append((observation, simulation.get_pixels(), np.float32(label)))
                noise = 0.8 * noise + 0.6 * rng.normal(size=action.size)
                ending = simulation.step(label + noise_scale * noise).ending
        for field, column in zip(Labels._fields, zip(*rows, strict=True), strict=True):
            arrays[f"{split}_{field}"] = np.array(column)
    return arrays


def _encode_images(network: TrainablePolicy, labels: Labels) -> list[Tensor]:
    blocks = [network.encode_images(pixels) for pixels in labels.pixels.split(_BLOCK_SIZE)]
    return [torch.cat(maps) for maps in zip(*blocks, strict=True)]


def _iterate_batches(
    network: TrainablePolicy, labels: Labels, batch_size: int, action_loss: ActionLoss
) -> Iterator[TrainingBatch]:
    """Yield batches as the learner does: of cached frozen features, or of shifted images."""
    rng = np.random.default_rng(0)
    frozen_features = _encode_images(network, labels) if network.backbone else []
    while True:
        indices = torch.from_numpy(rng.integers(len(labels.actions), size=batch_size))
        features = [maps[indices] for maps in frozen_features]
        if not features:
            pixels = shift_images(network.spec, labels.pixels[indices], 1, 1, rng)
            features = network.encode_images(pixels)
        targets = labels.actions[indices, None]
        yield TrainingBatch(labels.observations[indices], features, targets, action_loss)
