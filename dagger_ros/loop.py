"""The in-process driver: DAgger without ROS."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from dagger_ros.config import loader
from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.data.closing_step import append_closing_step
from dagger_ros.data.run import Run, open_dataset_writer
from dagger_ros.data.run_encoding import read_inherited_choices, read_run_encoding
from dagger_ros.learning.trainer import Trainer
from dagger_ros.policies import networks
from dagger_ros.policies.threads import use_single_thread
from dagger_ros.rollout import UserCode, create_runner, refit


def run_dagger(
    config: Config,
    path: Path,
    *,
    on_round: Callable[[RoundMetrics], None],
    on_message: Callable[[str], None] = lambda _: None,
    code: UserCode | None = None,
) -> Run:
    """Start or resume the run in `path`, and return when its label budget is spent."""
    if config.mode.is_deployment:
        raise DaggerError("`model` is set, which selects deployment; remove it to train")
    if config.fleet:
        raise DaggerError(
            f"fleet={list(config.fleet)} requires the ROS graph; "
            "use `dagger-ros launch`, or workers=N"
        )
    if inherited_choices := read_inherited_choices(config, path):
        config = loader.apply_overrides(config.model_dump(), inherited_choices)
    with use_single_thread(), closing(create_runner(config, code)) as runner:
        spec = runner.prepare(read_run_encoding(path))
        networks.create_design(spec, config.learner)  # Validate before creating the directory.
        refit.adopt_choices(path, config, spec, runner, refit.Callbacks(on_round, on_message))
        with (
            open_dataset_writer(path, config, spec) as dataset,
            Run(path).lock_for_training() as run,
        ):
            trainer = Trainer(run, config, runner.run_trials, runner.runtime)
            while True:
                for metrics in trainer.train_pending_rounds():
                    on_round(metrics)
                history = trainer.history
                history.check_edits()
                if not history.is_finished:
                    version = history.active_version
                    model_path = run.get_model_path(version)
                    has_model = version or config.base_policy
                    runner.collect_round(model_path if has_model else None, dataset)
                elif history.is_outdated:
                    append_closing_step(run, dataset)
                else:
                    return run
