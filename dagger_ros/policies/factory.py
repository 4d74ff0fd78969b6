"""Construction of registered architectures."""

import pkgutil

from dagger_ros.config.architectures import ARCHITECTURES
from dagger_ros.core.base_policy import append_base_part
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.core.tasks import append_task_part
from dagger_ros.policies.policy import Design
from dagger_ros.policies.seeding import seeded_torch_rng
from dagger_ros.policies.trainable import BuildOptions, TrainablePolicy


def get_architecture(kind: str) -> type[TrainablePolicy]:
    """Import the class that is registered as `kind`."""
    if kind not in ARCHITECTURES:
        raise DaggerError(
            f"the architecture '{kind}' is unknown; "
            f"this version of dagger_ros has {', '.join(ARCHITECTURES)}"
        )
    architecture: type[TrainablePolicy] = pkgutil.resolve_name(ARCHITECTURES[kind])
    return architecture


def build_network(spec: Spec, design: Design, options: BuildOptions) -> TrainablePolicy:
    """Return a network on the CPU, in evaluation mode, without advancing torch's generator."""
    architecture = get_architecture(design.kind)
    input_spec = append_base_part(spec) if design.is_corrector else spec
    with seeded_torch_rng(options.seed or 0):
        network = architecture(append_task_part(input_spec, design.tasks), design, options)
    network.robot_spec = spec
    return network.eval()
