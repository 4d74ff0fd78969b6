"""Creation of the network that a config or a checkpoint describes, on the right device."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dagger_ros.config import plugins
from dagger_ros.config.learner import LearnerConfig
from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.policies.factory import build_network, get_architecture
from dagger_ros.policies.policy import Design
from dagger_ros.policies.trainable import BuildOptions, ModuleFactory, TrainablePolicy


@dataclass(frozen=True)
class Runtime:
    """The settings that a checkpoint does not store: the user's module and the device."""

    module: ModuleFactory | None = None
    device: str = "auto"

    @classmethod
    def from_config(cls, config: Config, module: ModuleFactory | None = None) -> Runtime:
        """Return the runtime for `config`. `module` overrides `learner.module`."""
        settings = config.learner
        if settings.module and module is None:
            plugins.add_import_directories(config.code)
            module = plugins.import_callable(settings.module, key="learner.module")
        if settings.device.startswith("cuda"):
            gpu_count = torch.cuda.device_count()
            if (torch.device(settings.device).index or 0) >= gpu_count:
                raise DaggerError(
                    f"learner.device is {settings.device}, but torch sees {gpu_count} GPUs"
                )
        return cls(module, settings.device)

    def move_to_device(self, network: TrainablePolicy) -> TrainablePolicy:
        """Move `network` to the configured device. `auto` keeps a small network on the CPU."""
        device = self.device
        if device == "auto":
            use_gpu = network.is_compute_heavy(network.spec) and torch.cuda.is_available()
            device = "cuda" if use_gpu else "cpu"
        if device == "cpu" or not network.supports_gpu:
            return network
        return network.to(device)


def create_design(spec: Spec, config: LearnerConfig) -> Design:
    """Return the hyperparameters for `config`, or raise if they do not suit `spec`."""
    return get_architecture(config.architecture).create_design(spec, config)


def create_network(spec: Spec, design: Design, seed: int, runtime: Runtime) -> TrainablePolicy:
    """Return an untrained network."""
    return runtime.move_to_device(build_network(spec, design, BuildOptions(seed, runtime.module)))


def restore_network(
    spec: Spec, design: Design, state: dict[str, Tensor], runtime: Runtime
) -> TrainablePolicy:
    """Return a network with the weights in `state`."""
    network = build_network(spec, design, BuildOptions(module_factory=runtime.module))
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        target = "learner.module" if design.kind == "module" else f"learner.kind {design.kind}"
        raise DaggerError(f"the model's weights do not match {target}: {error}") from None
    return runtime.move_to_device(network)
