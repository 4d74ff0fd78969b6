"""The evaluations and recordings that a report shows."""

import math
import sys
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dagger_ros.config import loader
from dagger_ros.config.schema import Config
from dagger_ros.core.errors import DaggerError
from dagger_ros.core.metrics import (
    EpisodeResults,
    RoundMetrics,
    get_best_model,
    group_trials_by_model,
)
from dagger_ros.core.model_names import BASE_MODEL, format_model
from dagger_ros.core.seeds import SeedStream, derive_seed
from dagger_ros.data import columns, layout, step_categories, view_steps
from dagger_ros.data.model_list import ModelSummary, list_models
from dagger_ros.data.replay_buffer import subsample_evenly
from dagger_ros.data.run import Run
from dagger_ros.loop import run_dagger
from dagger_ros.policies import checkpoint
from dagger_ros.policies.base.interface import BasePolicy
from dagger_ros.policies.base.loading import attach_base, create_base_policy
from dagger_ros.policies.networks import Runtime
from dagger_ros.policies.policy import Policy
from dagger_ros.report.terminal import RoundPrinter
from dagger_ros.rollout.evaluation import evaluate_policy, iterate_policy_steps
from dagger_ros.sim.simulation import GymnasiumRobot

BASELINE_DIRECTORY = "bc"
_METHOD_NAMES = {"dagger": "DAgger", "plain-dagger": "Plain DAgger", "bc": "Behaviour cloning"}
_CURVE_MODEL_COUNT = 6
_SAMPLED_STEP_COUNT = 4000
_SAMPLED_PIXEL_COUNT = 200
_VIDEO_FRAME_COUNT = 36


@dataclass
class RunAnalysis:
    """The data of one run that the report shows.

    Attributes:
        models: Each model's state and evidence, by version.
        learning_curve: The trial episodes of each model version.
        states: A sample of the stored observations, shape (steps, features).
        evaluation: The selected model's episodes, on seeds not used in training or model selection.
    """

    run: Run
    runtime: Runtime
    name: str
    rounds: list[RoundMetrics]
    models: dict[int, ModelSummary]
    learning_curve: dict[int, EpisodeResults]
    states: NDArray[np.float32]
    imported_label_count: int
    evaluation: EpisodeResults | None = None
    base: BasePolicy | None = None

    @classmethod
    def from_run(cls, run: Run, runtime: Runtime) -> RunAnalysis:
        """Read a run's stored steps and metrics."""
        steps = run.read_view_steps()
        rounds = run.read_current_rounds()
        method = run.load_config().method
        return cls(
            run=run,
            runtime=runtime,
            name=_METHOD_NAMES.get(method, method),
            rounds=rounds,
            models={summary.model: summary for summary in list_models(run)},
            learning_curve=group_trials_by_model([row for row in rounds if not row.superseded]),
            states=_sample_observations(steps, run.spec.pixel_count),
            imported_label_count=step_categories.count_imported_labels(steps),
        )

    @property
    def view_rounds(self) -> list[RoundMetrics]:
        """The rounds that were trained under the current training choices."""
        return [metrics for metrics in self.rounds if not metrics.superseded]

    @property
    def selected_model(self) -> int:
        """The version that the run exports and loads by default."""
        return get_best_model(self.rounds)

    def load_policy(self, version: int) -> Policy:
        """Load one of the run's models, with its base policy if it has one."""
        policy = checkpoint.load_checkpoint(self.run.get_model_path(version), runtime=self.runtime)
        return attach_base(policy, self.base)

    def evaluate_models(self, simulation: GymnasiumRobot, config: Config, episodes: int) -> None:
        """Evaluate the selected model on unseen episodes, and complete the learning curve."""
        simulation.adopt_view(self.run.spec, str(self.run.path))
        if self.run.has_base_policy():
            self.base = create_base_policy(config, simulation.spec)
        policy = self.load_policy(self.selected_model)
        self.evaluation = evaluate_policy(
            simulation, policy, episodes=episodes, seed=0, stream=SeedStream.EVALUATION
        )
        accepted_versions = [metrics.model for metrics in self.view_rounds if metrics.accepted]
        indices = columns.select_evenly_spaced(len(accepted_versions), _CURVE_MODEL_COUNT)
        curve_versions = {accepted_versions[index] for index in indices} | {self.selected_model}
        if self.base:
            curve_versions.add(BASE_MODEL)
        for version in curve_versions - self.learning_curve.keys():
            self.learning_curve[version] = evaluate_policy(
                simulation,
                self.load_policy(version),
                episodes=config.trials,
                seed=config.seed,
                stream=SeedStream.TRIAL,
            )


