"""Trains a run on its stored steps alone, under the same or new training choices."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from dagger_ros.config.robot_spec import create_config_spec
from dagger_ros.config.schema import Config
from dagger_ros.config.training_choices import list_changed_choices
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.metrics import RoundMetrics
from dagger_ros.core.spec import Spec
from dagger_ros.core.step import Progress
from dagger_ros.data import episode_edits, journal, lineage, manifest, view_cache
from dagger_ros.data.closing_step import store_closing_step
from dagger_ros.data.run import (
    Run,
    initialize_run,
    lock_for_writing,
    store_manifest,
)
from dagger_ros.data.run_encoding import read_run_encoding
from dagger_ros.data.view_coverage import measure_coverage
from dagger_ros.data.view_selection import select_view
from dagger_ros.learning.progress import ProgressCallback
from dagger_ros.learning.trainer import Trainer
from dagger_ros.policies import networks
from dagger_ros.policies.threads import use_single_thread
from dagger_ros.rollout import Runner, UserCode, create_runner
from dagger_ros.sim.simulation import GymnasiumRobot


class Callbacks(NamedTuple):
    """Receive each round's metrics, each note for the user, and the progress of a long round."""

    on_round: Callable[[RoundMetrics], None] = lambda _: None
    on_message: Callable[[str], None] = lambda _: None
    on_progress: ProgressCallback | None = None


def fit_stored_steps(
    run: Run,
    config: Config,
    *,
    on_round: Callable[[RoundMetrics], None],
    on_message: Callable[[str], None] = lambda _: None,
    on_progress: ProgressCallback | None = None,
    code: UserCode | None = None,
) -> int:
    """Train under the choices of `config`, and return the number of steps left out for them.

    Nothing is collected. New choices become the run's only once a model is trained under them.
    """
    spec = _create_spec(run, config, code or UserCode())
    with use_single_thread(), closing(create_runner(config, code)) as runner:
        return _fit_run(run, config, spec, runner, Callbacks(on_round, on_message, on_progress))


def prepare_launch(run: Run, config: Config, callbacks: Callbacks) -> None:
    """Apply `adopt_choices` for a graph, whose robot does not exist yet."""
    spec = _create_spec(run, config, UserCode())
    with use_single_thread(), closing(create_runner(config)) as runner:
        adopt_choices(run.path, config, spec, runner, callbacks)


def adopt_choices(
    path: Path, config: Config, spec: Spec, runner: Runner, callbacks: Callbacks
) -> None:
    """Before a run is resumed, retrain it if its view changes or its newest model is stale."""
    if not manifest.has_run_data(path):
        return
    run = Run(path)
    changes_view = select_view(run, config, spec).view_index != run.manifest.view_index
    if changes_view or run.has_stale_model():
        _fit_run(run, config, spec, runner, callbacks, will_collect=True)


def _create_spec(run: Run, config: Config, code: UserCode) -> Spec:
    """Return the spec under `config`. An environment is created only if it is another one."""
    if config.robot:
        return create_config_spec(config)
    stored = run.load_config()
    if code.env or (config.env, config.env_args) != (stored.env, stored.env_args):
        with closing(GymnasiumRobot(config, code.env)) as simulation:
            simulation.set_encoding(read_run_encoding(run.path))
            return simulation.spec
    return run.spec.resize_images(config.image_size).select_observations(config.observations)


def _fit_run(
    run: Run,
    config: Config,
    spec: Spec,
    runner: Runner,
    callbacks: Callbacks,
    *,
    will_collect: bool = False,
) -> int:
    """Train the pending rounds under the view of `spec`, and then make that view current.

    Args:
        will_collect: Whether collection follows, within the label budget.
    """
    with lock_for_writing(run.path, config, spec, may_change_view=True) as progress:
        run = Run(run.path)
        candidate = run.with_manifest(select_view(run, config, spec))
        networks.create_design(candidate.spec, config.learner)  # Validate before any change.
        changes_view = candidate.manifest.view_index != run.manifest.view_index
        restart = not (changes_view or will_collect) and _needs_restart(run, config)
        if changes_view:
            callbacks.on_message(_describe_refit(candidate, config))
        elif not (restart or _needs_training(run, progress)):
            if candidate.spec != run.spec:  # Only sensors that the policy does not see differ.
                initialize_run(run.path, config, spec)
                return 0
            raise DaggerError(
                f"{run.path} has no untrained steps, and no training choice has changed; give one, "
                "such as learner.history=2, or add steps with `dagger-ros import`"
            )
        coverage = measure_coverage(candidate, callbacks.on_message)
        if coverage.left_out_count:
            if coverage.is_empty and not (will_collect and progress.labels < config.labels):
                raise DaggerError(
                    f"nothing is left to train on: {coverage.describe()}. The run is unchanged. To "
                    "record steps under these choices, resume it with more than "
                    f"{progress.labels} labels"
                )
            callbacks.on_message(f"{coverage.describe()}. They are kept, but left out of training.")

        journal.upgrade_format(run)
        # Registered before any round refers to it, but not yet current.
        store_manifest(run.path, candidate.manifest.select_view(run.manifest.view_index))
        with candidate.lock_for_training():
            if progress.round_open or progress.rounds == len(candidate.read_rounds()):
                store_closing_step(candidate, progress)
            trainer = Trainer(
                candidate,
                config,
                runner.run_trials,
                runner.runtime,
                restart=restart,
                on_progress=callbacks.on_progress,
            )
            for metrics in trainer.train_pending_rounds():
                callbacks.on_round(metrics)
        if changes_view and not (trainer.history.active_version or coverage.is_empty):
            raise DaggerError(f"training gave no usable model, so {run.path} keeps its choices")
        initialize_run(run.path, config, spec)
        view_cache.remove_other_caches(run.path, candidate.spec)
    return coverage.left_out_count


def _describe_refit(candidate: Run, config: Config) -> str:
    message = f"Retraining {candidate.path} on [{', '.join(candidate.spec.observation_names)}]"
    changes = list_changed_choices(candidate.load_config(), config)
    return f"{message}, with {', '.join(changes)}." if changes else f"{message}."


def _needs_training(run: Run, progress: Progress) -> bool:
    """Return whether the run has untrained steps, or its newest model may not be used."""
    rounds = run.read_current_rounds()
    if not rounds:
        return bool(progress.steps)
    is_outdated = lineage.is_outdated(rounds, episode_edits.read_edits(run.path, rounds))
    return progress.steps > rounds[-1].steps or rounds[-1].superseded or is_outdated


def _needs_restart(run: Run, config: Config) -> bool:
    """Return whether `config` would train other weights, and all labels have been trained on."""
    stored, rounds = run.load_config(), run.read_rounds()
    learner = config.learner.model_copy(update={"device": stored.learner.device})
    has_same_learner = learner.model_dump() == stored.learner.model_dump()
    has_same_sampling = (config.weights, config.reaction) == (stored.weights, stored.reaction)
    if not rounds or (has_same_learner and has_same_sampling):
        return False
    new_labels = run.read_steps()["label"].slice(rounds[-1].steps)
    return bool(new_labels.null_count == len(new_labels))
