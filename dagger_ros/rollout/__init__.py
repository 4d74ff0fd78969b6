"""Runs simulated episodes in this process, in worker processes, or on a Ray cluster."""

from dagger_ros.config.schema import Config
from dagger_ros.rollout.local_runner import LocalRunner
from dagger_ros.rollout.parallel_runner import ParallelRunner
from dagger_ros.rollout.runner import Runner, UserCode

__all__ = ["LocalRunner", "ParallelRunner", "Runner", "UserCode", "create_runner"]


def create_runner(config: Config, code: UserCode | None = None) -> Runner:
    """Return the runner that `config.workers` and `config.ray` select. The caller closes it."""
    runner_class = ParallelRunner if config.is_parallel else LocalRunner
    return runner_class(config, code or UserCode())
