"""A node that publishes commands on topics, as a base policy."""

from collections.abc import Callable, Sequence
from typing import Any, override

from rclpy.node import Node

from dagger_ros.config.base_policy import TOPIC_TIMEOUT_SECONDS, BasePolicyConfig
from dagger_ros.config.expert import ControllerConfig
from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import Tick
from dagger_ros.policies.base.interface import BasePolicy
from dagger_ros.ros.controller import ControllerExpert

type BaseFactory = Callable[[Config, Spec], BasePolicy]


class TopicBase(BasePolicy):
    """Answers each tick with the node's latest commands, converted to one action."""

    def __init__(self, node: Node, config: Config, spec: Spec, settings: BasePolicyConfig) -> None:
        super().__init__(spec)
        self._topics = ", ".join(settings.topics.values())
        self._max_age = settings.timeout or TOPIC_TIMEOUT_SECONDS
        source = ControllerConfig(topics=settings.topics, timeout=self._max_age)
        self._commands = ControllerExpert(node, config, source, key="base_policy")

    def has_command(self) -> bool:
        """Return whether every topic has a recent command."""
        return self._commands.get_label() is not None

    @override
    def _query(self, window: Sequence[Tick], *, is_first: bool) -> Any:
        action = self._commands.get_label()
        if action is None:
            raise DaggerError(
                f"the base policy has published no complete, finite command on {self._topics} in "
                f"the last {self._max_age:g} s"
            )
        return action


def create_graph_base_policy(
    node: Node, config: Config, spec: Spec, create_base: BaseFactory
) -> BasePolicy:
    """Return the base policy of one robot's `config`. `node` subscribes to any topics.

    Args:
        create_base: Creates every other kind. It may import torch, which this package must not.
    """
    if isinstance(config.base_policy, BasePolicyConfig) and config.base_policy.topics:
        return TopicBase(node, config, spec, config.base_policy)
    return create_base(config, spec)
