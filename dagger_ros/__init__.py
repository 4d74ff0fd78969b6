"""Teach a robot by correcting it: DAgger for ROS 2, PyBullet and Gymnasium."""

import importlib
from typing import TYPE_CHECKING, Any

from dagger_ros.core.errors import DaggerError
from dagger_ros.experts import privileged

if TYPE_CHECKING:
    from dagger_ros.api import Policy, Result, evaluate, fit, load_policy, read_steps, train
    from dagger_ros.data.review import Episode, edit_episodes, list_episodes
    from dagger_ros.formats.api import import_dataset

__all__ = [
    "DaggerError",
    "Episode",
    "Policy",
    "Result",
    "edit_episodes",
    "evaluate",
    "fit",
    "import_dataset",
    "list_episodes",
    "load_policy",
    "privileged",
    "read_steps",
    "train",
]


def __getattr__(name: str) -> Any:
    # On first use, so that the robot node and the light commands never import torch.
    if name in ("Episode", "edit_episodes", "list_episodes"):
        return getattr(importlib.import_module("dagger_ros.data.review"), name)
    if name == "import_dataset":
        return getattr(importlib.import_module("dagger_ros.formats.api"), name)
    if name in __all__:
        return getattr(importlib.import_module("dagger_ros.api"), name)
    raise AttributeError(f"module 'dagger_ros' has no attribute '{name}'")
