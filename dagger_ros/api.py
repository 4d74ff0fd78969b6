"""The public Python API."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from dagger_ros.config import loader, plugins
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.metrics import EpisodeResults, RoundMetrics
from dagger_ros.core.seeds import SeedStream
from dagger_ros.data import review
from dagger_ros.data.run import Run
from dagger_ros.loop import run_dagger
from dagger_ros.policies import loading
from dagger_ros.policies.base.loading import attach_base, create_base_policy
from dagger_ros.policies.file_types import is_lerobot_checkpoint
from dagger_ros.policies.policy import Policy
from dagger_ros.policies.threads import use_single_thread
from dagger_ros.policies.trainable import ModuleFactory
from dagger_ros.rollout import UserCode
from dagger_ros.rollout.evaluation import evaluate_policy
from dagger_ros.rollout.refit import fit_stored_steps
from dagger_ros.sim.simulation import EnvSource, GymnasiumRobot

type BasePolicySource = Callable[..., Any] | str | Path | dict[str, Any]

_LOGGER = logging.getLogger("dagger_ros")


@dataclass(frozen=True)
class Result:
    """A finished run.

    Attributes:
        policy: The best model.
        rounds: The metrics of each round.
        labels: The number of expert queries.
        steps: Environment steps collected. Trial episodes are not counted.
        run: The run directory, if one was given.
    """

    policy: Policy
    rounds: list[RoundMetrics]
    labels: int
    steps: int
    run: Path | None


def train(
    make_env: EnvSource,
    expert: Callable[..., Any],
    *,
    base_policy: BasePolicySource | None = None,
    module: ModuleFactory | None = None,
    run: str | Path | None = None,
    on_round: Callable[[RoundMetrics], None] = lambda _: None,
    **settings: Any,
) -> Result:
    """Train a policy with DAgger, in this process.

    Args:
        make_env: A callable that creates a Gymnasium environment, an id, or an environment.
        expert: Returns the expert's action for an observation, and for `task` if it takes one.
        base_policy: A frozen policy to correct, instead of learning from scratch: a callable from
            an observation to an action or a chunk, a model file, or a server's address or section.
        module: Your own `torch.nn.Module` class, instead of the built-in network.
        run: The run directory to create or resume. If None, a temporary directory is used.
        on_round: Called with each round's metrics.
        **settings: Any setting of a config, such as `labels=2000` or `learner={"updates": 200}`.

    Raises:
        DaggerError: If a setting, the environment, the expert or the directory is invalid.
    """
    if not callable(expert):
        raise DaggerError(f"expert must be callable, but has type {type(expert).__name__}")
    base_function, base_setting = _split_base_policy(base_policy)
    code = UserCode(make_env, expert, module, base_function)
    code_settings: dict[str, Any] = {
        "env": plugins.get_import_name(make_env),
        "expert": plugins.get_import_name(expert),
    } | base_setting
    if module:
        code_settings["learner.module"] = plugins.get_import_name(module)
    code_settings["code"] = plugins.find_import_directories(*code)
    config = loader.apply_overrides(code_settings, settings)
    with ExitStack() as stack:
        directory = stack.enter_context(TemporaryDirectory()) if run is None else run
        path = Path(directory).expanduser()
        run_dagger(config, path, on_round=on_round, on_message=_LOGGER.warning, code=code)
        return _create_result(path, code, is_temporary=run is None)


def fit(
    run: str | Path,
    *,
    make_env: EnvSource | None = None,
    base_policy: BasePolicySource | None = None,
    module: ModuleFactory | None = None,
    on_round: Callable[[RoundMetrics], None] = lambda _: None,
    **settings: Any,
) -> Result:
    """Train on a run's stored steps alone, in place, under the same or new training choices.

    Args:
        make_env: The run's environment, if its config cannot name it, or one with other sensors.
        base_policy: The run's base policy, if its config cannot name it.
        module: Your own `torch.nn.Module` class, instead of the run's network.
        on_round: Called with each round's metrics.
        **settings: The settings to change, such as `image_size=96` or `learner={"history": 2}`.

    Raises:
        DaggerError: If a setting is invalid, or nothing can be trained. The run keeps its choices.
    """
    stored_run = Run(run)
    stored_config = stored_run.load_config()
    base_function, base_setting = _split_base_policy(base_policy)
    code = UserCode(env=make_env, module=module, base_policy=base_function)
    code_settings: dict[str, Any] = base_setting | {
        "code": [*plugins.find_import_directories(*code), *stored_config.code]
    }
    if make_env and stored_config.env:
        code_settings["env"] = plugins.get_import_name(make_env)
    if module:
        code_settings["learner.module"] = plugins.get_import_name(module)
    config = stored_run.load_config(code_settings | settings)
    fit_stored_steps(stored_run, config, on_round=on_round, on_message=_LOGGER.warning, code=code)
    return _create_result(stored_run.path, code, is_temporary=False)


def load_policy(
    path: str | Path,
    *,
    base_policy: BasePolicySource | None = None,
    module: ModuleFactory | None = None,
) -> Policy:
    """Return the model in a file, or the best model of a run directory.

    Args:
        base_policy: The base of a corrector, as in `train`. A run's config can name it instead.
        module: The class of a model trained with `module=`. A run's config can name it instead.
    """
    path = Path(path).expanduser()
    base_function, base_setting = _split_base_policy(base_policy)
    config = None
    if not path.is_file() and not is_lerobot_checkpoint(path):
        run = Run(path)
        path = run.get_best_model_path()
        config = run.load_config({"learner.device": "auto"} | base_setting)
    elif base_setting:
        config = loader.apply_overrides({"env": "<none>", "expert": "<none>"}, base_setting)
    policy = loading.create_policy_loader(path, config, module)(path)
    if not (config and config.base_policy):
        return attach_base(policy, None)
    return attach_base(policy, create_base_policy(config, policy.spec, base_function))


def read_steps(run: str | Path) -> pa.Table:
    """Return a run's dataset, one row for each step, with the episode edits applied."""
    return review.read_edited_steps(Run(run))


