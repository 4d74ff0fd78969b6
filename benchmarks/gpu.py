"""The training rate of a ResNet-18 policy on two 224x224 cameras, against a bare torch loop.

Both use bfloat16 and AdamW. The bare loop repeats one batch that is already on the GPU, whereas
the learner reads its batches from a run's files, and shifts the images.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
import torchvision
from torch import Tensor, nn

import dagger_ros
from benchmarks.common import print_records, save_results
from dagger_ros.data.run import Run
from dagger_ros.learning.learner import Learner
from dagger_ros.policies.networks import Runtime
from dagger_ros.policies.threads import use_single_thread

_CAMERAS, _IMAGE_SIZE, _JOINT_COUNT = ("front", "wrist"), 224, 6
_LABEL_COUNT, _BATCH_SIZE, _UPDATE_COUNT = 1000, 64, 500


class NoiseCameras(gym.Env[dict[str, Any], Any]):
    """Random images and joint positions."""

    def __init__(self) -> None:
        image = gym.spaces.Box(0, 255, (_IMAGE_SIZE, _IMAGE_SIZE, 3), np.uint8)
        self.action_space = gym.spaces.Box(-1, 1, (_JOINT_COUNT,))
        parts = {"joints": self.action_space} | dict.fromkeys(_CAMERAS, image)
        self.observation_space = gym.spaces.Dict(parts)

    def reset(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return a random observation."""
        super().reset(**options)
        return self.observation_space.sample(), {}

    def step(self, action: Any) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        """Return a random observation."""
        return self.observation_space.sample(), 0.0, False, False, {}


class ResNetPolicy(nn.Module):
    """One ResNet-18 for each camera, and a linear head."""

    def __init__(self, observations: tuple[int, int], images: dict[str, Any], outputs: int) -> None:
        super().__init__()
        encoders = {name: torchvision.models.resnet18(num_classes=64) for name in images}
        self.encoders = nn.ModuleDict(encoders)
        self.head = nn.Linear(observations[1] + 64 * len(images), outputs)

    def forward(self, observations: Tensor, images: dict[str, Tensor]) -> Tensor:
        """Map the latest frame to the outputs."""
        features = [encoder(images[name][:, -1]) for name, encoder in self.encoders.items()]
        outputs: Tensor = self.head(torch.cat([observations[:, -1], *features], dim=1))
        return outputs


def copy_joints(observation: dict[str, Any]) -> Any:
    """Return the joint positions as the action."""
    return observation["joints"]


def create_bare_loop() -> Callable[[], None]:
    """Return a function that runs `_UPDATE_COUNT` updates in plain torch."""
    model = ResNetPolicy((1, _JOINT_COUNT), dict.fromkeys(_CAMERAS), _JOINT_COUNT).cuda()
    optimiser = torch.optim.AdamW(model.parameters())
    joints = torch.rand(_BATCH_SIZE, 1, _JOINT_COUNT, device="cuda")
    image_shape = (_BATCH_SIZE, 1, 3, _IMAGE_SIZE, _IMAGE_SIZE)
    images = {name: torch.rand(image_shape, device="cuda") for name in _CAMERAS}

    def run_updates() -> None:
        for _ in range(_UPDATE_COUNT):
            with torch.autocast("cuda", torch.bfloat16):
                loss = nn.functional.l1_loss(model(joints, images), joints[:, 0])
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()

    return run_updates


def create_learner_loop(directory: Path) -> Callable[[], None]:
    """Record a run, and return a function that trains one round of `_UPDATE_COUNT` updates."""
    # With cameras, `learner.batch` is halved.
    settings = {"members": 1, "batch": 2 * _BATCH_SIZE, "updates": 1, "camera_effort": 1}
    dagger_ros.train(
        NoiseCameras,
        copy_joints,
        run=directory,
        module=ResNetPolicy,
        learner=settings,
        method="bc",
        labels=_LABEL_COUNT,
        round_labels=_LABEL_COUNT,
        episode_steps=50,
        trials=2,
        image_size=_IMAGE_SIZE,
    )
    run = Run(directory)
    learner = Learner(run.spec, run.load_config(), Runtime(ResNetPolicy, "cuda"), directory)
    learner.replay_buffer.add_steps(run.read_steps())
    learner.set_network(None)
    return lambda: learner.fit(0, effort=_UPDATE_COUNT)


def measure_rate(run_updates: Callable[[], None]) -> float:
    """Return the updates per second of a second call, since the first one initialises CUDA."""
    run_updates()
    torch.cuda.synchronize()
    start_time = time.perf_counter()
    run_updates()
    torch.cuda.synchronize()
    return _UPDATE_COUNT / (time.perf_counter() - start_time)


def main() -> None:
    """Measure both rates, and print them."""
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA GPU")
    with tempfile.TemporaryDirectory() as directory, use_single_thread():
        bare_rate = measure_rate(create_bare_loop())
        learner_rate = measure_rate(create_learner_loop(Path(directory) / "run"))
    record: dict[str, object] = {
        "GPU": torch.cuda.get_device_name(),
        "Bare loop, updates/s": f"{bare_rate:.1f}",
        "Learner, updates/s": f"{learner_rate:.1f}",
        "Ratio": f"{learner_rate / bare_rate:.0%}",
    }
    save_results("gpu", record)
    print_records("ResNet-18 on two 224x224 cameras", [record])
