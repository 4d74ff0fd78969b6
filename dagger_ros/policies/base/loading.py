"""Creates the base policy that a config names, and attaches it to a corrector."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from dagger_ros.config import plugins
from dagger_ros.config.base_policy import BasePolicyConfig, is_import_name
from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.policies.base.callable_base import CallableBase
from dagger_ros.policies.base.interface import BasePolicy
from dagger_ros.policies.corrected_policy import CorrectedPolicy
from dagger_ros.policies.file_types import is_lerobot_checkpoint
from dagger_ros.policies.loading import create_policy_loader
from dagger_ros.policies.policy import Policy, require_matching_model


def create_base_policy(
    config: Config, spec: Spec, function: Callable[..., Any] | None = None
) -> BasePolicy:
    """Return the base policy of `config`, or `function` in its place. No connection is opened."""
    setting = config.base_policy
    if function is None:
        if isinstance(setting, BasePolicyConfig):
            return _create_server_base(setting, spec)
        if is_import_name(setting):
            plugins.add_import_directories(config.code)
            function = plugins.import_callable(setting, key="base_policy")
        else:
            function = _load_model(setting, config, spec)
    return CallableBase(spec, function)


def attach_base(policy: Policy, base: BasePolicy | None) -> Policy:
    """Return the policy that drives: `policy` itself, or a corrector together with `base`."""
    require_matching_model(policy, has_base=base is not None)
    return CorrectedPolicy(policy, base) if base else policy


def _create_server_base(setting: BasePolicyConfig, spec: Spec) -> BasePolicy:
    if setting.topics:
        raise DaggerError("base_policy.topics requires the ROS graph: use `dagger-ros launch`")
    from dagger_ros.policies.base.server_base import ServerBase  # Slow to import.

    return ServerBase(spec, setting)


def _load_model(setting: str, config: Config, spec: Spec) -> Policy:
    """Load a model file. A relative path is searched for in the directories of `config.code`."""
    name = f"base_policy '{setting}'"
    relative_path = Path(setting).expanduser()
    candidates = [Path(directory, relative_path) for directory in (*config.code, ".")]
    path = next((candidate for candidate in candidates if candidate.exists()), None)
    if path is None:
        raise DaggerError(f"{name} is not a model file, a module:name or a ws:// address")
    if is_lerobot_checkpoint(path) or is_lerobot_checkpoint(path.parent):
        raise DaggerError(
            f"{name} is a LeRobot checkpoint: start `dagger-ros serve` with it, and give "
            "base_policy=ws://localhost:8000"
        )
    policy = create_policy_loader(path, config)(path, name=name)
    if policy.design.is_corrector:
        raise DaggerError(f"{name} is a corrector, which cannot drive without its own base")
    model_spec = policy.spec
    view = spec.resize_images(model_spec.image_size) if model_spec.cameras else spec
    view = view.select_observations([])
    if set(model_spec.observation_names) <= set(view.observation_names):
        view = view.select_observations(model_spec.observation_names)
    if config.robot and model_spec.encoding < view.encoding:
        raise DaggerError(
            f"{name} reads its sensors as version 0.1.0 did, which a new run does not supply"
        )
    view.require_compatible(model_spec, source_name=name)
    return policy