@dataclass
class EpisodeVideo:
    """The outcome of one episode, and its frames, each of shape (height, width, 3)."""

    title: str
    step_count: int
    success: bool | None
    frames: list[NDArray[np.uint8]] = field(default_factory=list)


def train_baseline(run: Run, config: Config) -> None:
    """Train behaviour cloning in a subdirectory of the run, with the same settings and budget."""
    if config.method == "bc":
        raise DaggerError("the run is behaviour cloning already")
    if not config.env or (config.mode.has_operator and not config.operator):
        raise DaggerError(
            "it needs new demonstrations, which only a simulation with a scripted expert or a "
            "simulated operator collects by itself"
        )
    imported_label_count = step_categories.count_imported_labels(run.read_steps())
    label_count = run.read_rounds()[-1].labels + imported_label_count
    overrides = {"method": "bc", "labels": label_count, "fleet": []}
    if config.base_policy:
        overrides |= {"base_policy": "", "learner.kind": "auto"}
    baseline_config = loader.apply_overrides(config.model_dump(), overrides)
    print(f"Behaviour cloning with the same {label_count} labels:", flush=True)
    printer = RoundPrinter(label_count, sys.stdout)
    run_dagger(baseline_config, run.path / BASELINE_DIRECTORY, on_round=printer)


def load_analyses(run: Run, config: Config) -> list[RunAnalysis]:
    """Return the analysis of the run, and that of its baseline if it has the same observations."""
    runtime = Runtime.from_config(config)
    analyses = [RunAnalysis.from_run(run, runtime)]
    baseline_path = run.path / BASELINE_DIRECTORY
    if (baseline_path / layout.MANIFEST).exists():
        baseline = Run(baseline_path)
        if baseline.read_rounds() and baseline.spec.has_same_observations(run.spec):
            analyses.append(RunAnalysis.from_run(baseline, runtime))
    return analyses


def record_videos(analysis: RunAnalysis, config: Config) -> list[EpisodeVideo]:
    """Record the first and the selected model on the first evaluation episode."""
    seed = derive_seed(0, SeedStream.EVALUATION, 0)
    usable_versions = (
        row.model for row in analysis.view_rounds if math.isfinite(row.loss) and not row.model_lost
    )
    first_version = BASE_MODEL if analysis.base else next(usable_versions)
    versions = (first_version, analysis.selected_model)
    policies = [analysis.load_policy(version) for version in versions]
    # Rendering is slow, so a first pass finds the episode lengths and hence the frame stride.
    videos = []
    with closing(GymnasiumRobot(config)) as simulation:
        for version, policy in zip(versions, policies, strict=True):
            results = [result for _, result in iterate_policy_steps(simulation, policy, seed)]
            label_count = analysis.models[version].labels
            title = f"{format_model(version).capitalize()}, after {label_count} labels"
            videos.append(EpisodeVideo(title, len(results), results[-1].success))
    stride = math.ceil(max(video.step_count for video in videos) / _VIDEO_FRAME_COUNT)
    with closing(GymnasiumRobot(config, render_mode="rgb_array")) as simulation:
        for video, policy in zip(videos, policies, strict=True):
            for index, (_, result) in enumerate(iterate_policy_steps(simulation, policy, seed)):
                if index % stride == 0 or result.ending:
                    video.frames.append(simulation.render())
    return videos


def _sample_observations(steps: pa.Table, pixel_count: int) -> NDArray[np.float32]:
    """Return evenly spaced observations. A subset of the pixels represents the images."""
    complete_indices = np.flatnonzero(view_steps.compute_complete_mask(steps))
    step_indices = subsample_evenly(complete_indices, _SAMPLED_STEP_COUNT)
    vectors = columns.to_matrix(steps.select(["observation"]).take(step_indices), "observation")
    if not pixel_count:
        return vectors
    pixel_indices = columns.select_evenly_spaced(pixel_count, _SAMPLED_PIXEL_COUNT)
    pixel_blocks = []
    first_index = 0
    for view in columns.iterate_pixel_views(steps):
        start, stop = np.searchsorted(step_indices, (first_index, first_index + len(view)))
        sampled_rows = view[step_indices[start:stop] - first_index]
        pixel_blocks.append(sampled_rows[:, pixel_indices])
        first_index += len(view)
    return np.hstack([vectors, np.concatenate(pixel_blocks)])
