"""Selects the loader of a model file. Each loader imports only its own runtime."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from dagger_ros.config.schema import Config
from dagger_ros.core.errors import require_extra
from dagger_ros.policies.file_types import has_onnx_suffix
from dagger_ros.policies.policy import Policy


def create_policy_loader(
    path: str | Path, config: Config | None, module: Any = None
) -> Callable[..., Policy]:
    """Return the `load(path, name=...)` function for the suffix of `path`.

    Args:
        config: Supplies the device, and `learner.module` unless `module` is given.
    """
    if has_onnx_suffix(path):
        with require_extra("onnx"):
            from dagger_ros.policies.onnx_policy import load_onnx_policy
        return load_onnx_policy
    from dagger_ros.policies import checkpoint
    from dagger_ros.policies.networks import Runtime

    runtime = Runtime.from_config(config, module) if config else Runtime(module)
    return partial(checkpoint.load_checkpoint, runtime=runtime)