def evaluate(
    policy: Policy, make_env: EnvSource, *, episodes: int = 100, seed: int = 0, task: str = ""
) -> EpisodeResults:
    """Evaluate `policy` on episode seeds that neither training nor model selection uses.

    Args:
        task: The task of every episode. By default the environment chooses.
    """
    if episodes < 1 or seed < 0:
        raise DaggerError(
            f"episodes must be at least 1, and seed at least 0; got {episodes=}, {seed=}"
        )
    settings = {"env": plugins.get_import_name(make_env), "expert": "<none>", "task": task}
    with (
        use_single_thread(),
        closing(GymnasiumRobot(loader.apply_overrides(settings, {}), make_env)) as simulation,
    ):
        return evaluate_policy(
            simulation, policy, episodes=episodes, seed=seed, stream=SeedStream.EVALUATION
        )


def _split_base_policy(
    source: BasePolicySource | None,
) -> tuple[Callable[..., Any] | None, dict[str, Any]]:
    """Return `source` if it is a callable, and the setting that names it."""
    if source is None:
        return None, {}
    if callable(source):
        return source, {"base_policy": plugins.get_import_name(source)}
    if isinstance(source, str | Path) and Path(source).expanduser().exists():
        source = str(Path(source).expanduser().absolute())
    return None, {"base_policy": source}


def _create_result(path: Path, code: UserCode, *, is_temporary: bool) -> Result:
    rounds = Run(path).read_rounds()
    return Result(
        policy=load_policy(path, base_policy=code.base_policy, module=code.module),
        rounds=rounds,
        labels=rounds[-1].labels,
        steps=rounds[-1].steps,
        run=None if is_temporary else path,
    )
